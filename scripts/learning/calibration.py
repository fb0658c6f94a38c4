"""Past the paper: the same tables after calibration, on flat and on triggered geometric data."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.style import PAGE, colour, styled
from learning.study import MODELS, Study, events, scores
from learning_samples import GEOMETRIC_B, MST, TRIGGERED

_KEPT = 0.4
"""The share of the geometric samples that the trigger keeps, as nearly as a count allows."""
_PERCENTILES = (2, 5, 10, 15)


def make(study: Study) -> Iterator[tuple]:
    triggered = {test: _triggered(study, test) for test in TRIGGERED}
    cases = {("flat", x): (events(study.samples.test(x)), "training") for x in study.tests}
    cases |= {("triggered", test): pair for test, pair in triggered.items()}
    rows = []
    for ((case, test), (data, target)), name in product(cases.items(), MODELS):
        # The MST set has no models of its own: it is held to SM-I, whose events it shares.
        own = "SM-I" if test == MST else test
        same = data if own == test else cases[case, own][0]
        error = scores(study.model(name, own), same, None if case == "flat" else target)["error"]
        for mode in study.samples.modes:
            found = scores(study.model(name, mode), data, target)
            labels = {"data": case, "model": name, "training": mode, "test": test}
            rows.append(labels | found | {"own": error, "ratio": found["error"] / error})
    yield "calibrated", pd.DataFrame(rows)
    yield from _classes(study.model("best", "SM-I"), *triggered["HM-F"])


def _triggered(study: Study, mode: str) -> tuple[pd.DataFrame, Any]:
    """Events as an experiment has them, with no settings, and their reconstruction."""
    data = events(study.samples.geometric(mode))
    threshold = int(data.multiplicity.quantile(1 - _KEPT, interpolation="lower"))
    kept = data[data.multiplicity >= threshold].reset_index(drop=True)
    kept.attrs = {}
    assert kept.b.quantile(0.99) < GEOMETRIC_B - 1, "the trigger reaches beyond the generated b"
    beam = data.attrs["impaqmd"]["settings"]
    result = impaqmd.reconstruct(
        kept[["multiplicity"]],
        threshold=threshold,
        sigma_above=10 * np.pi * GEOMETRIC_B**2 * len(kept) / len(data),
        b_max=impaqmd.Beam.named(beam["projectile"], beam["target"], beam["energy"]).b_max,
        energy=beam["energy"],
        classes=2,
    )
    return kept, result


def _classes(model: Any, data: pd.DataFrame, target: Any) -> list[tuple]:
    """P(b | class) from a model of other physics, against the truth."""
    percentiles = _PERCENTILES if len(model.held_out_.b) > 1000 else _PERCENTILES[2:3]
    options = {"data": data.drop(columns="b"), "calibrate": target, "percentiles": percentiles}
    found, groups = impaqmd.classify(model, **options), impaqmd.predict(model, **options)["class"]
    truth = data.b.groupby(groups)
    table = found.table().assign(true_b_mean=truth.mean(), true_b_std=truth.std())
    with styled(PAGE, 2.6) as figure:
        axes = figure.subplots()
        for k, (item, (_, b)) in enumerate(zip(found.distributions, truth, strict=True)):
            label = "{percentile_from:.0f}-{percentile_to:.0f}%".format(**table.iloc[k])
            axes.plot(item.b, item.density, color=colour(k), label=label)
            density, edges = np.histogram(b, np.arange(0, 7.01, 0.2), density=True)
            shown = np.ma.masked_equal(density, 0)
            axes.plot(edges[:-1] + 0.1, shown, "o", color=colour(k), markerfacecolor="white")
        axes.set(xlabel="b [fm]", ylabel="P(b | class) [1/fm]", xlim=(0, 7), ylim=(0, None))
        title = (
            "best, trained on flat SM-I and calibrated to triggered HM-F events; circles: true b"
        )
        figure.legend(loc="outside upper center", ncols=5, title=title)
    return [("classes", table), ("classes", figure)]
