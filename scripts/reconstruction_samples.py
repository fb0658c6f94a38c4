"""The generated events behind the blur and the closure study. Run it to make them beforehand.

Each run has its own physics, drawn at random. The two sets share no pair of nuclei.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.nuclide import Nuclide
from impaqmd.recon.base.statistics import even_numbers
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.kernel.blur import Traits
from impaqmd.recon.methods.smearing import RESOLVED_AT, flatness, symmetry
from impaqmd.recon.result.result import Result
from samples import PAPERS, ROOT, sample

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
CORE_ENERGY = 70  # [MeV/u]. Below it, nuclei may fuse, and most runs are drawn there.

SETTING_SYSTEMS = """40Ca+40Ca 20Ne+93Nb 112Sn+112Sn 36Ar+58Ni 20Ne+27Al 48Ca+124Sn 64Zn+64Zn
32S+32S 84Kr+27Al 96Zr+96Zr 12C+58Ni 58Ni+58Ni 36Ar+197Au 24Mg+63Cu 129Xe+119Sn 40Ar+45Sc
78Kr+58Ni"""
TESTING_SYSTEMS = """48Ca+64Ni 124Xe+124Sn 28Si+40Ca 40Ca+112Sn 70Zn+70Zn 22Ne+89Y 48Ca+48Ca
86Kr+64Ni 27Al+27Al 108Sn+112Sn 36Ar+48Ti 58Ni+64Ni 40Ar+63Cu"""
SETTING_FORCES = "optical stiff sm optical iq3 stiff optical skm* jqmd"
TESTING_FORCES = "optical iq2 stiff sly4 optical hm siii"
OWN_FORCES = ("optical", "stiff")
RANGES = {
    "medium_factor": (0.6, 1.5),
    "coalescence_momentum": (150, 240),
    "spectator_heat": (1, 3),
    "fused_heat": (2, 9),
    "hand_over": (2.5, 4.5),
}
"""Drawn evenly for every force."""
MATTER_RANGES = {
    "incompressibility": (220, 380),
    "symmetry_slope": (40, 100),
    "width_factor": (0.9, 1.2),
}
"""For our own two forces. The published ones keep their matter and their packets."""
OPTICAL_RANGES = {
    "effective_mass": (0.68, 0.9),
    "formation_density": (0.2, 0.55),
    "formation_radius": (2.6, 3.6),
    "formation_momentum": (170, 260),
}


class Run(NamedTuple):
    """Minimum bias, with the default physics or with other settings."""

    projectile: str
    target: str
    energy: float
    seed: int
    physics: Mapping[str, Any] = MappingProxyType({})

    @property
    def events(self) -> int:
        """Fewer of heavy nuclei, which take longer and have sharper spectra."""
        mass = Nuclide.named(self.projectile).a + Nuclide.named(self.target).a
        return 16_000 if mass < 110 else 12_000 if mass < 170 else 8_000

    def __str__(self) -> str:
        return f"{self.seed}: {self.projectile}+{self.target} {self.energy:g}"

    def row(self) -> dict[str, Any]:
        """What the studies' tables say of it."""
        physics = {name: self.physics.get(name) for name in ("force", "decay", "clusters")}
        return {"run": str(self), "energy": self.energy} | physics


def draw_physics(force: str, decays: bool, random: np.random.Generator) -> dict[str, Any]:
    """Settings far to either side of the defaults. Most without decay end as usual QMD codes do."""
    ranges = RANGES | (MATTER_RANGES if force in OWN_FORCES else {})
    ranges |= OPTICAL_RANGES if force == "optical" else {}
    physics = {name: round(random.uniform(*ends), 2) for name, ends in ranges.items()}
    physics |= {"force": force, "decay": "statistical" if decays else "none"}
    if random.random() < (0.25 if decays else 0.6):
        physics["clusters"] = "mst"
    return physics


def draw_runs(seed: int, count: int, systems: str, forces: str, slow: int = 3) -> Iterator[Run]:
    """The lists are taken in turn. Every second run decays, and `slow` pairs in four are slow."""
    pairs = zip(range(count), cycle(systems.split()), cycle(forces.split()))
    for (k, system, force), place in zip(pairs, even_numbers(count), strict=True):
        low, high = (30, CORE_ENERGY) if k // 2 % 4 < slow else (CORE_ENERGY, 400)
        physics = draw_physics(force, k % 2 == 0, np.random.default_rng(seed + k))
        yield Run(*system.split("+"), round(low * (high / low) ** place), seed + k, physics)


def as_in_papers(runs: Iterator[Run]) -> Iterator[Run]:
    """The same runs as usual QMD codes end them: by a spanning tree at 200 fm/c, with no decay."""
    for run in runs:
        drawn = {name: run.physics[name] for name in ("force", "medium_factor")}
        yield run._replace(physics=PAPERS | drawn)


BLUR_RUNS = (
    *draw_runs(7000, 28, SETTING_SYSTEMS, SETTING_FORCES),
    *as_in_papers(draw_runs(7100, 12, SETTING_SYSTEMS, "iq3 skm* iq1 jqmd iq1")),
    *as_in_papers(draw_runs(7200, 6, SETTING_SYSTEMS, "jqmd iq3 skm* iq1", slow=0)),
)
CLOSURE_RUNS = (
    *draw_runs(8000, 20, TESTING_SYSTEMS, TESTING_FORCES),
    *as_in_papers(draw_runs(8100, 4, TESTING_SYSTEMS, "sly4 iq2 siii")),
    *draw_runs(8200, 4, "197Au+197Au 124Xe+124Sn 197Au+197Au", TESTING_FORCES, slow=0),
)


def tables(run: Run, workers: int | None = None) -> Iterator[tuple[str, pd.DataFrame]]:
    """A run's events as they are, and as each detector records them, trigger and all."""
    beam = {"projectile": run.projectile, "target": run.target, "energy": run.energy}
    size = {"events": run.events, "seed": run.seed, "workers": workers}
    path = sample(**beam, **size, **run.physics, fragments=True)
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
