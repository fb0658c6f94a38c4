"""`--select`: a condition on columns. It is parsed, never run: it can do only what is below."""

import ast
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.names import matches

LONGEST = 2000
"""Characters in an expression."""

Term = Callable[[pa.RecordBatch], Any]

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_BITS: dict[type, np.ufunc] = {
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "fabs": np.absolute,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "hypot": np.hypot,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "isnan": np.isnan,
    "isfinite": np.isfinite,
}
# ROOT's spelling, and `odd names`. Quoted words are matched so as to be left alone.
_SPELLING = re.compile(
    r"""`[^`]+`|"[^"]*"|'[^']*'|&&|\|\||!(?!=)|\b(?:AND|OR|NOT)\b|TMath::\w+|\s+"""
)
_PYTHON = {"&&": " and ", "||": " or ", "!": "~", "AND": "and", "OR": "or", "NOT": "not"}


class Selection:
    """A parsed condition, such as `trigger & 4 and abs(vz) < 2`."""

    def __init__(self, expression: str, source: EventSource) -> None:
        self.names: list[str] = []
        """The columns that it needs."""
        self._source, self._quoted = source, dict[str, str]()
        if len(expression) > LONGEST:
            raise InputError(f"--select is longer than {LONGEST} characters")
        self._text = _SPELLING.sub(self._respell, expression).strip()
        try:
            self._condition = self._term(ast.parse(self._text, mode="eval").body)
        except InputError:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"cannot understand --select {expression!r}: write it like "
                '"trigger == 1 and abs(vz) < 2", with odd names in `backquotes`'
            ) from None
        if not self.names:
            raise InputError(f"--select {expression!r} names no column")

    def meets(self, batch: pa.RecordBatch) -> NDArray[np.bool_]:
        """Which rows meet it. A missing value is NaN, which meets no comparison."""
        try:
            with np.errstate(all="ignore"):
                return _true(self._condition(batch))
        except RecursionError:
            raise InputError("--select is nested too deeply") from None

    def _respell(self, match: re.Match[str]) -> str:
        word = match[0]
        if word.startswith("`"):
            self._quoted[name := f"_quoted_{len(self._quoted)}"] = word[1:-1]
            return name
        if word.startswith("TMath::"):
            return word.removeprefix("TMath::").lower().replace("power", "pow")
        return " " if word.isspace() else _PYTHON.get(word, word)

    def _term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 2**63:
                return lambda _: value
            case ast.Name(id="true" | "false" as word) if not matches(word, self._source.names):
                return lambda _: word == "true"
            case ast.Name() | ast.Attribute():
                name = self._column(node)
                return lambda batch: self._numbers(batch, name)
            case ast.BoolOp(op=op, values=parts):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return self._apply(lambda *values: reduce(join, map(_true, values)), *parts)
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return self._apply(lambda value: ~_true(value), operand)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
                sign = -1.0 if isinstance(op, ast.USub) else 1.0
                return self._apply(lambda value: sign * value, operand)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return self._apply(_real(_ARITHMETIC[type(op)]), node.left, node.right)
            case ast.BinOp(op=op) if type(op) in _BITS:
                if any(self._is_inverted_number(side) for side in (node.left, node.right)):
                    raise InputError("in --select, ~ means not: write the mask itself")
                bits = _BITS[type(op)]
                return self._apply(lambda a, b: bits(_whole(a), _whole(b)), node.left, node.right)
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if (
                name in _FUNCTIONS and len(args) == _FUNCTIONS[name].nin
            ):
                return self._apply(_real(_FUNCTIONS[name]), *args)
            case ast.Compare(left=left, ops=ops, comparators=rights):
                lefts = [left, *rights[:-1]]
                tests = [self._test(*test) for test in zip(lefts, ops, rights, strict=True)]
                return lambda batch: reduce(np.logical_and, (test(batch) for test in tests))
        raise InputError(
            f"--select cannot use {ast.unparse(node)!r}: it takes columns, numbers, + - * / % **, "
            f"& | << >>, comparisons, in, and, or, not, and {', '.join(_FUNCTIONS)}"
        )

    def _apply(self, function: Callable[..., Any], *nodes: ast.expr) -> Term:
        terms = [self._term(node) for node in nodes]
        return lambda batch: function(*(term(batch) for term in terms))

    def _test(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Term:
        if any(map(self._is_bare_mask, (left, right))):
            raise InputError(
                "in --select, & and | bind tighter than a comparison: write 'and' and 'or' "
                "between conditions, and brackets around a mask, as in (trigger & 4) == 4"
            )
        match op, right:
            case ast.In() | ast.NotIn(), ast.List(elts=[_, *_]) | ast.Tuple(elts=[_, *_]):
                tests = [self._test(left, ast.Eq(), item) for item in right.elts]
                wanted = isinstance(op, ast.In)
                return lambda batch: reduce(np.logical_or, (t(batch) for t in tests)) == wanted
            case ast.Eq() | ast.NotEq(), ast.Constant(value=str() as word):
                name, wanted = self._column(left), isinstance(op, ast.Eq)
                return lambda batch: (batch[name].to_numpy(False).astype(str) == word) == wanted
            case _ if type(op) in _COMPARISONS:
                compare = _COMPARISONS[type(op)]
                return self._apply(lambda a, b: compare(a, b) & (a == a) & (b == b), left, right)
        raise InputError("in --select, 'in' takes a list such as [3, 5], and 'is' is written ==")

    def _is_bare_mask(self, node: ast.expr) -> bool:
        """`a > 1 & b` and `a & 4 == 4` mean one thing in ROOT and another in pandas."""
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)):
            return False
        text = self._text.encode()
        before, after = text[: node.col_offset].rstrip(), text[node.end_col_offset :].lstrip()
        return not (before.endswith(b"(") and after.startswith(b")"))

    @staticmethod
    def _is_inverted_number(node: ast.expr) -> bool:
        return isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)

    def _column(self, node: ast.expr) -> str:
        written = ast.unparse(node)
        self.names.append(self._source.find(self._quoted.get(written, written)))
        return self.names[-1]

    def _numbers(self, batch: pa.RecordBatch, name: str) -> NDArray[Any]:
        return self._source.numbers(batch, name, finite=False)


def _true(values: Any) -> NDArray[np.bool_]:
    values = np.asarray(values)
    return (values != 0) & (values == values)


def _real(function: np.ufunc) -> Callable[..., Any]:
    """Integers would wrap around, unsigned ones already below 0."""
    return lambda *values: function(*(np.asarray(value, float) for value in values))


def _whole(values: Any) -> NDArray[np.int64]:
    values = np.asarray(values)
    if values.dtype.kind == "f" and not np.all(values == np.floor(values)):
        raise InputError("in --select, & | << and >> need whole numbers, or conditions in brackets")
    return values.astype(np.int64)
