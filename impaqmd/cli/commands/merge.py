"""`impaqmd merge`."""

from pathlib import Path

import impaqmd
from impaqmd.cli.commands import Output


def merge(files: list[Path], *, output: Output, overwrite: bool = False) -> None:
    """Join event tables of one run, in the order of their events.

    Files with different settings or code, or with the same event twice, are refused.

    Example:
      impaqmd merge parts/*.parquet -o all.parquet

    Args:
        files: Event tables.
        output: The Parquet file to write.
        overwrite: Replace the output if it exists.
    """
    impaqmd.merge(files, output, overwrite=overwrite)
