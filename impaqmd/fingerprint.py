"""A fingerprint of our source code, which keys compiled code and tells the code of a run.

It is taken from the syntax, so comments, docstrings, type hints and layout do not change it.
"""

import ast
import hashlib
import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

_BYSTANDERS = {
    "impaqmd",  # the index of public names
    "impaqmd.files.run",
    "impaqmd.files.output",
    "impaqmd.fingerprint",
    "impaqmd.progress",
    "impaqmd.report",
    "impaqmd.signature",
    "impaqmd.version",
}
"""Modules that only name, show or store what others compute. They are left out."""
_UNSEEN = {"annotation", "returns", "kind", "type_comment", "type_ignores", "ctx"}
"""Fields of the syntax tree that decide no result."""


@cache
def fingerprint(module: str) -> str:
    """Sixteen hex digits, from a module and all of ours that importing or calling it runs."""
    digests: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in digests and name not in _BYSTANDERS and (outline := _outline(name)):
            digests[name], *imported = outline
            pending += [name.rpartition(".")[0], *imported]
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:16]


def cache_folder() -> Path:
    """Where compiled code is kept: never in the install, which may be shared or read-only."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(chosen or os.path.expanduser("~/.cache"), "impaqmd")  # noqa: PTH111


def remember(name: str, content: bytes) -> None:
    """Put a file in the cache, whole and with its checksum, even while other jobs do the same."""
    path = cache_folder() / name
    draft = path.with_suffix(f".{secrets.token_hex(8)}")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def recall(name: str) -> bytes | None:
    """What `remember` stored, or None if it is missing or damaged."""
    with suppress(OSError):
        stored = (cache_folder() / name).read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


@cache
def _outline(module: str) -> list[str]:
    """The digest of one of our modules, and the names that it imports; empty for other names.

    Parsing the generator takes a tenth of a short run, so outlines are kept in the cache.
    """
    top, *parts = module.split(".")
    place = Path(__file__).parent.joinpath(*parts)
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    # Listing the folder keeps the class `Beam` from naming beam.py where case is not told apart.
    if top != "impaqmd" or not path.is_file() or path.name not in os.listdir(path.parent):  # noqa: PTH208
        return []
    source = path.read_bytes()
    key = hashlib.sha256(_reader() + module.encode() + source).hexdigest()[:32]
    if stored := recall(f"{key}.outline"):
        return json.loads(stored)
    imports: list[ast.Import | ast.ImportFrom] = []
    digest = hashlib.sha256(repr(_essence(ast.parse(source), imports)).encode()).hexdigest()
    package = module if place.is_dir() else module.rpartition(".")[0]
    names = {name for node in imports for name in _imported(node, package)}
    outline = [digest, *sorted(name for name in names if name.startswith("impaqmd."))]
    with suppress(OSError):
        remember(f"{key}.outline", json.dumps(outline).encode())
    return outline


@cache
def _reader() -> bytes:
    """What an outline depends on beside its module: this file, and Python's parser."""
    return Path(__file__).read_bytes() + sys.version.encode()


def _essence(node: Any, imports: list[ast.Import | ast.ImportFrom]) -> Any:
    """The syntax that runs, as nested lists that are the same in every version of Python."""
    if isinstance(node, list):
        return [kept for item in node if (kept := _essence(item, imports))]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return None
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        return _essence(node.orelse, imports)
    if isinstance(node, ast.Import | ast.ImportFrom):
        imports.append(node)
    fields = ((name, x) for name, x in ast.iter_fields(node) if name not in _UNSEEN)
    kept = [(name, _essence(x, imports)) for name, x in fields if x is not None]
    return [type(node).__name__, *(field for field in kept if field[1])]


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[str]:
    """Every module that the statement may load."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    else:
        parent = resolve_name("." * node.level + (node.module or ""), package)
        yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))
