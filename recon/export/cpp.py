"""Numbers, text and a selection as C++. A user's text never becomes code."""

import ast
import re
import textwrap
from collections.abc import Callable, Iterable

import numpy as np

from impaqmd.expressions import Expression

_SPECIAL = {"nan": "detail::none", "inf": "detail::huge", "-inf": "-detail::huge"}
_OPERATORS: dict[type, str] = {
    ast.Add: "({} + {})",
    ast.Sub: "({} - {})",
    ast.Mult: "({} * {})",
    ast.Div: "divide({}, {})",
    ast.Mod: "modulo({}, {})",
    ast.Pow: "std::pow({}, {})",
    ast.Lt: "({} < {})",
    ast.LtE: "({} <= {})",
    ast.Gt: "({} > {})",
    ast.GtE: "({} >= {})",
    ast.Eq: "({} == {})",
    ast.NotEq: "std::islessgreater({}, {})",  # NaN meets no comparison.
}
_BIT_OPERATORS: dict[type, str] = {
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.LShift: "<<",
    ast.RShift: ">>",
}
_FUNCTIONS = {"abs": "std::fabs", "min": "minimum", "max": "maximum"}
"""The other functions have their own names in `std`. The header defines those that it lacks."""


def number(value: float) -> str:
    """With all its digits."""
    digits = repr(value.item() if isinstance(value, np.generic) else value)
    return _SPECIAL.get(digits, digits)


def array(values: Iterable[float], name: str, kind: str = "double") -> str:
    """The definition of a constant array."""
    flat = np.ravel(np.array(values, float if kind == "double" else int))
    numbers = list(map(number, flat.tolist()))
    in_line = 96 // (max(map(len, numbers)) + 2)
    lines = (", ".join(numbers[k : k + in_line]) for k in range(0, len(numbers), in_line))
    return f"constexpr {kind} {name}[] = {{\n    " + ",\n    ".join(lines) + "};"


def text(words: str) -> str:
    """For a string or a comment: nothing is left that could end it, or join the next line."""
    safe = re.compile(r"[\w !#$%&'()+,\-./:;<=>\[\]^`{|}~]", re.ASCII)
    octets = words.encode("utf-8", "replace")
    return "".join(chr(x) if safe.match(chr(x)) else f"\\{x:03o}" for x in octets)


def comment(words: str) -> str:
    lines = textwrap.wrap(words, 97, break_long_words=False, break_on_hyphens=False) or [""]
    return "\n".join(f"// {text(line)}".rstrip() for line in lines)


def condition(selection: Expression, variable: Callable[[str, str], str]) -> str:
    """A C++ condition that holds where `selection` does.

    `variable` takes a column's name and the C++ type that it is used as, and gives its code.
    """

    def real(node: ast.expr) -> str:
        return f"double({value(node)})"

    def bits(node: ast.expr) -> str:
        """A double would lose the low bits of a 64-bit trigger word."""
        if isinstance(node, ast.Name | ast.Attribute):
            return f"std::int64_t({variable(selection.column_of(node), 'std::int64_t')})"
        return f"std::int64_t({value(node)})"

    def compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> str:
        negation = "!" if isinstance(op, ast.NotIn | ast.NotEq) else ""
        match right:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return f"{negation}({' || '.join(compare(left, ast.Eq(), x) for x in items)})"
            case ast.Constant(value=str() as word):
                column = variable(selection.column_of(left), "const char*")
                return f'{negation}(std::strcmp({column}, "{text(word)}") == 0)'
        return _OPERATORS[type(op)].format(real(left), real(right))

    def value(node: ast.expr) -> str:
        match node:
            case ast.Constant(value=int() | float() as constant):
                return repr(constant + 0)  # True becomes 1.
            case ast.BoolOp(op=op, values=parts):
                join = " && " if isinstance(op, ast.And) else " || "
                return f"({join.join(f'holds({real(part)})' for part in parts)})"
            case ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return f"!holds({real(node.operand)})"
            case ast.UnaryOp(op=op):
                return f"({'-' if isinstance(op, ast.USub) else '+'}{real(node.operand)})"
            case ast.BinOp(op=op) if type(op) in _BIT_OPERATORS:
                return f"({bits(node.left)} {_BIT_OPERATORS[type(op)]} {bits(node.right)})"
            case ast.BinOp(op=op):
                return _OPERATORS[type(op)].format(real(node.left), real(node.right))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return f"{_FUNCTIONS.get(name, f'std::{name}')}({', '.join(map(real, arguments))})"
            case ast.Compare(ops=ops, comparators=rights):
                tests = zip([node.left, *rights], ops, rights, strict=False)
                return f"({' && '.join(compare(*test) for test in tests)})"
        return variable(selection.column_of(node), "double")

    return f"holds({real(selection.tree)})"
