"""The figures of `compare`: data as points, and simulations as lines with bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from impaqmd.labels import Labels, literal
from impaqmd.recon.analysis.estimate import Estimate
from impaqmd.recon.analysis.means import Column, Means
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.path.units import bare_name
from impaqmd.style import Ax, colour, panels, points

LEGEND = (
    "On the left is a column's distribution in each class, with the data in grey. Then come the "
    "classes' means, and any ratios. A histogram has a panel for each class. Error bars are one "
    "standard deviation. A shaded band shows how far the uncertainty of a class's b could move "
    "the simulation, at 95%."
)
_DASHES = "-", "--", ":", "-."  # They tell models apart in black and white.
_MOST_DRAWN = 12  # A figure has room for this many classes' distributions, and models' names.
Sources = Sequence[tuple[str, Means]]  # With their labels. The data come first.


def draw_column(
    column: Column,
    sources: Sources,
    b: Estimate,
    classes: Sequence[CentralityClass],
    label: Labels,
    ax: Ax,
) -> Figure:
    """`b` is that of the data's events in each class."""
    title = label(column.name, column.unit, literal(bare_name(column.name)))
    means = [source.estimate(column.name) for _, source in sources]
    shown = np.linspace(0, len(classes) - 1, min(len(classes), _MOST_DRAWN)).round().astype(int)
    some = f"{len(shown)} of the {len(classes)} classes" if len(shown) < len(classes) else ""
    count = len(shown) if column.is_histogram else min(len(sources) + 1, 3)
    with panels(ax, count, columns=3) as (figure, every_axes):
        if column.is_histogram:
            centres = (column.edges[1:] + column.edges[:-1]) / 2
            top = np.nanmax(means[0].value) or 1
            bottom = max(means[0].value.min(initial=top, where=means[0].value > 0), 1e-5 * top)
            for axes, k in zip(every_axes, shown, strict=True):
                heading = rf"{classes[k].name}, $\langle b\rangle$ = {b.value[k]:.1f} fm"
                axes.set_title(heading + (some and f"\n{some}"))
                axes.set(xlabel=title, ylabel="count per event and bin", yscale="log")
                handles = _overlay(axes, centres, [mean[:, k] for mean in means])
                axes.set_ylim(bottom / 2, 3 * top)
        else:
            spectra, axes, *ratios = every_axes
            _draw_distributions(spectra, column, sources, shown[::-1])
            spectra.set_yticks(np.arange(len(shown)) + 0.4, [classes[k].name for k in shown[::-1]])
            spectra.set(xlabel=title, ylabel=some)
            handles = _overlay(axes, b.value, means, b.error)
            axes.set(xlabel=f"mean {label('b', 'fm', '$b$')}", ylabel=f"mean {title}")
            for panel in ratios:
                measured = np.where(means[0].value != 0, means[0].value, np.nan)
                _overlay(panel, b.value, [mean / measured for mean in means])
                panel.set(xlabel=axes.get_xlabel(), ylabel="simulation / data")
        names = [literal(name) for name, _ in sources]
        if len(names) > _MOST_DRAWN + 1:  # Their colours run along a scale.
            handles, names = [*handles[:2], handles[-1]], [*names[:2], f"to {names[-1]}"]
        axes.legend(handles, names)
    return figure


def model_look(k: int, count: int) -> dict[str, Any]:
    """The line of the k-th of so many simulations."""
    return {"color": colour(k, count), "linestyle": _DASHES[k % len(_DASHES)]}


def _overlay(axes: Axes, x: Array, means: list[Estimate], x_error: Any = None) -> list[Any]:
    """The first `means` as data, and the others as simulations. It returns the legend's handles."""
    data, *models = means
    handles = [points(axes, x, data.value, data.statistical, xerr=x_error)]
    for k, model in enumerate(models):
        look, mean, band = model_look(k, len(models)), model.value, Z95 * model.systematic
        handles.append(axes.errorbar(x, mean, model.statistical, elinewidth=0.6, **look))
        low = mean**2 / (mean + band + 1e-300) if axes.get_yscale() == "log" else mean - band
        axes.fill_between(x, low, mean + band, color=look["color"], alpha=0.2, linewidth=0)
    return handles


def _draw_distributions(axes: Axes, column: Column, sources: Sources, classes: Array) -> None:
    """A row for each of the `classes`, from the bottom up."""
    edges, j = column.edges, [x.name for x in sources[0][1].columns].index(column.name)
    for row, k in enumerate(classes):
        counts = np.array([source.distributions[j][k] for _, source in sources])
        density = counts[:, 1:-1] / np.diff(edges) / (counts.sum(axis=1)[:, None] + 1e-300)
        measured, *models = row + 0.9 * density / (density.max() or 1)
        axes.stairs(measured, edges, baseline=row, fill=True, color="0.75", linewidth=0)
        for i, model in enumerate(models):
            axes.stairs(model, edges, baseline=None, linewidth=0.8, **model_look(i, len(models)))
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(-0.1, len(classes))
    axes.locator_params(axis="x", nbins=5, integer=bool(np.all(edges % 1 == 0.5)))
