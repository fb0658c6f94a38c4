"""A C++11 header that gives an event what `predict` gives it. The code is in header.h.jinja."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.expressions import Expression
from impaqmd.files.names import matches
from impaqmd.recon.export import cpp
from impaqmd.recon.export.tables import classes, flat, identifier, origin, statements
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.path.marks import marks_beyond
from impaqmd.recon.path.steps import NONE
from impaqmd.recon.result.prediction import steps_of
from impaqmd.recon.result.result import Result


@dataclass
class Argument:
    """A column that the header's functions take."""

    column: str
    variable: str
    kind: str
    """Its C++ type."""
    marks: list[float]
    """The values that were said, or found, to stand for no measurement."""


def write_header(result: Result, path: Path, namespace: str) -> None:
    """The header repeats the result's steps: marks, selection, corrections and classes."""
    from jinja2 import Environment, StrictUndefined

    rule, seen, table = result.usable_classifier(), result.seen, classes(result)
    assert seen is not None
    steps, arguments = steps_of(result), dict[str, Argument]()

    def variable(column: str, kind: str = "double") -> str:
        """The code for a column's value. A column that is new becomes a further argument."""
        column = (matches(column, arguments) or [column])[0]
        # With its place before it, a name is unlike any other, and is no keyword or macro.
        name = f"x{len(arguments)}_{identifier(column)}"
        argument = arguments.setdefault(
            column, Argument(column, name, kind, steps.marks_of(column))
        )
        if argument.marks and kind == "double":
            return (
                f"detail::unmarked(double({argument.variable}), detail::marks_{argument.variable})"
            )
        return argument.variable

    columns = [*result.observables, *(result.correction.columns if result.correction else ())]
    measured = list(map(variable, columns))
    selection = None
    if steps.select and steps.select.lower() != NONE:
        selection = cpp.condition(Expression(steps.select), variable)
    (lowest, highest), edges = seen.limits(), table.axis.values
    jinja = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    jinja.filters |= {f.__name__: f for f in (cpp.array, cpp.number, cpp.text, cpp.comment)}
    template = (files("impaqmd.recon.export") / "header.h.jinja").read_text("utf-8")
    code = jinja.from_string(template).render(
        result=result,
        rule=rule,
        about=[*statements(result), "", *origin(result)],
        namespaces=namespace.split("::"),
        arguments=list(arguments.values()),
        measured=measured,
        selection=selection,
        columns={"percentile_from": edges[:-1], "percentile_to": edges[1:]}
        | {name: column.values for name, column in flat(table.columns).items()},
        seen=seen,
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
