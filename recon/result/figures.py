"""The pictures of a fit and its classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.classes.classifier import Classifier
from impaqmd.recon.classes.table import ClassTable
from impaqmd.recon.fit.diagnostics import Diagnostics
from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.result.percentiles import Ranking
from impaqmd.report import Rows
from impaqmd.style import COLOURS, GREY, PAGE, Ax, colour, literal, panels, styled


@dataclass(frozen=True, kw_only=True)
class FitFigures:
    """The parts of a result that are drawn. `Result` explains them."""

    diagnostics: Diagnostics
    kernel: Kernel
    classes: ClassTable
    classifier: Classifier | None
    units: Sequence[str]
    rising: Sequence[str]
    b_max: float
    extrapolation: Ranking | None
    """If the fitted spectrum is to be shown beyond the threshold: the percentiles that it gives."""

    def overview(self, ax: Ax = None) -> Figure:
        """The classes in the observables, beside their distributions of b."""
        with panels(ax, 2) as (figure, (left, right)):
            (self.draw_plane if len(self.units) > 1 else self._draw_spectrum)(left)
            self.classes.draw(right)
        return figure

    def spectrum(self) -> Figure:
        """The spectrum with the fit, and the residuals."""
        layout: list[list[Any]] = [["spectrum"], ["residuals"]]
        if len(self.units) > 1:
            layout = [[*row, "cells"] for row in layout]
        with styled(PAGE, 3.3) as figure:
            axes = figure.subplot_mosaic(layout, height_ratios=[3, 1])
            axes["residuals"].sharex(axes["spectrum"])
            self._draw_spectrum(axes["spectrum"])
            axes["spectrum"].set_xlabel("")
            axes["spectrum"].tick_params(labelbottom=False)
            self._draw_residuals(axes["residuals"])
            if "cells" in axes:
                self._draw_cell_residuals(axes["cells"])
        return figure

    def moments(self) -> Figure:
        """The fitted means, variances and covariances against b."""
        kernel, shown = self.kernel, self.diagnostics
        names, size = [literal(name) for name in kernel.names], len(kernel.names)
        curves = [
            (f"mean of {self._label(k)}", kernel.mean[:, k], shown.mean_range[:, :, k])
            for k in range(size)
        ]
        for i, j in combinations_with_replacement(range(size), 2):
            pair = f"covariance of\n{names[i]} and {names[j]}"
            title = f"variance of {names[i]}" if i == j else pair
            curves.append((title, kernel.covariance[:, i, j], shown.covariance_range[:, :, i, j]))
        fitted = kernel.centrality <= shown.reach
        b = self.b_max * nodes(len(kernel.mean))[fitted]
        columns = min(size + 1, 4)
        rows = -(-len(curves) // columns)
        with styled(PAGE, 2.0 * rows + 0.2) as figure:
            for k, (title, curve, (low, high)) in enumerate(curves):
                axes = figure.add_subplot(rows, columns, k + 1)
                axes.fill_between(b, low[fitted], high[fitted], alpha=0.25, linewidth=0)
                axes.plot(b, curve[fitted])
                axes.set(xlabel=self.classes.b_label, ylabel=title, xlim=(0, None))
        return figure

    def efficiency(self, rows: Rows) -> Figure:
        """The trigger's efficiency against the first observable."""
        x, efficiency, low, high = np.array([list(row.values()) for row in rows]).T
        with panels(None) as (figure, (axes,)):
            axes.axhline(1, color=GREY, linewidth=0.5, linestyle=":")
            axes.fill_between(x, low, high, alpha=0.25, linewidth=0)
            axes.plot(x, efficiency, "o-")
            axes.set(xlabel=self._label(0), ylabel="trigger efficiency: data / fit")
            axes.set_ylim(0, min(1.05 * high.max(), 2))
        return figure

    def _draw_spectrum(self, axes: Axes) -> None:
        """The first observable's events and Eq. 9, with the cuts."""
        shown = self.diagnostics
        x, width = _centres(shown.edges), np.abs(np.diff(shown.edges))
        y, error, fitted = shown.contents / width, shown.errors / width, np.isfinite(shown.expected)
        for part, shade, label in (fitted, "black", "data"), (~fitted, "#aaaaaa", "not fitted"):
            if np.any(at := part & (y > 0)):
                axes.errorbar(x[at], y[at], error[at], fmt="o", color=shade, lw=0.6, label=label)
        axes.plot(x, shown.expected / width, color=COLOURS[1], label="fit", zorder=3)
        if self.extrapolation:
            shares = np.diff(np.interp(shown.edges, *self.extrapolation.percentiles))
            expected = shares / width * shown.contents[fitted].sum() / shares[fitted].sum()
            beyond = slice(np.flatnonzero(fitted)[-1], None)
            expected = np.ma.masked_less_equal(expected, 0)
            axes.plot(x[beyond], expected[beyond], "--", color=COLOURS[1], zorder=3)
        for item in self.classes:
            if item.cut is not None:
                axes.axvline(item.cut, color=GREY, linewidth=0.5, linestyle=":")
        name = literal(self.kernel.names[0])
        axes.set(xlabel=self._label(0), ylabel=f"events per unit of {name}", yscale="log")
        axes.set_ylim(max(axes.get_ylim()[0], y[y > 0].min() / 30))
        axes.legend(loc="lower left")

    def draw_plane(self, axes: Axes) -> None:
        """The events in the first two observables, coloured by class, under contours of Eq. 9."""
        shown, classifier, names = self.diagnostics, self.classifier, self.kernel.names
        x, y = shown.plane_x, shown.plane_y
        contents, expected = shown.plane_contents, shown.plane_expected
        assert x is not None and y is not None and contents is not None and expected is not None
        area = np.outer(np.diff(x), np.diff(y))
        density, expected = np.ma.masked_less_equal(contents / area, 0).T, (expected / area).T
        grid = np.meshgrid(_centres(x), _centres(y))
        top = np.quantile(density.compressed(), 0.95)
        norm = LogNorm(min(density.min(), top / 10), top, clip=True)
        colours = [colour(k, len(self.classes)) for k in range(len(self.classes))]
        if classifier is not None and (len(names) == 2 or classifier.rule == "cuts"):
            labels = classifier.label(np.column_stack([g.ravel() for g in grid]), self.kernel)
            image = ListedColormap([GREY, *colours])(labels.reshape(density.shape).astype(int) + 1)
            image[..., 3] = np.ma.filled(0.15 + 0.85 * norm(density), 0)
            axes.pcolormesh(x, y, image, rasterized=True)
        else:
            axes.pcolormesh(x, y, density, cmap="Greys", norm=norm, rasterized=True)
        levels = top * np.array([0.01, 0.1, 0.5])
        axes.contour(*grid, expected, levels, colors="black", linewidths=0.4)
        for item, shade in zip(self.classes, colours, strict=True):
            axes.plot(*item.centroid[:2], "o", color=shade, markersize=5, markeredgecolor="black")
        axes.set(xlabel=self._label(0), ylabel=self._label(1))
        handles = [Line2D([], [], color="black", linewidth=0.4, label="fit")]
        if self.classes:
            look: dict[str, Any] = {"marker": "o", "color": "white", "mec": "black", "ms": 5}
            handles.append(Line2D([], [], ls="", label="centroids", **look))
        same_direction = (names[0] in self.rising) == (names[1] in self.rising)
        axes.legend(handles=handles, loc="upper left" if same_direction else "lower left")

    def _draw_residuals(self, axes: Axes) -> None:
        shown = self.diagnostics
        off, error = (
            100 * np.array([shown.contents - shown.expected, shown.errors]) / shown.expected
        )
        axes.axhline(0, color=COLOURS[1])
        axes.errorbar(_centres(shown.edges), off, error, fmt="o", color="black", elinewidth=0.6)
        limit = max(2 * np.nanquantile(np.abs(off) + error, 0.75), 1.0)
        axes.set(xlabel=self._label(0), ylabel="data / fit - 1 [%]", ylim=(-limit, limit))

    def _draw_cell_residuals(self, axes: Axes) -> None:
        off = 100 * self.diagnostics.cell_residuals
        limit = max(np.quantile(np.abs(off), 0.95), 1.0)
        x, y = self.diagnostics.cell_centres.T[:2]
        dots = axes.scatter(x, y, c=off, s=9, cmap="PuOr_r", vmin=-limit, vmax=limit, linewidths=0)
        axes.figure.colorbar(dots, ax=axes, label="data / fit - 1 in each cell [%]", extend="both")
        axes.set(xlabel=self._label(0), ylabel=self._label(1))

    def _label(self, k: int) -> str:
        name, unit = self.kernel.names[k], self.units[k]
        return literal(f"{name} [{unit}]" if unit else name)


def _centres(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2
