"""The columns of the event table, from each event's particles.

`multiplicity` and `pt_total` are M and pt_tot of "Bayesian reconstruction of impact parameter
distributions from two observables for intermediate energy heavy ion collisions". Seven of
the columns and the spectrum are DATASET2 and DATASET1 of "Application of machine learning in the
determination of impact parameter in the 132Sn+124Sn system", whose equations are cited.

Only charged particles count, and no column knows the reaction plane, so a detector could measure
them all. A sum, mean or ratio over no particles is 0. Where nothing decays, a cluster such as pp is
one fragment of its charge, though not a helium isotope, and nn is neutral and not counted.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from impaqmd.sim.base.particles import GEV, Columns, Particles
from impaqmd.sim.setup.beam import Beam


class Observable(NamedTuple):
    """An observable's unit and its trend as b grows, which is None if it has a maximum."""

    unit: str
    trend: Literal["falls", "rises"] | None


COLUMNS = {
    "multiplicity": Observable("", "falls"),  # number of charged particles
    "pt_total": Observable("GeV/c", "falls"),  # sum of pt over Z = 1, 2
    "et_light": Observable("MeV", "falls"),  # sum of pt^2/2m over Z = 1, 2
    "z_max": Observable("", "rises"),  # largest charge of a fragment
    "z_second": Observable("", "rises"),  # second largest charge of a fragment
    "z_bound": Observable("", "rises"),  # charge in fragments with Z >= 2
    "z_total": Observable("", None),  # charge in all fragments, free protons included
    "n_imf": Observable("", None),  # number of fragments with 3 <= Z <= 20
    "n_dthe": Observable("", "falls"),  # number of deuterons, tritons and helium nuclei
    "pt_dthe": Observable("GeV/c", "falls"),  # mean pt of deuterons, tritons and helium nuclei
    "n_protons_mid": Observable("", "falls"),  # number of free protons with |y0| <= 0.5
    "pt_protons_mid": Observable("GeV/c", "falls"),  # mean pt of free protons with |y0| <= 0.5
    "erat": Observable("", "falls"),  # transverse over longitudinal kinetic energy of free protons
    "erat_charged": Observable("", "falls"),  # the same ratio for all charged particles, up to 10
    "z_forward": Observable("", "rises"),  # charge beyond half the projectile's c.m. rapidity
    "z_backward": Observable("", "rises"),  # charge beyond half the target's c.m. rapidity
    "flow_vector": Observable("GeV/c", None),  # length of the forward less the backward sum of pt
    "sphericity": Observable("", "falls"),  # of the kinetic energy tensor: 0 is a rod, 1 a sphere
    "flow_angle": Observable("deg", "falls"),  # between that tensor's long axis and the beam
    "hits": Observable("", "falls"),  # number of cells that fire, in a detector with cells
}
_COUNTS = {name for name in COLUMNS if name.startswith(("multiplicity", "n_", "z_"))}

SPECTRUM_BINS = 30
SPECTRUM_PT = (0.0, 1.0)  # GeV/c, of the whole fragment.
SPECTRUM_Y0 = (-2.0, 2.0)
LARGEST_ERAT = 10.0
"""Where `erat_charged` is cut off. An isotropic event has 2. A larger ratio than this comes from a
few particles across the beam, as when a detector misses the spectators, and would have no mean."""


def compute_observables(
    particles: Particles, beam: Beam | None, spectrum: bool = False, dtype: DTypeLike = np.float64
) -> Columns:
    """The `COLUMNS` of each event but `hits`: counts as int32, and the rest as `dtype`.

    `spectrum` adds a uint16 column of shape (events, 900): the charged particles in 30 bins of pt
    by 30 of y0, the latter running fastest. Without a `beam`, only the columns that a boost along
    the beam leaves alone are given. An event's values do not depend on the other events.

    >>> offsets, a, z, momentum = map(np.array, ([0, 1], [4], [2], [[300.0, 0, 0]]))
    >>> compute_observables(Particles.of_nuclei(offsets, a, z, momentum), None)["pt_total"]
    array([0.3])
    """
    charged = _Charged(particles.where(particles.z != 0))
    columns = _transverse(charged) | _charges(charged)
    if beam is not None:
        columns |= _protons(charged, beam) | _sides(charged, beam) | _shape(charged)
    types = {name: np.int32 if name in _COUNTS else dtype for name in COLUMNS if name in columns}
    table = {name: columns[name].astype(kind) for name, kind in types.items()}
    if spectrum and beam is not None:
        table["spectrum"] = _spectrum(charged, beam)
    return table


class _Charged:
    """The charged particles' quantities that several observables share, and sums over events."""

    def __init__(self, particles: Particles) -> None:
        self.particles = particles
        self.events, self.event = particles.events, particles.event
        self.a, self.z, self.mass = particles.a, particles.z, particles.mass
        self.px, self.py, self.pz = np.ascontiguousarray(particles.momentum.T)
        self.pt2 = self.px * self.px + self.py * self.py
        self.pt = np.sqrt(self.pt2)
        mt2 = self.mass * self.mass + self.pt2
        self.sinh_y = self.pz / np.sqrt(mt2)
        self.per_p2 = 1 / (self.mass + np.sqrt(mt2 + self.pz * self.pz))  # Kinetic energy over p^2.
        self.z_fragment = self.z * (self.a > 0)
        self._filled = np.flatnonzero(np.diff(particles.offsets))

    def reduce(self, operation: np.ufunc, values: NDArray[Any]) -> NDArray[np.float64]:
        """`operation` over each event's values, and 0 for an empty event."""
        result = np.zeros(self.events)
        starts = self.particles.offsets[self._filled]
        result[self._filled] = operation.reduceat(values, starts, dtype=np.float64)
        return result

    def sum(self, values: NDArray[Any]) -> NDArray[np.float64]:
        return self.reduce(np.add, values)


def _ratio(above: NDArray[np.float64], below: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def _transverse(c: _Charged) -> Columns:
    light = np.abs(c.z) <= 2
    dthe = ((c.z == 1) & ((c.a == 2) | (c.a == 3))) | ((c.z == 2) & (c.a >= 3))
    n_dthe = c.sum(dthe)
    return {
        "multiplicity": np.diff(c.particles.offsets),
        "pt_total": c.sum(c.pt * light) / GEV,
        "et_light": c.sum(c.pt2 / c.mass * light) / 2,  # Eq. 4
        "n_dthe": n_dthe,
        "pt_dthe": _ratio(c.sum(c.pt * dthe), n_dthe) / GEV,
    }


def _charges(c: _Charged) -> Columns:
    z = c.z_fragment
    z_max = c.reduce(np.maximum, z)
    largest = z == z_max[c.event]
    return {
        "z_max": z_max,
        "z_second": np.where(c.sum(largest) > 1, z_max, c.reduce(np.maximum, z * ~largest)),
        "z_bound": c.sum(z * (z >= 2)),
        "z_total": c.sum(z),
        "n_imf": c.sum((z >= 3) & (z <= 20)),
    }


def _protons(c: _Charged, beam: Beam) -> Columns:
    proton = (c.a == 1) & (c.z == 1)
    mid = proton & (np.abs(c.sinh_y) <= math.sinh(0.5 * beam.projectile_rapidity))
    n_mid, weight = c.sum(mid), c.per_p2 * proton
    return {
        "n_protons_mid": n_mid,
        "pt_protons_mid": _ratio(c.sum(c.pt * mid), n_mid) / GEV,
        "erat": _ratio(c.sum(c.pt2 * weight), c.sum(c.pz * c.pz * weight)),  # Eq. 3
    }


def _sides(c: _Charged, beam: Beam) -> Columns:
    """The spectators' charges, and the flow vector of Danielewicz and Odyniec (1985)."""
    forward = c.sinh_y > math.sinh(0.5 * beam.projectile_rapidity)
    backward = c.sinh_y < -math.sinh(0.5 * beam.cm_rapidity)
    side = np.sign(c.pz) * (c.a > 0)
    return {
        "z_forward": c.sum(c.z_fragment * forward),
        "z_backward": c.sum(c.z_fragment * backward),
        "flow_vector": np.hypot(c.sum(side * c.px), c.sum(side * c.py)) / GEV,
    }


def _shape(c: _Charged) -> Columns:
    """From the tensor sum p_i p_j / (2m + T), whose trace is the kinetic energy."""
    p = (c.px, c.py, c.pz)
    tensor = np.zeros((c.events, 3, 3))
    for i in range(3):
        weighted = p[i] * c.per_p2
        for j in range(i + 1):
            tensor[:, i, j] = c.sum(weighted * p[j])
    values, axes = np.linalg.eigh(tensor, UPLO="L")
    x, y, z = axes[:, :, 2].T
    erat = _ratio(tensor[:, 0, 0] + tensor[:, 1, 1], tensor[:, 2, 2])
    return {
        "erat_charged": np.minimum(erat, LARGEST_ERAT),
        "sphericity": 1.5 * _ratio((values[:, 0] + values[:, 1]).clip(0), values.sum(axis=1)),
        "flow_angle": np.degrees(np.arctan2(np.hypot(x, y), np.abs(z))),
    }


def _spectrum(c: _Charged, beam: Beam) -> NDArray[np.uint16]:
    def bin_of(x: NDArray[np.float64], low: float, high: float) -> NDArray[np.intp]:
        return np.floor((x - low) * (SPECTRUM_BINS / (high - low))).astype(np.intp)

    i = bin_of(c.pt / GEV, *SPECTRUM_PT)
    j = bin_of(np.arcsinh(c.sinh_y) / beam.projectile_rapidity, *SPECTRUM_Y0)
    inside = (i < SPECTRUM_BINS) & (j >= 0) & (j < SPECTRUM_BINS)
    cells = ((c.event * SPECTRUM_BINS + i) * SPECTRUM_BINS + j)[inside]
    counts = np.bincount(cells, minlength=c.events * SPECTRUM_BINS**2)
    return counts.astype(np.uint16).reshape(c.events, SPECTRUM_BINS**2)
