"""The sums over particles from which every result follows, so that a sample of any size streams.

A stratum is the events of one class in a narrow range of multiplicity, whose flow is much alike.
It has a sum for each cell, group and term. A cell is a bin, or one of the sums that the single
numbers need. Events are dealt to the groups in turn, for the jackknife.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from impaqmd.event_plane import plane
from impaqmd.event_plane.plane import EventFits, plane_of_others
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
LEVER = 1  # Of the event plane of the other particles.
WEIGHT = 2
PT = 3  # Of the particles that have a plane of the user's.
TRUE = 4
RAW = 6  # The event plane of the other particles.
EVENT = 8  # The same, with the particle's recoil given back.
CHOSEN = 10  # The user's plane of the other particles.
UNCHOSEN = 12  # As RAW, for the particles that have no such plane.
SHUFFLED = 14  # The plane of another event: the user's, or else the event plane.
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


class Binning(NamedTuple):
    species: int  # How many there are.
    z_weighted: int  # The number of the one that is weighted by charge, or -1.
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
    true_1: Floats  # The cosines from the true plane to the event plane,
    true_2: Floats
    chosen_1: Floats  # and to the user's.
    chosen_2: Floats


class Stratum(NamedTuple):
    """With fine bins most cells stay empty. So a cell gets its row only when its first particle
    comes, and the system gives no memory to the rows that are never touched."""

    events: Floats  # Shape (groups, fields of `EventSums`).
    values: Floats  # Shape (rows, groups, terms).
    rows: Integers  # The row of each cell, or -1. One more element counts the rows in use.


StratumKey = tuple[int, int]  # The class, and the slice of multiplicity.
Strata = dict[StratumKey, Stratum]


def _empty_stratum(cells: int) -> Stratum:
    events = np.zeros((GROUPS, len(EventSums._fields)))
    return Stratum(events, np.zeros((cells, GROUPS, _TERMS)), np.r_[[-1] * cells, 0])


def total(strata: Iterable[Stratum], cells: int) -> Floats:
    """The first `cells` of several strata added up, with the shape (groups, cells, terms)."""
    added = np.zeros((cells, GROUPS, _TERMS))
    for _, values, rows in strata:
        filled = np.flatnonzero(rows[:cells] >= 0)
        added[filled] += values[rows[filled]]
    return added.transpose(1, 0, 2)


def sum_blocks(blocks: Iterable[TrackBlock], binning: Binning, nucleons: int) -> Strata:
    """The sums of the events that have a class. Both nuclei together have these `nucleons`."""
    strata: Strata = defaultdict(lambda: _empty_stratum(binning.cells))
    done = 0
    for block in blocks:
        fits, used, stops = plane.event_fits(block), block.label >= 0, np.cumsum(block.counts)
        group = (done + np.cumsum(used)) % GROUPS
        done += int(np.count_nonzero(used))
        for similar, strong in _similar_events(block.label, group, fits):
            alike = np.concatenate(list(similar.values()))
            flatten, flat = plane.flattening(fits.rest[alike], strong=strong)
            chosen = block.chosen[alike]
            other = np.roll(chosen if chosen.any() else flat, 1)
            ends = np.cumsum([len(rows) for rows in similar.values()])[:-1]
            parts = np.split(np.column_stack([block.true[alike], flat, chosen, other]), ends)
            for (key, rows), units in zip(similar.items(), parts, strict=True):
                means = _preferences(units)
                events = _Events(rows, stops[rows], group[rows], units, means, flatten, nucleons)
                terms = _event_terms(fits, block.weight[rows], events)
                np.add.at(strata[key].events, events.groups, np.transpose(terms))
                _add_events(strata[key], binning, block, fits, events)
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
    label: Integers, group: Integers, fits: EventFits
) -> Iterator[tuple[dict[StratumKey, Integers], bool]]:
    """Events whose planes are flattened together, by stratum, and whether their flow is strong.

    What holes do to the planes changes with the centrality, so narrow ranges are taken. But with a
    strong flow, holes also make the multiplicity depend on where the plane points, and the planes
    of a narrow range are truly not flat. So all strong planes go together.
    """
    place, by_group = plane.slice_of(fits.multiplicity), np.argsort(group, kind="stable")
    strong: dict[StratumKey, Integers] = {}
    for k in np.unique(label[label >= 0]).tolist():
        rows = by_group[label[by_group] == k]  # One group's sums fit into the processor's cache.
        slices = {index: rows[place[rows] == index] for index in np.unique(place[rows]).tolist()}
        for run in join_slices({index: len(x) for index, x in slices.items()}):
            some = {(k, index): slices[index] for index in run}
            events = np.concatenate(list(some.values()))
            if fits.vector[events].var() > (1 + _STRONG) * fits.noise(events):
                strong |= some
            else:
                yield some, False
    if strong:
        yield strong, True


class _Events(NamedTuple):
    """Those of a block that belong to one stratum."""

    rows: Integers  # Their places in the block.
    stops: Integers  # Where their tracks end.
    groups: Integers
    units: Vectors  # Columns for the true plane, the event plane, the user's and another event's.
    means: Vectors  # Their `_preferences`.
    flatten: Vectors  # The map that `flattening` gave for the event plane.
    nucleons: int  # Those that take up a particle's recoil.


def _preferences(units: Vectors) -> Vectors:
    """For each kind of plane, the mean of its unit vectors and that of their squares.

    Holes make a class of multiplicity prefer some directions of the plane, and then fake a flow.
    Those of the true plane count only where chance could not give them.
    """
    means = np.column_stack([units.mean(axis=0), (units**2).mean(axis=0)])
    means[0, np.abs(means[0]) <= _PREFERRING / math.sqrt(len(units))] = 0
    return means * (len(units) >= plane.FEWEST_FLATTENED)


def _event_terms(fits: EventFits, weight: Floats, events: _Events) -> EventSums:
    """Holes add an offset to every vector, which is no flow, but hides a preferred direction's."""
    rows, (true, event, chosen, _) = events.rows, events.units.T
    fits = EventFits._make(x[rows] for x in fits)
    offset, fitted = fits.vector.mean() * (len(rows) >= plane.FEWEST_FLATTENED), fits.vector != 0
    terms = EventSums(
        events=np.ones(len(rows)),
        weight=np.ones(len(rows)),
        fitted=fitted,
        power=fitted * np.abs(fits.vector - offset) ** 2,
        information=fits.information * (1 - abs(events.means[1, 0]) ** 2),
        recoil=fits.recoil(events.nucleons),
        **{x: getattr(fits, x) for x in ("multiplicity", "residual", "freedom", "lever")},
        **{f"true_{n}": ((event / true) ** n).real for n in (1, 2)},
        **{f"chosen_{n}": ((chosen / true) ** n).real for n in (1, 2)},
    )
    return EventSums(terms.events, *(weight * term for term in terms[1:]))


@entry
def _add_events(
    stratum: Stratum, binning: Binning, block: TrackBlock, fits: EventFits, events: _Events
) -> None:
    """Add the particles of these `events` to their `stratum`."""
    (rows, stops, groups, units, means, flatten, nucleons), tracks = events, block.tracks
    shares, terms = np.empty(BINS), np.ones(_TERMS)
    for k, event in enumerate(rows):
        weight, group = block.weight[event], groups[k]
        for i in range(stops[k] - block.counts[event], stops[k]):
            plain, mended, terms[LEVER] = plane_of_others(fits, event, tracks, i, nucleons)
            momentum, chosen = tracks.pt[i], complex(tracks.chosen[i])
            pt = np.float64(math.sqrt(momentum.real**2 + momentum.imag**2))
            back, raw = momentum.conjugate() * (1 / (pt + 1e-30)), _flat(plain, flatten)
            terms[PT] = pt * (chosen != 0)
            _cosines(terms[TRUE:], back, units[k, 0], means[0])
            _cosines(terms[RAW:], back, raw, means[1])
            _cosines(terms[EVENT:], back, _flat(mended, flatten), means[1])
            _cosines(terms[CHOSEN:], back, chosen, means[2])
            _cosines(terms[UNCHOSEN:], back, raw if chosen == 0 else 0j, means[1])
            _cosines(terms[SHUFFLED:], back, units[k, 3], means[3])

            _fill_shares(shares, binning, tracks, i, pt)
            for cell in range(BINS):
                if shares[cell]:
                    _add(stratum, cell, group, weight * shares[cell], terms)
            for species in range(binning.species if pt > 0 else 0):
                if tracks.species[i] >> species & 1:
                    share = weight * (tracks.z[i] if species == binning.z_weighted else 1)
                    for cell in _bins_of(binning, species, tracks, i, pt):
                        if cell >= 0:
                            _add(stratum, cell, group, share, terms)


@formula
def _flat(along: complex, flatten: Vectors) -> complex:
    """The unit vector along the event plane, after the map that `flattening` gave."""
    flat = flatten[0] * along + flatten[1] * along.conjugate() + flatten[2]
    return 0j if along == 0 else flat * (1 / math.sqrt(flat.real**2 + flat.imag**2 + 1e-30))


@formula
def _cosines(terms: Floats, back: complex, along: complex, means: Vectors) -> None:
    """Set two terms to cos n(phi - plane) for `back` = exp(-i phi), less what the `means` add."""
    for n, (particle, of_plane) in enumerate(((back, along), (back * back, along * along))):
        mean = means[n]
        cosine = (particle * (of_plane - mean)).real / (1 - mean.real**2 - mean.imag**2)
        terms[n] = 0.0 if along == 0 else cosine


@formula
def _fill_shares(shares: Floats, binning: Binning, tracks: Tracks, i: int, pt: float) -> None:
    """The weight of particle i in each cell below `BINS`."""
    y, x, a, z = tracks.y0[i], tracks.x0[i], tracks.a[i], tracks.z[i]
    is_proton = float(tracks.species[i] >> binning.species)  # Theirs is the last bit.
    is_light = z > 0 and a <= HEAVIEST_LIGHT and tracks.chosen[i] != 0
    is_in_px = a > 0 and abs(y) <= binning.px_window
    shares[CHARGED], shares[PROTONS] = z != 0, is_proton
    shares[MIDRAPIDITY] = is_proton * (pt > 0 and abs(y) <= binning.v2_window)
    _powers(shares[V1_FIT:PX_FIT], y, is_proton * (pt > 0 and abs(y) <= binning.v1_window))
    _powers(shares[PX_FIT : PX_FIT + 3], y, float(is_in_px * a))
    _powers(shares[PX_FIT + 3 : ALONG_X], y, float(is_in_px * pt))
    _powers(shares[ALONG_X:ALONG_Z], x, is_proton * (abs(x) <= 1))
    _powers(shares[ALONG_Z:LIGHT], y, is_proton * (abs(y) <= 1))
    _powers(shares[LIGHT:BINS], tracks.side[i], float(is_light * a))


@formula
def _powers(shares: Floats, x: float, factor: float) -> None:
    """Fill the `shares` with the `factor` times the powers of x from 0."""
    for k in range(len(shares)):
        shares[k] = factor
        factor *= x


@formula
def _bins_of(binning: Binning, species: int, tracks: Tracks, i: int, pt: float) -> tuple[int, int]:
    """The cells of particle i against y0 and against pt, or -1 beyond the edges."""
    y, y_bins, pt_bins = tracks.y0[i], len(binning.y_edges) - 1, len(binning.pt_edges) - 1
    y_bin = pt_bin = -1
    for edge in binning.y_edges:  # Counting the edges has no branch, and is faster than a search.
        y_bin += edge <= y
    for edge in binning.pt_edges:
        pt_bin += edge * (tracks.a[i] or 1) <= pt
    first = BINS + species * (y_bins + 3 * pt_bins)
    region = (y >= -binning.v2_window) + (y > binning.v2_window)
    return (
        first + y_bin if 0 <= y_bin < y_bins else -1,
        first + y_bins + region * pt_bins + pt_bin if 0 <= pt_bin < pt_bins else -1,
    )


@formula
def _add(stratum: Stratum, cell: int, group: int, weight: float, terms: Floats) -> None:
    """Add a particle to one cell. A cell that has no row yet gets the next one."""
    _, values, rows = stratum
    if rows[cell] < 0:
        rows[cell] = rows[-1]
        rows[-1] += 1
    sums = values[rows[cell], group]
    for k in range(len(terms)):
        sums[k] += terms[k] * (weight if k >= WEIGHT else 1.0)
