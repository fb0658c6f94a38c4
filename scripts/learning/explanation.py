"""Figs. 4 to 7 and Table 4: what LightGBMb has learned from SM-I."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.style import COLOURS, COLUMN, PAGE, styled
from learning.study import Study
from learning_samples import FIGURE_7_B

PAPER = {
    "et_light": 0.94,
    "multiplicity": 0.93,
    "n_dthe": 0.86,
    "n_protons_mid": 0.82,
    "pt_dthe": 0.68,
    "erat": 0.67,
    "pt_protons_mid": 0.29,
}
"""The sizes of the correlations with b."""


def make(study: Study) -> Iterator[tuple]:
    model = study.model("LightGBMb", "SM-I")
    found = impaqmd.explain(model, study.samples.test("SM-I"), events=10_000)
    yield "table4", found.importance[["pearson"]].assign(paper=pd.Series(PAPER)).reset_index()
    tables = {
        mode: impaqmd.explain(study.model("LightGBMb", mode), study.samples.test(mode)).importance
        for mode in study.samples.modes
    }
    yield "fig4", pd.concat(tables | {"SM-I": found.importance}, names=["mode"]).reset_index()
    with styled(PAGE, 2.2) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        found.draw_importance(left, "gain", "share of the gain")
        found.draw_importance(right, "splits", "splits")
    yield "fig4", figure
    with styled(1.4 * COLUMN, 2.8) as figure:
        found.draw_shap_values(figure.subplots())
    yield "fig5", figure
    yield "fig6", found.plot_correlations()

    single = {b: impaqmd.explain(model, study.samples.fixed_b(b), events=5) for b in FIGURE_7_B}
    parts = {b: x.contributions.assign(base=x.base, estimate=x.estimate) for b, x in single.items()}
    yield "fig7", pd.concat(parts, names=["b"]).reset_index()
    with styled(PAGE, 2.7) as figure:
        for axes, (b, one) in zip(figure.subplots(1, 2), single.items(), strict=True):
            one.draw_events(axes, np.arange(5), list(found.importance.index[: len(COLOURS)]))
            axes.set_title(f"true b = {b} fm")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    yield "fig7", figure
