"""The generated events behind the blur and the closure study. Run it to make them beforehand.

The two sets share no colliding system and no force.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.recon.result.result import Result
from samples import ROOT, sample

DETECTOR = ROOT / "examples" / "detector.toml"
FIGURES = ROOT / "figures" / "reconstruction"


class Run(NamedTuple):
    projectile: str
    target: str
    energy: float
    events: int = 20_000
    force: str = "iq2"
    cross_section: str = "reduced"
    clusters: str = "mst"

    def __str__(self) -> str:
        return f"{self.projectile}+{self.target} {self.energy:g} {self.force}"


BLUR_RUNS = (
    *(Run("40Ca", "40Ca", energy, 30_000) for energy in (30, 50, 100, 200, 400)),
    *(Run("20Ne", "27Al", energy, 30_000) for energy in (50, 250)),
    *(Run("20Ne", "93Nb", energy) for energy in (60, 250)),
    *(Run("112Sn", "112Sn", energy) for energy in (35, 50, 120, 250, 500)),
    *(Run("197Au", "197Au", energy, 12_000) for energy in (50, 150, 400)),
)
CLOSURE_RUNS = (
    Run("24Mg", "27Al", 150, 100_000, "iq3"),
    Run("32S", "32S", 60, 50_000, "skm*"),
    Run("36Ar", "58Ni", 74, force="iq1"),
    Run("40Ca", "58Ni", 56, force="sly4"),
    Run("48Ca", "64Ni", 140, force="skm*", clusters="iso-mst"),
    Run("58Ni", "58Ni", 52, force="iq3"),
    Run("58Ni", "58Ni", 90, force="jqmd", cross_section="free"),
    Run("58Ni", "58Ni", 400, force="siii", cross_section="free"),
    Run("48Ca", "48Ca", 100, force="sm", cross_section="fu3fp1"),
    Run("40Ar", "45Sc", 300, force="hm"),
    Run("16O", "107Ag", 200, force="iq1"),
    Run("48Ca", "124Sn", 56, force="iq3"),
    Run("48Ca", "124Sn", 140, force="sly4"),
    Run("36Ar", "197Au", 80, force="iq1", cross_section="free"),
    Run("86Kr", "93Nb", 95, force="siii"),
    Run("96Ru", "96Zr", 400, force="iq3", cross_section="fu3fp1"),
    Run("129Xe", "119Sn", 50, force="iq1"),
    Run("132Sn", "124Sn", 270, force="skm*"),
    Run("129Xe", "197Au", 100, force="iq3"),
    Run("208Pb", "208Pb", 250, force="iq1"),
)


def tables(run: Run, workers: int | None = None) -> Iterator[tuple[str, pd.DataFrame]]:
    """A run's events as they are, and as the example detector records them, trigger and all."""
    seed = 7000 + (*BLUR_RUNS, *CLOSURE_RUNS).index(run)
    path = sample(**run._asdict(), seed=seed, fragments=True, workers=workers)
    for detector, acceptance in (("none", None), ("wall and ball", DETECTOR)):
        yield detector, impaqmd.observe(path, acceptance=acceptance)


def reconstruct(events: pd.DataFrame, observables: tuple[str, ...]) -> Result:
    """Five K-means classes by the default method, scored against the true b.

    Behind the trigger, the threshold is put where events that only just fire it have died out.
    """
    options = {}
    if detector := events.attrs["impaqmd"]["settings"]["acceptance"]:
        barely = events[events.multiplicity == detector["trigger"]["multiplicity"]]
        options["threshold"] = float(barely[observables[0]].quantile(0.98))
    return impaqmd.reconstruct(events, observables=observables, truth="b", **options)


def with_blur(result: Result, blur: float) -> np.ndarray:
    """Each class's mean b and width [fm], had the same fits been given this blur."""
    geometry = replace(result.geometry, blur=blur)
    found = [geometry.distribution(item.acceptance) for item in result.classes]
    return np.array([[one.mean, one.std] for one in found])


if __name__ == "__main__":
    for run in (*BLUR_RUNS, *CLOSURE_RUNS):
        next(tables(run, workers=1))
