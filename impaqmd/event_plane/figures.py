"""The figures of a flow analysis, drawn from its tables."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from impaqmd import style
from impaqmd.labels import Labels
from impaqmd.recon.analysis.figures import model_look

_ISOTOPE = re.compile(r"^(\d+)([A-Za-z]+)$")
_LARGEST_ERROR = 0.15  # Points that are less certain are left out: they would hide the others.
_VIEWS = (
    ("", "v1"),
    ("", "v2"),
    ("forward", "v1"),
    ("mid", "v2"),
)  # The region of y0, if against pt.
_ROW_HEIGHT = 1.7  # Of a row of four panels [inch].


def draw_flow(
    bins: pd.DataFrame,
    models: Mapping[str, pd.DataFrame],
    curves: Mapping[str, Mapping[str, Any]],
    v2_window: float,
    label: Labels,
    ax: style.Ax,
) -> Figure:
    """v1 and v2 against y0 and against pt. `curves` has the species and class of each, by name.

    All curves share four panels, unless there are `models`: then each has a row of its own.
    """
    regions = {"": "", "forward": f"$y_0 > {v2_window:g}$", "mid": rf"$|y_0| \leq {v2_window:g}$"}
    rows = len(curves) if models and curves else 1
    with style.panels(ax, 4 * rows, columns=2 if rows == 1 else 4) as (figure, every_axes):
        if ax is None and rows > 1:
            figure.set_figheight(_ROW_HEIGHT * rows)
            for above, below in zip(every_axes, every_axes[4:], strict=False):
                below.sharex(above)
                below.sharey(above)
        legend: dict[str, Any] = {}
        for k, (name, values) in enumerate(curves.items()):
            name = " ".join(label(x, default=_ISOTOPE.sub(r"$^{\1}$\2", x)) for x in name.split())
            for axes, (region, v) in zip(every_axes[4 * (k % rows) :], _VIEWS, strict=False):
                chosen = {**values, "region": region}
                data = _certain(bins, chosen, v)
                if models:
                    legend["data"] = style.points(axes, data.x, data.y, data.error)
                    legend |= _draw_models(axes, models, chosen, v, label)
                else:
                    colour = style.colour(k, len(curves))
                    marker = style.MARKERS[k % len(style.MARKERS)]
                    legend[name] = style.points(
                        axes, data.x, data.y, data.error, colour, fmt=marker
                    )
                    axes.plot(data.x, data.true, color=colour, linewidth=0.8)
                axes.axhline(0, color=style.GREY, linewidth=0.5)
                x = label("pt", "MeV/c", "$p_t/A$") if region else label("y0", default="$y_0$")
                axes.set(xlabel=x, ylabel=label(v, default=f"$v_{v[1]}$"))
                axes.set_title(regions[region] or (name if models else ""), loc="left")
        every_axes[0].legend(legend.values(), legend, ncols=2 if len(legend) > 6 else 1)
    return figure


def _draw_models(
    axes: Axes, models: Mapping[str, pd.DataFrame], values: Mapping[str, Any], v: str, label: Labels
) -> dict[str, Any]:
    """Lines with bands of one standard error. It returns the legend's handles."""
    handles = {}
    for k, (name, bins) in enumerate(models.items()):
        rows, look = _certain(bins, values, v), model_look(k, len(models))
        (handles[label(name)],) = axes.plot(rows.x, rows.y, **look)
        low, high = rows.y - rows.error, rows.y + rows.error
        axes.fill_between(rows.x, low, high, color=look["color"], alpha=0.2, linewidth=0)
    return handles


def _certain(bins: pd.DataFrame, values: Mapping[str, Any], v: str) -> pd.DataFrame:
    """The points of `v` in the rows with these `values`, with a gap where they are uncertain."""
    rows = bins[(bins[list(values)] == list(values.values())).all(axis=1)]
    points = {"x": (rows.low + rows.high) / 2, "y": rows[v], "error": rows[f"{v}_error"]}
    table = pd.DataFrame(points | {"true": rows.get(f"{v}_true", float("nan"))})
    return table.where(table.error < _LARGEST_ERROR)


def draw_resolution(planes: pd.DataFrame, label: Labels, ax: style.Ax) -> Figure:
    """The event plane's resolution against the multiplicity. Lines are from the true plane."""
    table = planes.sort_values("multiplicity")
    with style.panels(ax) as (figure, (axes,)):
        for n in (1, 2):
            name, colour = f"resolution_{n}", style.colour(n - 1)
            errors, text = table[f"{name}_error"], label(name, default=f"$R_{n}$")
            style.points(axes, table.multiplicity, table[name], errors, colour, label=text)
            weak = table[~table.resolved]
            axes.plot(weak.multiplicity, weak[name], "o", color=colour, mfc="white", zorder=3)
            if f"{name}_true" in table:
                axes.plot(table.multiplicity, table[f"{name}_true"].abs(), color=colour)
        axes.set(xlabel="charged nuclei in the event", ylabel="resolution of the event plane")
        axes.legend()
    return figure
