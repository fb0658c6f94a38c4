"""`impaqmd.glauber`: an event table of independent collisions."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from joblib import Parallel, delayed

from impaqmd.command import command
from impaqmd.files.run import BSampling, Run
from impaqmd.files.table import to_batch
from impaqmd.files.write import new_table, to_frame, write_table
from impaqmd.fingerprint import fingerprint
from impaqmd.options import seed_or_new
from impaqmd.progress import note, progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.glauber.model.collide import COLUMNS, collide, draw_nuclei
from impaqmd.recon.glauber.model.nuclei import SHAPE_OPTIONS, System, beam_energy
from impaqmd.recon.glauber.options import GlauberOptions

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 2048  # Events that share a stream of random numbers. Another size would give other events.
_TRIALS = 512  # Impact parameters that a stream gives at a time, likewise.


@command(GlauberOptions)
def glauber(options: GlauberOptions) -> "pd.DataFrame | Path":
    """Generate minimum-bias collisions with a Monte Carlo Glauber model.

    Each row has ``b`` [fm], ``n_part``, ``n_coll``, ``eccentricity_2`` and ``eccentricity_3``. An
    event depends on the settings, the seed and its number alone.

    Returns:
        The path of ``output``; without one, a DataFrame. Its ``attrs["impaqmd"]`` has the
        settings, and the cross-section [mb] as ``["geometry"]["sigma"]``.

    Example:
        >>> events = glauber(projectile="208Pb", target="208Pb", sqrt_s=5020, events=2000, seed=1)
        >>> print(events[events.b < 2].n_part.mean().round(-2))
        400.0
    """
    energy = beam_energy(options.energy, options.sqrt_s)
    system = System.of(options.projectile, options.target, energy, options)
    seed, trials = seed_or_new("--seed", options.seed), 0
    numbers = range(options.first_event, options.first_event + options.events)
    heavy = [shape for shape in system.shapes if not shape.is_light]
    settings = {  # Every parameter is spelt out, so that any later version repeats the run.
        "projectile": system.projectile.name,
        "target": system.target.name,
        "energy": system.energy,
        "sigma_nn": system.sigma_nn,
        **{name: [getattr(shape, name) for shape in heavy] for name in SHAPE_OPTIONS if heavy},
        "hard_core": system.hard_core,
        "events": 0,
        "seed": seed,
    }

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal trials
        if options.seed is None:
            note(f"Seed {seed}")
        for warning in system.warnings:
            note(warning)
        blocks = range(numbers.start // _BLOCK, -(-numbers.stop // _BLOCK))
        pool = Parallel(options.threads, require="sharedmem", return_as="generator")
        with progress("Colliding", options.events) as advance:
            for batch, tried in pool(delayed(_block)(system, seed, k, numbers) for k in blocks):
                yield batch
                trials += tried
                advance(len(batch))

    def run() -> Run:
        return Run(
            code=fingerprint(__name__),
            command="glauber",
            settings=settings,
            geometry=BSampling(weight="geometric", b_min=0.0, b_limit=system.b_limit),
            units={"b": "fm"} | dict.fromkeys(COLUMNS, ""),
            rising=["eccentricity_2"],
            falling=["n_part", "n_coll"],
        ).with_events([[numbers.start, numbers.stop]], len(numbers), trials)

    if options.output is None:
        return to_frame(pa.Table.from_batches(batches()), run())
    with new_table(options.output, overwrite=options.overwrite, inputs=()) as draft:
        write_table(draft, _rows(0, np.empty((1 + len(COLUMNS), 0))).schema, batches(), run)
    return Path(options.output)


def _block(system: System, seed: int, block: int, numbers: range) -> tuple[pa.RecordBatch, int]:
    """Those events of one block that have one of the `numbers`, and the trials that they took."""
    offset = block * _BLOCK
    first, stop = max(numbers.start - offset, 0), min(numbers.stop - offset, _BLOCK)
    random, parts, events = np.random.default_rng([seed, block]), [], 0
    while events < stop:
        pair = [draw_nuclei(shape, system.hard_core, _TRIALS, random) for shape in system.shapes]
        b = system.b_limit * np.sqrt(random.random(_TRIALS))
        parts.append(np.vstack([b, collide(system, pair[0], pair[1], b, random)]))
        events += int(np.count_nonzero(parts[-1][1]))
    trials = np.hstack(parts)
    trials_before = np.append(0, np.flatnonzero(trials[1]) + 1)
    rows = _rows(offset + first, trials[:, trials_before[first + 1 : stop + 1] - 1])
    return rows, int(trials_before[stop] - trials_before[first])


def _rows(first: int, values: Array) -> pa.RecordBatch:
    columns = {"event": np.arange(first, first + values.shape[1])}
    for name, column in zip(("b", *COLUMNS), values, strict=True):
        columns[name] = column.astype(np.int32 if name.startswith("n_") else np.float32)
    return to_batch(columns)
