"""The pictures of a result."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.result.findings import Findings
from impaqmd.recon.result.summary import efficiency_rows
from impaqmd.style import COLOURS, GREY, PAGE, Ax, colour, literal, panels, styled


def overview(result: Findings, ax: Ax = None) -> Figure:
    """The classes in the observables, beside their distributions of b."""
    with panels(ax, 2) as (figure, (left, right)):
        (draw_plane if len(result.observables) > 1 else draw_spectrum)(left, result)
        draw_distributions(right, result)
    return figure


def spectrum(result: Findings) -> Figure:
    """The spectrum with the fit, and the residuals."""
    several = len(result.observables) > 1
    with styled(PAGE, 3.3) as figure:
        layout: list[list[Any]] = [["spectrum", "cells"], ["residuals", "cells"]]
        axes = figure.subplot_mosaic([row[: 1 + several] for row in layout], height_ratios=[3, 1])
        axes["residuals"].sharex(axes["spectrum"])
        draw_spectrum(axes["spectrum"], result)
        axes["spectrum"].set_xlabel("")
        axes["spectrum"].tick_params(labelbottom=False)
        _draw_residuals(axes["residuals"], result)
        if several:
            _draw_cell_residuals(axes["cells"], result)
    return figure


def kernel(result: Findings) -> Figure:
    """The fitted means, widths and correlations against b."""
    found, size = result.diagnostics, len(result.observables)
    b = result.geometry.b_max * nodes(len(result.kernel.mean))
    fitted = result.kernel.centrality <= found.reach
    names = [literal(name) for name in result.observables]
    panels = [
        (f"mean of {_label(result, k)}", result.kernel.mean[:, k], found.mean_range[:, :, k])
        for k in range(size)
    ]
    covariance, ranges = result.kernel.covariance, found.covariance_range
    for i, j in combinations_with_replacement(range(size), 2):
        title = f"variance of {names[i]}" if i == j else f"covariance of\n{names[i]} and {names[j]}"
        panels.append((title, covariance[:, i, j], ranges[:, :, i, j]))
    columns = min(size + 1, 4)
    rows = -(-len(panels) // columns)
    with styled(PAGE, 2.0 * rows + 0.2) as figure:
        for k, (title, curve, (low, high)) in enumerate(panels):
            axes = figure.add_subplot(rows, columns, k + 1)
            axes.fill_between(b[fitted], low[fitted], high[fitted], alpha=0.25, linewidth=0)
            axes.plot(b[fitted], curve[fitted])
            axes.set(xlabel=_b_label(result), ylabel=title, xlim=(0, None))
    return figure


def efficiency(result: Findings) -> Figure:
    """The trigger's efficiency against the first observable."""
    x, found, low, high = np.array([list(row.values()) for row in efficiency_rows(result)]).T
    with panels(None) as (figure, (axes,)):
        axes.axhline(1, color=GREY, linewidth=0.5, linestyle=":")
        axes.fill_between(x, low, high, alpha=0.25, linewidth=0)
        axes.plot(x, found, "o-")
        axes.set(xlabel=_label(result, 0), ylabel="trigger efficiency: data / fit")
        axes.set_ylim(0, min(1.05 * high.max(), 2))
    return figure


def draw_spectrum(axes: Axes, result: Findings) -> None:
    """The first observable's events and Eq. 9, with the cuts."""
    found = result.diagnostics
    x, width = (found.edges[1:] + found.edges[:-1]) / 2, np.abs(np.diff(found.edges))
    fitted = np.isfinite(found.expected)
    for part, shade, label in (fitted, "black", "data"), (~fitted, "#aaaaaa", "not fitted"):
        if np.any(shown := part & (found.contents > 0)):
            y, error = (found.contents / width)[shown], (found.errors / width)[shown]
            axes.errorbar(x[shown], y, error, fmt="o", color=shade, elinewidth=0.6, label=label)
    axes.plot(x, found.expected / width, color=COLOURS[1], label="fit", zorder=3)
    if result.method == "glauber" and result.ranking:
        shares = np.diff(np.interp(found.edges, *result.ranking.percentiles))
        beyond = np.arange(len(x)) >= np.flatnonzero(fitted)[-1]
        y = shares / width * found.contents[fitted].sum() / shares[fitted].sum()
        axes.plot(
            x[beyond], np.ma.masked_less_equal(y, 0)[beyond], "--", color=COLOURS[1], zorder=3
        )
    for item in result.classes:
        if item.cut is not None:
            axes.axvline(item.cut, color=GREY, linewidth=0.5, linestyle=":")
    name = literal(result.observables[0])
    axes.set(xlabel=_label(result, 0), ylabel=f"events per unit of {name}", yscale="log")
    axes.set_ylim(max(axes.get_ylim()[0], (found.contents / width)[found.contents > 0].min() / 30))
    axes.legend(loc="lower left")


def draw_plane(axes: Axes, result: Findings) -> None:
    """The events in the first two observables, coloured by class, under the contours of Eq. 9."""
    found, classifier, colours = result.diagnostics, result.classifier, _colours(result)
    x, y = found.plane_x, found.plane_y
    contents, expected = found.plane_contents, found.plane_expected
    assert x is not None and y is not None and contents is not None and expected is not None
    area = np.outer(np.diff(x), np.diff(y))
    density, expected = np.ma.masked_less_equal(contents / area, 0).T, (expected / area).T
    grid = np.meshgrid((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2)
    top = np.quantile(density.compressed(), 0.95)
    norm = LogNorm(min(density.min(), top / 10), top, clip=True)
    if classifier is not None and (len(result.observables) == 2 or classifier.rule == "cuts"):
        labels = classifier.label(np.column_stack([g.ravel() for g in grid]), result.kernel)
        palette = ListedColormap([GREY, *colours])
        image = palette(labels.reshape(density.shape).astype(int) + 1)
        image[..., 3] = np.ma.filled(0.15 + 0.85 * norm(density), 0)
        axes.pcolormesh(x, y, image, rasterized=True)
    else:
        axes.pcolormesh(x, y, density, cmap="Greys", norm=norm, rasterized=True)
    axes.contour(*grid, expected, top * np.array([0.01, 0.1, 0.5]), colors="black", linewidths=0.4)
    for k, item in enumerate(result.classes):
        axes.plot(*item.centroid[:2], "o", color=colours[k], markersize=5, markeredgecolor="black")
    axes.set(xlabel=_label(result, 0), ylabel=_label(result, 1))
    handles = [
        Line2D([], [], color="black", linewidth=0.4, label="fit"),
        Line2D([], [], marker="o", color="white", mec="black", ms=5, ls="", label="centroids"),
    ]
    together = len({name in result.rising for name in result.observables[:2]}) == 1
    corner: Any = "upper left" if together else "lower left"
    axes.legend(handles=handles[: 1 + bool(result.classes)], loc=corner)


def draw_distributions(axes: Axes, result: Findings) -> None:
    """P(b | class) with its envelope, and the known b if there is one."""
    b, end, colours = result.b, 0.0, _colours(result)
    for k, item in enumerate(result.classes):
        axes.fill_between(b, *item.density_range, color=colours[k], alpha=0.25, linewidth=0)
        axes.plot(b, item.density, color=colours[k])
        peak = item.density_range[1].argmax()
        axes.text(
            b[peak], 1.03 * item.density_range[1, peak], str(k), color=colours[k], ha="center"
        )
        end = max(end, b[item.density > 0.002 * item.density.max()][-1])
        if (true := item.true_density) is not None:
            at = (np.arange(len(true)) + 0.5) * b[-1] / len(true)
            shown = true > 0.004 * true.max()
            axes.plot(at[shown], true[shown], "o", color=colours[k], markerfacecolor="white")
    handles = [
        Line2D([], [], color=GREY, label="reconstructed"),
        Patch(color=GREY, alpha=0.25, linewidth=0, label="range"),
    ]
    if any(item.true_density is not None for item in result.classes):
        handles.append(Line2D([], [], marker="o", color=GREY, mfc="white", ls="", label="true"))
    unit = " [1/fm]" if result.b_unit == "fm" else ""
    axes.set(xlabel=_b_label(result), ylabel=f"P(b | class){unit}", xlim=(0, 1.02 * (end or b[-1])))
    axes.set_ylim(0, 1.22 * axes.get_ylim()[1])
    axes.legend(handles=handles, loc="upper left", ncols=3, columnspacing=1, handlelength=1.4)


def _draw_residuals(axes: Axes, result: Findings) -> None:
    found = result.diagnostics
    x = (found.edges[1:] + found.edges[:-1]) / 2
    off, error = 100 * (found.contents / found.expected - 1), 100 * found.errors / found.expected
    axes.axhline(0, color=COLOURS[1])
    axes.errorbar(x, off, error, fmt="o", color="black", elinewidth=0.6)
    limit = max(2 * np.nanquantile(np.abs(off) + error, 0.75), 1.0)
    axes.set(xlabel=_label(result, 0), ylabel="data / fit - 1 [%]", ylim=(-limit, limit))


def _draw_cell_residuals(axes: Axes, result: Findings) -> None:
    found = result.diagnostics
    off = 100 * found.cell_residuals
    limit = max(np.quantile(np.abs(off), 0.95), 1.0)
    x, y = found.cell_centres.T[:2]
    dots = axes.scatter(x, y, c=off, s=9, cmap="PuOr_r", vmin=-limit, vmax=limit, linewidths=0)
    axes.figure.colorbar(dots, ax=axes, label="data / fit - 1 in each cell [%]", extend="both")
    axes.set(xlabel=_label(result, 0), ylabel=_label(result, 1))


def _colours(result: Findings) -> list[str]:
    return [colour(k, len(result.classes)) for k in range(len(result.classes))]


def _b_label(result: Findings) -> str:
    return "b [fm]" if result.b_unit == "fm" else "b / b_max"


def _label(result: Findings, k: int) -> str:
    unit = result.units[k]
    return literal(result.observables[k] + (f" [{unit}]" if unit else ""))
