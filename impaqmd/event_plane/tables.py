"""The estimates of one class as the rows of four tables. docs/guides/flow.md lists the columns."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from impaqmd.event_plane.estimates import Estimates, Values
from impaqmd.event_plane.sums import BINS, REGIONS, Binning

FEWEST_PARTICLES = 20  # A bin with fewer has no row, since its error could not be trusted.


def class_tables(
    estimates: Estimates, species: Sequence[str], binning: Binning, *, with_true: bool
) -> dict[str, pd.DataFrame]:
    """The tables by their names. `with_true` adds the true plane's columns to the event plane's."""
    bins = pd.concat([_bin_edges(species, binning), _bin_flow(estimates, with_true)], axis=1)
    bins = bins[bins.particles >= FEWEST_PARTICLES]
    return {
        "flow": _summary_row(estimates, with_true),
        "rapidity": bins[bins.pt_low.isna()].drop(columns=["region", "pt_low", "pt_high"]),
        "pt": bins[bins.pt_low.notna()].drop(columns=["y0_low", "y0_high"]),
        "planes": _resolution_rows(estimates, with_true),
    }


def _with_error(name: str, values: Values, *index: Any) -> dict[str, Any]:
    return {name: values.value[index], f"{name}_error": values.error[index]}


def _bin_edges(species: Sequence[str], binning: Binning) -> pd.DataFrame:
    """A row for each cell from `BINS` on."""
    none = np.nan, np.nan
    cells = [("", *ends, *none) for ends in pairwise(binning.y_edges)]
    cells += [(region, *none, *ends) for region in REGIONS for ends in pairwise(binning.pt_edges)]
    rows = [(name, *cell) for name in species for cell in cells]
    return pd.DataFrame(
        rows, columns=["species", "region", "y0_low", "y0_high", "pt_low", "pt_high"]
    )


def _bin_flow(estimates: Estimates, with_true: bool) -> pd.DataFrame:
    """v1 and v2 in the rows of `_bin_edges`."""
    planes = {"": "true"}
    if estimates.event_plane:
        planes = {"": "event", "_raw": "raw", "_shuffled": "shuffled"}
        if with_true:
            planes["_true"] = "true"
    columns: dict[str, Any] = {"particles": estimates.counts[BINS:]}
    for suffix, plane in planes.items():
        means = estimates.about(plane, lambda w, c: c[:, BINS:] / w[:, BINS:, None])
        for n in (1, 2):
            columns |= _with_error(f"v{n}{suffix}", means, ..., n - 1)
            if plane == "event":
                columns[f"v{n}_nonflow"] = np.asarray(means.nonflow)[:, n - 1]
    return pd.DataFrame(columns)


def _summary_row(estimates: Estimates, with_true: bool) -> pd.DataFrame:
    row: dict[str, Any] = {"events": estimates.events}
    if estimates.event_plane:
        row["multiplicity_from"] = estimates.used[0].low
        row["multiplicity_to"] = estimates.used[-1].high
        row["resolved"] = estimates.resolved
        for suffix in ("", "_true") if with_true else ("",):
            resolution = estimates.resolution(true=bool(suffix))
            for n in (1, 2):
                row |= _with_error(f"resolution_{n}{suffix}", resolution, n - 1)
    for name, values in estimates.numbers("event" if estimates.event_plane else "true").items():
        row |= _with_error(name, values)
    if estimates.event_plane and with_true:
        true = estimates.numbers("true")
        for name in ("v1_slope", "v2", "px_slope"):
            row |= _with_error(f"{name}_true", true[name])
    return pd.DataFrame([row])


def _resolution_rows(estimates: Estimates, with_true: bool) -> pd.DataFrame:
    """A row for each range of multiplicity."""
    rows = []
    for part in estimates.ranges:
        row: dict[str, Any] = {
            "multiplicity_from": part.low,
            "multiplicity_to": part.high,
            "multiplicity": part.multiplicity[0],
            "events": part.events,
            "resolved": part.resolved,
        }
        for n in (1, 2):
            row |= _with_error(f"resolution_{n}", estimates.jackknife(part.resolution), n - 1)
            if with_true:
                row[f"resolution_{n}_true"] = part.true_resolution[0, n - 1]
        rows.append(row)
    return pd.DataFrame(rows)
