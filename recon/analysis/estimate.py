"""Numbers that carry their correlated errors through arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.report import Printable, Section

_STEP = 1e-3  # Derivatives are taken over this share of a standard error.
_KNOTS = np.linspace(0, 1.2, 21)  # Where an error that varies along b is set, in units of b_max.
_REACH = 0.12  # Of each knot. Errors are then much alike over a quarter of b_max. By hand.
_BIAS_DOUBT = 0.1  # The relative standard error of a class's selection bias. From the blur's runs.
_SCALE_TERMS = ("cross_section", "anchor")  # These terms of a band stretch every b alike.
_FIT_TERMS = ("statistics", "models")  # These too are one result's own. All results share the rest.


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(NDArrayOperatorsMixin, Printable):
    """An array of values with their errors, which arithmetic and `np.log` and the like propagate.

    Errors that have one name are one error, so they cancel in a ratio or a difference.

    >>> scale = impaqmd.Estimate(1, {"efficiency": [0.03]})
    >>> one = scale * impaqmd.Estimate(4, {"statistics: one": [0.04]})
    >>> other = scale * impaqmd.Estimate(2, {"statistics: other": [0]})
    >>> print(f"{one.error:.2f}, {(one / other).error:.2f}")
    0.13, 0.02
    """

    value: Array
    shifts: dict[str, Array]
    """For each error, how its independent parts move the values, by one standard deviation. They
    lie along a further, last axis. An error is statistical if its name begins with statistics."""

    def __post_init__(self) -> None:
        value, given = np.asarray(self.value, float), self.shifts.items()
        shifts = {name: np.broadcast_to(x, (*value.shape, np.shape(x)[-1])) for name, x in given}
        vars(self).update(value=value, shifts=shifts)

    @property
    def error(self) -> Array:
        """The standard error of each value."""
        return self.error_from("")

    @property
    def statistical(self) -> Array:
        """The part of it that is from the scatter of the events."""
        return self.error_from("statistics")

    @property
    def systematic(self) -> Array:
        """The rest of it."""
        return np.sqrt((self.error**2 - self.statistical**2).clip(0))

    def error_from(self, term: str) -> Array:
        """The standard error from the errors whose names begin with `term`."""
        squares = ((x**2).sum(axis=-1) for name, x in self.shifts.items() if name.startswith(term))
        return np.sqrt(sum(squares, 0 * self.value))

    def covariance(self, part: Literal["total", "statistical", "systematic"] = "total") -> Array:
        """That of the flattened values."""
        total = np.zeros((self.value.size, self.value.size))
        for name, shift in self.shifts.items():
            if part in ("total", "statistical" if name.startswith("statistics") else "systematic"):
                flat = shift.reshape(self.value.size, -1)
                total += flat @ flat.T
        return total

    def sum(self, axis: int = 0) -> "Estimate":
        """The sum along an axis."""
        axis %= self.value.ndim
        return Estimate(self.value.sum(axis), {k: x.sum(axis) for k, x in self.shifts.items()})

    @np.errstate(all="ignore")
    def interpolated(self, points: Any, at: ArrayLike, beyond: ArrayLike = 0) -> "Estimate":
        """Straight lines through the values of the last axis, which lie at rising `points`.

        The points may have errors too. The outer lines go on for `beyond` them, and then give NaN.
        """
        points, at = _estimate(points), np.asarray(at, float)
        start, end = points.value[[0, -1]] + np.multiply(beyond, [-1, 1])
        left = np.searchsorted(points.value[1:-1], at)
        right = np.minimum(left + 1, len(points.value) - 1)
        at = np.where((at >= start) & (at <= end), at, np.nan)
        share = (at - points[left]) / (points[right] - points[left])
        between: Estimate = self[..., left] + share * (self[..., right] - self[..., left])
        return between

    @staticmethod
    def joined(parts: Sequence["Estimate"]) -> "Estimate":
        """The flattened values of several, one after another."""
        shifts, sizes = {}, {name: x.shape[-1] for y in parts for name, x in y.shifts.items()}
        for name, size in sizes.items():
            moves = (x.shifts.get(name, np.zeros((x.value.size, size))) for x in parts)
            shifts[name] = np.vstack([move.reshape(-1, size) for move in moves])
        return Estimate(np.concatenate([x.value.ravel() for x in parts]), shifts)

    def __getitem__(self, index: Any) -> "Estimate":
        places = (*np.index_exp[index], slice(None))
        return Estimate(self.value[index], {name: x[places] for name, x in self.shifts.items()})

    def __array_ufunc__(self, function: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        if method != "__call__" or options or function.signature:
            return NotImplemented
        arguments = list(map(_estimate, given))

        def moved(name: str, step: float) -> Array:
            return function(*(x.value[..., None] + step * x.shifts.get(name, 0) for x in arguments))

        value = function(*(x.value for x in arguments))
        names = [] if value.dtype == bool else [name for x in arguments for name in x.shifts]
        shifts = {name: (moved(name, _STEP) - moved(name, -_STEP)) / (2 * _STEP) for name in names}
        return value if value.dtype == bool else Estimate(value, shifts)

    def summary(self) -> list[Section]:
        numbers = np.reshape([self.value, self.statistical, self.systematic], (3, -1)).T
        cells = [[f"{value:.5g}", *(f"{x:.2g}" for x in errors)] for value, *errors in numbers]
        return [Section("", table=[["value", "statistical", "systematic"], *cells])]


def _estimate(value: Any) -> Estimate:
    return value if isinstance(value, Estimate) else Estimate(value, {})


def own_name(term: str, values: Array) -> str:
    """The name of an error that belongs to these `values` alone, wherever they are loaded."""
    return f"{term}: {sha256(np.nan_to_num(values).tobytes()).hexdigest()[:12]}"


def along_b(errors: Array, reduced_b: Array) -> Array:
    """The shifts of `errors` at these b / b_max, which go together the closer their b is."""
    shares = np.exp(-np.abs(np.subtract.outer(reduced_b, _KNOTS)) / _REACH)
    return errors[..., None] * shares / np.linalg.norm(shares, axis=-1, keepdims=True)


def errors_of_b(
    classes: Sequence[CentralityClass], b_max: float, b: Array, *without: str
) -> dict[str, Array]:
    """The shifts of any `b` [fm], from the classes' bands `without` some of their terms."""
    classes = sorted(classes, key=lambda item: item.b_mean)
    means = np.array([item.b_mean for item in classes])
    bands = [item.band("b_mean").without(*without).symmetric() for item in classes]
    left_out = (), _SCALE_TERMS, _SCALE_TERMS + _FIT_TERMS
    squares = [[band.without(*terms).errors[0] ** 2 for band in bands] for terms in left_out]
    parts = np.sqrt(np.abs(np.diff(squares, axis=0, append=0))) / Z95
    scale = b * np.interp(b, means, parts[0] / means)
    of_fit, shared = (along_b(np.interp(b, means, part), b / b_max) for part in parts[1:])
    own = np.c_[scale, of_fit]
    return {own_name("impact_parameter", means): own, "impact_parameter: method": shared}


def class_doubts(classes: Sequence[CentralityClass], b_max: float) -> list[Estimate]:
    """Each class's mean b, its variance of b, and the share of its bias that a simulation gets."""
    b, width = np.transpose([[item.b_mean, item.b_std] for item in classes])
    widening = [np.abs(np.square(x.b_std_band) - x.b_std**2).max() / Z95 for x in classes]
    of_width, of_bias = along_b(np.array([widening, [_BIAS_DOUBT] * len(b)]), b / b_max)
    mean = Estimate(b, errors_of_b(classes, b_max, b))
    variance = Estimate(width**2, {"impact_parameter: width": of_width})
    return [mean, variance, Estimate(np.ones(len(b)), {"impact_parameter: bias": of_bias})]
