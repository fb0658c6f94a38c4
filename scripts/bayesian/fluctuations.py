"""Section II: Table 1, Fig. 1, and in place of the sketch of Fig. 2 the measured growth of D."""

from collections.abc import Iterator

import pandas as pd

import impaqmd
from bayesian.study import Study
from impaqmd.style import PAGE, styled
from samples import PAPERS, TIN


def make(studies: list[Study]) -> Iterator[tuple]:
    events = studies[0].size.fluctuation_events
    by_energy = {
        study.energy: impaqmd.fluctuations(
            **TIN | PAPERS, energy=study.energy, b=2, events=events, seed=study.energy
        )
        for study in studies
    }
    for name, table in {"table1": "widths", "fig1": "distributions", "fig2": "distances"}.items():
        parts = {energy: one.tables()[table] for energy, one in by_energy.items()}
        yield name, pd.concat(parts, names=["energy"]).reset_index(level=0)
    with styled(PAGE, 4.4) as figure:
        grid = figure.subplots(2, 2)
        for one in by_energy.values():
            one.plot(grid)
    yield "fig1", figure
    with styled(PAGE, 2.7) as figure:
        for axes, one in zip(figure.subplots(1, 2, sharey=True), by_energy.values(), strict=True):
            one.plot_distances(axes)
    yield "fig2", figure
