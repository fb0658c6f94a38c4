"""The Glauber model itself: nucleons placed in two nuclei, which cross on straight lines.

NumPy draws the random numbers, and two compiled loops use them.
"""

from functools import lru_cache

import numpy as np

from impaqmd.jit import entry
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.glauber.model.nuclei import Shape, System

Real = np.float32
COLUMNS = ("n_part", "n_coll", "eccentricity_2", "eccentricity_3")
_POINTS = 1 << 16  # Equally likely places of a nucleon. A draw of 16 bits picks one.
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
    nuclei = np.empty((count, 3, shape.a), np.float32)
    _place(_places(shape), draws, Real(hard_core), nuclei)
    turned = turns.swapaxes(0, 1) @ nuclei
    return turned - turned.mean(axis=2, keepdims=True)


def collide(
    system: System, projectiles: Array, targets: Array, b: Array, random: np.random.Generator
) -> Array:
    """The `COLUMNS` for each b [fm], of shape (4, trials). Nuclei that miss each other give zeros.

    If there are more trials than nuclei, each nucleus meets further partners from other sides.
    """
    angle = Real(2 * np.pi) * random.random(len(b), np.float32)
    shifts = b.astype(np.float32) * np.array([np.cos(angle), np.sin(angle)])
    columns = np.zeros((len(COLUMNS), len(b)), np.float32)
    _collide(projectiles, targets, shifts, Real(system.range), columns)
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
def _place(places: Array, draws: Array, hard_core: Real, nuclei: Array) -> None:
    """A nucleon that falls within the hard core of an earlier one is drawn again."""
    size = nuclei.shape[2]
    for n in range(len(nuclei)):
        xs, ys, zs = nuclei[n, 0], nuclei[n, 1], nuclei[n, 2]
        i, k, tries = 0, draws[n, 0], size
        while i < size:
            x, y, z, close = places[k, 0], places[k, 1], places[k, 2], np.int32(0)
            for j in range(i):
                dx, dy, dz = xs[j] - x, ys[j] - y, zs[j] - z
                close = np.int32(close + (dx * dx + dy * dy + dz * dz < hard_core * hard_core))
            if close and tries < _MOST_TRIES * size:
                # A nucleus that has used up its draws goes on with them, shifted.
                laps, draw = divmod(tries, draws.shape[1])
                k, tries = np.uint16(draws[n, draw] + 7919 * laps), tries + 1
            else:
                xs[i], ys[i], zs[i] = x, y, z
                i, k = i + 1, draws[n, i + 1]


@entry
def _collide(beams: Array, targets: Array, shifts: Array, reach: Real, columns: Array) -> None:
    """Two nucleons collide if they pass within `reach` of each other."""
    target_hits = np.empty(targets.shape[2], np.float32)
    participants = np.empty(beams.shape[2] + targets.shape[2], np.complex64)  # As x + iy.
    for n in range(columns.shape[1]):
        lap, k = divmod(n, len(beams))
        partner = (k + lap) % len(targets)
        xs, ys, n_part, n_coll, rim = targets[partner, 0], targets[partner, 1], 0, Real(0), 0
        for j in range(len(xs)):
            target_hits[j], rim = 0, max(rim, int(np.int32(xs[j] * xs[j] + ys[j] * ys[j])) + 1)
        out_of_reach = (np.sqrt(rim) + reach) ** 2
        for i in range(beams.shape[2]):
            x, y, hits = beams[k, 0, i] + shifts[0, n], beams[k, 1, i] + shifts[1, n], Real(0)
            if x * x + y * y < out_of_reach:
                for j in range(len(xs)):
                    dx, dy = xs[j] - x, ys[j] - y
                    hit = Real(dx * dx + dy * dy < reach * reach)
                    target_hits[j] += hit
                    hits += hit
                participants[n_part] = complex(x, y)
                n_part, n_coll = n_part + int(hits > 0), n_coll + hits
        if n_coll == 0:
            continue
        for j in range(len(xs)):
            participants[n_part] = complex(xs[j], ys[j])
            n_part += target_hits[j] > 0
        centre = np.complex64(participants[:n_part].sum() / n_part)
        z2 = z3 = np.complex64(0)
        r2 = r3 = Real(1e-30)
        for j in range(n_part):
            z = participants[j] - centre
            square = z.real * z.real + z.imag * z.imag
            z2, z3, r2, r3 = z2 + z * z, z3 + z * z * z, r2 + square, r3 + square * np.sqrt(square)
        columns[0, n], columns[1, n] = n_part, n_coll
        columns[2, n], columns[3, n] = abs(z2) / r2, abs(z3) / r3
