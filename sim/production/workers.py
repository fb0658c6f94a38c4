"""Chunks of a run, made by many workers at once and handed on in the order of their events."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from impaqmd.sim.production.chunk import Chunk, make_chunk

SMALLEST_CHUNK = 48  # Its last events leave lanes empty, so a smaller one would take as long.
LARGEST_CHUNK = 4096  # With all their particles, this many events take some tens of megabytes.
AHEAD = 3  # Chunks under way for each worker. It bounds the memory and the unsaved work.
Order = tuple[Mapping[str, Any], int, int]  # A run's settings, and events `first` up to `stop`.


class Pool:
    """Threads that make chunks. The kernels release the GIL, so they run side by side."""

    chunk_seconds = 0.4  # How long a chunk should take.

    def __init__(self, workers: int) -> None:
        self.workers, self.tasks = workers, deque[Any]()
        self.executor = ThreadPoolExecutor(workers, thread_name_prefix="impaqmd")

    def size(self) -> int:
        """How many chunks it can make at once, just now."""
        return self.workers

    def submit(self, settings: Mapping[str, Any], first: int, stop: int) -> None:
        self.tasks.append(self.executor.submit(make_chunk, settings, first, stop))

    def oldest(self) -> Chunk:
        """Wait for the chunk that was submitted first, and take it."""
        return self.tasks.popleft().result()

    def close(self) -> None:
        """Drop all unfinished work, without waiting for it."""
        self.executor.shutdown(wait=False, cancel_futures=True)


def chunks(
    pool: Pool, orders: Sequence[Order], advance: Callable[[int], object]
) -> Iterator[Chunk]:
    """The events of all `orders`, one after another. `advance` is told the size of each chunk.

    An event costs from microseconds to seconds, so a chunk's size follows the measured speed. It
    shrinks towards the end, so that all workers finish together.
    """
    waiting, left = deque(orders), sum(stop - first for _, first, stop in orders)
    size, workers, pending = SMALLEST_CHUNK, pool.size(), 0
    while pending or waiting:
        while waiting and pending < AHEAD * workers:
            settings, first, stop = waiting.popleft()
            share = max(left // (2 * workers), size // 4, SMALLEST_CHUNK)
            end = min(first + min(size, share), stop)
            if end < stop:
                waiting.appendleft((settings, end, stop))
            pool.submit(settings, first, end)
            left, pending = left - (end - first), pending + 1
        chunk, pending = pool.oldest(), pending - 1
        count = chunk.stop - chunk.first
        fitting = round(count * pool.chunk_seconds / max(chunk.seconds, 1e-6))
        size, workers = max(min(fitting, 32 * count, LARGEST_CHUNK), SMALLEST_CHUNK), pool.size()
        advance(count)
        yield chunk
