"""Section III: the kernel three ways. Tables 2 and 3, and Figs. 3 to 8."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

import impaqmd
from bayesian.study import FORCE, LABELS, NAMES, Study
from impaqmd.recon.result.result import Result
from impaqmd.style import COLOURS, GREY, PAGE, styled

PARAMETERS = {
    "A": "$A$",
    "mean_M0": r"$\overline{M}_0$",
    "mean_pt0": r"$\overline{p}_{t0}^\mathrm{tot}$",
    "Sigma11": r"$\Sigma_{11}$",
    "Sigma12": r"$\Sigma_{12}$",
    "Sigma22": r"$\Sigma_{22}$",
}
CURVES = {"the paper's degrees": COLOURS[0], "degrees 5, 5": COLOURS[1]}
PAPER_DEGREES = {120: (2, 2), 50: (1, 1)}
"""The fewest that the paper accepts, by energy."""


def make(studies: list[Study]) -> Iterator[tuple]:
    maxima = [(study.energy, len(study.events), *study.maxima) for study in studies]
    yield "table2", pd.DataFrame(maxima, columns=["energy", "events", "M_max", "pt_max"])
    yield "table3", pd.concat(map(_chi_squares, studies))
    yield "degrees", pd.concat(map(_degrees, studies))
    yield "fig3", _fixed_b(studies[0])
    tables = [_parameters(study) for study in studies]
    for number, (study, table) in enumerate(zip(studies, tables, strict=True)):
        yield f"fig{4 + number}", table
        yield f"fig{4 + number}", _draw_parameters(study, table)
        yield f"fig{6 + number}", _inclusive(study)
    ratios = pd.concat(_ratios(s, table) for s, table in zip(studies, tables, strict=True))
    yield "fig8", ratios
    yield "fig8", _draw_ratios(ratios)


def _chi_squares(study: Study) -> pd.DataFrame:
    """Table 3 for each force, with two measures of the shape that no number of events changes."""
    tables = []
    for force, fit in study.fitted.items():
        at_b = study.known[force].groupby("b")
        columns = {"b": fit.b, "events": fit.events, "chi2_reduced": fit.chi2_reduced}
        columns["mean_M"] = at_b.multiplicity.mean().to_numpy()
        columns["skewness_pt"] = at_b.pt_total.skew().to_numpy()
        tables.append(pd.DataFrame({"energy": study.energy, "force": force} | columns))
    return pd.concat(tables)


def _degrees(study: Study) -> pd.DataFrame:
    rows = [(*f.degrees, f.chi2_reduced, f.accepted, f.preferred) for f in study.paper().fits]
    table = pd.DataFrame(rows, columns=["n", "m", "chi2_reduced", "accepted", "preferred"])
    return table.assign(energy=study.energy)


def _scaled(
    study: Study, source: str, b: np.ndarray, mean: np.ndarray, sigma: np.ndarray
) -> pd.DataFrame:
    """The six parameters of Eq. 3, in units of the observables' maxima."""
    mean, sigma = mean / study.maxima, sigma / np.outer(study.maxima, study.maxima)
    height = 1 / (2 * np.pi * np.sqrt(np.maximum(np.linalg.det(sigma), 1e-30)))
    columns = (height, *mean.T, sigma[:, 0, 0], sigma[:, 0, 1], sigma[:, 1, 1])
    return pd.DataFrame({"source": source, "b": b} | dict(zip(PARAMETERS, columns, strict=True)))


def _reconstructed(study: Study, source: str, result: Result) -> pd.DataFrame:
    kernel = result.kernel
    return _scaled(
        study, source, study.b_max * kernel.centrality**0.5, kernel.mean, kernel.covariance
    )


def _preferred(study: Study) -> Result:
    """The one fit that the paper's method prefers."""
    return study.paper(next(fit.degrees for fit in study.paper().fits if fit.preferred))


def _parameters(study: Study) -> pd.DataFrame:
    moments = impaqmd.direct_statistics(study.known[FORCE], NAMES)
    direct = {"direct statistical": moments, "direct fit": study.fitted[FORCE]}
    tables = [_scaled(study, name, k.b, k.mean, k.covariance) for name, k in direct.items()]
    results = zip(CURVES, map(study.paper, (PAPER_DEGREES[study.energy], (5, 5))), strict=True)
    tables += [_reconstructed(study, name, result) for name, result in results]
    found = study.paper().diagnostics
    for end, mean, sigma in zip(
        ("low", "high"), found.mean_range, found.covariance_range, strict=True
    ):
        tables.append(_scaled(study, end, tables[2].b.to_numpy(), mean, sigma).assign(A=np.nan))
    return pd.concat(tables)


def _draw_parameters(study: Study, table: pd.DataFrame) -> Figure:
    parts = dict(list(table.groupby("source")))
    with styled(PAGE, 4.2) as figure:
        grid = figure.subplots(2, 3, sharex=True)
        for axes, (name, label) in zip(grid.flat, PARAMETERS.items(), strict=True):
            if any(fit.accepted for fit in study.paper().fits):
                low, high = parts["low"], parts["high"]
                look = {"color": COLOURS[5], "alpha": 0.35, "lw": 0, "label": "accepted fits"}
                axes.fill_between(low.b, low[name], high[name], **look)
            for source, colour in CURVES.items():
                axes.plot("b", name, data=parts[source], color=colour, label=source)
            for source, face, size in (
                ("direct fit", "none", 4.5),
                ("direct statistical", "black", 2),
            ):
                axes.plot("b", name, "ok", data=parts[source], mfc=face, ms=size, label=source)
            axes.set(ylabel=label, yscale="log" if name == "A" else "linear")
        for axes in grid[1]:
            axes.set_xlabel("$b$ [fm]")
        entries = grid[0, 1].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper center", ncols=5, title=f"{study.energy} MeV/u")
    return figure


def _ratios(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    direct, tables = table[table.source == "direct fit"], []
    for source in CURVES:
        ours = table[table.source == source]
        ratios = {n: np.interp(direct.b, ours.b, ours[n]) / direct[n] for n in list(PARAMETERS)[1:]}
        tables.append(
            pd.DataFrame({"energy": study.energy, "source": source, "b": direct.b} | ratios)
        )
    return pd.concat(tables)


def _draw_ratios(ratios: pd.DataFrame) -> Figure:
    with styled(PAGE, 3.8) as figure:
        grid = figure.subplots(2, 3, sharex=True, sharey="row")
        for row, (energy, table) in zip(grid, ratios.groupby("energy", sort=False), strict=True):
            for axes, name in zip(row, list(PARAMETERS)[3:], strict=True):
                axes.axhline(1, color=GREY, linewidth=0.6)
                for source, colour in CURVES.items():
                    axes.plot(
                        "b",
                        name,
                        "o-",
                        data=table[table.source == source],
                        color=colour,
                        label=source,
                    )
                axes.set(
                    title=f"{PARAMETERS[name]}, {energy} MeV/u",
                    ylim=(0, 1.05 * table.filter(like="Sigma").max(axis=None)),
                )
            row[0].set_ylabel("reconstructed / direct fit")
        for axes in grid[1]:
            axes.set_xlabel("$b$ [fm]")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _ellipses(axes: Axes, mean: np.ndarray, sigma: np.ndarray, **look: object) -> None:
    """The contours of Eq. 3 at one and two standard deviations."""
    values, vectors = np.linalg.eigh(sigma)
    angle = np.degrees(np.arctan2(vectors[1, 0], vectors[0, 0]))
    for radius in (1, 2):
        sides = 2 * radius * np.sqrt(np.maximum(values, 0))
        axes.add_patch(Ellipse(mean, *sides, angle=angle, fill=False, linewidth=0.9, **look))


def _at_b(axes: Axes, study: Study, b: float, force: str = FORCE) -> None:
    """The events at one b under their direct fit."""
    fit, events = study.fitted[force], study.known[force]
    m, pt = (events[NAMES][events.b == b] / study.maxima).to_numpy().T
    step = 1 / study.maxima[0]
    edges = np.arange(m.min() - step / 2, m.max() + step, step)
    axes.hist2d(m, pt, [edges, 25], cmin=1, cmap="Blues", rasterized=True)
    row, units = fit.b.tolist().index(b), np.outer(study.maxima, study.maxima)
    _ellipses(
        axes, fit.mean[row] / study.maxima, fit.covariance[row] / units, color="black", ls="--"
    )
    title = f"{force}, $b$ = {b} fm\n" + rf"$\chi^2_r$ = {fit.chi2_reduced[row]:.1f}"
    axes.set(title=title, xlabel=LABELS[0], ylabel=LABELS[1])


def _legend(figure: Figure, study: Study, entries: int) -> None:
    handles = [
        Line2D([], [], color="black", ls="--", label="direct fit"),
        Line2D([], [], color=COLOURS[1], label="reconstructed"),
    ]
    title = f"{study.energy} MeV/u; shaded: events"
    figure.legend(handles=handles[:entries], loc="outside upper center", ncols=2, title=title)


def _fixed_b(study: Study) -> Figure:
    with styled(PAGE, 4.0) as figure:
        for row, force in zip(figure.subplots(2, 4), study.fitted, strict=True):
            for axes, b in zip(row, (1, 5, 7, 10), strict=True):
                _at_b(axes, study, b, force)
        _legend(figure, study, 1)
    return figure


def _inclusive(study: Study) -> Figure:
    result = _preferred(study)
    found, curves = result.diagnostics, _reconstructed(study, "", result)
    with styled(PAGE, 2.7) as figure:
        whole, *parts = figure.subplots(1, 3)
        x, y = found.plane_x / study.maxima[0], found.plane_y / study.maxima[1]
        contents = np.ma.masked_equal(found.plane_contents.T, 0)
        whole.pcolormesh(x, y, contents, cmap="Blues", norm=LogNorm(), rasterized=True)
        levels = np.quantile(contents.compressed(), 0.9) * np.array([0.01, 0.1, 0.5])
        middles = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
        whole.contour(*middles, found.plane_expected.T, levels, colors=COLOURS[1], linewidths=0.6)
        whole.set(title="all $b$", xlabel=LABELS[0], ylabel=LABELS[1])
        for axes, b in zip(parts, (1, 7), strict=True):
            _at_b(axes, study, b)
            m, pt, s11, s12, s22 = (np.interp(b, curves.b, curves[n]) for n in list(PARAMETERS)[1:])
            _ellipses(axes, np.array([m, pt]), np.array([[s11, s12], [s12, s22]]), color=COLOURS[1])
        _legend(figure, study, 2)
    return figure
