"""What expressions know of each particle, and how they make an event's columns of that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import cosh, sinh
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, Lookup, Scope, Term, is_true
from impaqmd.files.names import find_column
from impaqmd.files.table import to_numbers
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.species import pdg_codes
from impaqmd.sim.setup.beam import Beam

_DECIMALS = 11  # The boosts from the laboratory and back must not move 14 degrees across a cut.

# Once so large a block was freed, glibc stops handing a batch's arrays back to the system, from
# which the next batch would have to fetch them again. That saves a third of the time.
np.empty(30 << 20, np.uint8)

_GIVEN: dict[str, Callable[[Particles], NDArray[Any]]] = {
    "Z": lambda x: x.z,
    "A": lambda x: x.a,
    "pdg": pdg_codes,
    "resolved": lambda x: np.ones(len(x.a), bool) if x.resolved is None else x.resolved,
    "mass": lambda x: x.mass,
    "px": lambda x: x.momentum[:, 0].copy(),
    "py": lambda x: x.momentum[:, 1].copy(),
    "pz": lambda x: x.momentum[:, 2].copy(),
}
_DERIVED: dict[str, Callable[[Lookup, Any], NDArray[Any]]] = {
    "N": lambda q, _: (q("A") - q("Z")) * (q("A") > 0),
    "pt": lambda q, _: np.sqrt(q("_pt2")),
    "phi": lambda q, _: np.arctan2(q("py"), q("px")),
    "y0": lambda q, beam: np.arcsinh(q("pz") / np.sqrt(q("_mt2"))) / beam.projectile_rapidity,
    "y0_target": lambda q, beam: np.full(len(q("Z")), -beam.cm_rapidity / beam.projectile_rapidity),
    "theta": lambda q, _: _polar_angle(q, q("pz")),
    "ekin": lambda q, _: _kinetic_energy(q, q("pz")),
    "theta_lab": lambda q, _: _polar_angle(q, q("_pz_lab")).round(_DECIMALS),
    "ekin_lab": lambda q, _: _kinetic_energy(q, q("_pz_lab")).round(_DECIMALS),
    "_pt2": lambda q, _: q("px") ** 2 + q("py") ** 2,
    "_mt2": lambda q, _: q("mass") ** 2 + q("_pt2"),
    "_pz_lab": lambda q, beam: (
        cosh(beam.cm_rapidity) * q("pz") + sinh(beam.cm_rapidity) * (q("mass") + q("ekin"))
    ),
}
"""Each is made from `q`, which gives the other quantities, and from the beam."""
QUANTITIES = [name for name in _GIVEN | _DERIVED if not name.startswith("_")]
NEED_BEAM = {"pz", "y0", "y0_target", "theta", "ekin", "theta_lab", "ekin_lab"}


def _polar_angle(q: Lookup, pz: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.arctan2(q("pt"), pz) * (180 / np.pi)


def _kinetic_energy(q: Lookup, pz: NDArray[np.float64]) -> NDArray[np.float64]:
    pz2 = pz**2
    return (q("_pt2") + pz2) / (q("mass") + np.sqrt(q("_mt2") + pz2))


@dataclass
class Subset:
    """Some particles of each event."""

    rows: NDArray[np.intp] | None  # Their places among all particles, or None if they are all.
    offsets: NDArray[np.int64]  # As those of `Particles`.
    quantities: dict[str, NDArray[Any]] = field(default_factory=dict)  # Those computed so far.

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    def spread(self, of_events: NDArray[Any]) -> NDArray[Any]:
        """Each event's value, for each of its particles."""
        return np.repeat(of_events, self.counts)

    def where(self, chosen: NDArray[np.bool_]) -> "Subset":
        """The chosen ones among them."""
        if len(places := np.flatnonzero(chosen)) == len(chosen):
            return self
        rows = places if self.rows is None else self.rows[places]
        return Subset(rows, np.searchsorted(places, self.offsets))

    def reduce(self, operation: np.ufunc, values: NDArray[Any], empty: float) -> NDArray[Any]:
        """`operation` over each event's values, in 64 bits. An event with none is `empty`."""
        kind = np.result_type(values, np.int64, empty)
        result, is_filled = np.full(len(self.counts), empty, kind), self.counts > 0
        starts = self.offsets[:-1][is_filled]
        result[is_filled] = operation.reduceat(values.astype(kind, copy=False), starts)
        return result


class ParticleTable:
    """The particles of some events, and those events' `columns`, as expressions see them.

    A quantity, a condition or a sum that several expressions share is computed once.

    >>> offsets, a, z, momentum = np.array([0, 2]), np.array([4, 9]), np.array([2, 4]), np.eye(2, 3)
    >>> table = ParticleTable(Particles.of_nuclei(offsets, a, z, momentum), None)
    >>> table.per_event(Expression("leading(N / Z, Z)"))
    array([1.25])
    """

    def __init__(
        self, particles: Particles, beam: Beam | None, columns: Mapping[str, Any] | None = None
    ) -> None:
        self.particles, self.beam, self.columns = particles, beam, dict(columns or {})
        self._all = Subset(None, particles.offsets)
        self._subsets: dict[Term, Subset] = {True: self._all}
        self._reduced: dict[Term, NDArray[Any]] = {}

    @np.errstate(all="ignore")  # What has no value becomes NaN.
    def per_event(self, expression: Expression) -> NDArray[Any]:
        return np.asarray(Scope(self._column, None, self._over_particles).value(expression.term))

    def holds(self, *conditions: Expression) -> NDArray[np.bool_]:
        return self.values_in(self._all, ("and", *(condition.term for condition in conditions)))

    def subset(self, condition: Term) -> Subset:
        if condition not in self._subsets:
            self._subsets[condition] = self._all.where(
                is_true(self.values_in(self._all, condition))
            )
        return self._subsets[condition]

    @np.errstate(all="ignore")
    def values_in(self, subset: Subset, term: Term) -> NDArray[Any]:
        """The value of a term for each particle of a subset."""
        quantity = partial(self._quantity, subset)
        values = Scope(quantity, None, lambda x: subset.spread(self._over_particles(x))).value(term)
        return values if np.ndim(values) else np.full(subset.offsets[-1], values)

    def count(self, subset: Subset) -> NDArray[Any]:
        """This and the next four methods are the functions of their names."""
        return subset.counts.astype(np.int32)

    def sum(self, subset: Subset, value: Term) -> NDArray[Any]:
        return subset.reduce(np.add, self.values_in(subset, value), 0)

    def mean(self, subset: Subset, value: Term) -> NDArray[Any]:
        return self.sum(subset, value) / self.count(subset)

    def leading(self, subset: Subset, value: Term, by: Term) -> NDArray[Any]:
        """Among equals, the particle that is listed first leads."""
        rank = self.values_in(subset, by)
        highest = subset.reduce(np.fmax, rank, np.nan)
        if value == by:
            return highest
        leaders = subset.where(rank == subset.spread(highest))
        result, is_filled = np.full(len(highest), np.nan), leaders.counts > 0
        result[is_filled] = self.values_in(leaders, value)[leaders.offsets[:-1][is_filled]]
        return result

    def histogram(self, subset: Subset, value: Term, *axis: Any, weight: Term = 1) -> NDArray[Any]:
        """Of shape (events, bins). A bin holds its lower edge, and not its upper one."""
        (low, high), bins, events = axis[:2], int(axis[2]), self.particles.events
        place = (np.asarray(self.values_in(subset, value), float) - low) * bins / (high - low)
        # Each event has one more bin at either end, for what is outside. `fmax` puts NaN there too.
        cells = (np.fmin(np.fmax(place, -1), bins) + 1).astype(np.intp)
        cells += subset.spread(np.arange(events) * (bins + 2))
        counts = np.zeros((events, bins + 2), np.int32)
        np.add.at(counts.ravel(), cells, self.values_in(subset, weight).astype(np.int32))
        return counts[:, 1:-1].copy()

    def _over_particles(self, term: Term) -> NDArray[Any]:
        if term not in self._reduced:
            function, *operands, condition = term
            self._reduced[term] = getattr(self, function)(self.subset(condition), *operands)
        return self._reduced[term]

    def _column(self, name: str) -> NDArray[Any]:
        """One of the events' columns. A stored table's own columns are Arrow arrays."""
        values = self.columns[find_column(name, self.columns, "an event")]
        is_arrow = isinstance(values, pa.Array)
        if pa.types.is_nested(values.type) if is_arrow else values.ndim > 1:
            cure = "a particle's value goes within sum() and the like, or in --select-particles"
            raise InputError(f"{name} holds lists, not one number for each event: {cure}")
        return numbers_or_words(values, name, "the table") if is_arrow else values

    def _quantity(self, subset: Subset, name: str) -> NDArray[Any]:
        if name not in subset.quantities:
            subset.quantities[name] = self._computed(subset, name)
        return subset.quantities[name]

    def _computed(self, subset: Subset, name: str) -> NDArray[Any]:
        if subset.rows is not None:
            return self._quantity(self._all, name).take(subset.rows)
        if name in _GIVEN:
            return _GIVEN[name](self.particles)
        if name in _DERIVED:
            return _DERIVED[name](partial(self._quantity, subset), self.beam)
        own: Any = self.particles.own
        is_own = own is not None and name in own.dtype.names
        return own[name] if is_own else subset.spread(self._column(name))


def numbers_or_words(cells: pa.Array, name: str, where: str) -> NDArray[Any]:
    """An Arrow column as numbers, with NaN for no value; or as text, if it holds other words."""
    try:
        return to_numbers(cells, name, where, finite=False)
    except InputError:
        if pa.types.is_nested(cells.type) or pa.types.is_temporal(cells.type):
            raise
        return np.array(cells.to_pylist(), str)
