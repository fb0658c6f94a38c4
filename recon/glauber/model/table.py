"""`impaqmd.glauber`: an event table of independent collisions."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from impaqmd.checks import build, seed_or_new, whole, worker_count
from impaqmd.errors import InputError
from impaqmd.files.batches import to_batch
from impaqmd.files.output import PathLike
from impaqmd.files.run import FORMAT, Metadata, with_ranges
from impaqmd.files.table import new_table, to_frame, write_table
from impaqmd.fingerprint import fingerprint
from impaqmd.progress import note, progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.shapes import NuclearShapes
from impaqmd.recon.glauber.model.collide import COLUMNS, collide, draw_nuclei
from impaqmd.recon.glauber.model.nuclei import LOWEST_ENERGY, TOO_SLOW, System, beam_energy
from impaqmd.recon.glauber.settings import Settings
from impaqmd.signature import with_fields
from impaqmd.version import __version__

if TYPE_CHECKING:
    import pandas as pd

_BLOCK, _TRIALS = 2048, 512
"""So many events share a stream of random numbers, which gives so many trials at a time."""
_MOST_EVENTS = 10**12
_LIMITS = {"radius": (2, 10), "diffuseness": (0.1, 1), "beta2": (-0.6, 0.6), "beta4": (-0.3, 0.3)}


@with_fields(Settings)
def glauber(
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    **options: Any,
) -> "pd.DataFrame | Path":
    """Generate minimum-bias collisions with a Monte Carlo Glauber model.

    Each row has ``b`` [fm], ``n_part``, ``n_coll``, ``eccentricity_2`` and ``eccentricity_3``. An
    event depends on the settings, the seed and its number alone.

    Args:
        output: A Parquet file to write.
        overwrite: Replace an existing output.
        workers: Number of threads. Default: the cores that this process is allowed.

    Returns:
        The path of ``output``; without one, a DataFrame. Its ``attrs["impaqmd"]`` has the
        settings, and the cross-section [mb] as ``["geometry"]["sigma"]``.

    Example:
        >>> events = glauber(projectile="208Pb", target="208Pb", sqrt_s=5020, events=2000, seed=1)
        >>> print(events[events.b < 2].n_part.mean().round(-2))
        400.0
    """
    settings = build(Settings, options, "setting")
    system, seed = _system(settings), settings.seed
    events = whole("--events", settings.events, 1, _MOST_EVENTS)
    first = whole("--first-event", settings.first_event, 0, _MOST_EVENTS)
    if first and seed is None:
        raise InputError("the ranges of one run share a seed: add --seed to --first-event")
    workers, drawn = worker_count("--workers", workers), seed_or_new("--seed", seed)
    metadata = _describe(system, drawn)

    def batches() -> Iterator[pa.RecordBatch]:
        if seed is None:
            note(f"Seed {drawn}")
        if system.energy < LOWEST_ENERGY:
            note(f"Take these events as geometry alone: {TOO_SLOW}.")
        trials = 0
        with progress("Colliding", events) as advance:
            for batch, tried in _blocks(system, drawn, first, first + events, workers):
                yield batch
                trials += tried
                advance(len(batch))
        metadata.update(with_ranges(metadata, [[first, first + events]], events, trials))

    if output is None:
        return to_frame(pa.Table.from_batches(batches()), metadata)
    with new_table(output, overwrite=overwrite, inputs=()) as draft:
        schema = _rows(0, np.empty((1 + len(COLUMNS), 0))).schema
        write_table(draft, schema, batches(), metadata)
    return Path(output)


def _system(settings: Settings) -> System:
    energy = beam_energy(settings.energy, settings.sqrt_s)
    given = {name: getattr(settings, name) for name in (*_LIMITS, "hard_core", "sigma_nn")}
    return System.of(settings.projectile, settings.target, energy, NuclearShapes(**given))


def _describe(system: System, seed: int) -> Metadata:
    shapes = system.projectile, system.target
    return {
        "format": FORMAT,
        "version": __version__,
        "code": fingerprint(__name__),
        "command": "glauber",
        "settings": {
            "projectile": system.projectile.name,
            "target": system.target.name,
            "energy": system.energy,
            "sigma_nn": system.sigma_nn,
            **{name: [getattr(shape, name) for shape in shapes] for name in _LIMITS},
            "hard_core": system.hard_core,
            "events": 0,
            "seed": seed,
        },
        "geometry": {"weight": "geometric", "b_min": 0.0, "b_limit": system.b_limit},
        "units": {"b": "fm"} | dict.fromkeys(COLUMNS, ""),
        "rising": ["eccentricity_2"],
        "falling": ["n_part", "n_coll"],
    }


def _blocks(
    system: System, seed: int, first: int, stop: int, workers: int
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """The rows from `first` up to `stop` in order, and the trials that they took."""

    def block(number: int) -> tuple[pa.RecordBatch, int]:
        start = number * _BLOCK
        low, high = max(first - start, 0), min(stop - start, _BLOCK)
        random, parts, count = np.random.default_rng([seed, number]), [], 0
        while count < high:
            shapes = system.projectile, system.target
            pair = [draw_nuclei(shape, system.hard_core, _TRIALS, random) for shape in shapes]
            b = system.b_limit * np.sqrt(random.random(_TRIALS))
            parts.append(np.vstack([b, collide(system, pair[0], pair[1], b, random)]))
            count += int(np.count_nonzero(parts[-1][1]))
        tried = np.hstack(parts)
        ends = np.append(0, np.flatnonzero(tried[1]) + 1)
        rows = _rows(start + low, tried[:, ends[low + 1 : high + 1] - 1])
        return rows, int(ends[high] - ends[low])

    with ThreadPoolExecutor(workers) as pool:
        waiting: deque = deque()
        for number in range(first // _BLOCK, -(-stop // _BLOCK)):
            waiting.append(pool.submit(block, number))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (job.result() for job in waiting)


def _rows(first: int, found: Array) -> pa.RecordBatch:
    columns = {"event": np.arange(first, first + found.shape[1])}
    for name, column in zip(("b", *COLUMNS), found, strict=True):
        columns[name] = column.astype(np.int32 if name.startswith("n_") else np.float32)
    return to_batch(columns)
