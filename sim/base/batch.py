"""`WIDTH` events side by side, one in each lane: the form in which the mean field moves them.

Slot i of a `System` is at `i * WIDTH + lane` here. A loop over pairs then fills every lane however
few nucleons there are, and never sums across lanes. Each lane has its own clock, so a finished
event makes room for the next at once, and no event depends on its neighbours.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import formula, kernel, records
from impaqmd.sim.base.lanes import WIDTH, get, put, transpose
from impaqmd.sim.base.system import FIELD_SLOTS, NEUTRON, PROTON, SLOTS, STOP, System

Batch: TypeAlias = Any

_TILE = 48  # The most slots in the range of a span: what a sweep needs of them fits the L1 cache.


def allocate(double: bool) -> Batch:
    """An empty batch."""
    real = np.float64 if double else np.float32
    vector, scalar = (real, (3, SLOTS * WIDTH)), (real, SLOTS * WIDTH)
    return records(
        1,
        # As in a `System`.
        r=vector,
        p=vector,
        offset=vector,
        u=scalar,
        middle=vector,
        flight=vector,
        d=(real, (2, SLOTS * WIDTH)),
        # What the mean field makes of them.
        force=vector,  # dp/dt
        drift=vector,  # dU/dp, the velocity that momentum dependence adds to p/E
        last_force=vector,  # Those of the step before, and what was predicted for this one.
        last_drift=vector,
        predicted_force=vector,
        predicted_drift=vector,
        momentum_terms=(real, 2 * _TILE * WIDTH),  # M_ij of one span
        gaussian=(real, FIELD_SLOTS * (FIELD_SLOTS + 2) // 2 * WIDTH),  # g_ij of every pair
        # The clocks: this step, the next, and the time at the end of this one [fm/c].
        dt=(real, WIDTH),
        next_dt=(real, WIDTH),
        now=(real, WIDTH),
        # The pairs, as `arrange` lists them, and where the slots in use stop.
        spans=(np.int32, (16 * SLOTS, 4)),
        span_count=(np.int64, ()),
        proton_spans=(np.int64, ()),
        stop=(np.int64, ()),
    )[0]


@kernel
def arrange(batch: Batch, system: System) -> None:
    """Fill every lane with `system`, stopped, and list the spans that cover each pair once.

    A span is two slots i and i + 1 against a range of slots. Among like nucleons the range starts
    no earlier than at i + 1, which then meets itself. The spans of two protons come first.
    """
    spans, n = batch.spans, 0
    for q, other in ((PROTON, PROTON), (PROTON, NEUTRON), (NEUTRON, NEUTRON)):
        start, size = system.start[other], system.end[other] - system.start[other]
        tiles = -(-size // _TILE)
        for tile in range(tiles):
            low, high = start + size * tile // tiles, start + size * (tile + 1) // tiles
            for i in range(system.start[q], high - 1 if q == other else system.end[q], 2):
                put(spans[n], 0, i * WIDTH)
                put(spans[n], 1, (max(i + 1, low) if q == other else low) * WIDTH)
                put(spans[n], 2, high * WIDTH)
                put(spans[n], 3, q == other)
                n += 1
        if other == PROTON:
            batch.proton_spans = n
    batch.span_count = n
    batch.stop = system.start[STOP] * WIDTH
    for lane in range(WIDTH):
        seat(batch, lane, system)


@formula
def span(batch: Batch, n: int) -> tuple[int, int, int, bool]:
    """Span n: its first row, the start and stop of its range, and whether the species are alike."""
    row = batch.spans[n]
    return get(row, 0), get(row, 1), get(row, 2), get(row, 3) != 0


@kernel
def seat(batch: Batch, lane: int, system: System) -> None:
    """Put the nucleons of `system` into a lane, with its clock stopped at zero."""
    for i in range(system.start[STOP]):
        at = i * WIDTH + lane
        put(batch.r, at, get(system.r, i))
        put(batch.p, at, get(system.p, i))
        put(batch.offset, at, get(system.offset, i))
        put(batch.force, at, 0.0)
        put(batch.drift, at, 0.0)
    for clock in (batch.dt, batch.next_dt, batch.now):
        put(clock, lane, 0.0)


@kernel
def _copy_lanes(values: Any, stop: int, target: Any, stride: int) -> None:
    for i in range(0, stop // WIDTH, WIDTH):
        transpose(values, i * WIDTH, target, i, stride)


@kernel
def unpack(batch: Batch, systems: NDArray[Any]) -> None:
    """Bring the system of each lane up to date."""
    first, stride = systems[0], systems.strides[0]
    vectors = (batch.r, batch.p, batch.middle, batch.flight)
    targets = (first.r, first.p, first.middle, first.flight)
    for k in range(4):
        for axis in range(3):
            _copy_lanes(vectors[k][axis], batch.stop, targets[k][axis], stride)
    _copy_lanes(batch.u[:], batch.stop, first.u[:], stride)
