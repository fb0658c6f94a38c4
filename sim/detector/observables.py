"""Our own columns of the event table, most of which are definitions such as a user would write.

`multiplicity` and `pt_total` are M and pt_tot of "Bayesian reconstruction of impact parameter
distributions from two observables for intermediate energy heavy ion collisions". Seven of
the columns and the spectrum are DATASET2 and DATASET1 of "Application of machine learning in the
determination of impact parameter in the 132Sn+124Sn system", whose equations are cited.

Only charged particles count, and no column knows the reaction plane, so a detector could measure
them all. A sum, mean or ratio over no particles is 0.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from impaqmd.expressions import Expression
from impaqmd.sim.base.particles import GEV, Columns
from impaqmd.sim.detector.quantities import NEED_BEAM, ParticleTable
from impaqmd.sim.setup.beam import Beam


class Observable(NamedTuple):
    """One of our columns."""

    unit: str
    trend: Literal["falls", "rises"] | None  # As b grows. None if it has a maximum.
    definition: str | None = None  # None for one that no expression can give.


_CHARGED = "Z != 0"
_LIGHT = "Z != 0 and -2 <= Z <= 2"
_NUCLEI = "A > 0 and Z > 0"
_PROTONS = "A == 1 and Z == 1"
_MID_PROTONS = f"{_PROTONS} and -0.5 <= y0 <= 0.5"
_DTHE = "(Z == 1 and 2 <= A <= 3) or (Z == 2 and A >= 3)"  # An unbound pp is no helium.
_LARGEST = f"leading(Z, Z, {_NUCLEI})"
_NEXT = f"fmax(leading(Z, Z, {_NUCLEI} and Z < {_LARGEST}), 0)"
_SECOND = f"where(count({_NUCLEI} and Z == {_LARGEST}) > 1, {_LARGEST}, {_NEXT})"
# The flow vector of Danielewicz and Odyniec (1985).
_FLOW_X, _FLOW_Y = (f"sum(sign(pz) * {p}, {_NUCLEI})" for p in ("px", "py"))


def _erat(condition: str) -> str:
    """The transverse over the longitudinal kinetic energy (Eq. 3)."""
    across, along = (f"sum({p}**2 / (2 * mass + ekin), {condition})" for p in ("pt", "pz"))
    return f"where({along} > 0, {across} / {along}, 0)"


COLUMNS = {
    "multiplicity": Observable("", "falls", f"count({_CHARGED})"),
    "pt_total": Observable("GeV/c", "falls", f"sum(pt, {_LIGHT}) / 1000"),
    "et_light": Observable("MeV", "falls", f"sum(pt**2 / mass, {_LIGHT}) / 2"),  # Eq. 4
    "z_max": Observable("", "rises", f"fmax({_LARGEST}, 0)"),
    "z_second": Observable("", "rises", _SECOND),
    "z_bound": Observable("", "rises", "sum(Z, A > 0 and Z >= 2)"),
    "z_total": Observable("", None, f"sum(Z, {_NUCLEI})"),
    "n_imf": Observable("", None, "count(3 <= Z <= 20)"),
    "n_dthe": Observable("", "falls", f"count({_DTHE})"),
    "pt_dthe": Observable("GeV/c", "falls", f"fmax(mean(pt, {_DTHE}), 0) / 1000"),
    "n_protons_mid": Observable("", "falls", f"count({_MID_PROTONS})"),
    "pt_protons_mid": Observable("GeV/c", "falls", f"fmax(mean(pt, {_MID_PROTONS}), 0) / 1000"),
    "erat": Observable("", "falls", _erat(_PROTONS)),
    # An isotropic event has 2. A few particles across the beam could give any ratio, and no mean.
    "erat_charged": Observable("", "falls", f"min({_erat(_CHARGED)}, 10)"),
    "z_forward": Observable("", "rises", f"sum(Z, {_NUCLEI} and y0 > 0.5)"),
    "z_backward": Observable("", "rises", f"sum(Z, {_NUCLEI} and y0 < y0_target / 2)"),
    "flow_vector": Observable("GeV/c", None, f"hypot({_FLOW_X}, {_FLOW_Y}) / 1000"),
    "sphericity": Observable("", "falls"),
    "flow_angle": Observable("deg", "falls"),
    "hits": Observable("", "falls"),
}
_EXPRESSIONS = {name: Expression(x.definition) for name, x in COLUMNS.items() if x.definition}
_COUNTS = ("multiplicity", "n_", "z_")  # How the names begin that are stored as integers.

SPECTRA = ("spectrum", "charge_spectrum")
_SPECTRUM_BINS = 30
_SPECTRUM_PT = (0.0, GEV)  # MeV/c
_SPECTRUM_Y0 = (-2.0, 2.0)


def made_columns(beam: Beam | None) -> list[str]:
    """The `COLUMNS` that particles give: without a beam, those that a boost leaves alone."""
    if beam is not None:
        return [name for name in COLUMNS if name != "hits"]
    return [name for name, x in _EXPRESSIONS.items() if NEED_BEAM.isdisjoint(x.particle_names)]


def our_columns(table: ParticleTable, names: Collection[str], dtype: DTypeLike) -> Columns:
    """The `made_columns` that are among the `names`: counts as int32, and the rest as `dtype`."""
    wanted = [name for name in made_columns(table.beam) if name in names]
    values = {x: table.per_event(_EXPRESSIONS[x]) for x in wanted if x in _EXPRESSIONS}
    if len(values) < len(wanted):
        values |= _shape(table)
    return {x: values[x].astype(np.int32 if x.startswith(_COUNTS) else dtype) for x in wanted}


def _of_charged(table: ParticleTable, *names: str) -> list[NDArray[np.float64]]:
    return [table.values_in(table.subset(("!=", "Z", 0)), name) for name in names]


@np.errstate(all="ignore")
def _shape(table: ParticleTable) -> Columns:
    """From the tensor sum p_i p_j / (2m + T), whose trace is the kinetic energy.

    Its largest eigenvalue is the cubic's trigonometric root, which is ten times as fast as LAPACK.
    The cofactors of the tensor less that value are as the squares of its axis's components.
    """
    px, py, pz, mass, kinetic = _of_charged(table, "px", "py", "pz", "mass", "ekin")
    charged, weight = table.subset(("!=", "Z", 0)), 1 / (2 * mass + kinetic)
    wx, wy, wz = weight * px, weight * py, weight * pz
    pairs = (wx, px), (wy, py), (wz, pz), (wx, py), (wx, pz), (wy, pz)
    xx, yy, zz, xy, xz, yz = (charged.reduce(np.add, w * p, 0) for w, p in pairs)
    mean = (xx + yy + zz) / 3
    x, y, z = xx - mean, yy - mean, zz - mean
    size = np.sqrt((x * x + y * y + z * z) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
    determinant = x * y * z + 2 * xy * xz * yz - x * yz * yz - y * xz * xz - z * xy * xy
    excess = 2 * size * np.cos(np.arccos(np.fmax(determinant / (2 * size**3), -1).clip(max=1)) / 3)
    x, y, z = x - excess, y - excess, z - excess
    across, along = np.sqrt(np.abs([y * z - yz * yz + x * z - xz * xz, x * y - xy * xy]))
    return {
        "sphericity": np.fmax(1 - excess / (2 * mean), 0),
        "flow_angle": np.degrees(np.arctan2(across, along)),
    }


def spectra(table: ParticleTable) -> Columns:
    """Charged particles against pt and y0, which runs fastest; and charge against pt / A and y0."""
    events, bins = table.particles.events, _SPECTRUM_BINS
    pt, y0, a, z = _of_charged(table, "pt", "y0", "A", "Z")
    event = table.subset(("!=", "Z", 0)).spread(np.arange(events))

    def bin_of(x: NDArray[np.float64], low: float, high: float) -> NDArray[np.intp]:
        return np.floor((x - low) * (bins / (high - low))).astype(np.intp)

    def image(pt: NDArray[np.float64], weight: NDArray[np.float64]) -> NDArray[np.uint16]:
        i, j = bin_of(pt, *_SPECTRUM_PT), bin_of(y0, *_SPECTRUM_Y0)
        inside = (i < bins) & (j >= 0) & (j < bins)
        counts = np.zeros(events * bins**2, np.uint16)
        np.add.at(counts, ((event * bins + i) * bins + j)[inside], weight[inside].astype(np.uint16))
        return counts.reshape(events, bins**2)

    return {"spectrum": image(pt, z != 0), "charge_spectrum": image(pt / a.clip(1), np.abs(z))}
