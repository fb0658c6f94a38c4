"""The picture of a training, and the map of events that an explanation also uses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import group_means, is_count
from impaqmd.recon.learn.held_out import HeldOut
from impaqmd.style import COLOURS, GREY, Ax, panels


def training_figure(held: HeldOut, b_range: tuple[float, float], curve: Array, ax: Ax) -> Figure:
    """The held-out events, their error against b, and the learning `curve`."""
    with panels(ax, 3, 3) as (figure, (plane, errors, learning)):
        draw_density(plane, held.b, held.estimate, held.weight)
        plane.plot(b_range, b_range, color=COLOURS[1], linewidth=0.8)
        plane.set(xlabel="true b [fm]", ylabel="estimate [fm]")

        edges = np.linspace(*b_range, int(np.clip(len(held.b) // 100, 3, 20)) + 1)
        step, off = np.searchsorted(edges[1:-1], held.b), held.estimate - held.b
        for label, y in (("mean absolute", np.abs(off)), ("mean", off)):
            means = group_means(step, y, held.weight, len(edges) - 1)
            errors.plot((edges[1:] + edges[:-1]) / 2, means, "o-", label=label)
        errors.axhline(0, color=GREY, linewidth=0.5)
        errors.set(xlabel="true b [fm]", ylabel="error [fm]")
        errors.legend()

        rounds = np.arange(len(curve)) + 1
        for label, y in zip(("mean absolute", "root mean square"), curve.T, strict=True):
            learning.plot(rounds, y, "o-" if len(rounds) < 30 else "-", label=label)
        learning.set(xlabel="round", ylabel="held-out error [fm]")
        learning.set_ylim(0, 2 * curve[:, 1].min() or 1)
        learning.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        learning.legend()
    return figure


def draw_density(axes: Axes, x: Array, y: Array, weight: Array | None) -> None:
    """Events as a shaded map. If `y` is a small count, each of its values gets a row of cells."""
    low, high = np.quantile(y.astype(float), [0.001, 0.999])
    y_edges = np.linspace(low, high + 1e-6, 41)
    if is_count(y) and high - low < 200:
        y_edges = np.arange(round(low) - 0.5, high + 1)
    x_edges = np.linspace(x.min() - 1e-3, x.max() + 1e-3, 41)
    counts = np.histogram2d(x, y, (x_edges, y_edges), weights=weight)[0]
    norm = LogNorm(counts.max(initial=1e-9) / 100, counts.max(initial=1e-9), clip=True)
    shown = np.ma.masked_equal(counts.T, 0)
    axes.pcolormesh(x_edges, y_edges, shown, norm=norm, cmap="cividis_r", rasterized=True)
