"""The Glauber model itself: nucleons placed in two nuclei, which cross on straight lines.

NumPy draws the random numbers, and two compiled loops use them.
"""

from functools import lru_cache

import numpy as np

from impaqmd.jit import entry, kernel
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.glauber.model.nuclei import Shape, System

Real = np.float32
COLUMNS = ("n_part", "n_coll", "eccentricity_2", "eccentricity_3")
_POINTS = 1 << 16  # Equally likely places of a nucleon. A draw of 16 bits picks one.
_RUN = 32  # The inner loops take whole runs of nucleons, and so vectorise with no scalar ending.
_FAR = Real(1e4)  # Where the dummies that fill up a run lie [fm].
_MOST_TRIES = 1000  # Draws for each nucleon, after which the hard core is given up.


def draw_nuclei(shape: Shape, hard_core: float, count: int, random: np.random.Generator) -> Array:
    """x and y [fm] of the nucleons about their centre, of shape (count, 2, A). The beam is z."""
    if shape.a == 1:
        return np.zeros((count, 2, 1), np.float32)
    draws = random.integers(_POINTS, size=(count, 2 * shape.a), dtype=np.uint16)
    if shape.a == 2:  # The neutron lies opposite the proton.
        proton = _places(shape)[draws[:, 0], :2]
        return np.stack([proton, -proton], axis=2)
    # Two perpendicular unit vectors, drawn evenly, turn each nucleus at random.
    turns = random.standard_normal((2, count, 3), np.float32)
    turns[1] = np.cross(*turns)
    turns /= np.linalg.norm(turns, axis=2, keepdims=True)
    placed = np.empty((count, 2, shape.a), np.float32)
    work = np.tile(np.arange(shape.a + _RUN, dtype=np.float32), (4, 1))
    _place(_places(shape), draws, turns, Real(hard_core**2), work, placed)
    return placed


def collide(
    system: System, projectiles: Array, targets: Array, b: Array, random: np.random.Generator
) -> Array:
    """The `COLUMNS` for each b [fm], of shape (4, trials). Nuclei that miss each other give zeros.

    If there are more trials than nuclei, each nucleus meets further partners from other sides.
    """
    angle = Real(2 * np.pi) * random.random(len(b), np.float32)
    shifts = b.astype(np.float32) * np.array([np.cos(angle), np.sin(angle)])
    columns = np.zeros((len(COLUMNS), len(b)), np.float32)
    work = np.empty((6, max(system.projectile.a, system.target.a) + _RUN), np.float32)
    _collide(projectiles, targets, shifts, Real(system.range), work, columns)
    return columns


@lru_cache(maxsize=8)
def _places(shape: Shape) -> Array:
    """Points that follow the density, of shape (points, 3), from an even lattice of quantiles."""
    cosine, r = np.linspace(-1, 1, 65), np.linspace(0, shape.extent(14), 401)
    middles = (r[1:] + r[:-1]) / 2
    density = middles**2 * shape.density(*np.meshgrid(middles, (cosine[1:] + cosine[:-1]) / 2))
    k = np.arange(_POINTS) + 0.5
    # The multiples of these two irrational numbers cover a square most evenly.
    polar, azimuthal = k * 0.7548776662 % 1, k * 0.5698402910 % 1
    # Cells are taken shell by shell, so that even the thin tail has points in all directions.
    shells = np.cumsum(density.sum(axis=0)) / density.sum()
    radius = np.interp(k / _POINTS, np.append(0, shells), r)
    shell = np.minimum((radius / r[1]).astype(int), len(middles) - 1)
    within = np.cumsum(density + 1e-30, axis=0) / (density + 1e-30).sum(axis=0)
    below = np.append(0, (within + np.arange(len(middles))).T)
    z = np.interp(shell + polar, below, np.arange(len(below))) % 64 / 32 - 1
    across, angle = radius * np.sqrt(1 - z**2), 2 * np.pi * azimuthal
    points = [across * np.cos(angle), across * np.sin(angle), radius * z]
    return np.column_stack(points).astype(np.float32)


@entry
def _place(
    places: Array, draws: Array, turns: Array, core_squared: Real, work: Array, placed: Array
) -> None:
    """A nucleon that falls within the hard core of an earlier one is drawn again."""
    size, xs, ys, zs, numbers = placed.shape[2], work[0], work[1], work[2], work[3]
    for n in range(len(placed)):
        for j in range(size):
            k = draws[n, j]
            xs[j], ys[j], zs[j] = places[k, 0], places[k, 1], places[k, 2]
        i, tries = 1, size
        while i < size and tries < _MOST_TRIES * size:
            x, y, z, earlier, close = xs[i], ys[i], zs[i], Real(i), Real(0)
            for j in range(_runs(i)):
                dx, dy, dz = xs[j] - x, ys[j] - y, zs[j] - z
                inside = dx * dx + dy * dy + dz * dz < core_squared
                close += Real(inside & (numbers[j] < earlier))
            if close == 0:
                i += 1
                continue
            # A nucleus that has used up its draws goes on with them, shifted.
            laps, draw = divmod(tries, draws.shape[1])
            k = np.uint16(draws[n, draw] + 7919 * laps)
            xs[i], ys[i], zs[i], tries = places[k, 0], places[k, 1], places[k, 2], tries + 1
        for axis in range(2):
            ux, uy, uz = turns[axis, n, 0], turns[axis, n, 1], turns[axis, n, 2]
            row, centre = placed[n, axis], Real(0)
            for j in range(size):
                row[j] = ux * xs[j] + uy * ys[j] + uz * zs[j]
                centre += row[j]
            for j in range(size):
                row[j] -= centre / Real(size)


@entry
def _collide(
    projectiles: Array, targets: Array, shifts: Array, reach: Real, work: Array, columns: Array
) -> None:
    """Two nucleons collide if they pass within `reach` of each other."""
    px, py, p_hits, tx, ty, t_hits = work[0], work[1], work[2], work[3], work[4], work[5]
    for n in range(columns.shape[1]):
        lap, i = divmod(n, len(projectiles))
        one, other = projectiles[i], targets[(i + lap) % len(targets)]
        bx, by, zero = shifts[0, n], shifts[1, n], Real(0)
        p = _gather(one, bx, by, zero, zero, _radius(other) + reach, px, py, p_hits)
        t = _gather(other, zero, zero, bx, by, _radius(one) + reach, tx, ty, t_hits)
        collisions = zero
        for i in range(p):
            x, y, hits = px[i], py[i], zero
            for j in range(_runs(t)):
                dx, dy = tx[j] - x, ty[j] - y
                hit = Real(dx * dx + dy * dy < reach * reach)
                t_hits[j] += hit
                hits += hit
            p_hits[i] = hits
            collisions += hits
        if collisions == 0:
            continue
        a, b = _moments(px, py, p_hits, p, zero, zero), _moments(tx, ty, t_hits, t, zero, zero)
        participants = a[0] + b[0]
        x, y = (a[1] + b[1]) / participants, (a[2] + b[2]) / participants
        a, b = _moments(px, py, p_hits, p, x, y), _moments(tx, ty, t_hits, t, x, y)
        columns[0, n], columns[1, n] = participants, collisions
        columns[2, n] = np.hypot(a[3] + b[3], a[4] + b[4]) / (a[5] + b[5] + 1e-30)
        columns[3, n] = np.hypot(a[6] + b[6], a[7] + b[7]) / (a[8] + b[8] + 1e-30)


@kernel
def _runs(count: int) -> int:
    """`count`, rounded up to whole runs."""
    return (count + _RUN - 1) & -_RUN


@kernel
def _radius(nucleus: Array) -> Real:
    """How far its outermost nucleon lies from the beam's axis."""
    largest = np.int32(0)
    for j in range(nucleus.shape[1]):
        square = nucleus[0, j] * nucleus[0, j] + nucleus[1, j] * nucleus[1, j]
        largest = max(largest, np.int32(square))
    return np.sqrt(Real(largest + 1))


@kernel
def _gather(
    nucleus: Array, x0: Real, y0: Real, x1: Real, y1: Real, radius: Real,
    xs: Array, ys: Array, hits: Array,
) -> int:  # fmt: skip
    """List the nucleons of a nucleus at (x0, y0) that lie within `radius` of (x1, y1)."""
    count = np.uint64(0)
    for j in range(nucleus.shape[1]):
        x, y = nucleus[0, j] + x0, nucleus[1, j] + y0
        xs[count], ys[count] = x, y
        count += np.uint64((x - x1) * (x - x1) + (y - y1) * (y - y1) < radius * radius)
    for j in range(_RUN):
        xs[count + np.uint64(j)] = ys[count + np.uint64(j)] = _FAR
    for j in range(len(hits)):
        hits[j] = 0
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _moments(xs: Array, ys: Array, hits: Array, count: int, x0: Real, y0: Real) -> tuple:
    """Sums over participants, with z = x + iy from (x0, y0): 1, z, z^2, |z|^2, z^3 and |z|^3."""
    n = sx = sy = re2 = im2 = r2 = re3 = im3 = r3 = Real(0)
    for j in range(_runs(count)):
        struck = Real(hits[j] > 0)
        x, y = struck * (xs[j] - x0), struck * (ys[j] - y0)
        real, imaginary, square = x * x - y * y, x * y + x * y, x * x + y * y
        n, sx, sy = n + struck, sx + x, sy + y
        re2, im2, r2 = re2 + real, im2 + imaginary, r2 + square
        re3, im3 = re3 + (real * x - imaginary * y), im3 + (real * y + imaginary * x)
        r3 += square * np.sqrt(square)
    return n, sx, sy, re2, im2, r2, re3, im3, r3
