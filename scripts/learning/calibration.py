"""Past the paper: the same tables after calibration, on flat and on triggered geometric data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import impaqmd
from impaqmd.style import PAGE, colour, styled
from learning.errors import draw_matrix
from learning.study import MODELS, Study, events, scores
from learning_samples import GEOMETRIC_B, MST

_KEPT = 0.4
"""The share of the geometric samples that the trigger keeps, as nearly as a count allows."""
_PERCENTILES = (2, 5, 10, 15)


def make(study: Study) -> Iterator[tuple]:
    rows, classes, errors = [], [], {}
    for test in study.tests:
        triggered = _triggered(study, test)
        cases = {"flat": (events(study.samples.test(test)), "training"), "triggered": triggered}
        for case, (data, target) in cases.items():
            for name in MODELS:
                # The MST set has no models of its own: it is held to SM-I, whose events it shares.
                if test != MST:
                    prior = None if case == "flat" else target
                    errors[case, name, test] = scores(study.model(name, test), data, prior)["error"]
                own = errors[case, name, "SM-I" if test == MST else test]
                for mode in study.samples.modes:
                    found = scores(study.model(name, mode), data, target)
                    labels = {"data": case, "model": name, "training": mode, "test": test}
                    rows.append(labels | found | {"own": own, "ratio": found["error"] / own})
        if test == "HM-F":
            classes = _classes(study.model("best", "SM-I"), *triggered)
    table = pd.DataFrame(rows)
    yield "calibrated", table
    yield "calibrated", _ratios(table)
    yield from classes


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


def _ratios(table: pd.DataFrame) -> Figure:
    with styled(PAGE, 7.6) as figure:
        grid = figure.subplots(len(MODELS), 2, sharex=True, sharey=True)
        for panels, name in zip(grid, MODELS, strict=True):
            for axes, case in zip(panels, ("flat", "triggered"), strict=True):
                rows = table[(table.model == name) & (table.data == case)]
                image = draw_matrix(axes, rows, "ratio", 0.95, 1.25)
                axes.set_title(f"{name}, {case} data")
                axes.label_outer()
        label = (
            r"$\Delta b$ after calibration, over that of a model of the test events' own physics"
        )
        figure.colorbar(image, ax=grid, label=label, aspect=50)
    return figure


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
