"""The figures of a tuning, each with the words that explain it."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from impaqmd.labels import Labels, literal
from impaqmd.style import COLOURS, Ax, colour, panels, points
from impaqmd.tuning.emulator import Ranges
from impaqmd.tuning.options import UNITS

POSTERIOR = "Each axis spans its prior. The contours of a pair hold 68% and 95% of the posterior."
MEANS = (
    "Points are the data, with their statistical and systematic errors. The line is the emulator "
    "of the tuned model, and its band holds the posterior's spread and the errors of the emulator "
    "and of the classes' b. All are standard errors."
)
NARROWING = (
    "How much of each prior's width a column would take away by itself, in percent, with all other "
    "parameters free. Columns that do little alone can do much together."
)
_GRID = 50  # Points along each axis of a pair's density.


def draw_posterior(draws: pd.DataFrame, ranges: Ranges, label: Labels, ax: Ax) -> Figure:
    pairs = [*((name, name) for name in ranges), *combinations(ranges, 2)]
    with panels(ax, len(pairs), columns=3) as (figure, every):
        for axes, (x, y) in zip(every, pairs, strict=True):
            axes.set(xlabel=label(x, UNITS[x]), xlim=ranges[x])
            if x == y:
                axes.hist(draws[x], 40, density=True, color=COLOURS[0])
                axes.set(ylabel="posterior density", yticks=[])
                continue
            density = gaussian_kde(sample := draws[[x, y]].to_numpy().T)
            grid = np.meshgrid(*np.linspace(sample.min(axis=1), sample.max(axis=1), _GRID).T)
            heights = density(np.reshape(grid, (2, -1))).reshape(_GRID, _GRID)
            levels = [*np.quantile(density(sample[:, :1000]), [0.05, 0.32]), np.inf]
            axes.contourf(*grid, heights, levels, colors=[(COLOURS[0], 0.35), COLOURS[0]])
            axes.set(ylabel=label(y, UNITS[y]), ylim=ranges[y])
    return figure


def draw_means(means: pd.DataFrame, label: Labels, ax: Ax) -> Figure:
    groups = means.groupby(["reaction", "column", "unit"], sort=False)
    with panels(ax, len(groups), columns=3) as (figure, every):
        for axes, ((reaction, column, unit), rows) in zip(every, groups, strict=True):
            axes.set_title(literal(reaction.replace(" over ", "\nover ")))
            if is_histogram := rows.bin.notna().any():
                axes.set(xlabel=label(column, unit), ylabel="count per event", yscale="log")
            else:
                axes.set(xlabel="mean b of the class [fm]", ylabel=label(column, unit))
                reach = rows.design_low, rows.design_high
                axes.fill_between(rows.b_mean_fm, *reach, color="0.9", label="whole design")
            curves = [x for _, x in rows.groupby("class")] if is_histogram else [rows]
            for k, curve in enumerate(curves):
                x, tint = curve.bin if is_histogram else curve.b_mean_fm, colour(k, len(curves))
                error = np.hypot(curve.data_statistical, curve.data_systematic)
                ends = curve.model - curve.model_error, curve.model + curve.model_error
                axes.fill_between(x, *ends, color=tint, alpha=0.35, linewidth=0)
                name = curve.centrality.iloc[0] if is_histogram else "tuned model"
                axes.plot(x, curve.model, color=tint, label=name)
                look = {"colour": tint} if is_histogram else {"label": "data"}
                points(axes, x, curve.data, error, **look)
            if is_histogram or axes is every[0]:
                axes.legend()
    return figure


def draw_narrowing(narrowing: pd.DataFrame, label: Labels, ax: Ax) -> Figure:
    with panels(ax) as (figure, (axes,)):
        if ax is None:
            figure.set_size_inches(2 + 0.35 * narrowing.shape[1], 1.3 + 0.22 * len(narrowing))
        axes.imshow(narrowing, cmap="Blues", vmin=0, vmax=1.5, aspect="auto")
        for (row, column), share in np.ndenumerate(narrowing):
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center")
        names = map(label, narrowing.columns)
        axes.set_xticks(range(narrowing.shape[1]), list(names), rotation=40, ha="right")
        axes.set_yticks(range(len(narrowing)), list(map(label, narrowing.index)))
        axes.set_title("narrowing of the prior [%]")
    return figure
