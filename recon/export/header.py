"""A C++11 header that gives an event what `predict` gives it. The code is in header.h.jinja."""

import hashlib
import re
import textwrap
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.export.tables import classes, flat, identifier, origin, statements
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.result.findings import Findings

_SPECIAL = {"nan": "detail::none", "inf": "detail::huge", "-inf": "-detail::huge"}


def write_header(result: Findings, path: Path, namespace: str) -> None:
    from jinja2 import Environment, StrictUndefined

    if not re.fullmatch(r"[A-Za-z]\w*(::[A-Za-z]\w*)*", namespace, re.ASCII):
        raise InputError(f"--namespace must be a C++ name, such as run7::tracks, not {namespace!r}")
    rule, seen, table = result.usable_classifier(), result.seen, classes(result)
    assert seen is not None
    names = [*result.observables, *(result.correction.columns if result.correction else ())]
    (lowest, highest), edges = seen.limits(), table.axis.values
    jinja = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    jinja.filters |= {"array": _array, "number": _number, "text": _text, "comment": _comment}
    template = (files("impaqmd.recon.export") / "header.h.jinja").read_text("utf-8")
    code = jinja.from_string(template).render(
        result=result,
        rule=rule,
        about=[*statements(result), "", *origin(result)],
        namespaces=namespace.split("::"),
        names=names,
        # With its place before it, a name is unlike any other, and is no keyword or macro.
        arguments=[f"x{k}_{identifier(name)}" for k, name in enumerate(names)],
        columns={"percentile_from": edges[:-1], "percentile_to": edges[1:]} | flat(table.columns),
        lowest=np.minimum(lowest, seen.low),
        highest=highest,
        posterior=_posterior(result.kernel) if rule.rule == "centrality" else None,
    )
    guard = f"IMPAQMD_{hashlib.sha256(code.encode()).hexdigest()[:16].upper()}_H"
    path.write_text(code.replace("@GUARD@", guard) + "\n", encoding="ascii")


def _posterior(kernel: Kernel) -> dict[str, Any]:
    """The tables behind `Kernel.posteriors`. Each level keeps only the nodes that can give it."""
    (levels, table), (low, high), size = kernel._table, kernel._support, len(kernel.names)
    prior = np.log(node_weights(len(kernel.mean))) - kernel.local[size + 1 : 2 * size].sum(0) / 2
    possible = table > 1e-13
    logs = np.where(possible, np.log(np.maximum(table, 1e-13)), -1e4) + prior
    first, stop = possible.argmax(axis=1), len(prior) - possible[:, ::-1].argmax(axis=1)
    return {
        "lowest": low,
        "highest": high,
        "origin": kernel.mean[0],
        "borders": (levels[1:] + levels[:-1]) / 2,
        "centrality": kernel.centrality,
        "residuals": np.transpose(kernel._residuals, (2, 0, 1)),
        "logs": np.concatenate([x[a:b] for x, a, b in zip(logs, first, stop, strict=True)]).round(
            9
        ),
        "first": first,
        "starts": np.r_[0, np.cumsum(stop - first)],
    }


def _number(value: float) -> str:
    """With all its digits."""
    return _SPECIAL.get(
        text := repr(value.item() if isinstance(value, np.generic) else value), text
    )


def _array(values: Iterable[float], name: str, kind: str = "double") -> str:
    numbers = [
        *map(_number, np.ravel(np.array(values, float if kind == "double" else int)).tolist())
    ]
    step = 96 // (max(map(len, numbers)) + 2)
    lines = (", ".join(numbers[k : k + step]) for k in range(0, len(numbers), step))
    return f"constexpr {kind} {name}[] = {{\n    " + ",\n    ".join(lines) + "};"


def _text(text: str) -> str:
    """For a string or a comment: nothing is left that could end it, or join the next line."""
    safe = re.compile(r"[\w !#$%&'()+,\-./:;<=>\[\]^`{|}~]", re.ASCII)
    octets = text.encode("utf-8", "replace")
    return "".join(chr(x) if safe.match(chr(x)) else f"\\{x:03o}" for x in octets)


def _comment(text: str) -> str:
    lines = textwrap.wrap(text, 97, break_long_words=False, break_on_hyphens=False) or [""]
    return "\n".join(f"// {_text(line)}".rstrip() for line in lines)
