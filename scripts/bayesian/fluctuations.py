"""Section II: Table 1, Fig. 1, and in place of the sketch of Fig. 2 the measured growth of D."""

from collections.abc import Iterator

import pandas as pd

import impaqmd
from bayesian.study import Study
from impaqmd.sim.studies import fluctuations_report as report
from samples import PAPERS, TIN


def make(studies: list[Study]) -> Iterator[tuple]:
    events = studies[0].size.fluctuation_events
    found = {
        study.energy: impaqmd.fluctuations(
            **TIN | PAPERS, energy=study.energy, b=2, events=events, seed=study.energy
        )
        for study in studies
    }
    tables = {"table1": lambda one: one.widths(), "fig1": report.histograms, "fig2": report.growth}
    for name, table in tables.items():
        parts = {energy: table(one) for energy, one in found.items()}
        yield name, pd.concat(parts, names=["energy"]).reset_index(level=0)
    yield "fig1", report.distributions(*found.values())
    yield "fig2", report.distances(*found.values())
