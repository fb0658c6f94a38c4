"""The user's plane, as each particle meets it: its definition, evaluated without that particle."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from impaqmd.errors import InputError
from impaqmd.event_plane.tracks import HEAVIEST_LIGHT, Floats, Vectors
from impaqmd.expressions import Definition, Scope, Term
from impaqmd.files.names import matches
from impaqmd.sim.detector.quantities import ParticleTable

_LARGEST_ANGLE = 4 * np.pi  # rad. A column beyond two turns is in degrees, or holds a mark.


def unit_vectors(angles: Floats, name: str) -> Vectors:
    """Along the `angles` [rad] of a column, and 0 where it has no value."""
    if (largest := np.fmax.reduce(np.abs(angles), initial=0)) > _LARGEST_ANGLE:
        raise InputError(
            f"{name} reaches {largest:.4g}, but must be in radians: convert it with --define, or "
            f"add --marks {name}=VALUE if that value stands for none"
        )
    return np.nan_to_num(np.cos(angles) + 1j * np.sin(angles))


def needs_particles(name: str, definitions: Iterable[Definition]) -> bool:
    """Whether a column is made of the particles, by itself or through those that it uses."""
    made: list[str] = []
    for defined, _, expression in definitions:
        if expression.needs_particles or any(matches(x, made) for x in expression.names):
            made.append(defined)
    return bool(matches(name, made))


def angles_of_others(table: ParticleTable, name: str, definitions: Sequence[Definition]) -> Floats:
    """For each particle, the column `name` of its event as the other particles give it.

    It is NaN for a fragment. Such a plane is far poorer without that, or is better in the events
    that have one, so its resolution holds for the light particles alone.
    """
    every, terms = table.subset(True), {x.name: x.expression.term for x in definitions}

    @cache
    def column(word: str) -> Floats:
        defined = matches(word, terms)
        return scope.value(terms[defined[0]]) if defined else table.values_in(every, word)

    @cache
    def without_each(term: Term) -> Floats:
        function, *operands, condition = term
        if function == "mean":
            return without_each(("sum", *operands, condition)) / without_each(("count", condition))
        subset = table.subset(condition)
        values = every.spread(getattr(table, function)(subset, *operands).astype(float))
        rows = np.arange(len(values)) if subset.rows is None else subset.rows
        if function != "leading":
            values[rows] -= table.values_in(subset, *operands) if operands else 1
            return values
        rank = table.values_in(subset, operands[1])
        is_highest = rank == subset.spread(subset.reduce(np.fmax, rank, np.nan))
        leader = subset.reduce(np.minimum, np.where(is_highest, rows, len(values)), len(values))
        others, has_one = subset.where(rows != subset.spread(leader)), leader < len(values)
        values[leader[has_one]] = table.leading(others, *operands)[has_one]
        return values

    scope = Scope(column, None, without_each)
    return np.where(table.particles.a > HEAVIEST_LIGHT, np.nan, column(name))
