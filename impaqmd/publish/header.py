"""A C++11 header that gives an event what `predict` gives it. The code is in header.h.jinja."""

import ast
import hashlib
import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression
from impaqmd.files.names import matches
from impaqmd.publish.root import identifier
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.path.marks import marks_beyond
from impaqmd.recon.path.steps import NONE
from impaqmd.recon.result.prediction import steps_of
from impaqmd.recon.result.result import Result
from impaqmd.recon.result.tables import classes
from impaqmd.report import Report

_SPECIAL = {"nan": "detail::none", "inf": "detail::huge", "-inf": "-detail::huge"}
_ARITHMETIC: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_SIGNS = _ARITHMETIC | {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}
_CALLS: dict[type, str] = {ast.Div: "divide", ast.Mod: "modulo", ast.Pow: "std::pow"}
_CALLS[ast.NotEq] = "std::islessgreater"  # NaN meets no comparison.
_BITS: dict[type, str] = {ast.BitAnd: "&", ast.BitOr: "|", ast.LShift: "<<", ast.RShift: ">>"}
_FUNCTIONS = {"abs": "std::fabs", "min": "minimum", "max": "maximum"}  # The others are in `std`.


def write_header(result: Report, path: Path, namespace: str) -> None:
    """The header repeats the result's steps: marks, selection, corrections and classes."""
    from jinja2 import Environment, StrictUndefined

    if not isinstance(result, Result):
        raise InputError("only a reconstruction has a C++ header: write .tex, .tar.gz or .root")
    rule, seen, table = result.usable_classifier(), result.seen, classes(result)
    assert seen is not None
    steps, arguments = steps_of(result), dict[str, dict[str, Any]]()

    def variable(column: str, kind: str = "double") -> str:
        """The code for a column's value. A column that is new becomes a further argument."""
        column = (matches(column, arguments) or [column])[0]
        # With its place before it, a name is unlike any other, and is no keyword or macro.
        name, marks = f"x{len(arguments)}_{identifier(column)}", steps.marks_of(column)
        argument = {"column": column, "variable": name, "kind": kind, "marks": marks}
        name = arguments.setdefault(column, argument)["variable"]
        unmarked = f"detail::unmarked(double({name}), detail::marks_{name})"
        return unmarked if marks and kind == "double" else name

    columns = [*result.observables, *(result.correction.columns if result.correction else ())]
    measured = list(map(variable, columns))
    selection = None
    if steps.select and steps.select.lower() != NONE:
        selection = _condition(Expression(steps.select), variable)
    lowest, highest = seen.limits()
    jinja = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    jinja.filters |= {"array": _array, "number": _number, "text": _text, "comment": _comment}
    template = (files("impaqmd.publish") / "header.h.jinja").read_text("utf-8")
    code = jinja.from_string(template).render(
        result=result,
        rule=rule,
        about=result.about(),
        namespaces=namespace.split("::"),
        arguments=list(arguments.values()),
        measured=measured,
        selection=selection,
        columns=replace(table, axis=replace(table.axis, name="percentile")).flat(identifier),
        usual_marks=list(map(marks_beyond, seen.low, seen.high)),
        lowest=np.minimum(lowest, seen.low),
        highest=np.maximum(highest, seen.high),
        posterior=_posterior(result.kernel) if rule.rule == "centrality" else None,
    )
    guard = f"IMPAQMD_{hashlib.sha256(code.encode()).hexdigest()[:16].upper()}_H"
    path.write_text(code.replace("@GUARD@", guard) + "\n", encoding="ascii")


def _posterior(kernel: Kernel) -> dict[str, Any]:
    """The kernel's tables as flat arrays. Each level keeps only the nodes that can give it."""
    tables = kernel.posterior_tables
    first = tables.possible.argmax(axis=1)
    stop = len(kernel.mean) - tables.possible[:, ::-1].argmax(axis=1)
    rows = zip(tables.log_first - tables.log_widths, first, stop, strict=True)
    return {
        "lowest": tables.lowest,
        "highest": tables.highest,
        "origin": kernel.mean[0],
        "borders": tables.borders,
        "centrality": kernel.centrality,
        "residuals": np.transpose(tables.residuals, (2, 0, 1)),
        "logs": np.concatenate([row[i:j] for row, i, j in rows]).round(9),
        "first": first,
        "starts": np.r_[0, np.cumsum(stop - first)],
    }


def _number(value: float) -> str:
    digits = repr(value.item() if isinstance(value, np.generic) else value)
    return _SPECIAL.get(digits, digits)


def _array(values: Iterable[float], name: str, kind: str = "double") -> str:
    flat = np.ravel(np.array(values, float if kind == "double" else int))
    numbers = list(map(_number, flat.tolist()))
    in_line = 96 // (max(map(len, numbers)) + 2)
    lines = (", ".join(numbers[k : k + in_line]) for k in range(0, len(numbers), in_line))
    return f"constexpr {kind} {name}[] = {{\n    " + ",\n    ".join(lines) + "};"


def _text(words: str) -> str:
    """For a string or a comment: nothing is left that could end it, or join the next line."""
    safe = re.compile(r"[\w !#$%&'()+,\-./:;<=>\[\]^`{|}~]", re.ASCII)
    octets = words.encode("utf-8", "replace")
    return "".join(chr(x) if safe.match(chr(x)) else f"\\{x:03o}" for x in octets)


def _comment(words: str) -> str:
    lines = textwrap.wrap(words, 97, break_long_words=False, break_on_hyphens=False) or [""]
    return "\n".join(f"// {_text(line)}".rstrip() for line in lines)


def _condition(selection: Expression, variable: Callable[[str, str], str]) -> str:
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

    def binary(left: ast.expr, op: ast.operator | ast.cmpop, right: ast.expr) -> str:
        negation = "!" if isinstance(op, ast.NotIn | ast.NotEq) else ""
        match right:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return f"{negation}({' || '.join(binary(left, ast.Eq(), x) for x in items)})"
            case ast.Constant(value=str() as word):
                column = variable(selection.column_of(left), "const char*")
                return f'{negation}(std::strcmp({column}, "{_text(word)}") == 0)'
        if type(op) in _BITS:
            return f"({bits(left)} {_BITS[type(op)]} {bits(right)})"
        if type(op) in _CALLS:
            return f"{_CALLS[type(op)]}({real(left)}, {real(right)})"
        return f"({real(left)} {_SIGNS[type(op)]} {real(right)})"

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
            case ast.BinOp():
                return binary(node.left, node.op, node.right)
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return f"{_FUNCTIONS.get(name, f'std::{name}')}({', '.join(map(real, arguments))})"
            case ast.Compare(ops=ops, comparators=rights):
                tests = zip([node.left, *rights], ops, rights, strict=False)
                return f"({' && '.join(binary(*test) for test in tests)})"
        return variable(selection.column_of(node), "double")

    return f"holds({real(selection.tree)})"
