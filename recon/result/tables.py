"""A result's numbers, as the tables that every export holds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from impaqmd.quantities import DataTable, Quantity, rows_of
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.result.record import Reconstruction


def observable(result: Reconstruction, values: Array, k: int = 0, words: str = "") -> Quantity:
    """Values of the k-th observable, after any correction."""
    name, words = result.observables[k], f"(corrected) {words}" if result.correction else words
    return Quantity(name, values, words.strip(), unit=result.units[k], column=name)


def classes(result: Reconstruction) -> DataTable:
    """The table of classes, whose cuts and centroids are named by the observables."""
    rule, table = result.usable_classifier(), result.class_table.data_table()
    columns = {x.name: replace(x, band_name=result.band_name) for x in table.columns}
    if cut := columns.get("cut"):
        named = observable(result, cut.values, words="up to" if rule.rising else "down to")
        columns["cut"] = replace(named, name="cut", digits=cut.digits)
    for k, name in enumerate(f"centroid_{x}" for x in result.observables):
        mean = observable(result, columns[name].values, k, "mean")
        columns[name] = replace(mean, name=name, digits=3, in_paper=cut is None)
    system = f" of {result.glauber.system}" if result.glauber else ""
    text = f"Centrality classes{system}. {result.normalisation.statement}"
    return replace(table, description=text, columns=list(columns.values()))


def data_tables(result: Reconstruction) -> Iterator[DataTable]:
    """The classes, their distributions of b, the spectrum, and what gives an event its place."""
    yield classes(result)

    columns, unit = [], f"1/{result.b_unit}"
    for k, item in enumerate(result.classes):
        density, band = ((x[..., 1:] + x[..., :-1]) / 2 for x in (item.density, item.density_range))
        curve = Quantity(f"class_{k}", density, item.name, "dP/db", unit)
        columns.append(replace(curve, band=band, band_name="envelope"))
    text = "Each class's distribution of b. Its band is the envelope of the acceptable fits."
    b = Quantity("b", result.b, symbol="b", unit=result.b_unit)
    yield DataTable("b", text, b, columns, in_paper=False)

    shown = result.diagnostics
    step = -1 if shown.edges[0] > shown.edges[-1] else 1
    counts, errors, fit = (x[::step] for x in (shown.contents, shown.errors, shown.expected))
    width, per = np.abs(np.diff(shown.edges[::step])), "per unit of the observable"
    columns = [
        Quantity("counts", counts, "events in the bin", errors={"stat": errors}),
        Quantity("data", counts / width, f"events {per}", errors={"stat": errors / width}),
        Quantity("fit", fit / width, f"fitted events {per}"),
    ]
    text, edges = "The spectrum of the first observable, and its fit.", shown.edges[::step]
    yield DataTable("spectrum", text, observable(result, edges), columns, in_paper=False)

    assert result.ranking is not None
    x, percent = result.ranking.percentiles
    text = "The share of all collisions on the central side of the first observable."
    columns = [Quantity("percentile", percent, "centrality", unit="%")]
    yield DataTable("percentiles", text, observable(result, x), columns, in_paper=False)
    if result.ranking.weights is not None:
        x, weight = result.ranking.weights
        text = "The weight that makes up for the events that the trigger lost."
        uncorrected = replace(observable(result, x), words="")
        columns = [Quantity("weight", weight, "trigger weight")]
        yield DataTable("trigger_weights", text, uncorrected, columns, in_paper=False)
    for k, factor in enumerate(result.correction.factors if result.correction else ()):
        columns = [
            Quantity(f"gain_{name}", factor.gains[j], f"gain of {name}", errors={"stat": error})
            for j, (name, error) in enumerate(zip(result.observables, factor.errors, strict=True))
        ]
        text = f"The gains against {factor.column}, by which the observables are divided."
        axis = Quantity(factor.column, factor.points, column=factor.column)
        yield DataTable(f"gains_{k}", text, axis, columns, in_paper=False)


def efficiency_rows(result: Reconstruction) -> list[dict[str, float]]:
    """After a Glauber fit: the trigger's efficiency against the observable, with a 95% range.

    The range is that of the number of collisions beyond the threshold, which the anchor sets. It
    opens from nothing at the threshold, and has its full size halfway to 100%.
    """
    ranking, scale = result.ranking, result.normalisation
    if result.method != "glauber" or ranking is None or ranking.weights is None:
        return []
    (x, weights), anchor = ranking.weights, scale.anchor
    anchors = anchor * (1 + Z95 * (scale.anchor_error or 0) * np.array([0, -1, 1]))
    odds = anchors / np.maximum(1 - anchors, 0.01)
    depth = 2 * (np.interp(x, *ranking.percentiles) / 100 - anchor) / max(1 - anchor, 0.01)
    efficiencies = (odds[:, None] / odds[0]) ** depth.clip(0) / weights.clip(1e-5)
    efficiency, low, high = efficiencies.clip(max=efficiencies[0].clip(1))
    return rows_of(observable=x, efficiency=efficiency, low=low, high=high)
