"""Counter-based random numbers: each is a hash of the seed, the event, a purpose and a count.

An event therefore draws the same numbers whichever worker makes it, and a change in one stage
leaves the numbers of the others alone. The hash is SplitMix64 (Steele, Lea and Flood, 2014).
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import entry, kernel

Stream = NDArray[np.uint64]  # One element: the counter of a stream.


class Purpose(IntEnum):
    """An event has a separate stream for each of these."""

    GEOMETRY = 1
    NUCLEI = 2
    PERTURBATION = 3
    COLLISIONS = 4
    DETECTOR = 5
    DECAY = 6


PURPOSES = 16  # Each further try at a reaction adds this to the purposes of its streams.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: SplitMix64's step.


@kernel
def _mix(x: np.uint64) -> np.uint64:
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def start(stream: Stream, seed: int, event: int, purpose: int) -> None:
    """Put `stream` at the first number of this seed, event and purpose."""
    key = _mix(_mix(np.uint64(seed) + _GOLDEN) + np.uint64(purpose) * _GOLDEN)
    stream[0] = _mix(key + np.uint64(event) * _GOLDEN)


@kernel
def uniform(stream: Stream) -> float:
    """The stream's next number, in [0, 1)."""
    stream[0] += _GOLDEN
    return np.int64(_mix(stream[0]) >> np.uint64(11)) * 2.0**-53


@entry
def first_uniforms(seed: int, events: NDArray[np.int64], purpose: int) -> NDArray[np.float64]:
    """The first number of each event's stream for `purpose`."""
    stream, numbers = np.empty(1, np.uint64), np.empty(len(events))
    for k in range(len(events)):
        start(stream, seed, events[k], purpose)
        numbers[k] = uniform(stream)
    return numbers
