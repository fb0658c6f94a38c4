"""`impaqmd info`."""

from pathlib import Path

import impaqmd


def info(file: Path) -> None:
    """Print an event table's settings as a config that reproduces it.

    Example:
      impaqmd info sn.parquet > sn.toml
      impaqmd simulate --config sn.toml -o again.parquet

    Args:
        file: An event table.
    """
    print(impaqmd.describe(file), end="")
