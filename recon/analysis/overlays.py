"""The figure of one column in a comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from impaqmd.recon.analysis.folding import Matched
from impaqmd.recon.analysis.tally import Tally
from impaqmd.recon.result.findings import Findings
from impaqmd.style import GREY, MARKERS, Ax, colour, literal, panels

_MOST_ROWS = 8
"""The distributions of at most so many classes are drawn."""


def overlays(
    result: Findings, data: Tally, simulations: Mapping[str, Matched], j: int, title: str, ax: Ax
) -> Figure:
    """Column j: its distribution in each class, the classes' means, and their ratios."""
    b, title = np.array([item.b_mean for item in result.classes]), literal(title)
    measured = np.where(data.mean[j] != 0, data.mean[j], np.nan)
    with panels(ax, 3, columns=3) as (figure, (spectra, means, ratios)):
        _draw_distributions(spectra, result, [data, *(x.tally for x in simulations.values())], j)
        handles = [means.errorbar(b, data.mean[j], data.error[j], fmt="ko", ms=3.5, zorder=3)]
        for k, (model, band, _) in enumerate(simulations.values()):
            tint, mean = colour(k, len(simulations)), model.mean[j]
            look: dict[str, Any] = {"color": tint, "marker": MARKERS[(k + 1) % len(MARKERS)]}
            handles.append(means.errorbar(b, mean, model.error[j], **look))
            error = np.hypot(model.error[j], mean / measured * data.error[j])
            ratios.errorbar(b, mean / measured, error / abs(measured), **look)
            for axes, unit in (means, 1), (ratios, measured):
                ends = (mean - band[j]) / unit, (mean + band[j]) / unit
                axes.fill_between(b, *ends, color=tint, alpha=0.2, linewidth=0)
        means.legend(handles, ["data", *map(literal, simulations)])
        ratios.axhline(1, color=GREY, linewidth=0.6)
        spectra.set(xlabel=title)
        means.set(xlabel="mean b of the class [fm]", ylabel=f"mean {title}")
        ratios.set(xlabel="mean b of the class [fm]", ylabel="simulation / data")
    return figure


def _draw_distributions(axes: Axes, result: Findings, tallies: list[Tally], j: int) -> None:
    """A row for each class, the most central at the top. The first tally is that of the data."""
    size, edges = len(result.classes), tallies[0].edges[j]
    shown = np.linspace(size - 1, 0, min(size, _MOST_ROWS)).round().astype(int)
    for row, k in enumerate(shown):
        counts = np.array([tally.histograms[j][k] for tally in tallies])
        density = counts[:, 1:-1] / np.diff(edges) / (counts.sum(axis=1, keepdims=True) + 1e-300)
        measured, *models = row + 0.9 * density / (density.max() or 1)
        axes.stairs(measured, edges, baseline=row, fill=True, color="0.75", linewidth=0)
        for i, model in enumerate(models):
            axes.stairs(model, edges, baseline=None, color=colour(i, len(models)), linewidth=0.8)
    labels = ["{:.0f}-{:.0f}%".format(*result.classes[k].percentiles) for k in shown]
    axes.set_yticks(np.arange(len(shown)) + 0.4, labels)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(-0.1, len(shown))
    axes.locator_params(axis="x", nbins=5, integer=bool(np.all(edges % 1 == 0.5)))
