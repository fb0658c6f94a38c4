"""What every reader gives the reconstruction: a list of events, or a histogram."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import listing, matches
from impaqmd.files.run import FOREIGN, Run


@dataclass(frozen=True, kw_only=True)
class Events:
    """One row for each selected event. Every value is finite."""

    names: tuple[str, ...]
    units: tuple[str, ...] = ()  # One is empty where the table does not state it.
    values: NDArray[np.floating]  # Shape (events, observables).
    weights: NDArray[np.float64] | None = None
    truth: NDArray[np.floating] | None = None  # Known b [fm]. It is for scoring alone.
    run: Run = FOREIGN
    notes: list[str] = field(default_factory=list)  # What the user should know of the reading.
    marks: Sequence[str] = ()  # The values taken for no measurement, as the option has them.
    missed: int = 0  # The rows that were left out because their nuclei did not react.
    runs: NDArray[np.integer] | None = None  # Each event's number in the `run_column`.
    run_column: str | None = None
    conditions: NDArray[np.float64] | None = None  # The columns to correct for, as `values`.

    def only(self, kept: NDArray[Any], note: str) -> Self:
        """The rows that are `kept`, by a mask or by index, with a `note` that says why."""
        columns = {k: v[kept] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **columns, notes=[*self.notes, note])

    def index(self, name: str) -> int:
        """The position of the observable that a user means by `name`, in any letter case."""
        return position(name, self.names)

    def without(self, k: int) -> Self:
        """The same events, less observable k."""
        names, units = _less(self.names, k), _less(self.units, k)
        return replace(self, names=names, units=units, values=np.delete(self.values, k, axis=1))


@dataclass(frozen=True, kw_only=True)
class Histogram:
    """Bin contents (never densities) over one or more observables, whose bins may be uneven."""

    names: tuple[str, ...]
    edges: tuple[NDArray[np.float64], ...]
    """Rising edges of each axis. The first and last may be infinite, for under- and overflow."""
    integer: tuple[bool, ...]
    """Whether each observable is a count. Its edges then lie at half-integers."""
    contents: NDArray[np.float64]
    variances: NDArray[np.float64] | None
    """Of the contents; None where the data give neither an event count nor errors."""
    truth: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None
    """Edges in known b [fm], and contents with b as a further, last axis. For scoring alone."""
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, int] = field(default_factory=dict)
    """Other names of the axes, such as x and y, with their positions."""
    marks: Sequence[str] = ()
    units: ClassVar[tuple[str, ...]] = ()
    run: ClassVar[Run] = FOREIGN

    def only(self, kept: NDArray[np.bool_], note: str) -> Self:
        """With all bins emptied but those that are `kept`, and a `note` that says why."""
        contents, notes = self.contents * kept, [*self.notes, note]
        variances = None if self.variances is None else self.variances * kept
        return replace(self, contents=contents, variances=variances, notes=notes)

    def index(self, name: str) -> int:
        """The position of the observable that a user means by `name`, in any letter case."""
        return position(name, self.names, self.aliases)

    def without(self, k: int) -> Self:
        """The same events, summed over observable k."""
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


def position(name: str, names: Sequence[str], aliases: Mapping[str, int] | None = None) -> int:
    """Where `name`, or the thing that it is an alias of, stands in `names`."""
    places = {**(aliases or {}), **{other: k for k, other in enumerate(names)}}
    meant = {places[other] for other in matches(name, names) or matches(name, places)}
    if len(meant) != 1:
        raise InputError(f"{name!r} is not one of the observables: {listing(names)}")
    return meant.pop()
