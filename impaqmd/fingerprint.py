"""A fingerprint of our source code, which keys compiled code and tells the code of a run.

It is taken from the syntax, so comments, docstrings, type hints and layout do not change it.
Nor do messages, which are told by where they go and never by how they read: see `_Silencer`. Every
other string counts.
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
_CHECKS = "impaqmd.checks"
"""Its functions return the value that they check. Their text arguments name it in a refusal."""
_BYSTANDERS = {
    *_SPEAKERS,
    _CHECKS,
    "impaqmd.command",
    "impaqmd.files",
    "impaqmd.fingerprint",
    "impaqmd.options",
    "impaqmd.version",
}
"""Modules and folders that only check, show or store what others compute. They are left out."""
_UNSEEN = {"annotation", "returns", "kind", "type_comment", "type_ignores", "ctx"}
"""Fields of the syntax tree that decide no result."""


@cache
def fingerprint(module: str) -> str:
    """Sixteen hex digits, from a module and all of ours that importing or calling it runs."""
    digests: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in digests and not _is_bystander(name) and (outline := _outline(name)):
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


def _is_bystander(module: str) -> bool:
    """The package itself is one too, since it only lists the public names."""
    return module == "impaqmd" or ".".join(module.split(".")[:2]) in _BYSTANDERS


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
    key = hashlib.sha256(_parser_version() + module.encode() + source).hexdigest()[:32]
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


@cache
def _parser_version() -> bytes:
    """What an outline depends on beside its module: this file, and Python's parser."""
    return Path(__file__).read_bytes() + sys.version.encode()


class _Silencer(ast.NodeTransformer):
    """Takes the messages out of a module.

    They are the arguments of a raised error and of calls to the `_SPEAKERS`, the text arguments of
    the `_CHECKS`, a `__repr__`, and any function that returns what the speakers show. So are the
    local or private texts and functions that only those places use.
    """

    def __init__(self) -> None:
        self.origins: dict[str, str | None] = {}
        """The module from which each name was imported."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        self.origins |= {alias.asname or alias.name: node.module for alias in node.names}
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        if isinstance(node.exc, ast.Call):
            node.exc = node.exc.func
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        origin = self.origins.get(node.func.id) if isinstance(node.func, ast.Name) else None
        if origin in _SPEAKERS:
            node.args, node.keywords = [], []
        elif origin == _CHECKS:
            node.args = [x for x in node.args if not _is_text(x)]
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | None:
        returns = {self.origins.get(name) for name in _names_read(node.returns or ast.Pass())}
        if node.name == "__repr__" or returns & _SPEAKERS:
            return None
        shared = [x.names for x in ast.walk(node) if isinstance(x, ast.Global | ast.Nonlocal)]
        names = _names_read(node).difference(*shared)
        return _drop_unread(self.generic_visit(node), names)

    def visit_Module(self, node: ast.Module) -> ast.AST:
        private = {name for name in _names_read(node) if name.startswith("_")}
        return _drop_unread(self.generic_visit(node), private)


def _names_read(node: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and type(x.ctx) is ast.Load}


def _drop_unread(scope: Any, names: set[str]) -> ast.AST:
    """Empty the functions and texts with any of these names, if nothing reads them any more."""
    unread = names - _names_read(scope)
    for node in ast.walk(scope):
        if isinstance(node, ast.FunctionDef) and node.name in unread and node in scope.body:
            node.body = []
        elif isinstance(node, ast.Assign) and _is_text(node.value):
            is_unread = all(isinstance(x, ast.Name) and x.id in unread for x in node.targets)
            node.value = ast.Constant("") if is_unread else node.value
    return scope


def _is_text(node: ast.AST) -> bool:
    """Whether it is a string as it is written, or a choice between two."""
    if isinstance(node, ast.IfExp):
        return _is_text(node.body) and _is_text(node.orelse)
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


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
