"""`impaqmd simulate`."""

import time
from typing import Annotated

from cyclopts import Parameter

import impaqmd
from impaqmd.cli.commands import Output
from impaqmd.sim.settings import Settings


def simulate(
    *,
    settings: Annotated[Settings, Parameter(name="*")],
    output: Output,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Generate QMD events, and write a row of observables for each.

    A run that was stopped, in whatever way, continues when the command is repeated.

    Example:
      impaqmd simulate --projectile 112Sn --target 112Sn --energy 120 \\
        --events 100000 --seed 1 -o sn.parquet

    Args:
        output: The Parquet file to write.
        overwrite: Replace the output, and discard an unfinished run with other settings.
        workers: Number of threads. Default: the cores that this process is allowed.
        scheduler: Address of a Dask scheduler, whose workers then make the events.
    """
    import logging

    from impaqmd.files.table import open_tables

    if scheduler:  # A lost cluster is reported in one line, without the client's tracebacks.
        for name in ("distributed.client", "asyncio"):
            logging.getLogger(name).disabled = True
    start = time.monotonic()
    impaqmd.simulate(
        settings, output=output, overwrite=overwrite, workers=workers, scheduler=scheduler
    )
    print(f"{output}: {open_tables(output).rows:,} events, {time.monotonic() - start:.1f} s")
