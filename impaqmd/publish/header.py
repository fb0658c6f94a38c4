"""A C++11 header that gives an event what `predict` gives it. The code is in header.h.jinja."""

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
from impaqmd.expressions import Expression, Term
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
_CPP = {sign: f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "<", "<=", ">", ">=", "==")}
_CPP |= {"/": "detail::divide({}, {})", "%": "detail::modulo({}, {})", "abs": "std::fabs({})"}
_CPP |= {"min": "detail::minimum({}, {})", "max": "detail::maximum({}, {})"}
_CPP |= {"!=": "std::islessgreater({}, {})", "sign": "detail::sign({})"}
_CPP |= {"not": "!detail::holds({})", "where": "(detail::holds({}) ? {} : {})"}
"""The operations of expressions on real numbers. Other functions have their names in `std`."""


def write_header(result: Report, path: Path, namespace: str) -> None:
    """The header repeats the result's steps: marks, selection, corrections and classes."""
    from jinja2 import Environment, StrictUndefined

    if not isinstance(result, Result):
        raise InputError("only a reconstruction has a C++ header: write .tex, .tar.gz or .root")
    rule, seen, table = result.usable_classifier(), result.seen, classes(result)
    assert seen is not None
    steps, variables = steps_of(result), dict[str, dict[str, Any]]()
    defined = {name: steps.definitions[name] for name in seen.origin.get("defined", ())}

    def variable(column: str, kind: str = "double") -> str:
        """The code for a column's value. One that is new, and not defined, becomes an argument."""
        if "twins" in seen.origin:  # Otherwise Z and z may be two columns, and get two arguments.
            alike = [name for name in [*variables, *defined] if steps.overlap([name], [column])]
            column = (matches(column, alike) or [column])[0]
        if column not in variables:
            code = column in defined and _cpp(defined[column].expression.term, variable, kind)
            # With its place before it, a name is unlike any other, and is no keyword or macro.
            name, marks = f"x{len(variables)}_{identifier(column)}", steps.marks_of(column)
            variables[column] = {"column": column, "variable": name, "kind": kind, "marks": marks}
            variables[column] |= {"code": code, "unit": steps.units.get(column)}
        name = variables[column]["variable"]
        unmarked = f"detail::unmarked(double({name}), detail::marks_{name})"
        return unmarked if variables[column]["marks"] and kind == "double" else name

    columns = [*result.observables, *(result.correction.columns if result.correction else ())]
    measured = [f"double({variable(column)})" for column in columns]
    selection = None
    if steps.select and steps.select.lower() != NONE:
        selection = _cpp(Expression(steps.select).term, variable)
    lowest, highest = seen.limits()
    jinja = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    jinja.filters |= {"array": _array, "number": _number, "text": _text, "comment": _comment}
    template = (files("impaqmd.publish") / "header.h.jinja").read_text("utf-8")
    code = jinja.from_string(template).render(
        result=result,
        rule=rule,
        about=result.about(),
        namespaces=namespace.split("::"),
        variables=list(variables.values()),
        arguments=[x for x in variables.values() if not x["code"]],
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


def _cpp(term: Term, variable: Callable[[str, str], str], kind: str = "double") -> str:
    """The C++ code of a term.

    `variable` takes a column's name and the C++ type that it is used as, and gives its code.
    """
    match term:
        case str():
            return variable(term, kind)
        case int() | float():
            return _number(term + 0)  # True becomes 1.
        case "is", column, word:
            return f'(std::strcmp({variable(column, "const char*")}, "{_text(word)}") == 0)'
        case ("&" | "|" | "<<" | ">>") as sign, *operands:
            # A double would lose the low bits of a 64-bit trigger word.
            left, right = (_cpp(x, variable, "std::int64_t") for x in operands)
            return f"(std::int64_t({left}) {sign} std::int64_t({right}))"
    operation, reals = term[0], [f"double({_cpp(x, variable)})" for x in term[1:]]
    if operation in ("and", "or"):
        join = " && " if operation == "and" else " || "
        return f"({join.join(f'detail::holds({real})' for real in reals)})"
    if operation in _CPP:
        return _CPP[operation].format(*reals)
    return f"std::{operation}({', '.join(reals)})"
