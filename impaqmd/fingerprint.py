"""A fingerprint of our source code, which keys compiled code and tells the code of a run.

It is taken from the syntax, so comments, docstrings, type hints, layout and messages do not count.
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

_SPEAKERS = {"impaqmd.errors", "impaqmd.progress", "impaqmd.report"}
"""Modules that only show what they are given. Whatever is passed to them is a message."""
_BYSTANDERS = {"command", "errors", "files", "fingerprint", "options", "progress"}
_BYSTANDERS |= {"report", "version"}  # These only check, show or store what others compute.
_UNSEEN = {"annotation", "returns", "kind", "type_comment", "type_ignores", "ctx"}
"""Fields of the syntax tree that decide no result."""


@cache
def fingerprint(module: str) -> str:
    """Sixteen hex digits, from a module and all of ours that importing or calling it runs."""
    digests: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        # The package itself counts for nothing either, since it only lists the public names.
        counts = name.startswith("impaqmd.") and name.split(".")[1] not in _BYSTANDERS
        if counts and name not in digests and (outline := _outline(name)):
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
    place = Path(__file__).parent.joinpath(*module.split(".")[1:])
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    # Listing the folder keeps the class `Beam` from naming beam.py where case is not told apart.
    if not path.is_file() or path.name not in os.listdir(path.parent):  # noqa: PTH208
        return []
    source = path.read_bytes()
    parser = Path(__file__).read_bytes() + sys.version.encode()
    key = hashlib.sha256(parser + module.encode() + source).hexdigest()[:32]
    if stored := recall(f"{key}.outline"):
        return json.loads(stored)
    imports: list[ast.Import | ast.ImportFrom] = []
    tree = _Silencer().visit(ast.parse(source))
    digest = hashlib.sha256(repr(_essence(tree, imports)).encode()).hexdigest()
    package = module if place.is_dir() else module.rpartition(".")[0]
    names = {name for node in imports for name in _imported(node, package)}
    outline = [digest, *sorted(name for name in names if name.startswith("impaqmd."))]
    with suppress(OSError):
        remember(f"{key}.outline", json.dumps(outline).encode())
    return outline


class _Silencer(ast.NodeTransformer):
    """Takes out a raised error's arguments, a `__repr__`, and whatever the `_SPEAKERS` show."""

    def __init__(self) -> None:
        self.origins: dict[str, str | None] = {}  # The module from which each name was imported.

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        self.origins |= {alias.asname or alias.name: node.module for alias in node.names}
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        if isinstance(node.exc, ast.Call):
            node.exc = node.exc.func
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and self.origins.get(node.func.id) in _SPEAKERS:
            node.args, node.keywords = [], []
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | None:
        returns = (x.id for x in ast.walk(node.returns or ast.Pass()) if isinstance(x, ast.Name))
        is_shown = node.name == "__repr__" or any(self.origins.get(x) in _SPEAKERS for x in returns)
        return None if is_shown else self.generic_visit(node)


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
