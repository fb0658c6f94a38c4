"""Expressions over columns, as `--select` takes them. They are parsed, and never run as code."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import find_column

_LONGEST = 2000  # Characters in an expression.
Lookup = Callable[[str], Any]  # From the name of a column to its values.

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
_AS_IN_NUMPY = ("abs", "fabs", "sqrt", "exp", "log", "log10", "hypot", "isnan", "isfinite")
_FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _AS_IN_NUMPY}
_FUNCTIONS |= {"pow": np.power, "min": np.minimum, "max": np.maximum}
_SPELLING = re.compile(
    r"""`[^`]+`|"[^"]*"|'[^']*'|&&|\|\||!(?!=)|\b(?:AND|OR|NOT|true|false)\b|TMath::\w+|\s+"""
)
"""ROOT's spellings, and `odd names`. Words in quotes are matched so that they are left alone."""
_PYTHON = {"&&": " and ", "||": " or ", "!": "~", "AND": "and", "OR": "or", "NOT": "not"}
_PYTHON |= {"true": "True", "false": "False"}
_QUOTED = re.compile(r"_quoted_(\d+)")  # A name in backquotes, while Python's parser reads it.


class Expression:
    """A parsed expression. Messages call it by the `option` that it was given as.

    >>> columns = {"trigger": np.array([4, 5, 1]), "vz": np.array([0.5, -3, 1])}
    >>> Expression("trigger & 4 and abs(vz) < 2").holds_in(columns)
    array([ True, False, False])
    """

    def __init__(self, text: str, option: str = "--select") -> None:
        self.text, self._option = text, option
        self.names: list[str] = []  # The columns that it needs, as they are written.
        if len(text) > _LONGEST:
            raise InputError(f"{option} is longer than {_LONGEST} characters")
        self._quoted: list[str] = []
        self._python = _SPELLING.sub(self._respell, text).strip()
        try:
            self.tree = ast.parse(self._python, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"cannot understand {option} {text!r}: write it like "
                '"trigger == 1 and abs(vz) < 2", with odd names in `backquotes`'
            ) from None
        self.evaluate(self._record)  # A trial refuses all that is not allowed, and finds the names.

    def evaluate(self, numbers: Lookup, words: Lookup | None = None) -> NDArray[Any]:
        """Its value in each row. `words` gives the columns that are compared with text."""
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self._value(self.tree, numbers, words or numbers))
        except RecursionError:
            raise InputError(f"{self._option} is nested too deeply") from None

    def holds(self, numbers: Lookup, words: Lookup | None = None) -> NDArray[np.bool_]:
        """Which rows meet it as a condition. A missing value is NaN, which meets no comparison."""
        if not self.names:
            raise InputError(f"{self._option} {self.text!r} names no column")
        return _is_true(self.evaluate(numbers, words))

    def holds_in(self, columns: Mapping[str, Any]) -> NDArray[np.bool_]:
        """As `holds`, for arrays by their names, which may differ in letter case."""
        return self.holds(lambda name: np.asarray(columns[find_column(name, columns, "the data")]))

    def conditions(self) -> list["Expression"]:
        """The conditions that it joins with `and`, each of which must hold."""
        texts = (ast.get_source_segment(self._python, node) or "" for node in _joined(self.tree))
        texts = (_QUOTED.sub(lambda x: f"`{self._quoted[int(x[1])]}`", text) for text in texts)
        return [Expression(text, self._option) for text in texts]

    def column_of(self, node: ast.expr) -> str:
        """The name of the column at a leaf of the `tree`."""
        quoted = _QUOTED.fullmatch(name := ast.unparse(node))
        return self._quoted[int(quoted[1])] if quoted else name

    def _respell(self, match: re.Match[str]) -> str:
        word = match[0]
        if word.startswith("`"):
            self._quoted.append(word[1:-1])
            return f"_quoted_{len(self._quoted) - 1}"
        if word.startswith("TMath::"):
            return word.removeprefix("TMath::").lower().replace("power", "pow")
        return " " if word.isspace() else _PYTHON.get(word, word)

    def _record(self, name: str) -> NDArray[Any]:
        self.names = list(dict.fromkeys([*self.names, name]))
        return np.zeros(0)

    def _value(self, node: ast.expr, numbers: Lookup, words: Lookup) -> Any:
        value = partial(self._value, numbers=numbers, words=words)

        def real(part: ast.expr) -> NDArray[np.float64]:
            """Integers would wrap around, and unsigned ones already below 0."""
            return np.asarray(value(part), float)

        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 2**63:
                return number
            case ast.Name() | ast.Attribute():
                return numbers(self.column_of(node))
            case ast.BoolOp(op=op, values=parts):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return reduce(join, (_is_true(value(part)) for part in parts))
            case ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return ~_is_true(value(node.operand))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op):
                return (-1.0 if isinstance(op, ast.USub) else 1.0) * value(node.operand)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](real(node.left), real(node.right))
            case ast.BinOp(op=op) if type(op) in _BITS:
                return _BITS[type(op)](*(self._bits(x, value(x)) for x in (node.left, node.right)))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if (
                name in _FUNCTIONS and len(arguments) == _FUNCTIONS[name].nin
            ):
                return _FUNCTIONS[name](*map(real, arguments))
            case ast.Compare(ops=ops, comparators=rights):
                tests = zip([node.left, *rights], ops, rights, strict=False)
                return reduce(np.logical_and, (self._compare(*x, numbers, words) for x in tests))
        raise InputError(
            f"{self._option} cannot use {ast.unparse(node)!r}: it takes columns, numbers, "
            f"+ - * / % **, & | << >>, comparisons, in, and, or, not, and {', '.join(_FUNCTIONS)}"
        )

    def _compare(
        self, left: ast.expr, op: ast.cmpop, right: ast.expr, numbers: Lookup, words: Lookup
    ) -> Any:
        if self._is_bare_mask(left) or self._is_bare_mask(right):
            raise InputError(
                f"in {self._option}, & and | bind tighter than a comparison: write 'and' and 'or' "
                "between conditions, and brackets around a mask, as in (trigger & 4) == 4"
            )
        match op, right:
            case ast.In() | ast.NotIn(), ast.List(elts=[_, *_]) | ast.Tuple(elts=[_, *_]):
                equal = (self._compare(left, ast.Eq(), x, numbers, words) for x in right.elts)
                return reduce(np.logical_or, equal) == isinstance(op, ast.In)
            case ast.Eq() | ast.NotEq(), ast.Constant(value=str() as word):
                column = np.asarray(words(self.column_of(left))).astype(str)
                return (column == word) == isinstance(op, ast.Eq)
            case _ if type(op) in _COMPARISONS:
                a, b = self._value(left, numbers, words), self._value(right, numbers, words)
                return _COMPARISONS[type(op)](a, b) & (a == a) & (b == b)
        raise InputError(f"in {self._option}, 'in' takes a list such as [3, 5], and 'is' is ==")

    def _is_bare_mask(self, node: ast.expr) -> bool:
        """`a > 1 & b` and `a & 4 == 4` mean one thing in ROOT and another in pandas."""
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)):
            return False
        text = self._python.encode()
        before, after = text[: node.col_offset].rstrip(), text[node.end_col_offset :].lstrip()
        return not (before.endswith(b"(") and after.startswith(b")"))

    def _bits(self, node: ast.expr, values: Any) -> NDArray[np.int64]:
        """One side of & | << or >>."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
            raise InputError(f"in {self._option}, ~ means not: write the mask itself")
        values = np.asarray(values)
        if values.dtype.kind == "f" and not np.all(values == np.floor(values)):
            need = "whole numbers, or conditions in brackets"
            raise InputError(f"in {self._option}, & | << and >> need {need}")
        return values.astype(np.int64)


def all_of(conditions: Iterable[Expression]) -> str | None:
    """The text that joins `conditions` with `and`, or None if there are none."""
    texts = [f"({x.text})" if isinstance(x.tree, ast.BoolOp) else x.text for x in conditions]
    return " and ".join(texts) or None


def _joined(node: ast.expr) -> list[ast.expr]:
    """The parts of `a and b`, or of `(a > 1) & (b > 2)` as pandas writes it."""
    match node:
        case ast.BoolOp(op=ast.And()):
            return [part for value in node.values for part in _joined(value)]
        case ast.BinOp(op=ast.BitAnd()):
            parts = _joined(node.left) + _joined(node.right)
            if all(isinstance(part, ast.Compare | ast.BoolOp) for part in parts):
                return parts
    return [node]


def _is_true(values: Any) -> NDArray[np.bool_]:
    values = np.asarray(values)
    return (values != 0) & (values == values)
