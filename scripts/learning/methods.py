"""The sharp cut, the Bayesian method and the learned models, on the same minimum-bias events."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import impaqmd
from impaqmd.style import COLOURS, GREY, PAGE, styled
from learning.study import Study, events

_LEARNED = ("LightGBMa", "ANNb", "LightGBMb", "best")


def make(study: Study) -> Iterator[tuple]:
    data = events(study.samples.minimum_bias(1))
    blind, result = data.drop(columns="b"), impaqmd.reconstruct(data.drop(columns="b"))
    b_max = data.attrs["impaqmd"]["geometry"]["b_max"]  # That of all events, misses included.
    rank = (data.multiplicity.rank(ascending=False) - 0.5) / len(data)
    found = {"sharp cut on M": pd.DataFrame({"b_mean": b_max * np.sqrt(rank)})}
    found["Bayesian, M and pt"] = result.predict(blind)
    for name in _LEARNED:
        found[name] = impaqmd.predict(study.trained(name, study.samples.minimum_bias(0)), blind)
    other = study.trained("best", study.samples.minimum_bias(2))
    found["best, other physics, calibrated"] = impaqmd.predict(other, blind, calibrate=result)

    edges = np.linspace(0, b_max, 13)
    centres = ((edges[1:] + edges[:-1]) / 2)[np.searchsorted(edges[1:-1], data.b)]
    rows, curves = [], []
    for name, table in found.items():
        off = table.b_mean - data.b
        covered = data.b.between(table.b_low, table.b_high).mean() if "b_low" in table else np.nan
        central = off[data.b < b_max * 0.1**0.5].abs().mean()
        rows.append((name, off.abs().mean(), off.abs().sem(), central, 100 * covered))
        errors = pd.DataFrame({"b": centres, "error": off.abs(), "bias": off})
        curves.append(errors.groupby("b").mean().reset_index().assign(method=name))
    yield (
        "methods",
        pd.DataFrame(rows, columns=["method", "error", "statistical", "error_0_10", "covered_68"]),
    )
    yield "methods_by_b", pd.concat(curves)
    yield "methods", _figure(pd.concat(curves))


def _figure(curves: pd.DataFrame) -> Figure:
    looks = [(GREY, "s:"), ("black", "s-"), *((shade, "o-") for shade in COLOURS[:4])]
    looks.append((COLOURS[3], "^--"))
    with styled(PAGE, 3.2) as figure:
        left, right = figure.subplots(1, 2)
        for (name, rows), (shade, mark) in zip(
            curves.groupby("method", sort=False), looks, strict=True
        ):
            left.plot(rows.b, rows.error, mark, color=shade, label=name)
            right.plot(rows.b, rows.bias, mark, color=shade)
        right.axhline(0, color=GREY, linewidth=0.5)
        left.set(xlabel="true b [fm]", ylabel="mean absolute error [fm]", ylim=(0, None))
        right.set(xlabel="true b [fm]", ylabel="mean of predicted - true b [fm]")
        figure.legend(loc="outside upper center", ncols=4)
    return figure
