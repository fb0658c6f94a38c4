"""The files that hold a model, as plain data under checksums: see docs/reference/formats.md."""

import hashlib
import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.store import read_record, to_plain, write_json
from impaqmd.recon.base.arrays import Array
from impaqmd.version import __version__

FORMAT = 1  # Of model.json and the files that it lists.
Model = TypeVar("Model")


def write_model(
    folder: Path, description: dict[str, Any], contents: Mapping[str, Array | str]
) -> None:
    """Arrays go to arrays.npz, and each text to a file of its name."""
    texts = {f"{name}.txt": text for name, text in contents.items() if isinstance(text, str)}
    arrays = {name: x for name, x in contents.items() if not isinstance(x, str)}
    np.savez_compressed(folder / "arrays.npz", allow_pickle=False, **arrays)
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    stored = {"format": FORMAT, "kind": "model", "version": __version__} | to_plain(description)
    stored["files"] = {
        name: _sha256((folder / name).read_bytes()) for name in ("arrays.npz", *texts)
    }
    write_json(folder / "model.json", stored | {"checksum": _checksum(stored)})


def read_model(file: Path, build: Callable[[dict[str, Any], dict[str, Any]], Model]) -> Model:
    """What `build` makes of all that `write_model` was given. `file` is the model.json."""

    def check_and_build(stored: dict[str, Any]) -> Model:
        if stored.pop("checksum") != _checksum(stored):
            raise ValueError("it was edited")
        contents: dict[str, Any] = {}
        for name, digest in stored["files"].items():
            part = file.with_name(Path(name).name)
            if not part.is_file() or _sha256(content := part.read_bytes()) != digest:
                raise InputError(f"{part} is missing or damaged: copy the whole folder again")
            if part.suffix == ".npz":
                contents |= np.load(io.BytesIO(content), allow_pickle=False)
            else:
                contents[part.stem] = content.decode()
        return build(stored, contents)

    return read_record(file, check_and_build, newest=FORMAT, what="a model of impaqmd train")


def _checksum(stored: dict[str, Any]) -> str:
    return _sha256(json.dumps(stored, sort_keys=True).encode())


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
