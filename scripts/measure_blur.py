"""Measure the blur with our generator: the laws of blur.py, and the method's own error.

Usage: python scripts/measure_blur.py

The samples take about 15 minutes of one core, and are kept and reused. The fits take 3 minutes.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

from impaqmd import style
from impaqmd.errors import ImpaqmdError
from impaqmd.progress import progress
from impaqmd.recon.response.blur import Law, traits
from impaqmd.recon.result.result import Result
from reconstruction_samples import BLUR_RUNS, FIGURES, Run, reconstruct, tables, with_blur

OBSERVABLES = (
    ("multiplicity",),
    ("pt_total",),
    ("et_light",),
    ("multiplicity", "pt_total"),
    ("multiplicity", "et_light", "z_bound"),
    ("z_bound",),
)
SKEWED = ("z_max", "z_forward")
"""Poor first observables, with long tails. They set the range for rising ones, and not the law."""
BLURS = np.arange(0, 2, 0.05)


class Case(NamedTuple):
    """One reconstruction, and how its errors depend on the blur."""

    row: dict
    errors: CubicSpline
    """Of shape (classes, 2): in mean b [fm], and in the width as a share of it."""
    unexplained: np.ndarray
    """The errors at the best blur beyond the band's other terms, as shares of the smearing."""


def measure(run: Run) -> Iterator[Case]:
    for detector, events in tables(run):
        # A beam hole hides the largest fragment, after which z_bound no longer rises with b.
        for names in (*OBSERVABLES, *zip(SKEWED)) if detector == "none" else OBSERVABLES[:4]:
            with suppress(ImpaqmdError):
                row = {"run": str(run), "detector": detector, "observables": " ".join(names)}
                yield scan(reconstruct(events, names), row | {"energy": run.energy})


def scan(result: Result, row: dict) -> Case:
    """Try every blur on one reconstruction."""
    table = result.table()
    true = table[["true_b_mean", "true_b_std"]].to_numpy()
    errors = np.array([with_blur(result, s) - true for s in BLURS])
    relative = errors / np.column_stack([np.ones(len(true)), true[:, 1]])
    best = np.square(relative).sum(axis=(1, 2)).argmin()
    explained = [
        [
            sum(max(term) ** 2 for name, term in terms.items() if name not in ("blur", "method"))
            for terms in item.band_terms.values()
        ]
        for item in result.classes
    ]
    smearing = (table.true_b_std**2 - table.sharp_b_std**2).to_numpy()[:, None]
    unexplained = np.sqrt(np.maximum(errors[best] ** 2 - explained, 0) / smearing)
    resolution, kind = traits(result.kernel, rising=result.observables[0] in result.rising)
    b_max = result.geometry.b_max
    row |= {
        "b_max": b_max,
        "kind": kind,
        "resolution": resolution * b_max,
        "best_blur": BLURS[best],
    }
    return Case(row, CubicSpline(BLURS, relative), unexplained)


def fit_law(cases: list[Case], *, with_energy: bool) -> tuple[Law, np.ndarray]:
    """The law that makes the errors least, with outliers given less weight; and its blurs."""
    table = pd.DataFrame([case.row for case in cases])
    energies = table.energy if with_energy else [None] * len(table)

    def blurs(coefficients: np.ndarray) -> np.ndarray:
        law = Law(*coefficients)
        return np.array(list(map(law, energies, table.b_max, table.resolution, table.kind)))

    def errors(coefficients: np.ndarray) -> np.ndarray:
        found = [case.errors(s) for case, s in zip(cases, blurs(coefficients), strict=True)]
        return np.array(found)[~table.observables.isin(SKEWED)].ravel()

    found = least_squares(errors, [0.3, 0.3, 0.5, 0.1, 0.1], loss="soft_l1", f_scale=0.1).x
    s = blurs(found)
    excess = (table.best_blur**2 - s**2) / (s**2 + table.resolution**2)
    rising = table.kind == "rising"
    ups = (excess[part].quantile(0.975) for part in (~rising, rising))
    return Law(*found, -excess.quantile(0.025), *ups), s


def draw(table: pd.DataFrame) -> Figure:
    with style.styled(style.PAGE, 2.7) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        alone = table[(table.observables == "multiplicity") & (table.detector == "none")]
        for k, (system, rows) in enumerate(alone.groupby(alone.run.str.split().str[0], sort=False)):
            left.plot(
                rows.energy,
                rows.best_blur,
                style.MARKERS[k],
                color=style.colour(k),
                ms=4,
                label=system,
            )
            left.plot(rows.energy, rows.default_blur, color=style.colour(k), linewidth=0.8)
        left.set(xscale="log", xlabel="beam energy [MeV/u]", ylabel="best blur [fm]")
        left.minorticks_off()
        left.set_xticks(ticks := [30, 50, 100, 200, 500], map(str, ticks))
        left.set_title("multiplicity alone; lines: the default", loc="left")
        for marker, (kind, rows) in zip(style.MARKERS, table.groupby("kind"), strict=False):
            right.plot(rows.default_blur, rows.best_blur, marker, alpha=0.7, label=kind)
        right.axline((0, 0), slope=1, color=style.GREY, linewidth=0.6)
        right.set_xlabel("default blur [fm]")
        right.set_title("all cases, by the first observable's kind", loc="left")
        left.legend()
        right.legend()
    return figure


def main() -> None:
    cases = []
    with progress("Blur", len(BLUR_RUNS), unit="runs") as advance:
        for run in BLUR_RUNS:
            cases += measure(run)
            advance(1)
    (known, blurs), (unknown, _) = (fit_law(cases, with_energy=given) for given in (True, False))
    table = pd.DataFrame([case.row for case in cases]).assign(default_blur=blurs)
    laws = pd.DataFrame([known, unknown], index=["with energy", "without energy"])
    left = np.concatenate([case.unexplained for case in cases])
    method = pd.DataFrame([np.quantile(left, 0.95, axis=0)], columns=["mean", "width"])
    FIGURES.mkdir(parents=True, exist_ok=True)
    table.to_csv(FIGURES / "blur.csv", index=False, float_format="%.3g")
    laws.to_csv(FIGURES / "blur_laws.csv", float_format="%.2f")
    method.to_csv(FIGURES / "method_error.csv", index=False, float_format="%.2f")
    style.save(draw(table), FIGURES / "blur.png")
    print(f"{len(cases)} fits\n{laws.round(2)}\nThe method's own error:\n{method.round(2)}")


if __name__ == "__main__":
    main()
