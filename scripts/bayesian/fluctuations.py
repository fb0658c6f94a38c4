"""Section II: Table 1, Fig. 1, and in place of the sketch of Fig. 2 the measured growth of D."""

from collections.abc import Iterator

import pandas as pd

import impaqmd
from bayesian.study import Study
from impaqmd.sim.studies.fluctuations import draw_distances, draw_distributions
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
    yield "fig1", draw_distributions(*by_energy.values())
    yield "fig2", draw_distances(*by_energy.values())
