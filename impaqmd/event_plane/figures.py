"""The figures of a flow analysis, drawn from its tables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from impaqmd import style
from impaqmd.event_plane.estimates import WEAKEST

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LARGEST_ERROR = 0.08
"""Points that are less certain are left out: their bars would hide the others."""
_THIN = 0.7  # The width of lines and error bars [points].


def draw_flow(
    rapidity: pd.DataFrame,
    pt: pd.DataFrame,
    curves: Mapping[str, Mapping[str, Any]],
    *,
    title: str,
    v2_window: float,
    ax: style.Ax,
) -> "Figure":
    """v1 and v2 against y0 and against pt.

    `curves` has each curve's label, and the species and class of its rows. Lines are drawn
    through the tables' columns `v1_line` and `v2_line`, if they have them.
    """
    views = (
        (rapidity, "y0", "v1", ""),
        (rapidity, "y0", "v2", ""),
        (pt[pt.region == "forward"], "pt", "v1", f"$y_0 > {v2_window:g}$"),
        (pt[pt.region == "mid"], "pt", "v2", rf"$|y_0| \leq {v2_window:g}$"),
    )
    with style.panels(ax, len(views)) as (figure, axes):
        for panel, (table, x, v, region) in zip(axes, views, strict=True):
            panel.axhline(0, color=style.GREY, linewidth=0.5)
            for k, (label, values) in enumerate(curves.items()):
                rows = table[(table[list(values)] == list(values.values())).all(axis=1)]
                rows = rows[rows[f"{v}_error"] < _LARGEST_ERROR]
                if rows.empty:
                    continue
                colour = style.colour(k, len(curves))
                marker = style.MARKERS[k % len(style.MARKERS)]
                centres = (rows[f"{x}_low"] + rows[f"{x}_high"]) / 2
                look: dict[str, Any] = {"fmt": marker, "color": colour, "elinewidth": _THIN}
                panel.errorbar(centres, rows[v], rows[f"{v}_error"], label=label, **look)
                if f"{v}_line" in rows:
                    panel.plot(centres, rows[f"{v}_line"], color=colour, linewidth=_THIN)
            panel.set(xlabel="$y_0$" if x == "y0" else "$p_t/A$ [MeV/$c$]", ylabel=f"$v_{v[1]}$")
            panel.set_title(", ".join(filter(None, (title, region))), loc="left")
        if axes[0].get_legend_handles_labels()[0]:
            axes[0].legend(ncols=2 if len(curves) > 6 else 1)
    return figure


def draw_resolution(planes: pd.DataFrame, ax: style.Ax) -> "Figure":
    """The event plane's resolution against the multiplicity. Lines are from the true plane."""
    table = planes[planes.multiplicity_from > 0].sort_values("multiplicity")
    with style.panels(ax) as (figure, (panel,)):
        panel.axhline(WEAKEST, color=style.GREY, linewidth=0.5, linestyle="--")
        for n in (1, 2):
            name, colour = f"resolution_{n}", style.colour(n - 1)
            label = rf"$\langle\cos {n if n > 1 else ''}(\Psi - \Psi_\mathrm{{true}})\rangle$"
            look: dict[str, Any] = {"fmt": "o", "color": colour, "elinewidth": _THIN}
            errors = table[f"{name}_error"]
            panel.errorbar(table.multiplicity, table[name], errors, label=label, **look)
            if f"{name}_true" in table:
                panel.plot(table.multiplicity, table[f"{name}_true"], color=colour, linewidth=_THIN)
        panel.set(xlabel="charged nuclei in the event", ylabel="resolution")
        panel.legend()
    return figure
