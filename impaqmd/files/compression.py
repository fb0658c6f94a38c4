"""Compressed files, known by their first bytes."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from impaqmd.errors import InputError

_CODECS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}


@contextmanager
def open_bytes(path: str | PathLike[str]) -> Iterator[io.BufferedReader]:
    """A file, unpacked if its first bytes say so."""
    try:
        with ExitStack() as stack:
            raw: Any = stack.enter_context(Path(path).open("rb"))
            start = raw.peek(6)
            if start.startswith(b"\xfd7zXZ"):
                raw = stack.enter_context(lzma.LZMAFile(raw))
            elif start.startswith(b"PK\x03\x04"):
                raw = _only_member(zipfile.ZipFile(raw), path)
            elif codec := next((_CODECS[k] for k in _CODECS if start.startswith(k)), None):
                raw = pa.input_stream(Path(path), codec)
            yield io.BufferedReader(stack.enter_context(raw))
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        cause = "there is no such file" if isinstance(error, FileNotFoundError) else error
        raise InputError(f"cannot read {path}: {cause}") from None


def _only_member(archive: zipfile.ZipFile, path: object) -> Any:
    """macOS adds a folder of its own to an archive."""
    members = [m for m in archive.infolist() if not (m.is_dir() or "__MACOSX" in m.filename)]
    if len(members) != 1:
        raise InputError(f"{path} is a workbook or zip archive: save the table as CSV or Parquet")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # A password, or a method that Python lacks.
        raise InputError(f"cannot unpack {path}: {error}") from None
