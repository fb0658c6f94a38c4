"""The generated events behind the blur and the closure study. Run it to make them beforehand.

The two sets share one pair of nuclei, 48Ca+64Ni, at different energies.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.nuclide import Nuclide
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.kernel.blur import Traits
from impaqmd.recon.methods.smearing import RESOLVED_AT, flatness, symmetry
from impaqmd.recon.result.result import Result
from samples import ROOT, sample

DETECTORS = {
    "none": None,
    "wall and ball": ROOT / "examples" / "detector.toml",
    "microball": "microball",
}
FIGURES = ROOT / "figures" / "reconstruction"
ALONE = (("multiplicity",), ("pt_total",), ("et_light",))
PAIRS = (("multiplicity", "pt_total"), ("multiplicity", "et_light"))
TRIPLES = (("multiplicity", "pt_total", "z_max"), ("multiplicity", "et_light", "z_bound"))
HITS = (("hits",), ("hits", "pt_total"))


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
    Run("36Ar", "197Au", 50, 15_000),
    Run("40Ar", "197Au", 110, 15_000),
    Run("12C", "58Ni", 95),
    Run("84Kr", "27Al", 45),
    Run("124Xe", "58Ni", 180, 15_000),
    Run("78Kr", "58Ni", 35),
    Run("96Zr", "96Zr", 65, 15_000),
    Run("24Mg", "63Cu", 45),
)
CLOSURE_RUNS = (
    Run("40Ar", "64Ni", 40),
    Run("58Ni", "64Ni", 32),
    Run("48Ca", "48Ca", 35),
    Run("40Ca", "112Sn", 56),
    Run("28Si", "40Ca", 60),
    Run("124Xe", "124Sn", 50, 15_000),
    Run("22Ne", "89Y", 48),
    Run("86Kr", "64Ni", 65),
    Run("70Zn", "70Zn", 35, 20_000, "sly4", 1.3, "reduced"),
    Run("36Ar", "48Ti", 55, 20_000, "jqmd", 1.6, "free"),
    Run("27Al", "27Al", 120),
    Run("20Ne", "118Sn", 150),
    Run("40Ca", "124Sn", 100),
    Run("96Ru", "96Ru", 400, 15_000),
    Run("108Sn", "112Sn", 270, 15_000),
    Run("48Ca", "64Ni", 140),
    Run("40Ar", "63Cu", 220),
    Run("124Xe", "112Sn", 80, 15_000),
    Run("56Fe", "56Fe", 300, 20_000, "siii", 1.4, "free"),
    Run("32S", "58Ni", 110, 20_000, "jqmd", 1.7, "reduced"),
)


def tables(run: Run, workers: int | None = None) -> Iterator[tuple[str, pd.DataFrame]]:
    """A run's events as they are, and as each detector records them, trigger and all."""
    seed = 7000 + (*BLUR_RUNS, *CLOSURE_RUNS).index(run)
    settings = run._asdict()
    settings["force"] = replace(impaqmd.FORCES[run.force], spread=settings.pop("spread"))
    path = sample(**settings, seed=seed, fragments=True, workers=workers)
    for detector, acceptance in DETECTORS.items():
        yield detector, impaqmd.observe(path, acceptance=acceptance)


def reconstruct(events: pd.DataFrame, observables: tuple[str, ...]) -> Result:
    """Five K-means classes by the default method, scored against the true b.

    Behind a trigger, the threshold is put where events that only just fire it have died out.
    """
    options, detector = {}, events.attrs["impaqmd"]["settings"]["acceptance"]
    if detector and detector["trigger"]:
        barely = events[events.multiplicity == detector["trigger"]["multiplicity"]]
        options["threshold"] = float(barely[observables[0]].quantile(0.98))
    return impaqmd.reconstruct(events, observables=observables, truth="b", **options)


def traits_of(result: Result, run: Run) -> Traits:
    """What the laws of the blur and the edge take from a reconstruction of a run."""
    kernel, rising = result.kernel, result.observables[0] in result.rising
    kind = "rising" if rising else "count" if kernel.integer[0] else "sum"
    masses = Nuclide.named(run.projectile).a, Nuclide.named(run.target).a
    shape = flatness(kernel, RESOLVED_AT), symmetry(*masses)
    return Traits(run.energy, result.geometry.b_max, kernel.resolution(RESOLVED_AT), kind, *shape)


def with_blur(result: Result, blur: float, core: float = 0.0) -> np.ndarray:
    """Each class's mean b and width [fm], had the same fits been given this blur and core."""
    geometry = replace(result.geometry, blur=blur, core=core)
    return moments(geometry, np.array([item.acceptance for item in result.classes])).T


if __name__ == "__main__":
    for run in (*BLUR_RUNS, *CLOSURE_RUNS):
        next(tables(run, workers=1))
