"""Files of bare arrays: NumPy's .npy and .npz, and Arrow's own (Feather)."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError

_DAMAGE = (OSError, ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error)


def load_arrays(path: Path) -> Any:
    """An array, or arrays by name. They stay on the disk unless they are compressed.

    Arrays of Python objects are refused, since loading them could run code.
    """
    try:
        with path.open("rb") as file:
            is_arrow = file.read(6) == b"ARROW1"
        if is_arrow:
            table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            return dict(zip(table.column_names, table.columns, strict=True))
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {name: loaded[name] for name in loaded.dtype.names or ()} or loaded
        with loaded:
            return dict(loaded)
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{path} is damaged, or holds more than numbers: {cause}") from None
