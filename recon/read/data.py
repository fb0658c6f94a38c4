"""What every reader gives the reconstruction: a list of events, or a histogram."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import listing, matches
from impaqmd.files.run import FOREIGN, Run


@dataclass(frozen=True, kw_only=True)
class _Observed:
    names: tuple[str, ...]  # Of the observables.
    aliases: dict[str, int] = field(default_factory=dict)  # Other names, such as x, by position.
    units: tuple[str, ...] = ()  # One is empty where the data do not state it.
    run: Run = FOREIGN
    notes: list[str] = field(default_factory=list)  # What the user should know of the reading.
    marks: Sequence[str] = ()  # The values taken for no measurement, as the option has them.
    twins: Set[str] = frozenset()  # Columns that only their spelling tells apart, such as Z and z.

    def index(self, name: str) -> int:
        return position(name, self.names, self.aliases)


@dataclass(frozen=True, kw_only=True)
class Events(_Observed):
    """One row for each selected event. Every value is finite."""

    values: NDArray[np.floating]  # Shape (events, observables).
    weights: NDArray[np.float64] | None = None
    truth: NDArray[np.floating] | None = None  # Known b [fm]. It is for scoring alone.
    defined: Sequence[str] = ()  # The columns that definitions gave, since the table lacked them.
    missed: int = 0  # The rows that were left out because their nuclei did not react.
    runs: NDArray[np.integer] | None = None  # Each event's number in the `run_column`.
    run_column: str | None = None
    conditions: NDArray[np.float64] | None = None  # The columns to correct for, as `values`.

    def only(self, kept: NDArray[Any], note: str) -> Self:
        """The rows that are `kept`, by a mask or by index, with a `note` that says why."""
        columns = {k: v[kept] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **columns, notes=[*self.notes, note])

    def without(self, k: int) -> Self:
        """The same events, less observable k."""
        names, units = _less(self.names, k), _less(self.units, k)
        return replace(self, names=names, units=units, values=np.delete(self.values, k, axis=1))


@dataclass(frozen=True, kw_only=True)
class Histogram(_Observed):
    """Bin contents (never densities) over one or more observables, whose bins may be uneven."""

    edges: tuple[NDArray[np.float64], ...]  # Rising. An under- or overflow has an infinite one.
    integer: tuple[bool, ...]  # Whether each observable is a count, with edges at half-integers.
    contents: NDArray[np.float64]
    variances: NDArray[np.float64] | None  # None if the data give no event count and no errors.
    truth: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None
    """Edges in known b [fm], and contents with b as a further, last axis. For scoring alone."""

    def only(self, kept: NDArray[np.bool_], note: str) -> Self:
        """With all bins emptied but those that are `kept`, and a `note` that says why."""
        contents, notes = self.contents * kept, [*self.notes, note]
        variances = None if self.variances is None else self.variances * kept
        return replace(self, contents=contents, variances=variances, notes=notes)

    def without(self, k: int) -> Self:
        axes = _less(tuple(range(len(self.names))), k)
        return replace(
            self,
            names=_less(self.names, k),
            edges=_less(self.edges, k),
            integer=_less(self.integer, k),
            contents=summed(self.contents, axes),
            variances=summed(self.variances, axes),
            truth=self.truth and (self.truth[0], summed(self.truth[1], [*axes, -1])),
            aliases={name: j - (j > k) for name, j in self.aliases.items() if j != k},
        )


def summed(array: NDArray[np.float64] | None, axes: Sequence[int]) -> Any:
    """Contents or variances, if there are any, summed over all but `axes`, in the order given."""
    if array is None:
        return None
    return np.moveaxis(array, axes, range(len(axes))).sum(axis=tuple(range(len(axes), array.ndim)))


def _less(items: tuple[Any, ...], k: int) -> tuple[Any, ...]:
    return items[:k] + items[k + 1 :]


def position(name: str, names: Sequence[str], aliases: Mapping[str, int]) -> int:
    """Where `name`, or the thing that it is an alias of, stands in `names`."""
    places = {**aliases, **{other: k for k, other in enumerate(names)}}
    meant = {places[other] for other in matches(name, names) or matches(name, places)}
    if len(meant) != 1:
        raise InputError(f"{name!r} is not one of the observables: {listing(names)}")
    return meant.pop()
