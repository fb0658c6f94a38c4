"""The values that the two generators give for the measured points."""

from typing import Any

import numpy as np
import pandas as pd

import impaqmd
import peer
from impaqmd.constants import MB
from samples import ROOT
from validation import scaled
from validation.measured.data import POINTS
from validation.measured.scoring import Sample, in_laboratory, predict

GEANT4 = ROOT / "figures" / "validation" / "measured_geant4.csv"
KEY = ["set", "run", "z", "a", "x_lo", "e_lo"]
"""The columns that tell one point from another."""
COMPARED = ("production", "angles", "spectrum")
"""What Geant4 is scored on. It cannot select b, and its total cross-section is a formula."""


def our_sample(run: Any, events: int, model: impaqmd.Model, seed: int = 1) -> Sample:
    """Our events for the run of a measured point."""
    beam = impaqmd.Beam.named(run.projectile, run.target, run.energy)
    generator = impaqmd.Generator(beam, model, seed)
    if np.isnan(run.b_hi):
        history = generator.history(range(events))
        area = np.pi * generator.model.widest_b(beam) ** 2 / history.trials.mean()
    else:
        b2 = np.linspace(run.b_lo**2, run.b_hi**2, 2 * events + 1)[1::2]
        history = generator.history(range(events), np.sqrt(b2))
        area = np.pi * (run.b_hi**2 - run.b_lo**2)
    made = history.fragments
    momenta = dict(zip(("px", "py", "pz"), made.momentum.T, strict=True))
    fragments = pd.DataFrame({"event": made.event, "z": made.z, "a": made.a} | momenta)
    return Sample(beam, in_laboratory(fragments, beam.cm_rapidity), events, area / MB)


def with_ours(
    points: pd.DataFrame, size: float, model: impaqmd.Model, seed: int = 1
) -> pd.DataFrame:
    """Add our value, and the one from no more events than Geant4 had, which is as noisy as its."""
    parts = []
    for _, rows in points.groupby("run", sort=False):
        run = rows.iloc[0]
        sample = our_sample(run, scaled(run.events, size), model, seed)
        rows = rows.assign(events=sample.events, impaqmd=_values(sample, rows))
        if "geant4" in rows and len(both := rows.dropna(subset="geant4")):
            rows.loc[both.index, "impaqmd_few"] = _values(sample.first(run.geant4_events), both)
        parts.append(rows)
    return pd.concat(parts).sort_index()


def with_geant4(points: pd.DataFrame) -> pd.DataFrame:
    """Add Geant4's stored values, which are made first if they are missing."""
    if not GEANT4.exists():
        store_geant4()
    stored = pd.read_csv(GEANT4, dtype=points.dtypes[KEY].to_dict())
    points = points.drop(columns="geant4_events")
    return points.merge(stored, how="left", on=KEY, validate="one_to_one")


def store_geant4() -> None:
    """Run Geant4, and keep its value for each point that it is scored on."""
    parts = []
    for _, rows in POINTS[POINTS["observable"].isin(COMPARED)].groupby("run", sort=False):
        run = rows.iloc[0]
        beam = impaqmd.Beam.named(run.projectile, run.target, run.energy)
        made = peer.reactions(beam, run.geant4_events)
        sample = Sample(beam, in_laboratory(made.fragments), run.geant4_events, made.sigma)
        parts.append(rows[KEY].assign(geant4_events=sample.events, geant4=_values(sample, rows)))
    pd.concat(parts).sort_index().to_csv(GEANT4, index=False, float_format="%.5g")


def _values(sample: Sample, points: pd.DataFrame) -> list[float]:
    return [predict(sample, point) for point in points.itertuples()]
