"""Section IV: classes and their b. Figs. 9 and 10, Eqs. 14 to 16, and the methods compared."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesian.study import FORCE, Study
from impaqmd.recon.result.result import Result
from impaqmd.style import GREY, PAGE, colour, styled

_AXES = {"xlabel": "$M$", "ylabel": r"$p_t^\mathrm{tot}$ [GeV/$c$]"}


def make(studies: list[Study]) -> Iterator[tuple]:
    five = {study.energy: _curves(study, study.paper()) for study in studies}
    yield "fig9", pd.concat(five, names=["energy"]).reset_index(level=0)
    yield "fig9", _five(studies, five)
    ten = _curves(studies[1], studies[1].paper((3, 2), 10))
    yield "fig10", ten
    yield "fig10", _ten(studies[1], ten)
    classes = pd.concat(row for study in studies for k in (5, 10) for row in _classes(study, k))
    yield "classes", classes
    yield "comparison", _worst(classes)
    yield "default_method", _default(studies)


def _curves(study: Study, result: Result) -> pd.DataFrame:
    """Each class's distribution of b0 = b / b_max, in the bins of its true one."""
    tables = []
    for k, item in enumerate(result.classes):
        b0 = (np.arange(len(item.true_density)) + 0.5) / len(item.true_density)
        direct = study.fitted[FORCE].distribution(result.selection(k), study.b_max).density
        curves = zip(
            ("reconstructed", "low", "high", "direct_fit"),
            (item.density, *item.density_range, direct),
            strict=True,
        )
        densities = {name: np.interp(b0 * study.b_max, result.b, y) for name, y in curves}
        table = pd.DataFrame(densities | {"true": item.true_density}) * study.b_max
        tables.append(table.assign(b0=b0, k=k)[table.max(axis=1) > 0.01].round(3))
    return pd.concat(tables)


def _draw(axes: Axes, table: pd.DataFrame) -> None:
    for k, rows in table.groupby("k"):
        axes.fill_between("b0", "low", "high", data=rows, color=colour(k), alpha=0.3, linewidth=0)
        axes.plot("b0", "reconstructed", data=rows, color=colour(k))
        axes.plot("b0", "direct_fit", "--", data=rows, color=colour(k), linewidth=0.8)
        axes.plot("b0", "true", "o", data=rows, color=colour(k), markerfacecolor="white")
        top = rows.iloc[rows.high.argmax()]
        axes.text(top.b0, 1.03 * top.high, f"$C_{{{k + 1}}}$", color=colour(k), ha="center")
    axes.set(xlabel=r"$b_0 = b / b_\mathrm{max}$", ylabel="$P(b_0 | C_k)$", xlim=(0, 1))
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])


def _legend(figure: Figure, title: str, curves: pd.DataFrame) -> None:
    band = ", with the range of accepted fits" * bool((curves.high > curves.low).any())
    handles = [
        Line2D([], [], color=GREY, label=f"reconstructed{band}"),
        Line2D([], [], color=GREY, ls="--", linewidth=0.8, label="direct fit"),
        Line2D([], [], color=GREY, ls="", marker="o", mfc="white", label="true"),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=3, title=title)


def _five(studies: list[Study], curves: dict[int, pd.DataFrame]) -> Figure:
    with styled(PAGE, 5.2) as figure:
        grid = figure.subplots(2, 2, width_ratios=[2, 3])
        for (left, right), study in zip(grid, studies, strict=True):
            study.paper().figures().draw_plane(left)
            left.set(title=f"{study.energy} MeV/u", **_AXES)
            _draw(right, curves[study.energy])
        _legend(figure, "The paper's method, five classes", pd.concat(curves))
    return figure


def _ten(study: Study, curves: pd.DataFrame) -> Figure:
    with styled(PAGE, 2.9) as figure:
        for odd, axes in enumerate(figure.subplots(1, 2)):
            _draw(axes, curves[curves.k % 2 == odd])
        _legend(
            figure,
            f"The paper's method, ten classes, degrees 3 and 2, {study.energy} MeV/u",
            curves,
        )
    return figure


def _default(studies: list[Study]) -> Figure:
    with styled(PAGE, 6.0) as figure:
        cases = [(study, k) for k in (5, 10) for study in studies]
        for axes, (study, k) in zip(figure.subplots(2, 2).flat, cases, strict=True):
            study.best(k).class_table.draw(axes)
            axes.set_title(f"The default method, {k} classes, {study.energy} MeV/u")
    return figure


def _classes(study: Study, count: int) -> Iterator[pd.DataFrame]:
    """Each class's centroid (Eq. 14), centrality (Eq. 16) and b, by each method."""
    ours = study.best(count).table()
    sharp = ours.assign(
        b_mean=ours.sharp_b_mean, b_std=ours.sharp_b_std, wasserstein=ours.sharp_wasserstein
    )
    columns = [
        "class",
        "fraction",
        "centroid_multiplicity",
        "centroid_pt_total",
        "b_mean",
        "true_b_mean",
        "b_std",
        "true_b_std",
        "wasserstein",
    ]
    tables = {"default": ours, "paper": study.paper(classes=count).table(), "sharp cut": sharp}
    for method, table in tables.items():
        case = {"energy": study.energy, "classes": count, "method": method}
        error = table.true_b_std / np.sqrt(table.fraction * len(study.events))
        yield pd.DataFrame(case | dict(table[columns]) | {"true_b_mean_error": error})


def _worst(classes: pd.DataFrame) -> pd.DataFrame:
    errors = classes.assign(
        worst_mean_error=(classes.b_mean - classes.true_b_mean).abs(),
        worst_width_error=(classes.b_std / classes.true_b_std - 1).abs(),
        worst_wasserstein=classes.wasserstein,
    )
    groups = errors.groupby(["energy", "classes", "method"], sort=False)
    return (
        groups[["worst_mean_error", "worst_width_error", "worst_wasserstein"]].max().reset_index()
    )
