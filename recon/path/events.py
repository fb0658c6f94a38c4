# OLD: the whole file. Use steps.py and gather.py.
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.names import matches, plain
from impaqmd.recon.path.gather import gather
from impaqmd.recon.path.steps import Steps


def read_events(source: Any, names: Any, truth: Any, weights: Any, select: Any, widths: Any) -> Any:
    return gather(source, Steps(select=select, weights=weights), names, truth=truth, widths=widths)


def check_not_negative(source: EventSource, name: str, column: NDArray[Any]) -> None:
    """Refuse a column of weights or of b with a negative value."""
    if column.min(initial=0) < 0:
        count = np.count_nonzero(column < 0)
        raise InputError(
            f"{source.label}: column {name!r} is negative in {count:,} row(s), which neither a "
            "weight nor an impact parameter can be"
        )


def weights_column(source: EventSource, name: str | None, used: Sequence[str | None]) -> str | None:
    """The column of weights. One that is there and varies is never passed over unasked."""
    generated = bool(source.metadata and source.metadata.get("geometry"))
    if name is not None:
        ignored = plain(name) == "none" and not generated and not matches(name, source.names)
        return None if ignored else source.find(name)
    if source.metadata and "reweighted" in source.metadata:
        return None  # Whoever reads them refuses them, with the better reason.
    for column in source.names:
        if re.fullmatch(r"(event|evt)?weights?", plain(column)) and column not in used:
            batch = next(source.batches([column]), None)
            if (
                batch is not None
                and len(np.unique(source.numbers(batch, column, finite=False))) > 1
            ):
                other = "drop that column" if generated else "--weights none"
                raise InputError(
                    f"{source.label} has a column {column}: add --weights {column}, "
                    f"or {other} to count every event once"
                )
    return None
