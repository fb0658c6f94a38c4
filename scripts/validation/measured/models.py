"""The values that the two generators give for the measured points."""

from typing import Any

import numpy as np
import pandas as pd

import impaqmd
import peer
from impaqmd.constants import MB
from samples import ROOT
from validation import scaled
from validation.measured.data import POINTS, RUNS
from validation.measured.scoring import Sample, in_laboratory, predict

GEANT4 = ROOT / "figures" / "validation" / "measured_geant4.csv"
KEY = ["set", "run", "z", "a", "x_lo", "e_lo"]
"""The columns that tell one point from another."""
COMPARED = ("production", "angles", "spectrum")
"""What Geant4 is scored on. It cannot select b, and its total cross-section is a formula."""


def our_sample(run: Any, events: int) -> Sample:
    """Events with the default settings, for a row of the runs."""
    collision = {"projectile": run.projectile, "target": run.target, "energy": run.energy}
    b_range = None if np.isnan(run.b_hi) else (run.b_lo, run.b_hi)
    table = impaqmd.simulate(**collision, b_range=b_range, events=events, seed=1, fragments=True)
    geometry = table.attrs["impaqmd"]["geometry"]
    sigma = np.pi * (geometry["b_max"] ** 2 - geometry["b_min"] ** 2) / MB
    lists = {name: table[f"fragment_{name}"].tolist() for name in ("z", "a", "px", "py", "pz")}
    fragments = pd.DataFrame({name: np.concatenate(rows) for name, rows in lists.items()})
    fragments["event"] = np.repeat(np.arange(events), [len(row) for row in lists["z"]])
    beam = impaqmd.Beam.named(**collision)
    return Sample(beam, in_laboratory(fragments, beam.cm_rapidity), events, sigma)


def with_ours(points: pd.DataFrame, size: float) -> pd.DataFrame:
    """Add our value, and the one from no more events than Geant4 had, which is as noisy as its."""
    parts = []
    for name, rows in points.groupby("run", sort=False):
        run = RUNS.loc[name]
        sample = our_sample(run, scaled(run.events, size))
        rows = rows.assign(events=sample.events, impaqmd=_values(sample, rows))
        if run.geant4_events:
            rows["impaqmd_few"] = _values(sample.first(run.geant4_events), rows)
        parts.append(rows)
    return pd.concat(parts).sort_index()


def with_geant4(points: pd.DataFrame) -> pd.DataFrame:
    """Add Geant4's stored values, which are made first if they are missing."""
    if not GEANT4.exists():
        store_geant4()
    stored = pd.read_csv(GEANT4, dtype=points.dtypes[KEY].to_dict())
    return points.merge(stored, how="left", on=KEY, validate="one_to_one")


def store_geant4() -> None:
    """Run Geant4, and keep its value for each point that it is scored on."""
    parts = []
    for name, rows in POINTS[POINTS["observable"].isin(COMPARED)].groupby("run", sort=False):
        run = RUNS.loc[name]
        beam = impaqmd.Beam.named(run.projectile, run.target, run.energy)
        made = peer.reactions(beam, run.geant4_events)
        sample = Sample(beam, in_laboratory(made.fragments), run.geant4_events, made.sigma)
        parts.append(rows[KEY].assign(geant4_events=sample.events, geant4=_values(sample, rows)))
    pd.concat(parts).sort_index().to_csv(GEANT4, index=False, float_format="%.5g")


def _values(sample: Sample, points: pd.DataFrame) -> list[float]:
    return [predict(sample, point) for point in points.itertuples()]
