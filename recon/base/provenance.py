"""What a result was made from, and how."""

import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from impaqmd.files.names import places_of
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import flag

_MOST_BYTES = 4e9  # Of more we read a small part, so checksums would take longer than the fit.


@dataclass(frozen=True, kw_only=True)
class Input:
    name: str
    size: int  # In bytes.
    sha256: str | None  # As sha256sum prints it. None if the files together hold more than 4 GB.


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The inputs of a result, and the command that makes it again."""

    command: str  # With a config file's options. For data in memory, it is the call in Python.
    inputs: Sequence[Input]
    values_sha256: str  # Of the observables or bin contents, as little-endian doubles.

    def statements(self) -> list[str]:
        lines = [f"Command: {self.command}"]
        for x in self.inputs:
            lines.append(f"Input: {x.name}, {x.size} bytes, SHA-256 {x.sha256 or 'not computed'}")
        return [*lines, f"SHA-256 of the values that were read: {self.values_sha256}"]


def provenance_of(data: Any, values: Array, options: Mapping[str, Any]) -> Provenance:
    """Of the `values` that were read from `data` to be reconstructed with these `options`."""
    places = places_of(data)
    sizes = {place.path: place.path.stat().st_size for place in places}
    inputs, is_small = [], sum(sizes.values()) <= _MOST_BYTES
    with progress("Checksums", len(sizes), unit="files") as advance:
        for path, size in sizes.items():
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest() if is_small else None
            inputs.append(Input(name=str(path), size=size, sha256=sha256))
            advance(1)
    words = [f"{path}:{inside}" if inside else str(path) for path, inside, _ in places]
    for name, value in options.items():
        words += [flag(name), *([] if value is True else map(str, np.ravel(value).tolist()))]
    arguments = (f"{name}={np.asarray(value).tolist()!r}" for name, value in options.items())
    call = f"impaqmd.reconstruct({', '.join(['data', *arguments])})"
    return Provenance(
        command=shlex.join(["impaqmd", "reconstruct", *words]) if places else call,
        inputs=inputs,
        values_sha256=hashlib.sha256(np.ascontiguousarray(values, "<f8").data).hexdigest(),
    )
