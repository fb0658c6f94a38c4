"""What an experiment would measure in a model's events, and how far that lies from the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from impaqmd import Beam, Detector
from impaqmd.constants import MASS
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.detector.apparatus import Apparatus, observe_batch

FLIES_ON = 0.75
"""A fragment with this share of the beam's rapidity is what is left of the projectile."""
EMPTY_BIN, LEAST_V1 = 0.5, 0.005
"""The least count and the least directed flow, so that each has a logarithm."""


@dataclass(frozen=True)
class Sample:
    """A model's events, which together stand for the cross-section `sigma` [mb]."""

    beam: Beam
    fragments: pd.DataFrame
    """The columns of `in_laboratory`, in the order of the events."""
    events: int
    sigma: float

    def first(self, events: int) -> "Sample":
        """A smaller sample."""
        kept = self.fragments[self.fragments["event"] < events]
        return Sample(self.beam, kept, min(events, self.events), self.sigma)

    def species(self, z: float, a: float) -> pd.DataFrame:
        """The fragments of one isotope, or of the whole element where `a` is NaN."""
        element = self._elements.get(z, self.fragments[:0])
        return element if np.isnan(a) else element[element["a"] == a]

    @cached_property
    def _elements(self) -> dict[Any, pd.DataFrame]:
        return dict(list(self.fragments.groupby("z")))

    @cached_property
    def hits(self) -> NDArray[np.int32]:
        """How many crystals of the Microball fire in each event, at a random reaction plane."""
        f, events = self.fragments, np.arange(self.events + 1)
        uz = np.hypot(1, f.ut) * np.sinh(f.y - self.beam.cm_rapidity)
        u = np.column_stack([f.ut * np.cos(f.phi), f.ut * np.sin(f.phi), uz])
        a, z = f.a.to_numpy(), f.z.to_numpy()
        made = Particles.of_nuclei(np.searchsorted(f.event, events), a, z, MASS * a[:, None] * u)
        microball = Apparatus(self.beam, Detector.load("microball"), seed=1)
        return observe_batch(EventBatch.of(made), microball).columns["hits"]


def in_laboratory(fragments: pd.DataFrame, frame: float = 0.0) -> pd.DataFrame:
    """Rapidity, transverse four-velocity, angles and energy [MeV/u] in place of px, py and pz.

    `frame` is the laboratory rapidity of the frame in which the momenta [MeV/c] are given.
    """
    a = fragments["a"].to_numpy(float)
    ux, uy, uz = (fragments[name].to_numpy(float) / (a * MASS) for name in ("px", "py", "pz"))
    ut, gamma = np.hypot(ux, uy), np.sqrt(1 + ux**2 + uy**2 + uz**2)
    y = np.arctanh(uz / gamma) + frame
    gamma, uz = np.hypot(1, ut) * np.cosh(y), np.hypot(1, ut) * np.sinh(y)
    angles = {"theta": np.degrees(np.arctan2(ut, uz)), "phi": np.arctan2(uy, ux)}
    return fragments[["event", "z", "a"]].assign(y=y, ut=ut, energy=MASS * (gamma - 1), **angles)


def predict(sample: Sample, point: Any) -> float:
    """The model's value for a row of the measured points."""
    if point.observable in ("reaction", "charge_changing"):
        return _removal(sample, any_isotope=point.observable == "charge_changing")
    if point.observable in ("v1", "v2"):
        return _flow(sample, point)
    if point.observable == "hits":
        levels = np.arange(sample.hits.max(), -1, -1)
        reached = [sample.sigma * np.mean(sample.hits >= level) for level in levels]
        return max(np.interp(point.x_lo, reached, levels), EMPTY_BIN)
    return _yield(sample, point)


def score(model: pd.Series, points: pd.DataFrame) -> tuple[float, float]:
    """The factor and the bias. For v2, which changes sign, the rms and the mean difference."""
    if (points["observable"] == "v2").all():
        difference = model - points["value"]
        return np.sqrt((difference**2).mean()), difference.mean()
    log = np.log(model / points["value"])
    return np.exp(log.abs().mean()), np.exp(log.mean())


def _removal(sample: Sample, any_isotope: bool) -> float:
    """The cross-section for the projectile to be lost from the beam."""
    projectile = sample.beam.projectile
    f = sample.species(projectile.z, np.nan if any_isotope else projectile.a)
    survivors = f.event[f.y > FLIES_ON * sample.beam.rapidity].nunique()
    return sample.sigma * max(sample.events - survivors, EMPTY_BIN) / sample.events


def _yield(sample: Sample, point: Any) -> float:
    f = sample.species(point.z, point.a)
    theta, energy = f["theta"].to_numpy(), f["energy"].to_numpy()
    inside = (point.x_lo <= theta) & (theta <= point.x_hi)
    inside &= (point.e_lo <= energy) & (energy <= point.e_hi)
    solid_angle = 2 * np.pi * (np.cos(np.radians(point.x_lo)) - np.cos(np.radians(point.x_hi)))
    unit = {
        "multiplicity": 1,
        "production": sample.sigma,
        "angles": sample.sigma / solid_angle,
        "spectrum": sample.sigma / solid_angle / (point.e_hi - point.e_lo),
    }
    return max(inside.sum(), EMPTY_BIN) / sample.events * unit[point.observable]


def _flow(sample: Sample, point: Any) -> float:
    """About the true reaction plane. The backward half is mirrored onto the forward one."""
    f, beam = sample.species(point.z, point.a), sample.beam
    y0 = (f.y - beam.cm_rapidity) / beam.projectile_rapidity
    ut0 = f.ut / np.sinh(beam.projectile_rapidity)
    inside = y0.abs().between(point.x_lo, point.x_hi) & ut0.between(point.e_lo, point.e_hi)
    count = max(inside.sum(), 1)
    if point.observable == "v2":
        return np.cos(2 * f.phi[inside]).sum() / count
    return max((np.sign(y0) * np.cos(f.phi))[inside].sum() / count, LEAST_V1)
