"""The sums over particles from which every result follows, so that a sample of any size streams.

A stratum is the events of one class in a narrow range of multiplicity, whose planes are about
equally good. It has a sum for each group, cell and term. Events are dealt to the groups in
turn, for the jackknife. A cell is a bin, or one of the sums that the single numbers need. Its terms
are a count, a weight, and that weight times cos n(phi - plane) for several planes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.event_plane import plane
from impaqmd.event_plane.plane import Floats, PlaneFit, Rows, Sides, Vectors
from impaqmd.event_plane.tracks import TrackBlock, Tracks, target_y0
from impaqmd.jit import entry, formula
from impaqmd.sim.setup.beam import Beam

if TYPE_CHECKING:  # So that a change to these does not compile the sums anew.
    from impaqmd.event_plane.options import FlowOptions
    from impaqmd.event_plane.sample import FlowSample

GROUPS = 50  # Of events, for the jackknife. They fix an error to a tenth of itself.
SLICES = np.r_[0, np.unique(np.round(plane.FEWEST_NUCLEI * 1.15 ** np.arange(90))).astype(int)]
"""The least multiplicity of each slice, in steps of 15%. The first slice has no plane."""
_FEWEST_EVENTS = 200  # Neighbouring slices are joined until they have at least this many events.
REGIONS = ("backward", "mid", "forward")

# Terms. Each plane has two, for n = 1 and 2.
COUNT = 0
WEIGHT = 1
TRUE = 2
EVENT = 4  # The event plane of the other particles.
OWN = 6  # The event plane of all, with the particle itself.
SHUFFLED = 8  # The event plane of another event.
_TERMS = 10

# Cells, with the weight that each gives a particle.
EVENTS = 0
PLANES = 1
"""Events, by their multiplicity. The cosines are from the plane to the true one (TRUE), and from
the plane of one half to that of the other (EVENT)."""
CHARGED = 2
PROTONS = 3
MIDRAPIDITY = 4  # Protons there.
V1_FIT = 5  # Seven cells of protons: y0^0 to y0^6.
PX_FIT = 12  # Five cells: A, A y0, A y0^2, pt and pt y0.
ALONG_X = 17  # Three cells of protons: x0^0 to x0^2.
ALONG_Z = 20  # Likewise for y0.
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

    @classmethod
    def of(cls, options: "FlowOptions", species: int, beam: Beam) -> Self:
        """Bins that the options leave open cover all that this beam can give, in round steps."""
        target = -target_y0(beam)
        step = _round_step((1 + target) / 10)
        y_edges = step * (np.arange(-round(target / step) - 3, round(1 / step) + 3) + 0.5)
        # Fermi motion, and a share of the beam's momentum that stops growing near 1 GeV/u.
        reach = 300 + 1.5 * MASS * math.tanh((beam.projectile_rapidity + beam.cm_rapidity) / 2)
        return cls(
            species=species,
            y_edges=np.array(options.y_bins or y_edges.round(9)),
            pt_edges=np.array(options.pt_bins or _round_step(reach / 12) * np.arange(13)),
            v1_window=float(options.v1_window),
            v2_window=float(options.v2_window),
            px_window=float(options.px_window),
        )

    @property
    def cells(self) -> int:
        bins = len(self.y_edges) - 1 + len(REGIONS) * (len(self.pt_edges) - 1)
        return BINS + self.species * bins


class CellSums(NamedTuple):
    """The sums of one stratum.

    With fine bins most cells stay empty. So a cell gets its row only when its first particle
    comes, and the system gives no memory to the rows that are never touched.
    """

    values: Floats
    """Shape (rows, groups, terms). The cells below BINS have the rows of their own numbers."""
    rows: NDArray[np.int32]
    """The row of each cell, or -1. One more element at the end counts the rows in use."""

    @classmethod
    def empty(cls, cells: int) -> Self:
        rows = np.r_[:BINS, [-1] * (cells - BINS), BINS].astype(np.int32)
        return cls(np.zeros((cells, GROUPS, _TERMS)), rows)

    @property
    def events(self) -> int:
        return int(self.values[EVENTS, :, COUNT].sum())


def total(strata: Sequence[CellSums], cells: int) -> Floats:
    """The first `cells` of several strata added up, with the shape (groups, cells, terms)."""
    added = np.zeros((cells, GROUPS, _TERMS))
    for values, rows in strata:
        filled = np.flatnonzero(rows[:cells] >= 0)
        added[filled] += values[rows[filled]]
    return added.transpose(1, 0, 2)


class _Planes(NamedTuple):
    """The planes of some events."""

    units: Vectors
    """Shape (5, events): unit vectors along the true plane, the event plane, the planes of the two
    halves, and the plane of another event."""
    means: Vectors  # Their `preferences`.
    sides: Sides
    flatten: Vectors  # The map that `flattening` gave for the event plane.


def sum_sample(sample: "FlowSample", binning: Binning) -> dict[StratumKey, CellSums]:
    """Read the sample, once."""
    strata: dict[StratumKey, CellSums] = defaultdict(lambda: CellSums.empty(binning.cells))
    random, done = np.random.default_rng(0), 0
    for block in sample.blocks():
        fit, used = PlaneFit(block, target_y0(sample.beam), random), block.label >= 0
        group = (done + np.cumsum(used)) % GROUPS
        done += int(np.count_nonzero(used))
        # If all planes truly point one way, flattening would take the flow itself away.
        is_fixed = sample.true_plane.is_along_x and sample.detector is None
        for similar, vectors in _similar_events(block.label, fit):
            alike = np.concatenate(list(similar.values()))
            sides, strong = fit.sides(alike), plane.are_strong(vectors)
            (flatten, whole), (_, first), (_, second) = (
                plane.flattening(x, needed=not is_fixed, strong=strong) for x in vectors
            )
            other = np.roll(whole, 1)
            if is_fixed:
                other *= np.exp(2j * np.pi * random.random(len(alike)))
            units = np.array([block.plane[alike], whole, first, second, other])
            ends = np.cumsum([len(rows) for rows in similar.values()])
            parts = np.split(units, ends[:-1], axis=1)
            for (key, rows), part in zip(similar.items(), parts, strict=True):
                means = np.zeros((len(part), 2), complex) if is_fixed else plane.preferences(part)
                planes = _Planes(np.ascontiguousarray(part), means, sides, flatten)
                _add_events(strata[key], binning, block, group, fit.multiplicity, rows, planes)
    return dict(sorted(strata.items()))


def join_slices(events: Mapping[int, int]) -> list[list[int]]:
    """Neighbouring slices in runs of enough events, given those of each. Slice 0 stays alone."""
    runs: list[list[int]] = []
    for index in sorted(events.keys() - {0}, reverse=True):
        if not runs or sum(events[k] for k in runs[-1]) >= _FEWEST_EVENTS:
            runs.append([])
        runs[-1].insert(0, index)
    if len(runs) > 1 and sum(events[k] for k in runs[-1]) < _FEWEST_EVENTS:
        runs[-2:] = [runs[-1] + runs[-2]]
    if 0 in events:
        runs.append([0])
    return runs[::-1]


def _round_step(step: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    steps = 10.0 ** math.floor(math.log10(step)) * np.array([1, 2, 5, 10])
    return float(steps[np.abs(np.log(steps / step)).argmin()])


def _similar_events(label: Rows, fit: PlaneFit) -> Iterator[tuple[dict[StratumKey, Rows], Vectors]]:
    """Events whose planes are flattened together, as the rows of each stratum, and their vectors.

    What holes do to the planes changes with the centrality, so narrow ranges are taken. But with a
    strong flow, holes also make the multiplicity depend on where the plane points, and the planes
    of a narrow range are truly not flat. So all strong planes go together.
    """
    place = np.searchsorted(SLICES, fit.multiplicity, "right") - 1
    strong: dict[StratumKey, Rows] = {}
    for k in np.unique(label[label >= 0]).tolist():
        rows = np.flatnonzero(label == k)
        slices = {index: rows[place[rows] == index] for index in np.unique(place[rows]).tolist()}
        for run in join_slices({index: len(x) for index, x in slices.items()}):
            some = {(k, index): slices[index] for index in run}
            vectors = fit.vectors(np.concatenate(list(some.values())))
            if run != [0] and plane.are_strong(vectors):
                strong |= some
            else:
                yield some, vectors
    if strong:
        yield strong, fit.vectors(np.concatenate(list(strong.values())))


@entry
def _add_events(
    stratum: CellSums,
    binning: Binning,
    block: TrackBlock,
    group: NDArray[np.int64],
    multiplicity: NDArray[np.int64],
    chosen: Rows,
    planes: _Planes,
) -> None:
    """Add the `chosen` events of a block, whose `planes` are in that order."""
    tracks, (units, means, sides, flatten) = block.tracks, planes
    of_true, of_event = (means[0, 0], means[0, 1]), (means[1, 0], means[1, 1])
    for k, event in enumerate(chosen):
        sums, weight = stratum.values[:, group[event]], block.weight[event]
        start, stop = block.offsets[event], block.offsets[event + 1]
        true, other = units[0, k], units[4, k]
        halves = _cosines((units[2, k] - means[2, 0]).conjugate(), units[3, k], of_event)
        cosines = _cosines(true.conjugate(), units[1, k], (0j, 0j)) + halves
        _add(sums, EVENTS, weight, cosines)
        _add(sums, PLANES, weight * multiplicity[event], cosines)
        moments = plane.NO_MOMENTS
        for i in range(start, stop):
            moments = plane.add_moments(moments, tracks, i, sides, 1)
        own = plane.direction(moments, flatten)
        for i in range(start, stop):
            rest = plane.direction(plane.add_moments(moments, tracks, i, sides, -1), flatten)
            back = plane.unit(tracks.pt[i].conjugate())
            about = _cosines(back, true, of_true) + _cosines(back, rest, of_event)
            checks = _cosines(back, own, of_event) + _cosines(back, other, of_event)
            _add_particle(sums, stratum.rows, binning, tracks, i, weight, about + checks)


@formula
def _add_particle(
    sums: Floats,
    rows: NDArray[np.int32],
    binning: Binning,
    tracks: Tracks,
    i: int,
    weight: float,
    cosines: Sequence[float],
) -> None:
    """Add particle i to the cells that it belongs to. Protons have the bit above all species."""
    y, x, a, species = float(tracks.y0[i]), float(tracks.x0[i]), tracks.a[i], tracks.species[i]
    pt = np.sqrt(tracks.pt[i].real ** 2 + tracks.pt[i].imag ** 2)
    if tracks.z[i] != 0:
        _add(sums, CHARGED, weight, cosines)
    if a > 0 and abs(y) <= binning.px_window:
        _add_powers(sums, PX_FIT, 3, y, weight * a, cosines)
        _add_powers(sums, PX_FIT + 3, 2, y, weight * pt, cosines)
    if species >> binning.species:
        _add(sums, PROTONS, weight, cosines)
        if pt > 0 and abs(y) <= binning.v2_window:
            _add(sums, MIDRAPIDITY, weight, cosines)
        if pt > 0 and abs(y) <= binning.v1_window:
            _add_powers(sums, V1_FIT, 7, y, weight, cosines)
        if abs(x) <= 1:
            _add_powers(sums, ALONG_X, 3, x, weight, cosines)
        if abs(y) <= 1:
            _add_powers(sums, ALONG_Z, 3, y, weight, cosines)
    if species and pt > 0:
        y_bins, pt_bins = len(binning.y_edges) - 1, len(binning.pt_edges) - 1
        y_bin, pt_bin = _bin_of(binning.y_edges, y), _bin_of(binning.pt_edges, pt / max(a, 1))
        region = int(y >= -binning.v2_window) + int(y > binning.v2_window)
        for k in range(binning.species):
            if species >> k & 1:
                first = BINS + k * (y_bins + 3 * pt_bins)
                if 0 <= y_bin < y_bins:
                    _add(sums, _row_of(rows, first + y_bin), weight, cosines)
                if 0 <= pt_bin < pt_bins:
                    cell = first + y_bins + region * pt_bins + pt_bin
                    _add(sums, _row_of(rows, cell), weight, cosines)


@formula
def _row_of(rows: NDArray[np.int32], cell: int) -> int:
    """A cell that has no row yet gets the next one."""
    if rows[cell] < 0:
        rows[cell] = rows[-1]
        rows[-1] += 1
    return rows[cell]


@formula
def _cosines(back: complex, plane: complex, means: tuple[complex, complex]) -> tuple[float, float]:
    """cos n(phi - plane) for `back` = exp(-i phi), less what the planes' `means` add to it."""
    first, second = back * (plane - means[0]), back * back * (plane * plane - means[1])
    return (
        first.real / (1 - means[0].real ** 2 - means[0].imag ** 2),
        second.real / (1 - means[1].real ** 2 - means[1].imag ** 2),
    )


@formula
def _add(sums: Floats, row: int, weight: float, cosines: Sequence[float]) -> None:
    sums[row, COUNT] += 1
    sums[row, WEIGHT] += weight
    for k in range(len(cosines)):
        sums[row, TRUE + k] += weight * cosines[k]


@formula
def _add_powers(
    sums: Floats, cell: int, count: int, x: float, weight: float, cosines: Sequence[float]
) -> None:
    """Add to `count` cells from `cell` on, weighted by the powers of x from 0."""
    for k in range(count):
        _add(sums, cell + k, weight, cosines)
        weight *= x


@formula
def _bin_of(edges: Floats, x: float) -> int:
    """Counting the edges has no branch, and so is faster than a search."""
    below = -1
    for k in range(len(edges)):
        below += edges[k] <= x
    return below
