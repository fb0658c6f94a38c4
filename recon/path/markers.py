# OLD: the whole file. Use marks.py.
from typing import Any

from impaqmd.recon.path.marks import without_marks


def without_markers(data: Any, options: Any, rising: bool) -> Any:
    return without_marks(data, threshold=options.threshold, upper=options.upper, rising=rising)
