"""Our own columns of the event table, most of which are definitions such as a user would write.

docs/reference/columns.md explains them. The equations are those of "Application of machine learning
in the determination of impact parameter in the 132Sn+124Sn system".
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from impaqmd.expressions import Expression
from impaqmd.sim.base.particles import Columns
from impaqmd.sim.detector.quantities import NEED_BEAM, ParticleTable
from impaqmd.sim.setup.beam import Beam


class Observable(NamedTuple):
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

_PIXEL = "30 * floor({} * (30 / 1000)) + floor((y0 + 2) * (30 / 4))"
SPECTRA = {"spectrum": ("pt", "Z != 0"), "charge_spectrum": ("pt / max(A, 1)", "abs(Z)")}
"""Each has 30 bins up to 1 GeV/c in its first quantity, and weighs a particle by its second. Within
each of them are 30 bins of y0, from -2 to 2."""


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


def spectra(table: ParticleTable) -> Columns:
    """The `SPECTRA`, of 900 numbers for each event."""
    inside, images = table.subset(Expression("Z != 0 and -2 <= y0 < 2").term), {}
    for name, (across, counted) in SPECTRA.items():
        pixel, weight = Expression(_PIXEL.format(across)).term, Expression(counted).term
        images[name] = table.histogram(inside, pixel, 0, 900, 900, weight=weight).astype(np.uint16)
    return images


@np.errstate(all="ignore")
def _shape(table: ParticleTable) -> Columns:
    """From the tensor sum p_i p_j / (2m + T), whose trace is the kinetic energy.

    Its largest eigenvalue is the cubic's trigonometric root, which is ten times as fast as LAPACK.
    The cofactors of the tensor less that value are as the squares of its axis's components.
    """
    charged = table.subset(("!=", "Z", 0))
    px, py, pz = (table.values_in(charged, name) for name in ("px", "py", "pz"))
    weight = 1 / (2 * table.values_in(charged, "mass") + table.values_in(charged, "ekin"))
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
