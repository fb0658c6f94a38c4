"""The pictures of a fit and its classes."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from impaqmd.labels import Labels
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.result.record import Reconstruction
from impaqmd.report import Rows
from impaqmd.style import COLOURS, GREY, PAGE, Ax, colour, fix_margins, panels, points, styled


class FitFigures:
    def __init__(self, result: Reconstruction, label: Labels) -> None:
        self.result, self.label = result, label
        self.shown, self.classes = result.diagnostics, result.class_table
        self.names = [label.name_and_unit(name)[0] for name in result.observables]
        self.titles = list(map(label, result.observables, result.units))  # With their units.

    def overview(self, ax: Ax = None) -> Figure:
        """The classes in the observables, beside their distributions of b."""
        with panels(ax, 2) as (figure, (left, right)):
            (self.draw_plane if len(self.names) > 1 else self._draw_spectrum)(left)
            self.classes.draw(right, self.label)
            if ax is None:
                fix_margins(figure)
        return figure

    def spectrum(self) -> Figure:
        layout: list[list[Any]] = [["spectrum"], ["residuals"]]
        if len(self.names) > 1:
            layout = [[*row, "cells"] for row in layout]
        with styled(PAGE, 3.3) as figure:
            axes = figure.subplot_mosaic(layout, height_ratios=[3, 1])
            axes["residuals"].sharex(axes["spectrum"])
            self._draw_spectrum(axes["spectrum"])
            axes["spectrum"].set_xlabel("")
            axes["spectrum"].tick_params(labelbottom=False)
            self._draw_residuals(axes["residuals"])
            fix_margins(figure, right=0.7 if "cells" in axes else 0.12, hspace=0.12)
            if "cells" in axes:
                self._draw_cell_residuals(axes["cells"])
        return figure

    def moments(self) -> Figure:
        """The fitted means, variances and covariances against b."""
        kernel, shown, names, size = self.result.kernel, self.shown, self.names, len(self.names)
        curves = [
            (f"mean of {self.titles[k]}", kernel.mean[:, k], shown.mean_range[:, :, k])
            for k in range(size)
        ]
        for i, j in combinations_with_replacement(range(size), 2):
            pair = f"covariance of\n{names[i]} and {names[j]}"
            title = f"variance of {names[i]}" if i == j else pair
            curves.append((title, kernel.covariance[:, i, j], shown.covariance_range[:, :, i, j]))
        fitted = kernel.centrality <= shown.reach
        b = self.result.geometry.b_max * nodes(len(kernel.mean))[fitted]
        columns = min(size + 1, 4)
        rows = -(-len(curves) // columns)
        with styled(PAGE, 2.0 * rows + 0.2) as figure:
            for k, (title, curve, (low, high)) in enumerate(curves):
                axes = figure.add_subplot(rows, columns, k + 1)
                axes.fill_between(b, low[fitted], high[fitted], alpha=0.25, linewidth=0)
                axes.plot(b, curve[fitted])
                axes.set(xlabel=self.classes.b_label(self.label), ylabel=title, xlim=(0, None))
            fix_margins(figure, hspace=0.5)
        return figure

    def efficiency(self, rows: Rows) -> Figure:
        x, efficiency, low, high = np.array([list(row.values()) for row in rows]).T
        with panels(None) as (figure, (axes,)):
            axes.axhline(1, color=GREY, linewidth=0.5, linestyle=":")
            axes.fill_between(x, low, high, alpha=0.25, linewidth=0)
            points(axes, x, efficiency)
            axes.set(xlabel=self.titles[0], ylabel="trigger efficiency: data / fit")
            axes.set_ylim(0, min(1.05 * high.max(), 2))
        return figure

    def _draw_spectrum(self, axes: Axes) -> None:
        """The first observable's events and Eq. 9, with the cuts."""
        shown, result = self.shown, self.result
        x, width = _centres(shown.edges), np.abs(np.diff(shown.edges))
        y, error, fitted = shown.contents / width, shown.errors / width, np.isfinite(shown.expected)
        threshold, outward = result.normalisation.threshold, np.sign(x[-1] - x[0])
        central = np.arange(len(x)) < fitted.argmax()
        lost = ~fitted & (outward * (x - (np.nan if threshold is None else threshold)) > 0)
        parts: list[tuple[str, Array, dict[str, Any]]] = [  # By the use that the fit made of them.
            ("data", fitted, {}),
            ("fitted as one sum", ~(fitted | central | lost), {"markerfacecolor": "white"}),
            ("past the threshold", lost, {"colour": "0.6"}),
            ("past the upper limit", central, {"colour": "0.6", "fmt": "s"}),
        ]
        for label, part, look in parts:
            if np.any(at := part & (y > 0)):
                points(axes, x[at], y[at], error[at], label=label, **look)
        axes.plot(x, shown.expected / width, color=COLOURS[1], label="fit", zorder=3)
        if result.method == "glauber" and result.ranking:  # Its model goes on past the threshold.
            shares = np.diff(np.interp(shown.edges, *result.ranking.percentiles))
            expected = shares / width * shown.contents[fitted].sum() / shares[fitted].sum()
            beyond = slice(np.flatnonzero(fitted)[-1], None)
            expected = np.ma.masked_less_equal(expected, 0)
            axes.plot(x[beyond], expected[beyond], "--", color=COLOURS[1], zorder=3)
        for item in self.classes:
            if item.cut is not None:
                axes.axvline(item.cut, color=GREY, linewidth=0.5, linestyle=":")
        axes.set(xlabel=self.titles[0], ylabel=f"events per unit of {self.names[0]}", yscale="log")
        axes.set_ylim(max(axes.get_ylim()[0], y[y > 0].min() / 30))
        if np.ptp(np.log10(axes.get_ylim())) > 2:  # Ticks are most of the time that drawing takes.
            axes.minorticks_off()
        axes.legend(frameon=True, edgecolor="none")

    def draw_plane(self, axes: Axes) -> None:
        """The events in the first two observables, coloured by class, under contours of Eq. 9."""
        shown, classifier, kernel = self.shown, self.result.classifier, self.result.kernel
        x, y = shown.plane_x, shown.plane_y
        contents, expected = shown.plane_contents, shown.plane_expected
        assert x is not None and y is not None and contents is not None and expected is not None
        area = np.outer(np.diff(x), np.diff(y))
        density, expected = np.ma.masked_less_equal(contents / area, 0).T, (expected / area).T
        grid = np.meshgrid(_centres(x), _centres(y))
        top = np.quantile(density.compressed(), 0.95)
        norm = LogNorm(min(density.min(), top / 10), top, clip=True)
        colours = [colour(k, len(self.classes)) for k in range(len(self.classes))]
        if classifier is not None and (len(self.names) == 2 or classifier.rule == "cuts"):
            labels = classifier.label(np.column_stack([g.ravel() for g in grid]), kernel)
            image = ListedColormap([GREY, *colours])(labels.reshape(density.shape).astype(int) + 1)
            image[..., 3] = np.ma.filled(0.15 + 0.85 * norm(density), 0)
            axes.pcolormesh(x, y, image, rasterized=True)
        else:
            axes.pcolormesh(x, y, density, cmap="Greys", norm=norm, rasterized=True)
        levels = top * np.array([0.01, 0.1, 0.5])
        axes.contour(*grid, expected, levels, colors="black", linewidths=0.4)
        for item, shade in zip(self.classes, colours, strict=True):
            axes.plot(*item.centroid[:2], "o", color=shade, markersize=5, markeredgecolor="black")
        axes.set(xlabel=self.titles[0], ylabel=self.titles[1])
        handles = [Line2D([], [], color="black", linewidth=0.4, label="fit")]
        if self.classes:
            look: dict[str, Any] = {"marker": "o", "color": "white", "mec": "black", "ms": 5}
            handles.append(Line2D([], [], ls="", label="centroids", **look))
        first, second = (name in self.result.rising for name in kernel.names[:2])
        axes.legend(handles=handles, loc="upper left" if first == second else "lower left")

    def _draw_residuals(self, axes: Axes) -> None:
        shown = self.shown
        off = 100 * (shown.contents / shown.expected - 1)
        error = 100 * shown.errors / shown.expected
        axes.axhline(0, color=COLOURS[1])
        x, limit = _centres(shown.edges), max(2 * np.nanquantile(np.abs(off) + error, 0.75), 1.0)
        points(axes, x, off, error)
        for side, arrow in (1, "^"), (-1, "v"):  # They mark the points that lie off the panel.
            beyond = x[side * off > limit]
            axes.plot(beyond, 0 * beyond + 0.92 * side * limit, arrow, color=COLOURS[1], ms=4)
        axes.set(xlabel=self.titles[0], ylabel="data / fit - 1\n[%]", ylim=(-limit, limit))

    def _draw_cell_residuals(self, axes: Axes) -> None:
        off = 100 * self.shown.cell_residuals
        limit = max(np.quantile(np.abs(off), 0.95), 1.0)
        x, y = self.shown.cell_centres.T[:2]
        dots = axes.scatter(x, y, c=off, s=9, cmap="PuOr_r", vmin=-limit, vmax=limit, linewidths=0)
        bar = axes.inset_axes((1.03, 0, 0.04, 1))
        axes.figure.colorbar(dots, bar, label="data / fit - 1 in each cell [%]", extend="both")
        axes.set(xlabel=self.titles[0], ylabel=self.titles[1])


def _centres(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2
