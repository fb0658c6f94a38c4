"""`impaqmd.simulate`: from settings to an event table, in memory or in a file."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from impaqmd.checks import build, whole
from impaqmd.errors import InputError
from impaqmd.files.metadata import with_ranges
from impaqmd.files.output import PathLike, check_replaceable, claim
from impaqmd.files.table import check_name, to_frame
from impaqmd.progress import note, progress
from impaqmd.sim.production.chunk import describe_run
from impaqmd.sim.production.partial import PartialRun, is_finished, stored_run
from impaqmd.sim.production.workers import Pool, Threads, chunks
from impaqmd.sim.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

WORKER_LIMIT = 1024


@overload
def simulate(settings: Settings | None = None, /, *, output: PathLike, **options: Any) -> Path: ...
@overload
def simulate(
    settings: Settings | None = None, /, *, output: None = None, **options: Any
) -> "pd.DataFrame": ...
def simulate(
    settings: Settings | None = None,
    /,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> "pd.DataFrame | Path":
    """Generate QMD events. Event k depends on the settings, the seed and k alone.

    Args:
        settings: A `Settings`, if the options do not give them all.
        output: A Parquet file to write. A run that was stopped continues when it is repeated.
        overwrite: Replace an existing output, and discard an unfinished run with other settings.
        workers: Number of threads. Default: the cores that this process is allowed.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, to run on.
        **options: Settings by name, in fm, fm/c, MeV/u and mb: see `Settings`.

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
    seeded = options.get("seed") is not None
    if output is None:
        with closing(_pool(workers, scheduler)) as pool:
            return _in_memory(pool, stored, seeded)
    check_name(output)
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
            _to_file(pool, PartialRun(work, metadata, overwrite=overwrite), Path(output), seeded)
    return Path(output)


def _pool(workers: int | None, scheduler: Any) -> Pool:
    if scheduler is not None:
        if workers is not None:
            raise InputError("--workers counts local threads: leave it out with --scheduler")
        from impaqmd.sim.production.dask_workers import Cluster

        return Cluster(scheduler)
    if workers is None:
        from joblib import cpu_count  # It heeds the affinity mask and a container's quota.

        return Threads(cpu_count())
    return Threads(whole("workers", workers, 1, WORKER_LIMIT))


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


def _to_file(pool: Pool, run: PartialRun, output: Path, seeded: bool) -> None:
    settings = run.metadata["settings"]
    if run.saved:
        note(f"Continuing after {run.saved:,} saved events, with seed {settings['seed']}")
    elif not seeded:
        note(f"Seed {settings['seed']}")
    try:
        with progress("Simulating", settings["events"], done=run.saved) as advance:
            for first, stop in run.missing:
                run.save(chunks(pool, settings, first, stop, advance))
        run.finish(output)
    except BaseException as error:
        if isinstance(error, InputError) and not run.saved:
            run.discard()
        else:
            error.add_note(f"{run.saved:,} events are saved: repeat the command to continue")
        raise
