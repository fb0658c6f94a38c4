"""The sums over particles from which every result follows, so that a sample of any size streams.

A stratum is the events of one class in a narrow range of multiplicity, whose planes are about
equally good. It has an array of shape (groups, cells, terms). Events are dealt to the groups in
turn, for the jackknife. A cell is a bin, or one of the sums that the single numbers need. Its terms
are a count, a weight, and that weight times cos n(phi - plane) for several planes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from impaqmd.event_plane.options import Analysis, selector
from impaqmd.event_plane.plane import (
    FEWEST,
    NO_MOMENTS,
    Floats,
    PlaneFit,
    Rows,
    Vectors,
    are_strong,
    are_turned,
    direction,
    flattening,
    plus,
    preferences,
    unit,
)
from impaqmd.event_plane.tracks import Sample, Tracks
from impaqmd.jit import entry, formula

GROUPS = 50
SLICES = np.r_[0, np.unique(np.round(FEWEST * 1.15 ** np.arange(90))).astype(int)]
"""The least multiplicity of each stratum. The first has no plane."""
_FEWEST_EVENTS = 200
"""Strata are joined until they have so many."""
REGIONS = ("backward", "mid", "forward")

# Terms. Each plane has two, for n = 1 and 2.
COUNT, WEIGHT = 0, 1
TRUE = 2
EVENT = 4
"""The event plane of the other particles."""
OWN = 6
"""The event plane of all, with the particle itself."""
SHUFFLED = 8
"""The event plane of another event."""
_TERMS = 10

# Cells, with the weight that each gives a particle.
EVENTS = 0
PLANES = 1
"""Events, by their multiplicity. The cosines are from the plane to the true one (TRUE), and from
the plane of one half to that of the other (EVENT)."""
CHARGED, PROTONS, MIDRAPIDITY = 2, 3, 4
V1_FIT = 5
"""Seven cells of protons: y0^0 to y0^6."""
PX_FIT = 12
"""Five cells: A, A y0, A y0^2, pt and pt y0."""
ALONG_X, ALONG_Z = 17, 20
"""Three cells of protons each: the powers 0, 1 and 2 of x0 or y0."""
BINS = 23
"""From here on, each species has its bins in y0, and then those in pt of each region."""

Strata = dict[tuple[int, int], Floats]
"""By class and slice."""


class _Layout(NamedTuple):
    species: int
    y_edges: Floats
    pt_edges: Floats
    windows: tuple[float, float, float]


def summed(sample: Sample, analysis: Analysis) -> tuple[Strata, bool]:
    """Read the sample, once. Say also whether a model's events turn out to be turned at random."""
    species, beam = analysis.species or (), sample.beam
    y_edges, pt_edges = np.array(analysis.y_bins), np.array(analysis.pt_bins)
    windows = float(analysis.v1_window), float(analysis.v2_window), float(analysis.px_window)
    layout = _Layout(len(species), y_edges, pt_edges, windows)
    cells = BINS + len(species) * (len(y_edges) - 1 + len(REGIONS) * (len(pt_edges) - 1))
    strata: Strata = defaultdict(lambda: np.zeros((GROUPS, cells, _TERMS)))
    random, done, turned = np.random.default_rng(0), 0, False
    for block in sample.blocks([selector(name) for name in (*species, "p")]):
        fit, label = (
            PlaneFit(block, -beam.cm_rapidity / beam.projectile_rapidity, random),
            block.label,
        )
        if sample.along_x and not (done or sample.ours):
            turned = are_turned(fit.vectors(np.flatnonzero(fit.multiplicity >= FEWEST)))
        fixed = sample.along_x and not turned  # Flattening would take the flow itself away.
        group = (done + np.cumsum(label >= 0)) % GROUPS
        done += int(np.count_nonzero(label >= 0))
        events = fit.offsets, group, block.weight, fit.multiplicity
        for similar in _similar(label, fit):
            alike = np.concatenate(list(similar.values()))
            vectors = fit.vectors(alike)
            flat = (flattening(x, needed=not fixed, strong=are_strong(vectors)) for x in vectors)
            (terms, plane), (_, first), (_, second) = flat
            turn = np.exp(2j * np.pi * random.random(len(alike))) if fixed else 1
            units = np.array([block.plane[alike], plane, first, second, np.roll(plane, 1) * turn])
            fitted, ends = (fit.sides(alike), terms), np.cumsum([len(x) for x in similar.values()])
            parts = np.split(units, ends[:-1], axis=1)
            for (key, rows), part in zip(similar.items(), parts, strict=True):
                planes = np.ascontiguousarray(part), preferences(part) * (not fixed)
                _add_events(strata[key], layout, block.tracks, events, rows, planes, fitted)
    return strata, turned


def joined(events: dict[int, Any]) -> list[list[int]]:
    """Neighbouring slices in runs of enough events, given those of each. Slice 0 stays alone."""
    runs: list[list[int]] = []
    for index in sorted(events.keys() - {0}, reverse=True):
        if not runs or sum(events[k] for k in runs[-1]) >= _FEWEST_EVENTS:
            runs.append([])
        runs[-1].insert(0, index)
    if len(runs) > 1 and sum(events[k] for k in runs[-1]) < _FEWEST_EVENTS:
        runs[-2:] = [runs[-1] + runs[-2]]
    return [[0]] * (0 in events) + runs[::-1]


def _similar(label: Rows, fit: PlaneFit) -> Iterator[dict[tuple[int, int], Rows]]:
    """Events whose planes are flattened together, as the rows of each stratum.

    What holes do to the planes changes with the centrality, so narrow ranges are taken. But with a
    strong flow, holes also make the multiplicity depend on where the plane points, and the planes
    of a narrow range are truly not flat. So all strong planes go together.
    """
    place = np.searchsorted(SLICES, fit.multiplicity, "right") - 1
    strong: dict[tuple[int, int], Rows] = {}
    for k in np.unique(label[label >= 0]).tolist():
        rows = np.flatnonzero(label == k)
        slices = {index: rows[place[rows] == index] for index in np.unique(place[rows]).tolist()}
        for run in joined({index: len(x) for index, x in slices.items()}):
            some = {(k, index): slices[index] for index in run}
            if run != [0] and are_strong(fit.vectors(np.concatenate(list(some.values())))):
                strong |= some
            else:
                yield some
    if strong:
        yield strong


@entry
def _add_events(
    stratum: Floats,
    layout: _Layout,
    tracks: Tracks,
    events: tuple[Any, ...],
    rows: Rows,
    planes: tuple[Vectors, Vectors],
    fitted: tuple[tuple[float, float], Vectors],
) -> None:
    """`planes` has unit vectors for each of the `rows`, and their `preferences`. They are along
    the true plane, the event plane, the planes of the two halves, and that of another event."""
    offsets, groups, weights, multiplicity = events
    (units, means), (sides, flatten) = planes, fitted
    of_true, of_event = (means[0, 0], means[0, 1]), (means[1, 0], means[1, 1])
    for k, event in enumerate(rows):
        sums, weight, true, other = stratum[groups[event]], weights[event], units[0, k], units[4, k]
        halves = _cosines((units[2, k] - means[2, 0]).conjugate(), units[3, k], of_event)
        cosines = _cosines(true.conjugate(), units[1, k], (0j, 0j)) + halves
        _add(sums, EVENTS, weight, cosines)
        _add(sums, PLANES, weight * multiplicity[event], cosines)
        moments = NO_MOMENTS
        for i in range(offsets[event], offsets[event + 1]):
            moments = plus(moments, tracks, i, sides, 1)
        own = direction(moments, flatten)
        for i in range(offsets[event], offsets[event + 1]):
            rest = direction(plus(moments, tracks, i, sides, -1), flatten)
            back = unit(tracks.pt[i].conjugate())
            about = _cosines(back, true, of_true) + _cosines(back, rest, of_event)
            checks = _cosines(back, own, of_event) + _cosines(back, other, of_event)
            _add_particle(sums, layout, tracks, i, weight, about + checks)


@formula
def _add_particle(
    sums: Floats, layout: _Layout, tracks: Tracks, i: int, weight: float, cosines: Sequence[float]
) -> None:
    y, x, a, species = float(tracks.y0[i]), float(tracks.x0[i]), tracks.a[i], tracks.species[i]
    pt = np.sqrt(tracks.pt[i].real ** 2 + tracks.pt[i].imag ** 2)
    v1_window, v2_window, px_window = layout.windows
    if tracks.z[i] != 0:
        _add(sums, CHARGED, weight, cosines)
    if a > 0 and abs(y) <= px_window:
        _add_powers(sums, PX_FIT, 3, y, weight * a, cosines)
        _add_powers(sums, PX_FIT + 3, 2, y, weight * pt, cosines)
    if species >> layout.species:  # a proton
        _add(sums, PROTONS, weight, cosines)
        _add_powers(sums, MIDRAPIDITY, pt > 0 and abs(y) <= v2_window, y, weight, cosines)
        _add_powers(sums, V1_FIT, 7 * (pt > 0 and abs(y) <= v1_window), y, weight, cosines)
        _add_powers(sums, ALONG_X, 3 * (abs(x) <= 1), x, weight, cosines)
        _add_powers(sums, ALONG_Z, 3 * (abs(y) <= 1), y, weight, cosines)
    if species and pt > 0:
        y_bins, pt_bins = len(layout.y_edges) - 1, len(layout.pt_edges) - 1
        y_bin, pt_bin = _bin(layout.y_edges, y), _bin(layout.pt_edges, pt / max(a, 1))
        region = int(y >= -v2_window) + int(y > v2_window)
        for k in range(layout.species):
            if species >> k & 1:
                first = BINS + k * (y_bins + 3 * pt_bins)
                if 0 <= y_bin < y_bins:
                    _add(sums, first + y_bin, weight, cosines)
                if 0 <= pt_bin < pt_bins:
                    _add(sums, first + y_bins + region * pt_bins + pt_bin, weight, cosines)


@formula
def _cosines(back: complex, plane: complex, means: tuple[complex, complex]) -> tuple[float, float]:
    """cos n(phi - plane) for `back` = exp(-i phi), less what the planes' `means` add to it."""
    first, second = back * (plane - means[0]), back * back * (plane * plane - means[1])
    return (
        first.real / (1 - means[0].real ** 2 - means[0].imag ** 2),
        second.real / (1 - means[1].real ** 2 - means[1].imag ** 2),
    )


@formula
def _add(sums: Floats, cell: int, weight: float, cosines: Sequence[float]) -> None:
    sums[cell, COUNT] += 1
    sums[cell, WEIGHT] += weight
    for k in range(len(cosines)):
        sums[cell, TRUE + k] += weight * cosines[k]


@formula
def _add_powers(
    sums: Floats, cell: int, count: int, x: float, weight: float, cosines: Sequence[float]
) -> None:
    for k in range(int(count)):
        _add(sums, cell + k, weight, cosines)
        weight *= x


@formula
def _bin(edges: Floats, x: float) -> int:
    below = -1
    for k in range(len(edges)):
        below += edges[k] <= x
    return below
