"""Measure the blur, the core and the edge with our generator, and the method's own error.

Usage: python scripts/measure_blur.py

The samples take about 4 minutes of one core, and are kept and reused. The fits take 1 minute.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.interpolate import CubicSpline, RegularGridInterpolator
from scipy.optimize import least_squares, minimize_scalar

from impaqmd import Geometry, style
from impaqmd.errors import ImpaqmdError
from impaqmd.progress import progress
from impaqmd.recon.classes.bands import Z95
from impaqmd.recon.response.blur import EdgeLaw, Law, Traits
from impaqmd.recon.response.geometry import nodes
from impaqmd.recon.result.result import Result
from reconstruction_samples import BLUR_RUNS, FIGURES, Run, reconstruct, tables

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
BLURS, CORES = np.linspace(0, 2, 11), np.linspace(0, 8, 9)
CHANGES = np.linspace(-1, 4, 251)
NODES = 48


class Case(NamedTuple):
    """One reconstruction, and how its errors depend on the blur and the core."""

    row: dict
    traits: Traits
    errors: RegularGridInterpolator
    """Of shape (2, classes): in mean b [fm], and in the width as a share of it."""
    result: Result


def best_edge(events: pd.DataFrame) -> float:
    """The edge [fm] under which the events' true b is likeliest."""
    b_max = events.attrs["impaqmd"]["geometry"]["b_max"]

    def cost(edge: float) -> float:
        geometry = Geometry(b_max, edge=edge)
        return -np.log(np.interp(events.b, geometry.b, geometry.prior) + 1e-5).sum()

    return minimize_scalar(cost, bounds=(0.1, 3)).x


def fit_edge(table: pd.DataFrame) -> EdgeLaw:
    """For runs of the default force, the only one whose nuclei have the measured surface."""

    def errors(coefficients: np.ndarray) -> np.ndarray:
        return list(map(EdgeLaw(*coefficients), table.energy, table.b_max)) / table.best_edge - 1

    return EdgeLaw(*least_squares(errors, [1, 0, 0]).x)


def measure(run: Run) -> Iterator[Case]:
    for detector, events in tables(run):
        if detector == "none":
            row = {"run": str(run), "energy": run.energy, "best_edge": best_edge(events)}
        # A beam hole hides the largest fragment, after which z_bound no longer rises with b.
        for names in (*OBSERVABLES, *zip(SKEWED)) if detector == "none" else OBSERVABLES[:4]:
            with suppress(ImpaqmdError):
                case = {"detector": detector, "observables": " ".join(names)}
                yield scan(reconstruct(events, names), row | case)


@cache
def powers(geometry: Geometry) -> np.ndarray:
    """For each blur and core, the matrix from an acceptance to the integrals of 1, b and b^2."""
    weights = geometry.b ** np.arange(3)[:, None] * geometry.prior
    variants = (replace(geometry, blur=s, core=core) for s, core in product(BLURS, CORES))
    found = [weights @ variant.transfer(NODES) for variant in variants]
    return np.reshape(found, (len(BLURS), len(CORES), 3, NODES))


def scan(result: Result, row: dict) -> Case:
    """Try every blur and core on one reconstruction."""
    true = result.table()[["true_b_mean", "true_b_std"]].to_numpy().T
    acceptances = np.array([item.acceptance for item in result.classes]).T
    acceptances = CubicSpline(nodes(len(acceptances)), acceptances)(nodes(NODES))
    b_max, edge = result.geometry.b_max, result.geometry.edge
    total, first, second = np.moveaxis(powers(Geometry(b_max, edge=edge)) @ acceptances, 2, 0)
    mean = first / total
    errors = np.stack([mean - true[0], np.sqrt(second / total - mean**2) / true[1] - 1], axis=2)
    rising = result.observables[0] in result.rising
    kind = "rising" if rising else "count" if result.kernel.integer[0] else "sum"
    traits = Traits(row["energy"], b_max, result.kernel.resolution(0.2), kind)
    row |= {"b_max": b_max, "kind": kind, "resolution": traits.resolution * b_max}
    table = RegularGridInterpolator((BLURS, CORES), errors, bounds_error=False, fill_value=None)
    return Case(row, traits, table, result)


def fit_law(cases: list[Case], *, with_energy: bool) -> tuple[Law, np.ndarray]:
    """The law that makes the errors least, with outliers given less weight.

    Also gives each case's best change from it, whose spread is the law's range.
    """
    if not with_energy:
        cases = [case._replace(traits=case.traits._replace(energy=None)) for case in cases]
    sound = [case for case in cases if case.row["observables"] not in SKEWED]

    def errors(coefficients: np.ndarray) -> np.ndarray:
        return np.ravel([case.errors(Law(*coefficients)(case.traits)) for case in sound])

    start = [0.1, 0.6, 0.3, 0.1, 0.1, 0.5, 1.5, 0.8]
    # More nucleons blur less. An offset over 0.6 leaves no blur, and so no slope to follow.
    limits = {"power": (0, np.inf), "rising_offset": (0, 0.6)}
    bounds = np.transpose([limits.get(name, (-np.inf, np.inf)) for name in Law._fields[:8]])
    fit = least_squares(errors, start, bounds=bounds, loss="soft_l1", f_scale=0.15)
    found = fit.x.round(2)
    if not with_energy:  # x is r, so the core's two slopes are one.
        found[-2:] = found[-2:].sum(), 0
    tried = (case.errors(Law(*found)(case.traits, CHANGES).T) for case in cases)
    best = np.array([CHANGES[np.square(each).sum(axis=(1, 2)).argmin()] for each in tried])
    rising = np.array([case.traits.kind == "rising" for case in cases])
    error = Z95 * np.ptp(np.quantile(best[~rising], [0.16, 0.84])) / 2
    return Law(*found, error, np.quantile(best[rising], 0.9)), best


def unexplained(case: Case, law: Law) -> np.ndarray:
    """Each class's error in mean b beyond its band's other terms, as a share of its smearing."""
    table = case.result.table()
    terms = (item.band_terms["b_mean"].items() for item in case.result.classes)
    explained = [sum(max(x) ** 2 for k, x in each if k not in ("blur", "method")) for each in terms]
    errors, *ends = case.errors(law(case.traits, np.array([0, -law.error, law.error])).T)[:, 0]
    toward_truth = np.max([-np.sign(errors) * (end - errors) for end in ends], axis=0).clip(0)
    smearing = (table.true_b_std**2 - table.sharp_b_std**2).to_numpy()
    return np.sqrt(np.maximum(errors**2 - explained - toward_truth**2, 0) / smearing)


def draw(table: pd.DataFrame) -> Figure:
    alone = table[(table.observables == "multiplicity") & (table.detector == "none")]
    systems = alone.groupby(alone.run.str.split().str[0], sort=False)
    with style.styled(style.PAGE, 2.7) as figure:
        for axes, name in zip(figure.subplots(1, 3), ("blur", "core", "edge"), strict=True):
            for k, (system, rows) in enumerate(systems):
                marker, colour = style.MARKERS[k % len(style.MARKERS)], style.colour(k)
                axes.plot(rows.energy, rows[f"best_{name}"], marker, c=colour, ms=4, label=system)
                axes.plot(rows.energy, rows[f"default_{name}"], c=colour, linewidth=0.8)
            axes.set(xscale="log", xlabel="beam energy [MeV/u]", ylabel=f"{name} [fm]")
            axes.set_ylim(0)
            axes.minorticks_off()
            axes.set_xticks(ticks := [30, 50, 100, 200, 400], map(str, ticks))
        axes.legend(loc="lower right")
    return figure


def main() -> None:
    cases = []
    with progress("Blur", len(BLUR_RUNS), unit="runs") as advance:
        for run in BLUR_RUNS:
            cases += measure(run)
            advance(1)
    (law, changes), (without, _) = (fit_law(cases, with_energy=given) for given in (True, False))
    table = pd.DataFrame([case.row for case in cases])
    edge = fit_edge(table[table.run.str.endswith("stiff")].drop_duplicates("run"))
    best = [law(case.traits, change) for case, change in zip(cases, changes, strict=True)]
    table[["best_blur", "best_core"]] = best
    table[["default_blur", "default_core"]] = [law(case.traits) for case in cases]
    table["default_edge"] = list(map(edge, table.energy, table.b_max))
    left = [unexplained(case, law) for case in cases if case.row["observables"] not in SKEWED]
    method = np.quantile(np.concatenate(left), 0.95)
    FIGURES.mkdir(parents=True, exist_ok=True)
    table.to_csv(FIGURES / "blur.csv", index=False, float_format="%.3g")
    style.save(draw(table), FIGURES / "blur.png")
    print(f"{len(cases)} fits")
    for name, found in {
        "blur_laws": pd.DataFrame([law, without], index=["with energy", "without energy"]),
        "edge_law": pd.DataFrame([edge], index=["edge"]),
        "method_error": pd.DataFrame([method], index=["error"], columns=["mean"]),
    }.items():
        found.to_csv(FIGURES / f"{name}.csv", float_format="%.2f")
        print(found.round(2).to_string())


if __name__ == "__main__":
    main()
