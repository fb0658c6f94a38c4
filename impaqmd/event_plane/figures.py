"""The figures of a flow analysis, drawn from its tables."""

import re
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from impaqmd import style
from impaqmd.labels import Labels

_LARGEST_ERROR = 0.1  # Points that are less certain are left out: their bars would hide the others.
_THIN = 0.8  # The width of lines [points].
_DASHES = ("-", "--", ":", "-.")


def draw_flow(
    bins: pd.DataFrame,
    lines: Mapping[str, pd.DataFrame],
    curves: Mapping[str, Mapping[str, Any]],
    title: str,
    v2_window: float,
    label: Labels,
    ax: style.Ax,
) -> Figure:
    """v1 and v2 against y0 and against pt: the `bins` as points, and other such tables as `lines`.

    `curves` has each colour's label, and the species and class of its rows.
    """
    views = (
        ("", "v1", ""),
        ("", "v2", ""),
        ("forward", "v1", f"$y_0 > {v2_window:g}$"),
        ("mid", "v2", rf"$|y_0| \leq {v2_window:g}$"),
    )
    dashes = dict(zip(lines, cycle(_DASHES)))
    with style.panels(ax, len(views)) as (figure, axes):
        legend: dict[str, Any] = {}
        for panel, (region, v, where) in zip(axes, views, strict=True):
            panel.axhline(0, color=style.GREY, linewidth=0.5)
            for k, (name, values) in enumerate(curves.items()):
                colour, marker = style.colour(k, len(curves)), style.MARKERS[k % len(style.MARKERS)]
                if len(rows := _certain(bins, {**values, "region": region}, v)):
                    points = style.points(panel, rows.x, rows[v], rows.error, colour, fmt=marker)
                    legend.setdefault(_typeset(name, label), points)
                for model, table in lines.items():
                    rows = _certain(table, {**values, "region": region}, v)
                    panel.plot(rows.x, rows[v], dashes[model], color=colour, linewidth=_THIN)
            x = label("pt", "MeV/c", "$p_t/A$") if region else label("y0", default="$y_0$")
            panel.set(xlabel=x, ylabel=label(v, default=f"$v_{v[1]}$"))
            panel.set_title(", ".join(filter(None, (_typeset(title, label), where))), loc="left")
        for model, dash in dashes.items():
            legend[label(model)] = Line2D([], [], linestyle=dash, color="black", linewidth=_THIN)
        axes[0].legend(legend.values(), legend.keys(), ncols=2 if len(legend) > 6 else 1)
    return figure


def _typeset(name: str, label: Labels) -> str:
    """The user's label for a species or a class, or else its name with any mass number raised."""
    return name and label(name, default=re.sub(r"^(\d+)([A-Za-z]+)$", r"$^{\1}$\2", name))


def _certain(bins: pd.DataFrame, values: Mapping[str, Any], v: str) -> pd.DataFrame:
    """The rows with these `values` in which `v` is worth drawing, with their `x` and `error`."""
    rows = bins[(bins[list(values)] == list(values.values())).all(axis=1)]
    rows = rows.assign(x=(rows.low + rows.high) / 2, error=rows[f"{v}_error"])
    return rows[rows.error < _LARGEST_ERROR]


def draw_resolution(planes: pd.DataFrame, label: Labels, ax: style.Ax) -> Figure:
    """The event plane's resolution against the multiplicity. Lines are from the true plane."""
    table = planes.sort_values("multiplicity")
    with style.panels(ax) as (figure, (panel,)):
        for n in (1, 2):
            name, colour = f"resolution_{n}", style.colour(n - 1)
            errors, text = table[f"{name}_error"], label(name, default=f"$R_{n}$")
            style.points(panel, table.multiplicity, table[name], errors, colour, label=text)
            weak = table[~table.resolved]
            panel.plot(weak.multiplicity, weak[name], "o", color=colour, mfc="white", zorder=3)
            if f"{name}_true" in table:
                true = table[f"{name}_true"].abs()
                panel.plot(table.multiplicity, true, color=colour, linewidth=_THIN)
        panel.set(xlabel="charged nuclei in the event", ylabel="resolution")
        panel.legend()
    return figure
