"""Reading text files with a line for each particle. The files in `codes/` find the events."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.sim.base.particles import GEV, TRACK, Columns, EventBatch, Particles
from impaqmd.sim.detector.species import identify
from impaqmd.sim.particle_files.collision import Stated

BATCH_PARTICLES = 2**16  # It bounds the memory, while a batch is still worth a call to the parser.
BATCH_EVENTS = 2**12  # Likewise, where events are small.
MOST_PARTICLES = 10**6  # In one event.
_ENERGIES = ("mass", "px", "py", "pz", "energy")
_PARSED = ("pdg", "ityp", "charge", "status", *_ENERGIES)  # Columns of other names are skipped.
_FORTRAN_EXPONENT = re.compile(r"(?<=\d)(?:[dD](?=[-+]\d)|(?=[-+]\d{3}\s))")  # 1D+02 and 1-101
_FORTRAN_OVERFLOW = re.compile(r"\*{3,}")  # What Fortran writes for a number that does not fit.

FileBatches = Iterator[tuple[Stated, EventBatch]]
"""What every reader gives. The particles are in the file's frame and not yet checked, the `numbers`
are what the file calls its events, and `recorded` is false where the nuclei missed each other."""


class Layout(NamedTuple):
    columns: str  # The names of the numbers on its line.
    own_codes: Mapping[int, int] | None = None  # The PDG's for those that the program has made up.
    identify: Callable[[Columns], Columns] | None = None  # For a format with no column `pdg`.
    unit: float = GEV  # MeV: that of masses and momenta.
    amend: Callable[[EventBatch, Columns, "Lines"], tuple[Stated, EventBatch]] | None = None
    """A last step, for a format whose lines hold more than the final state."""


class ListedEvent(NamedTuple):
    """One event of a text file, whose particles are not yet parsed."""

    particles: list[str]
    line: int  # The number of the first of these lines.
    layout: Layout
    b: float | None = None
    stated: Stated = Stated()
    collided: bool = True
    plane: float = 0.0
    number: int | None = None  # Default: its place in the file.
    weight: float | None = None


class Lines:
    """A file's lines and events, counted so that a message can point at one."""

    STRAY_PARTICLE = "a particle stands outside any event, whose count must be wrong"
    CUT_SHORT = "the file ends in the middle of an event"

    def __init__(self, file: Iterable[str], label: object, tracked: bool = False) -> None:
        self._file, self.label = iter(file), label
        self.tracked = tracked  # Whether positions are wanted too, which take time to parse.
        self.number = self.event = 0
        self.first = next(iter(self), "").strip()  # It tells the format.

    def __iter__(self) -> Iterator[str]:
        """The further lines that are not blank."""
        for line in self._file:
            self.number += 1
            if line.strip():
                yield line

    def next(self) -> str:
        if (line := next(iter(self), None)) is None:
            raise self.error(self.CUT_SHORT)
        return line

    def particles(self, count: float) -> tuple[list[str], int]:
        """The next `count` lines, and the number of the first."""
        if not 0 <= (count := int(count)) <= MOST_PARTICLES:
            raise self.error(f"an event has from 0 to {MOST_PARTICLES:,} particles, not {count}")
        first, lines = self.number + 1, list(islice(self._file, count))
        self.number += len(lines)
        if any(map(str.isspace, lines)):
            lines = [line for line in lines if not line.isspace()]
        return lines + [self.next() for _ in range(count - len(lines))], first

    def numbers(self, words: Sequence[str], count: int, what: str) -> list[float]:
        """The first `count` words, as finite numbers."""
        try:
            values = [float(word) for word in words[:count]]
        except ValueError:
            values = []
        if len(values) < count or not all(map(math.isfinite, values)):
            raise self.error(f"expected {what}, not {' '.join(words)[:60]!r}")
        return values

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.label}, event {self.event}, line {self.number}: {cause}")


def read_batches(events: Iterable[ListedEvent], lines: Lines) -> FileBatches:
    """The events, parsed in groups of one kind. An empty miss joins any group."""
    group, size, kind = list[ListedEvent](), 0, None
    for event in events:
        if event.b is not None and event.b < 0:
            raise lines.error("the impact parameter is below 0")
        own_kind = kind
        if event.collided or event.particles:
            own_kind = event.stated, event.layout, event.b is None, event.weight is None
        if size >= BATCH_PARTICLES or len(group) >= BATCH_EVENTS or kind not in (None, own_kind):
            yield _batch_of(group, lines)
            group, size = [], 0
        group.append(event._replace(number=lines.event) if event.number is None else event)
        size, kind = size + len(event.particles), own_kind
        lines.event += 1
    if group:
        yield _batch_of(group, lines)


def _batch_of(group: Sequence[ListedEvent], lines: Lines) -> tuple[Stated, EventBatch]:
    fields = dict(zip(ListedEvent._fields, zip(*group, strict=True), strict=True))
    typical = next((event for event in group if event.collided or event.particles), group[0])
    layout = typical.layout
    values = _parse_particles(group, layout.columns.split(), lines)
    values |= {name: layout.unit * values[name] for name in _ENERGIES if name in values}
    if layout.identify:
        values |= layout.identify(values)
    else:
        values |= identify(values["pdg"], layout.own_codes)
        if "charge" in values:  # It stands in where the PDG lacks a code.
            values["pdg"][np.isnan(values["z"])] = 0
            values["z"] = values["charge"]
    particles = Particles.of_columns(np.cumsum([0, *map(len, fields["particles"])]), values)
    given = [name for name in ("b", "weight") if getattr(typical, name) is not None]
    columns = {name: np.array(fields[name], float) for name in given}
    numbers, plane, collided = (np.array(fields[x]) for x in ("number", "plane", "collided"))
    batch = EventBatch(particles, numbers, columns, plane.astype(float), collided)
    return layout.amend(batch, values, lines) if layout.amend else (typical.stated, batch)


def _parse_particles(group: Sequence[ListedEvent], names: list[str], lines: Lines) -> Columns:
    wanted = _PARSED + TRACK if lines.tracked else _PARSED
    places = {name: names.index(name) for name in wanted if name in names}
    # A line must go on after the last of them, which shows that it was not cut short.
    columns = [*places.values(), min(max(places.values()) + 1, len(names) - 1)]
    values = _numbers([line for event in group for line in event.particles], columns)
    if values is not None:
        return dict(zip(places, values, strict=False))
    event = next(event for event in group if _numbers(event.particles, columns) is None)
    k = next(k for k, line in enumerate(event.particles) if _numbers([line], columns) is None)
    raise InputError(
        f"{lines.label}, event {event.number}, line {event.line + k}: expected a particle, with "
        f"{max(columns) + 1} numbers or more, not {' '.join(event.particles[k].split())[:60]!r}"
    )


def _numbers(lines: list[str], columns: Sequence[int], mended: bool = False) -> NDArray[Any] | None:
    """These columns, with the shape (columns, lines); None if a line lacks one."""
    if not lines:
        return np.empty((len(columns), 0))
    try:
        values = np.loadtxt(lines, usecols=columns, comments=None, ndmin=2).T
    except ValueError:
        lines = [_FORTRAN_OVERFLOW.sub(" nan ", _FORTRAN_EXPONENT.sub("E", x)) for x in lines]
        return None if mended else _numbers(lines, columns, mended=True)
    return values if values.shape[1] == len(lines) else None
