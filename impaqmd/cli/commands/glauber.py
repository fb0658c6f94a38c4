"""`impaqmd glauber`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

import impaqmd
from impaqmd.cli.commands import Output
from impaqmd.recon.glauber.settings import Settings


def glauber(
    *,
    settings: Annotated[Settings, Parameter(name="*")],
    output: Output,
    overwrite: bool = False,
    workers: int | None = None,
) -> None:
    """Generate the geometry of minimum-bias collisions with a Monte Carlo Glauber model.

    Each row has b, the numbers of participants and of nucleon collisions, and
    two eccentricities. For their means in the centrality classes of measured
    data, give the nuclei to impaqmd reconstruct instead.

    Example:
      impaqmd glauber --projectile 208Pb --target 208Pb --sqrt-s 5020 \\
        --events 100000 -o pb.parquet

    Args:
        output: The event table to write.
        overwrite: Replace the output.
        workers: Number of threads. Default: the cores that this process is allowed.
    """
    from impaqmd.files.run import counting_error
    from impaqmd.files.table import read_metadata

    impaqmd.glauber(**asdict(settings), output=output, overwrite=overwrite, workers=workers)
    stored, events = read_metadata(output) or {}, settings.events
    sigma, sigma_nn = stored["geometry"]["sigma"], stored["settings"]["sigma_nn"]
    error = sigma * counting_error(events, stored["geometry"]["trials"])
    print(
        f"{output}: {events:,} events, sigma = {sigma:.0f} +- {error:.0f} mb (statistical), "
        f"with sigma_NN = {sigma_nn:g} mb"
    )
