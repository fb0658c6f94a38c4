"""Which nucleons can be near each other.

Each species is kept in order of z, the direction in which the two nuclei part. All nucleons within
some distance of one then lie in a window of consecutive slots, which kernels sweep in lanes.
"""

from typing import Any

from impaqmd.jit import formula, kernel
from impaqmd.sim.base.lanes import (
    WIDTH,
    add_totals,
    blocks,
    count,
    fma,
    get,
    load,
    put,
    store,
    zeros,
)
from impaqmd.sim.base.system import NEUTRON, PROTON, System


@kernel
def find_order(system: System) -> None:
    """Fill `system.order` with the slots in order of z. Counting ranks in lanes has no branch."""
    z, order = system.r[2], system.order
    for q in range(2):
        start, end, stop = system.start[q], system.end[q], system.start[q + 1]
        for i in blocks(start, stop):
            here = load(z, i)
            a = b = c = d = zeros(z)
            for j in range(start, stop, 4):
                a, b = count(a, get(z, j) < here), count(b, get(z, j + 1) < here)
                c, d = count(c, get(z, j + 2) < here), count(d, get(z, j + 3) < here)
            store(system.rank, i, a + b + c + d)
        for i in range(start, stop):
            put(order, i, -1 if i < end else i)
        for i in range(start, end):
            slot = start + int(get(system.rank, i))
            while get(order, slot) >= 0:  # equal z
                slot = slot + 1 if slot + 1 < end else start
            put(order, slot, i)


@kernel
def reorder(system: System, values: Any, scratch: Any) -> None:
    """Put `values` in the order that `find_order` found."""
    for i in blocks(0, system.start[2]):
        store(scratch, i, load(values, i))
    for i in range(system.end[NEUTRON]):
        put(values, i, get(scratch, get(system.order, i)))


@kernel
def find_windows(system: System, reach: float) -> None:
    """For each slot and species, find the whole blocks that hold all within `reach` along z.

    Also list the spans that cover each pair in range once: two rows i and i + 1, the slots that
    they meet, and whether those are of the same species.
    """
    z = system.r[2]
    for q in range(2):
        start, stop = system.start[q], system.start[q + 1]
        for i in blocks(0, system.start[2]):
            bottom, top = load(z, i) - reach, load(z, i) + reach
            below = within = zeros(z)
            for j in range(start, stop, WIDTH):
                below = count(below, get(z, j + WIDTH - 1) < bottom)
                within = count(within, get(z, j) < top)
            store(system.first[q], i, below * WIDTH + start)
            store(system.last[q], i, within * WIDTH + start)

    spans, n = system.spans, 0
    for q, other in ((PROTON, PROTON), (PROTON, NEUTRON), (NEUTRON, NEUTRON)):
        end = system.end[q]
        for i in range(system.start[q], end, 2):
            first = i - i % WIDTH if q == other else window(system, i, other)[0]
            last = window(system, min(i + 1, end - 1), other)[1]
            spans[n, 0], spans[n, 1], spans[n, 2], spans[n, 3] = i, first, last, q == other
            n += first < last
    system.span_count = n


@formula
def window(system: System, i: int, species: int) -> tuple[int, int]:
    """The first slot and the stop of the window of slot i among one species."""
    return int(get(system.first[species], i)), int(get(system.last[species], i))


@formula
def span(system: System, n: int) -> tuple[int, int, int, bool]:
    """Span n: its first row, its first slot and its stop, and whether the species are alike."""
    row = system.spans[n]
    return get(row, 0), get(row, 1), get(row, 2), get(row, 3) != 0


@formula
def species_of(system: System, i: int) -> int:
    """`PROTON` or `NEUTRON`."""
    return int(i >= system.start[NEUTRON])


@formula
def add_pair_vectors(
    x: Any, weights: Any, i: int, first: int, last: int, at: int, rows: Any, columns: Any
) -> int:
    """Over a span, add weight * (x_j - x_i) both to `rows` at i and to `columns` at j.

    A nucleon's sum of weight * (its x - the other's) is then `columns` less `rows`.
    """
    x0, x1 = get(x, i), get(x, i + 1)
    sum0 = sum1 = zeros(x)
    for j in blocks(first, last):
        k0, k1 = load(weights, at), load(weights, at + WIDTH)
        dx0, dx1 = load(x, j) - x0, load(x, j) - x1
        store(columns, j, fma(k1, dx1, fma(k0, dx0, load(columns, j))))
        sum0, sum1, at = fma(k0, dx0, sum0), fma(k1, dx1, sum1), at + 2 * WIDTH
    add_totals(rows, i, sum0, sum1)
    return at
