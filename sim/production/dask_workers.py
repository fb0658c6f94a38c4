"""The same chunks on a `dask.distributed` cluster. Dask reruns those of a worker that dies."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import islice, takewhile
from typing import Any

from impaqmd.errors import ImpaqmdError, InputError
from impaqmd.progress import note
from impaqmd.sim.production.chunk import CODE, Chunk, make_chunk
from impaqmd.sim.production.workers import Pool

try:
    import distributed
    from distributed.client import ClosedClientError
except ImportError:
    raise InputError("--scheduler needs Dask: install impaqmd with its [dask] extra") from None

IDENTITY = f"impaqmd with the code {CODE}"
CONNECT_SECONDS = 10
_CENSUS_SECONDS = 2.0  # How often the workers are counted, since they may join and leave.
_FETCH = 16  # The most chunks that one round trip brings.
_RESUBMISSIONS = 3  # Dask gives up a task after four deaths of its workers, whatever their cause.
_FAILURES = OSError, RuntimeError, CancelledError, distributed.KilledWorker, ClosedClientError


class Cluster(Pool):
    """The workers of a scheduler, given by its address or by a client, which is left open."""

    chunk_seconds = 6.0

    def __init__(self, scheduler: Any) -> None:
        self.call, self.owned = _caller(), isinstance(scheduler, str)
        self.tasks, self.fetched = deque[Any](), deque[Chunk]()
        self.orders = deque[Callable[[], Any]]()  # Each submits its task, if need be once more.
        self.workers, self.counted = 0, -_CENSUS_SECONDS
        self.client = _connect(scheduler) if self.owned else scheduler
        if not isinstance(self.client, distributed.Client):
            raise InputError(f"scheduler must be an address or a Dask client, not {scheduler!r}")
        try:
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def size(self) -> int:
        if time.monotonic() > self.counted + _CENSUS_SECONDS:
            with _one_line_failures():
                self.workers, self.counted = sum(self.client.nthreads().values()), time.monotonic()
        return max(self.workers, 1)

    def submit(self, settings: Mapping[str, Any], first: int, stop: int) -> None:
        task = self.call, "_make_chunk", IDENTITY, json.dumps(settings), first, stop
        self.orders.append(partial(self.client.submit, *task, pure=False, priority=-first))
        with _one_line_failures():
            self.tasks.append(self.orders[-1]())

    def oldest(self) -> Chunk:
        if not self.fetched:
            with _one_line_failures():
                self.fetched.extend(self._fetch(_RESUBMISSIONS))
        self.tasks.popleft()
        self.orders.popleft()
        return self.fetched.popleft()

    def _fetch(self, resubmissions: int) -> list[Chunk]:
        """The oldest chunk. One round trip also brings the finished ones that follow."""
        ready = takewhile(lambda task: task.status == "finished", islice(self.tasks, 1, _FETCH))
        try:
            return self.client.gather([self.tasks[0], *ready])
        except distributed.KilledWorker:
            if not resubmissions:
                raise
            self.tasks[0] = self.orders[0]()
            return self._fetch(resubmissions - 1)

    def close(self) -> None:
        with suppress(Exception):  # The scheduler may be gone, which has been reported already.
            for task in self.tasks:
                task.release()
            if self.owned:
                self.client.close(timeout=0.5)

    def _check_workers(self) -> None:
        """Refuse other code at the start. Workers that join later are checked by every chunk."""
        with _one_line_failures():
            answers = self.client.run(self.call, "_identity", on_error="return")
        for worker, answer in answers.items():
            _check_identity(IDENTITY, answer, f"the worker at {worker}")
        if not answers:
            note("Waiting for Dask workers.")


def _connect(address: str) -> distributed.Client:
    for name in ("distributed.client", "asyncio"):  # A lost cluster gets one line, no tracebacks.
        logging.getLogger(name).disabled = True
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None


def _caller() -> Callable[..., Any]:
    """A function that calls one of this file's by name.

    Being local, it travels by value. So the scheduler needs no impaqmd, and a worker without it
    answers with an error, where a function sent by name would crash it.
    """
    module = __name__

    def impaqmd(name: str, *arguments: object) -> Any:
        return getattr(import_module(module), name)(*arguments)

    return impaqmd


def _identity() -> str:
    return IDENTITY


def _check_identity(wanted: str, answer: object, worker: str) -> None:
    if answer != wanted:
        has = answer if isinstance(answer, str) else f"no such impaqmd ({answer!r})"
        raise InputError(f"{worker} has {has}, and this run {wanted}: install the same everywhere")


def _make_chunk(identity: str, settings: str, first: int, stop: int) -> Chunk:
    _check_identity(identity, IDENTITY, "a Dask worker")
    return make_chunk(json.loads(settings), first, stop)


@contextmanager
def _one_line_failures() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        _check_identity(IDENTITY, error, "a Dask worker")
    except _FAILURES as error:
        raise ImpaqmdError(f"the Dask cluster failed: {error}") from None
