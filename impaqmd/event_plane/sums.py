"""The sums over particles from which every result follows, so that a sample of any size streams.

A stratum is the events of one class in a narrow range of multiplicity, whose flow is much alike.
It has a sum for each cell, group and term. A cell is a bin, or one of the sums that the single
numbers need. Events are dealt to the groups in turn, for the jackknife.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from impaqmd.event_plane import plane
from impaqmd.event_plane.plane import EventFits, Weighting
from impaqmd.event_plane.tracks import HEAVIEST_LIGHT, Floats, Integers, TrackBlock, Tracks, Vectors
from impaqmd.jit import entry, formula

GROUPS = 50  # Of events, for the jackknife. They fix an error to a tenth of itself.
_FEWEST_EVENTS = 200  # Neighbouring slices are joined until they have at least this many events.
_STRONG = 1.1  # chi^2 at a resolution of 0.75.
_PREFERRING = 3
"""Standard errors by which the true planes must prefer a direction, for that to be taken off."""
REGIONS = ("backward", "mid", "forward")

# Terms. All but the first two are weighted. A plane has two: cos n(phi - plane) for n = 1 and 2.
COUNT = 0
LEVER = 1  # Of the default plane of the other particles.
WEIGHT = 2
PT = 3  # Of the particles that have a plane of the user's.
TRUE = 4
RAW = 6  # The default plane of the other particles.
EVENT = 8  # The same, with the particle's recoil given back.
CHOSEN = 10  # The user's plane of the other particles.
UNCHOSEN = 12  # As RAW, for the particles that have no such plane.
SHUFFLED = 14  # The plane of another event: the user's, or else the default one.
_TERMS = 16

# Cells, with the weight that each gives a particle.
CHARGED = 0
PROTONS = 1
MIDRAPIDITY = 2  # Protons there.
V1_FIT = 3  # Seven cells of protons: y0^0 to y0^6.
PX_FIT = 10  # Five cells: A, A y0, A y0^2, pt and pt y0.
ALONG_X = 15  # Three cells of protons: x0^0 to x0^2.
ALONG_Z = 18  # Likewise for y0.
LIGHT = 21  # Two cells of light charged particles: A, and A times the side.
BINS = 23  # From here on, each species has its bins in y0, and then those in pt of each region.

StratumKey = tuple[int, int]  # The class, and the slice of multiplicity.


class Binning(NamedTuple):
    """The bins and windows of an analysis."""

    species: int  # How many there are.
    y_edges: Floats
    pt_edges: Floats  # In MeV/c per nucleon.
    v1_window: float
    v2_window: float
    px_window: float

    @property
    def cells(self) -> int:
        bins = len(self.y_edges) - 1 + len(REGIONS) * (len(self.pt_edges) - 1)
        return BINS + self.species * bins


class EventSums(NamedTuple):
    """What is summed over events. All but `events` are weighted, and most are of `EventFits`."""

    events: Floats
    weight: Floats
    fitted: Floats  # The events that have a fit.
    multiplicity: Floats
    power: Floats  # The square of the vector about its mean.
    information: Floats
    recoil: Floats
    residual: Floats
    freedom: Floats
    lever: Floats
    true_1: Floats  # The cosines from the true plane to the default one,
    true_2: Floats
    chosen_1: Floats  # and to the user's.
    chosen_2: Floats


class Stratum(NamedTuple):
    """With fine bins most cells stay empty. So a cell gets its row only when its first particle
    comes, and the system gives no memory to the rows that are never touched."""

    events: Floats  # Shape (groups, fields of `EventSums`).
    values: Floats  # Shape (rows, groups, terms). A cell below BINS has the row of its own number.
    rows: Integers  # The row of each cell, or -1. One more element counts the rows in use.

    @classmethod
    def empty(cls, cells: int) -> Self:
        rows = np.r_[:BINS, [-1] * (cells - BINS), BINS].astype(np.int32)
        events = np.zeros((GROUPS, len(EventSums._fields)))
        return cls(events, np.zeros((cells, GROUPS, _TERMS)), rows)


def total(strata: Iterable[Stratum], cells: int) -> Floats:
    """The first `cells` of several strata added up, with the shape (groups, cells, terms)."""
    added = np.zeros((cells, GROUPS, _TERMS))
    for _, values, rows in strata:
        filled = np.flatnonzero(rows[:cells] >= 0)
        added[filled] += values[rows[filled]]
    return added.transpose(1, 0, 2)


def sum_blocks(
    blocks: Iterable[tuple[TrackBlock, EventFits]], binning: Binning, weighting: Weighting
) -> dict[StratumKey, Stratum]:
    """The sums of the events that have a class."""
    strata: dict[StratumKey, Stratum] = defaultdict(lambda: Stratum.empty(binning.cells))
    done = 0
    for block, fits in blocks:
        used, stops = block.label >= 0, np.cumsum(block.counts)
        group = (done + np.cumsum(used)) % GROUPS
        done += int(np.count_nonzero(used))
        for similar, strong in _similar_events(block.label, fits):
            alike = np.concatenate(list(similar.values()))
            flatten, default = plane.flattening(fits.rest[alike], strong=strong)
            chosen = block.chosen[alike]
            other = np.roll(chosen if chosen.any() else default, 1)
            ends = np.cumsum([len(rows) for rows in similar.values()])[:-1]
            parts = np.split(np.array([block.true[alike], default, chosen, other]), ends, axis=1)
            for (key, rows), units in zip(similar.items(), parts, strict=True):
                means = _preferences(units)
                terms = _event_terms(fits, rows, block.weight[rows], units, means[1, 0])
                np.add.at(strata[key].events, group[rows], np.transpose(terms))
                planes = _Planes(
                    np.ascontiguousarray(units), means, flatten, weighting, fits.centre[rows]
                )
                _add_events(strata[key], binning, block, stops, group, rows, planes)
    return dict(sorted(strata.items()))


def join_slices(events: Mapping[int, float]) -> list[list[int]]:
    """Neighbouring slices in runs of enough events, given those of each."""
    runs: list[list[int]] = []
    for index in sorted(events, reverse=True):
        if not runs or sum(events[k] for k in runs[-1]) >= _FEWEST_EVENTS:
            runs.append([])
        runs[-1].insert(0, index)
    if len(runs) > 1 and sum(events[k] for k in runs[-1]) < _FEWEST_EVENTS:
        runs[-2:] = [runs[-1] + runs[-2]]
    return runs[::-1]


def _similar_events(
    label: Integers, fits: EventFits
) -> Iterator[tuple[dict[StratumKey, Integers], bool]]:
    """Events whose planes are flattened together, by stratum, and whether their flow is strong.

    What holes do to the planes changes with the centrality, so narrow ranges are taken. But with a
    strong flow, holes also make the multiplicity depend on where the plane points, and the planes
    of a narrow range are truly not flat. So all strong planes go together.
    """
    place = plane.slice_of(fits.multiplicity)
    strong: dict[StratumKey, Integers] = {}
    for k in np.unique(label[label >= 0]).tolist():
        rows = np.flatnonzero(label == k)
        slices = {index: rows[place[rows] == index] for index in np.unique(place[rows]).tolist()}
        for run in join_slices({index: len(x) for index, x in slices.items()}):
            some = {(k, index): slices[index] for index in run}
            events = np.concatenate(list(some.values()))
            if fits.vector[events].var() > (1 + _STRONG) * plane.noise_of(fits, events):
                strong |= some
            else:
                yield some, False
    if strong:
        yield strong, True


def _preferences(units: Vectors) -> Vectors:
    """The means of each row's unit vectors, and of their squares.

    Holes make a class of multiplicity prefer some directions of the plane, and then fake a flow.
    The first row is the true plane, whose means count only where chance could not give them.
    """
    means, events = np.column_stack([units.mean(axis=1), (units**2).mean(axis=1)]), units.shape[1]
    means[0, np.abs(means[0]) <= _PREFERRING / math.sqrt(events)] = 0
    return means * (events >= plane.FEWEST_FLATTENED)


def _event_terms(
    fits: EventFits, rows: Integers, weight: Floats, units: Vectors, preference: complex
) -> EventSums:
    """Holes add an offset to every vector, which is no flow, but hides that of a true `preference`.

    They also make C oval. The vectors then show the better axis most, and the planes the worse.
    """
    fits, (default, chosen) = EventFits(*(x[rows] for x in fits)), units[1:3] * units[0].conj()
    is_enough = len(rows) >= plane.FEWEST_FLATTENED
    offset, oval = fits.vector.mean() * is_enough, abs(fits.stretch.mean() * is_enough) ** 2
    terms = EventSums(
        events=np.ones(len(rows)),
        weight=np.ones(len(rows)),
        fitted=(fitted := np.sign(fits.information)),
        power=fitted * np.abs(fits.vector - offset) ** 2,
        information=fits.information * (1 - abs(preference) ** 2) * (1 + oval) / (1 - oval),
        **{x: getattr(fits, x) for x in ("multiplicity", "recoil", "residual", "freedom", "lever")},
        **{f"true_{n}": (default**n).real for n in (1, 2)},
        **{f"chosen_{n}": (chosen**n).real for n in (1, 2)},
    )
    return EventSums(terms.events, *(weight * term for term in terms[1:]))


class _Planes(NamedTuple):
    """The planes of some events."""

    units: (
        Vectors  # Shape (4, events): the true plane, the default, the user's and another event's.
    )
    means: Vectors  # Their `_preferences`.
    flatten: Vectors  # The map that `flattening` gave for the default plane.
    weighting: Weighting
    centres: Floats


@entry
def _add_events(
    stratum: Stratum,
    binning: Binning,
    block: TrackBlock,
    stops: Integers,
    group: Integers,
    events: Integers,
    planes: _Planes,
) -> None:
    """Add some `events` of a block, whose `planes` are in that order and whose tracks `stop`."""
    tracks, (units, means, flatten, weighting, _) = block.tracks, planes
    for k, event in enumerate(events):
        sums, weight = stratum.values[:, group[event]], block.weight[event]
        start, centre = stops[event] - block.counts[event], planes.centres[k]
        moments = plane.moments_of(tracks, start, stops[event], weighting, centre)
        for i in range(start, stops[event]):
            plain, mended, lever = plane.plane_of_others(moments, tracks, i, weighting, centre)
            pt, chosen = float(np.sqrt(plane.square(tracks.pt[i]))), tracks.chosen[i]
            back = plane.unit(tracks.pt[i].conjugate())
            raw = _cosines(back, _flat(plain, flatten), means, 1)
            terms = (
                (1.0, 0.0 if chosen == 0 else pt)
                + _cosines(back, units[0, k], means, 0)
                + raw
                + _cosines(back, _flat(mended, flatten), means, 1)
                + _cosines(back, chosen, means, 2)
                + (raw if chosen == 0 else (0.0, 0.0))
                + _cosines(back, units[3, k], means, 3)
            )
            _add_particle(sums, stratum.rows, binning, tracks, i, pt, weight, (lever, terms))


@formula
def _flat(along: complex, flatten: Vectors) -> complex:
    """The unit vector along the default plane, after the map that `flattening` gave."""
    flat = plane.unit(flatten[0] * along + flatten[1] * along.conjugate() + flatten[2])
    return 0j if along == 0 else flat


@formula
def _cosines(back: complex, along: complex, means: Vectors, row: int) -> tuple[float, float]:
    """cos n(phi - plane) for `back` = exp(-i phi), less what the planes' `means` add to it."""
    if along == 0:
        return 0.0, 0.0
    first, second = means[row, 0], means[row, 1]
    return (
        (back * (along - first)).real / (1 - first.real**2 - first.imag**2),
        (back * back * (along * along - second)).real / (1 - second.real**2 - second.imag**2),
    )


Terms = tuple[float, tuple[float, ...]]  # A particle's lever, and its terms from WEIGHT on.


@formula
def _add_particle(
    sums: Floats,
    rows: Integers,
    binning: Binning,
    tracks: Tracks,
    i: int,
    pt: float,
    weight: float,
    terms: Terms,
) -> None:
    """Add particle i to the cells that it belongs to. Protons have the bit above all species."""
    y, x, a, species = float(tracks.y0[i]), float(tracks.x0[i]), tracks.a[i], tracks.species[i]
    if tracks.z[i] != 0:
        _add(sums, CHARGED, weight, terms)
    if tracks.z[i] > 0 and 0 < a <= HEAVIEST_LIGHT and tracks.chosen[i] != 0:
        _add_powers(sums, LIGHT, 2, tracks.side[i], weight * a, terms)
    if a > 0 and abs(y) <= binning.px_window:
        _add_powers(sums, PX_FIT, 3, y, weight * a, terms)
        _add_powers(sums, PX_FIT + 3, 2, y, weight * pt, terms)
    if species >> binning.species:
        _add(sums, PROTONS, weight, terms)
        if pt > 0 and abs(y) <= binning.v2_window:
            _add(sums, MIDRAPIDITY, weight, terms)
        if pt > 0 and abs(y) <= binning.v1_window:
            _add_powers(sums, V1_FIT, 7, y, weight, terms)
        if abs(x) <= 1:
            _add_powers(sums, ALONG_X, 3, x, weight, terms)
        if abs(y) <= 1:
            _add_powers(sums, ALONG_Z, 3, y, weight, terms)
    if species and pt > 0:
        y_bins, pt_bins = len(binning.y_edges) - 1, len(binning.pt_edges) - 1
        y_bin, pt_bin = _bin_of(binning.y_edges, y), _bin_of(binning.pt_edges, pt / max(a, 1))
        region = int(y >= -binning.v2_window) + int(y > binning.v2_window)
        for k in range(binning.species):
            if species >> k & 1:
                first = BINS + k * (y_bins + 3 * pt_bins)
                if 0 <= y_bin < y_bins:
                    _add(sums, _row_of(rows, first + y_bin), weight, terms)
                if 0 <= pt_bin < pt_bins:
                    cell = first + y_bins + region * pt_bins + pt_bin
                    _add(sums, _row_of(rows, cell), weight, terms)


@formula
def _row_of(rows: Integers, cell: int) -> int:
    """A cell that has no row yet gets the next one."""
    if rows[cell] < 0:
        rows[cell] = rows[-1]
        rows[-1] += 1
    return rows[cell]


@formula
def _add(sums: Floats, row: int, weight: float, terms: Terms) -> None:
    lever, weighted = terms
    sums[row, COUNT] += 1
    sums[row, LEVER] += lever
    for k in range(len(weighted)):
        sums[row, WEIGHT + k] += weight * weighted[k]


@formula
def _add_powers(sums: Floats, cell: int, count: int, x: float, weight: float, terms: Terms) -> None:
    """Add to `count` cells from `cell` on, weighted by the powers of x from 0."""
    for k in range(count):
        _add(sums, cell + k, weight, terms)
        weight *= x


@formula
def _bin_of(edges: Floats, x: float) -> int:
    """Counting the edges has no branch, and so is faster than a search."""
    below = -1
    for k in range(len(edges)):
        below += edges[k] <= x
    return below
