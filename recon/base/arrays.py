"""Arrays with a row for each event, handled a block at a time so that memory holds few copies."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # Real numbers, unless the name says that they are indices or a mask.

_BLOCK = 1 << 17  # Rows. A column of them in double precision takes 1 MB.


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, rows, _BLOCK))


def indices_by_block(rows: int, size: int, find: Callable[[slice], Array]) -> Array:
    """What `find` gives for each block, as the smallest integers that hold -1 to `size`."""
    indices = np.empty(rows, np.min_scalar_type(-size - 1))
    for block in blocks(rows):
        indices[block] = find(block)
    return indices
