"""Measure the blur, the core and the edge with our generator, and the method's own error.

Usage: python scripts/measure_blur.py

The samples take about 8 minutes of one core, and are kept and reused. The fits take 4 minutes.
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
from scipy.optimize import least_squares

from impaqmd import Geometry, style
from impaqmd.errors import ImpaqmdError
from impaqmd.progress import progress
from impaqmd.recon.classes.bands import Z95
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.kernel.blur import MOST_RESOLUTION, EdgeLaw, Law, Traits
from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.result.result import Result
from reconstruction_samples import (
    ALONE,
    BLUR_RUNS,
    FIGURES,
    HITS,
    OWN_FORCES,
    PAIRS,
    TRIPLES,
    Run,
    reconstruct,
    tables,
    traits_of,
)

SKEWED = ("z_max", "z_forward")
"""Poor first observables, with long tails. They set the range for rising ones, and not the law."""
OBSERVABLES = {
    # A beam hole hides the largest fragment, after which z_bound no longer rises with b.
    "none": (*ALONE, *PAIRS, *TRIPLES, *zip(("z_bound", *SKEWED))),
    "wall and ball": (*ALONE, *PAIRS),
    "microball": HITS,
}
BLURS, CORES = np.linspace(0, 1.8, 10), np.linspace(0, 10, 11)
CHANGES = np.linspace(-1, 4, 251)
NODES, QUANTITIES = 48, ("b_mean", "b_std")


class Case(NamedTuple):
    """One reconstruction, and how its errors depend on the blur, the core and the edge."""

    row: dict
    traits: Traits
    by_blur: RegularGridInterpolator
    """Of shape (2, classes): in mean b [fm], and in the width as a share of it."""
    by_edge: np.ndarray
    """Their change for each fm by which the edge is wider than `edge`."""
    edge: float
    classes: pd.DataFrame
    other_terms: np.ndarray
    """Of shape (2: down and up, 2, classes): the squared bands, less the blur and the method."""

    def errors(self, lengths: np.ndarray, edge: EdgeLaw) -> np.ndarray:
        """With the blur and the core along the first axis of `lengths`."""
        wider = edge(self.traits.energy) - self.edge
        return self.by_blur(lengths.T) + wider * self.by_edge


def measure(run: Run) -> Iterator[Case]:
    for detector, events in tables(run):
        for names in OBSERVABLES[detector]:
            with suppress(ImpaqmdError):
                result = reconstruct(events, names)
                if len(result.observables) == len(names):
                    yield scan(result, run, detector)


@cache
def powers(geometry: Geometry) -> np.ndarray:
    """For each blur and core, the matrix from an acceptance to the integrals of 1, b and b^2."""
    weights = geometry.b ** np.arange(3)[:, None] * geometry.prior
    variants = (replace(geometry, blur=s, core=core) for s, core in product(BLURS, CORES))
    found = [weights @ variant.transfer(NODES) for variant in variants]
    return np.reshape(found, (len(BLURS), len(CORES), 3, NODES))


def scan(result: Result, run: Run, detector: str) -> Case:
    """Try every blur and core on one reconstruction."""
    true, geometry = result.table()[["true_b_mean", "true_b_std"]].to_numpy().T, result.geometry
    acceptances = np.array([item.acceptance for item in result.classes]).T
    acceptances = CubicSpline(nodes(len(acceptances)), acceptances)(nodes(NODES))
    b_max, edge = geometry.b_max, geometry.edge
    total, first, second = np.moveaxis(powers(Geometry(b_max, edge=edge)) @ acceptances, 2, 0)
    mean = first / total
    errors = np.stack([mean - true[0], np.sqrt(second / total - mean**2) / true[1] - 1], axis=2)
    by_blur = RegularGridInterpolator((BLURS, CORES), errors, bounds_error=False, fill_value=None)
    low, high = (moments(replace(geometry, edge=edge + x), acceptances.T) for x in (-0.1, 0.1))
    traits = traits_of(result, run)
    row = run.row() | {"detector": detector, "observables": " ".join(result.observables)}
    row |= traits._asdict() | {"resolution": traits.resolution * b_max}
    bands = [
        [x.band(q).without("blur", "method").errors for x in result.classes] for q in QUANTITIES
    ]
    by_edge, other_terms = (high - low) / 0.2 / true ** [[0], [1]], np.moveaxis(bands, 2, 0) ** 2
    return Case(row, traits, by_blur, by_edge, edge, result.table(), other_terms)


def fit_law(cases: list[Case]) -> tuple[Law, EdgeLaw]:
    """The laws that make the errors least.

    Our own forces give nuclei a softer surface than the published ones. Each kind is fitted with an
    edge of its own, and the law's lies halfway between them. The range of the blur is the spread of
    the changes from its law that would be best for each case.
    """
    sound = [case for case in cases if case.row["observables"] not in SKEWED]
    # A wide kernel leaves larger errors under any law, and must not outweigh the sharp ones.
    resolutions = [min(case.row["resolution"], MOST_RESOLUTION) for case in sound]
    scatter = np.array([[np.hypot(resolution, 0.4)] for resolution in resolutions])

    def errors(case: Case, x: np.ndarray, change: np.ndarray | float = 0.0) -> np.ndarray:
        edge = EdgeLaw(x[9] if case.row["force"] in OWN_FORCES else x[10], x[11])
        return case.errors(Law(*x[:9])(case.traits, change), edge)

    def misfit(x: np.ndarray) -> np.ndarray:
        return np.ravel([errors(case, x).ravel() for case in sound] / scatter)

    start = [0.25, 0.4, 0.15, 0.4, -1.5, 4, 0.5, 0.6, 0.3, 1.1, 0.8, 0.1]
    # An offset over 0.6 leaves no blur, and so no slope to follow.
    most = np.where(np.arange(len(start)) == Law._fields.index("rising_offset"), 0.6, np.inf)
    x = least_squares(misfit, start, bounds=(-np.inf, most), ftol=1e-4).x.round(2)
    law, edge = Law(*x[:9]), EdgeLaw(x[9:11].mean().round(2), x[11])
    tried = (errors(case, x, CHANGES) for case in cases)
    best = np.array([CHANGES[np.square(each).sum(axis=(1, 2)).argmin()] for each in tried])
    rising = np.array([case.traits.kind == "rising" for case in cases])
    error = Z95 * np.ptp(np.quantile(best[~rising], [0.16, 0.84])) / 2
    return law._replace(error=error, rising_up=np.quantile(best[rising], 0.9)), edge


def unexplained(case: Case, law: Law, edge: EdgeLaw) -> np.ndarray:
    """Each class's errors in mean b and width beyond the other terms, as shares of its smearing."""
    table = case.classes
    found = case.errors(law.with_ranges(case.traits), edge)
    errors, *ends = found * table.true_b_std.to_numpy() ** [[0], [1]]
    explained = np.max([-np.sign(errors) * (end - errors) for end in ends], axis=0).clip(0) ** 2
    explained += np.where(errors < 0, case.other_terms[1], case.other_terms[0])
    smearing = (table.true_b_std**2 - table.sharp_b_std**2).to_numpy().clip(1e-6)
    return np.sqrt(np.maximum(errors**2 - explained, 0) / smearing)


def beside_best(case: Case, law: Law, edge: EdgeLaw) -> dict:
    """A case's row, with the laws' lengths, and those that would have been best for it alone."""
    default = *law(case.traits), edge(case.traits.energy)

    def errors(x: np.ndarray) -> np.ndarray:
        return np.ravel(case.by_blur(x[:2]) + (x[2] - case.edge) * case.by_edge)

    best = least_squares(errors, np.add(default, 0.1), bounds=(0, np.inf), ftol=1e-3).x
    names = product(("default", "best"), ("blur", "core", "edge"))
    return case.row | dict(zip(map("_".join, names), [*default, *best], strict=True))


def draw(table: pd.DataFrame) -> Figure:
    pairs = table[(table.observables == "multiplicity pt_total") & (table.detector == "none")]
    pairs = pairs.assign(symmetric=pairs.energy * pairs.symmetry)
    labels = {"energy": "beam energy", "symmetric": "symmetric energy"}
    with style.styled(style.PAGE, 2.5) as figure:
        panels = ("blur", "energy"), ("core", "symmetric"), ("edge", "energy")
        for axes, (name, x) in zip(figure.subplots(1, 3), panels, strict=True):
            for k, (decay, rows) in enumerate(pairs.groupby("decay")):
                label = "best, no decay" if decay == "none" else "best, with decay"
                axes.plot(rows[x], rows[f"best_{name}"], "^o"[k], ms=3.5, label=label)
            axes.plot(pairs[x], pairs[f"default_{name}"], "k_", ms=6, label="the law")
            axes.set(xscale="log", xlabel=f"{labels[x]} [MeV/u]", ylabel=f"{name} [fm]")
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
    law, edge = fit_law(cases)
    untold = [case._replace(traits=case.traits._replace(symmetry=None)) for case in cases]
    laws = {"with nuclei": law, "with energy": fit_law(untold)[0]}
    table = pd.DataFrame([beside_best(case, law, edge) for case in cases])
    left = [unexplained(case, law, edge) for case in cases if case.traits.kind != "rising"]
    method = np.quantile(np.hstack(left), 0.95, axis=1)
    FIGURES.mkdir(parents=True, exist_ok=True)
    table.to_csv(FIGURES / "blur.csv", index=False, float_format="%.3g")
    style.save(draw(table), FIGURES / "blur.png")
    print(f"{len(cases)} fits")
    for name, found in {
        "blur_laws": pd.DataFrame(laws.values(), index=list(laws)),
        "edge_law": pd.DataFrame([edge], index=["edge"]),
        "method_error": pd.DataFrame([method], index=["error"], columns=QUANTITIES),
    }.items():
        found.to_csv(FIGURES / f"{name}.csv", float_format="%.2f")
        print(found.round(2).to_string())


if __name__ == "__main__":
    main()
