"""LightGBM's trees, evaluated for many events side by side. The numbers are LightGBM's own.

LightGBM walks one event down one tree at a time, and the processor guesses half of the branches
wrongly. Here a tree's splits are replayed in the order in which it grew, with no branch at all:
all events start in leaf 0, and split k moves those of one leaf that exceed its cut into leaf k + 1.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from impaqmd.jit import entry
from impaqmd.recon.base.arrays import Array

_BLOCK = 128  # Events side by side. Their spectra fit into a core's cache.


class Forest(NamedTuple):
    """The splits of all trees, one tree after another, and the values of their leaves."""

    starts: Array  # The first split of each tree, and the end of the last.
    feature: Array
    cut: Array
    leaf: Array  # The leaf that each split divides.
    values: Array

    def estimate(self, x: Array) -> Array:
        """The sum of the trees, for a matrix of features in single precision."""
        if self.feature.size and not 0 <= self.feature.min() <= self.feature.max() < x.shape[1]:
            raise ValueError(f"the trees were not grown on {x.shape[1]} features")
        return _sum_trees(np.require(x, np.float32, ["C", "W"]), *self)


@lru_cache(maxsize=4)
def forest(text: str) -> Forest:
    """From LightGBM's text of a regression on finite numbers."""

    def lines(name: str) -> list[list[str]]:
        return [line.split() for line in re.findall(f"\n{name}=(.*)", text)]

    names = "split_feature", "threshold", "left_child", "leaf_value"
    starts, splits, values = [0], list[tuple[int, float, int]](), list[float]()
    for features, cuts, lefts, leaves in zip(*map(lines, names), strict=True):
        # A leaf that is divided hands its number on to its left part. Leaf j is written as ~j.
        left = [int(word) for word in lefts]
        for k in reversed(range(len(left))):
            left[k] = left[left[k]] if left[k] >= 0 else ~left[k]
        if len(leaves) != len(left) + 1:
            raise ValueError("a tree has lost some of its leaves")
        splits += zip(map(int, features), map(float, cuts), left, strict=True)
        values += map(float, leaves)
        starts.append(len(splits))
    feature, exact, leaf = np.reshape(splits, (-1, 3)).T
    cut = exact.astype(np.float32)
    cut = np.where(cut > exact, np.nextafter(cut, -np.inf), cut)
    return Forest(
        np.array(starts), feature.astype(int), cut, leaf.astype(np.int32), np.array(values)
    )


@entry
def _sum_trees(
    x: Array, starts: Array, feature: Array, cut: Array, leaf: Array, values: Array
) -> Array:
    sums = np.zeros((len(x) // _BLOCK + 1, _BLOCK))
    columns, place = np.zeros((x.shape[1], _BLOCK), np.float32), np.empty(_BLOCK, np.int32)
    for block in range(len(sums)):
        rows, total = x[block * _BLOCK : (block + 1) * _BLOCK], sums[block]
        for j in range(x.shape[1]):
            for i in range(len(rows)):
                columns[j, i] = rows[i, j]
        for tree in range(len(starts) - 1):
            first = starts[tree]
            place[:] = 0
            for k in range(first, starts[tree + 1]):
                row, limit = np.uint64(feature[k]), cut[k]
                old, new = leaf[k], np.int32(k - first + 1)
                for i in range(_BLOCK):
                    moves = (place[i] == old) & (columns[row, i] > limit)
                    place[i] = max(place[i], np.int32(new * moves))
            for i in range(_BLOCK):
                total[i] += values[np.uint64(first + tree + place[i])]
    return sums.ravel()[: len(x)]
