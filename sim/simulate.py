"""`impaqmd.simulate`: from settings to an event table, in memory or in a file."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from impaqmd.checks import build, worker_count
from impaqmd.errors import InputError
from impaqmd.files.names import output_format
from impaqmd.files.output import PathLike, check_replaceable, claim
from impaqmd.files.run import with_ranges
from impaqmd.files.table import to_frame
from impaqmd.progress import note, progress
from impaqmd.signature import with_fields
from impaqmd.sim.production.checkpoint import PartialRun, is_finished, stored_run
from impaqmd.sim.production.chunk import describe_run
from impaqmd.sim.production.workers import Pool, Threads, chunks
from impaqmd.sim.settings import Settings
from impaqmd.sim.writers.events import lists_particles, write_events
from impaqmd.sim.writers.hepmc import check_last

if TYPE_CHECKING:
    import pandas as pd


@overload
def simulate(settings: Settings | None = None, /, *, output: PathLike, **options: Any) -> Path: ...
@overload
def simulate(
    settings: Settings | None = None, /, *, output: None = None, **options: Any
) -> "pd.DataFrame": ...
@with_fields(Settings)
def simulate(
    settings: Settings | None = None,
    /,
    *,
    output: PathLike | None = None,
    lab: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> "pd.DataFrame | Path":
    """Generate QMD events. Event k depends on the settings, the seed and k alone.

    Args:
        settings: A `Settings`, if the options do not give them all.
        output: The file to write. Its suffix chooses the format: `.parquet` or `.root` for the
            event table, and `.hepmc3` or `.oscar` for each event's particles. A run that was
            stopped continues when it is repeated.
        lab: Write HepMC3 or OSCAR2013 in the laboratory, with each event at a random azimuth.
        overwrite: Replace an existing output, and discard an unfinished run with other settings.
        workers: Number of threads. Default: the cores that this process is allowed.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, to run on.

    Returns:
        The path of `output`; without one, a DataFrame with a row for each event and the metadata
        in `attrs["impaqmd"]`.

    Example:
        >>> events = simulate(projectile="40Ca", target="40Ca", energy=120, events=10, seed=1)
        >>> events[["b", "multiplicity", "pt_total"]].shape
        (10, 3)
    """
    if settings is not None:
        if not isinstance(settings, Settings):
            raise InputError('give settings by name, as in simulate(projectile="112Sn", ...)')
        options = vars(settings) | options
    stored = build(Settings, options, "setting").stored()
    if lists_particles(output, lab, spectrum=stored["spectrum"], seen=stored["seen"]):
        stored["fragments"] = True
    seeded = options.get("seed") is not None
    if output is None:
        with closing(_pool(workers, scheduler)) as pool:
            return _in_memory(pool, stored, seeded)
    if output_format(output) == "hepmc3":
        check_last(stored["first_event"] + stored["events"] - 1)
    inputs = [x for x in map(options.get, ("b_table", "acceptance")) if isinstance(x, str | Path)]
    with claim(output) as work:
        if not seeded and (before := stored_run(work)):
            stored["seed"] = before["settings"].get("seed", stored["seed"])
        metadata = describe_run(stored)
        if is_finished(work, Path(output), metadata):
            PartialRun(work, metadata, overwrite=False).discard()
            return Path(output)
        check_replaceable(output, overwrite=overwrite, inputs=inputs)
        with closing(_pool(workers, scheduler)) as pool:
            run = PartialRun(work, metadata, overwrite=overwrite)
            _to_file(pool, run, Path(output), lab, seeded)
    return Path(output)


def _pool(workers: int | None, scheduler: Any) -> Pool:
    if scheduler is not None:
        if workers is not None:
            raise InputError("--workers counts local threads: leave it out with --scheduler")
        from impaqmd.sim.production.dask_workers import Cluster

        return Cluster(scheduler)
    return Threads(worker_count("workers", workers))


def _in_memory(pool: Pool, settings: dict[str, Any], seeded: bool) -> "pd.DataFrame":
    if not seeded:
        note(f"Seed {settings['seed']}")
    metadata = describe_run(settings)
    with progress("Simulating", settings["events"]) as advance:
        ((first, stop),) = metadata["ranges"]
        made = list(chunks(pool, settings, first, stop, advance))
        table = pa.Table.from_batches([chunk.rows for chunk in made])
    trials = sum(chunk.trials for chunk in made)
    return to_frame(table, with_ranges(metadata, [[first, stop]], len(table), trials))


def _to_file(pool: Pool, run: PartialRun, output: Path, lab: bool, seeded: bool) -> None:
    settings = run.metadata["settings"]
    if run.saved:
        note(f"Continuing after {run.saved:,} saved events, with seed {settings['seed']}")
    elif not seeded:
        note(f"Seed {settings['seed']}")
    try:
        with progress("Simulating", settings["events"], done=run.saved) as advance:
            for first, stop in run.missing:
                run.save(chunks(pool, settings, first, stop, advance))
        run.finish(output, partial(write_events, label="Writing", lab=lab))
    except BaseException as error:
        if isinstance(error, InputError) and not run.saved:
            run.discard()
        else:
            error.add_note(f"{run.saved:,} events are saved: repeat the command to continue")
        raise
