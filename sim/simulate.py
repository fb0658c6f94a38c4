"""`impaqmd.simulate`: from settings to an event table, in memory or in a file."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from impaqmd.command import command, settings_first
from impaqmd.errors import InputError
from impaqmd.files.names import output_format
from impaqmd.files.output import check_replaceable, claim
from impaqmd.files.write import to_frame
from impaqmd.progress import note, progress
from impaqmd.sim.options import SimulateOptions
from impaqmd.sim.particle_files.write import check_event_number, write_events
from impaqmd.sim.production.checkpoint import PartialRun, is_finished, stored_run
from impaqmd.sim.production.chunk import describe_run
from impaqmd.sim.production.workers import Pool, chunks
from impaqmd.sim.settings import Distributed, Settings

if TYPE_CHECKING:
    import pandas as pd


@settings_first(Settings)
@command(SimulateOptions)
def simulate(options: SimulateOptions) -> "pd.DataFrame | Path":
    """Generate QMD events. Event k depends on the settings, the seed and k alone.

    The options may amend a `Settings`, which then comes first. A run that writes a file and was
    stopped continues when it is repeated.

    Returns:
        The path of `output`; without one, a DataFrame with a row for each event and the metadata
        in `attrs["impaqmd"]`.

    Example:
        >>> events = simulate(projectile="40Ca", target="40Ca", energy=120, events=10, seed=1)
        >>> events[["b", "multiplicity", "pt_total"]].shape
        (10, 3)
    """
    settings = options.stored()
    if options.output is None:
        return _run_in_memory(settings, options)

    output = Path(options.output)
    settings["fragments"] |= options.lists_particles
    if output_format(output) == "hepmc3":
        check_event_number(options.first_event + options.events - 1)
    with claim(output) as work:
        if options.seed is None and (before := stored_run(work)):
            settings["seed"] = before.settings.get("seed", settings["seed"])
        run = describe_run(settings)
        if is_finished(work, output, run):
            PartialRun(work, run, overwrite=False).discard()
            return output
        check_replaceable(output, overwrite=options.overwrite, inputs=options.inputs())
        with closing(open_pool(options)) as pool:
            _run_to_file(pool, PartialRun(work, run, overwrite=options.overwrite), output, options)
    return output


def open_pool(options: Distributed) -> Pool:
    """The threads or the Dask cluster that these options ask for."""
    if options.scheduler is None:
        return Pool(options.threads)
    from impaqmd.sim.production.dask_workers import Cluster

    return Cluster(options.scheduler)


def _run_in_memory(settings: dict[str, Any], options: SimulateOptions) -> "pd.DataFrame":
    if options.seed is None:
        note(f"Seed {settings['seed']}")
    run = describe_run(settings)
    ((first, stop),) = run.ranges
    with closing(open_pool(options)) as pool, progress("Simulating", options.events) as advance:
        made = list(chunks(pool, [(settings, first, stop)], advance))
    rows = pa.Table.from_batches([chunk.rows for chunk in made])
    trials = sum(chunk.trials for chunk in made)
    return to_frame(rows, run.with_events(run.ranges, len(rows), trials))


def _run_to_file(pool: Pool, parts: PartialRun, output: Path, options: SimulateOptions) -> None:
    settings = parts.run.settings
    if parts.saved:
        note(f"Continuing after {parts.saved:,} saved events, with seed {settings['seed']}")
    elif options.seed is None:
        note(f"Seed {settings['seed']}")
    try:
        with progress("Simulating", options.events, done=parts.saved) as advance:
            for first, stop in parts.missing:
                parts.save(chunks(pool, [(settings, first, stop)], advance))
        parts.finish(output, partial(write_events, label="Writing", lab=options.lab))
    except BaseException as error:
        if isinstance(error, InputError) and not parts.saved:
            parts.discard()
        else:
            error.add_note(f"{parts.saved:,} events are saved: repeat the command to continue")
        raise
