"""`impaqmd fluctuations`."""

from typing import Annotated

from cyclopts import Parameter

import impaqmd
from impaqmd.cli.commands import Output
from impaqmd.sim.settings import Study


def fluctuations(
    *,
    study: Annotated[Study, Parameter(name="*")],
    output: Output,
    overwrite: bool = False,
    workers: int | None = None,
) -> None:
    """Find how much of the spread at fixed b comes from the initial state, and from collisions.

    It runs --events events of each of {standard, perturbative} x {full, Vlasov}.

    Example:
      impaqmd fluctuations --projectile 112Sn --target 112Sn --energy 120 \\
        --b 2 --events 1000 -o widths

    Args:
        output: The folder to write: tables, figures and report.html.
        overwrite: Replace an earlier study in that folder.
        workers: Number of threads. Default: the cores that this process is allowed.
    """
    from impaqmd.files.output import check_folder

    check_folder(output, overwrite=overwrite, mark="study.json")
    result = impaqmd.fluctuations(study, workers=workers)
    result.save(output, overwrite=overwrite)
    print(f"{result}\n\nReport: {output / 'report.html'}")
