"""The generated events behind the blur and the closure study. Run it to make them beforehand.

The two sets share no colliding system, and no force but the default one.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.result.result import Result
from samples import ROOT, sample

DETECTOR = ROOT / "examples" / "detector.toml"
FIGURES = ROOT / "figures" / "reconstruction"


class Run(NamedTuple):
    """Minimum bias, with the default physics or another force."""

    projectile: str
    target: str
    energy: float
    events: int = 20_000
    force: str = "stiff"
    spread: float = impaqmd.FORCES["stiff"].spread
    cross_section: str = "fu3fp1"

    def __str__(self) -> str:
        return f"{self.projectile}+{self.target} {self.energy:g} {self.force}"


BLUR_RUNS = (
    *(Run("40Ca", "40Ca", energy) for energy in (30, 40, 50, 70, 100, 200, 400)),
    *(Run("20Ne", "27Al", energy) for energy in (50, 250)),
    *(Run("20Ne", "93Nb", energy) for energy in (35, 60, 250)),
    *(Run("112Sn", "112Sn", energy, 15_000) for energy in (35, 50, 120, 400)),
    *(Run("197Au", "197Au", energy, 8_000) for energy in (60, 250)),
    Run("64Zn", "64Zn", 45, 15_000, "skm*", 1.5, "reduced"),
    Run("64Zn", "64Zn", 150, 15_000, "skm*", 0.0, "reduced"),
)
CLOSURE_RUNS = (
    Run("36Ar", "58Ni", 32),
    Run("58Ni", "58Ni", 52),
    Run("40Ca", "58Ni", 56),
    Run("48Ca", "124Sn", 45),
    Run("32S", "32S", 65),
    Run("129Xe", "119Sn", 39, 15_000),
    Run("40Ar", "45Sc", 35, 20_000, "jqmd", 1.6, "free"),
    Run("48Ca", "64Ni", 60, 20_000, "sly4", 1.3, "reduced"),
    Run("24Mg", "27Al", 150, 50_000),
    Run("16O", "107Ag", 200),
    Run("48Ca", "124Sn", 140),
    Run("86Kr", "93Nb", 95),
    Run("132Sn", "124Sn", 270, 15_000),
    Run("58Ni", "58Ni", 400, 20_000, "siii", 1.4, "free"),
    Run("36Ar", "58Ni", 90, 20_000, "jqmd", 1.7, "reduced"),
    Run("28Si", "48Ti", 300, 20_000, "hm", 1.6),
)


def tables(run: Run, workers: int | None = None) -> Iterator[tuple[str, pd.DataFrame]]:
    """A run's events as they are, and as the example detector records them, trigger and all."""
    seed = 7000 + (*BLUR_RUNS, *CLOSURE_RUNS).index(run)
    settings = run._asdict()
    settings["force"] = replace(impaqmd.FORCES[run.force], spread=settings.pop("spread"))
    path = sample(**settings, seed=seed, fragments=True, workers=workers)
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


def with_blur(result: Result, blur: float, core: float = 0.0) -> np.ndarray:
    """Each class's mean b and width [fm], had the same fits been given this blur and core."""
    geometry = replace(result.geometry, blur=blur, core=core)
    return moments(geometry, np.array([item.acceptance for item in result.classes])).T


if __name__ == "__main__":
    for run in (*BLUR_RUNS, *CLOSURE_RUNS):
        next(tables(run, workers=1))
