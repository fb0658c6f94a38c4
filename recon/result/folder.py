"""A stored result, read back from its result.json. One that was damaged or edited is refused."""

from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.run import FOREIGN, Run
from impaqmd.files.store import from_plain, read_record
from impaqmd.options import PathLike
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.quality import reference
from impaqmd.recon.result.percentiles import PercentileScale
from impaqmd.recon.result.prediction import seen_events
from impaqmd.recon.result.result import FORMAT, Result, about_fit

_LARGEST = 1e100  # No stored number is larger, so that the product of any three is finite.


def load_result(path: PathLike, *, commands: str = "reconstruct") -> Result:
    """Read the folder, or its result.json. A refusal names the `commands` that write one."""
    file = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"{file} does not exist: give the folder that impaqmd {commands} wrote")
    return read_record(file, _build, newest=FORMAT, what="a result of impaqmd reconstruct")


def _build(stored: dict[str, Any]) -> Result:
    with np.errstate(all="ignore"):
        result = _with_sample(from_plain(stored, Result))
        if not all(_consistency_checks(result)):
            raise ValueError("its parts do not fit together")
        result = _with_ranking(result)
    result.summary(), result.statements(), about_fit(result)  # They read all that a report would.
    return result


def _with_sample(result: Result) -> Result:
    """An early result lacks `seen`, and draws it from its picture of the observables."""
    if result.seen is not None or not result.is_usable():
        return result
    shown = result.diagnostics
    outward = -1 if shown.edges[0] > shown.edges[-1] else 1
    edges, contents = [shown.edges[::outward]], shown.contents[::outward]
    if not (shown.plane_x is None or shown.plane_y is None or shown.plane_contents is None):
        edges, contents = [shown.plane_x, shown.plane_y], shown.plane_contents
    cells = np.arange(contents.size)[::outward]
    chosen, weight = reference.choose_evenly_in_b(contents.ravel()[cells])
    bins = np.unravel_index(cells[chosen], contents.shape)
    columns = reference.spread_within_bins(edges, bins, result.kernel.integer)
    origin = reference.origin_of(FOREIGN, reference.SAMPLE_SIZE)
    return replace(result, seen=reference.rounded_sample(columns, weight, edges, origin))


def _with_ranking(result: Result) -> Result:
    """An early result lacks `ranking`, and gets it from its spectrum and its sample."""
    if result.ranking is not None or result.seen is None or not result.is_usable():
        return result
    scale = PercentileScale(result, np.divide)  # The weights that these results always had.
    shown, weights = result.diagnostics, result.seen.weight
    ranking = scale.ranking_of_bins(shown.edges, shown.contents, seen_events(result), weights)
    return replace(result, ranking=ranking)


def _consistency_checks(result: Result) -> Iterator[Any]:
    """What must hold for `predict` and `reweight` to give numbers."""
    kernel, rule, size = result.kernel, result.classifier, len(result.observables)
    yield len(kernel.names) == len(kernel.integer) == size and len(kernel.mean) > 1
    yield len(kernel.regressions) == size * (size + 3) // 2
    if kernel.correction is not None:
        yield kernel.correction.ndim == 2 and len(kernel.correction) in (2, 1 + len(kernel.mean))
    parts = [kernel, rule, result.classes, result.seen, result.correction, result.ranking]
    yield all((np.abs(array) < _LARGEST).all() for array in _arrays(parts))
    if result.is_usable():
        yield np.isfinite(kernel.mean_centrality(kernel.mean)).all()

    b_max, blur, edge = result.geometry.b_max, result.blur, result.edge
    yield 0 < b_max < _LARGEST and 0 <= result.residual < _LARGEST
    yield all(0 <= s < 100 * b_max for s in (blur.low, blur.value, blur.high, *blur.cores))
    yield 0 <= edge.low <= edge.value <= edge.high < b_max
    yield 0 < result.normalisation.hundred_percent <= 1

    yield len(result.classes) == (0 if rule is None else len(rule))
    for item in result.classes:
        yield item.density.shape == result.b.shape
        yield item.density.min() >= 0 < item.density.max() and len(item.centroid) == size
    if rule is not None and (rule.rule == "kmeans" or rule.centres is not None):
        centres, scale = np.asarray(rule.centres), np.asarray(rule.scale)
        yield centres.shape == (len(rule), size) and scale.shape == (size,)
        yield (np.abs(centres / scale) < _LARGEST).all()

    if (seen := result.seen) is not None:
        yield seen.low.shape == seen.high.shape and 0 < len(seen.low) <= size
        yield seen.columns.shape == (*seen.low.shape, *seen.weight.shape) and seen.weight.ndim == 1
        yield seen.weight.min() >= 0 < seen.weight.sum() and seen.origin["events"] > 0
        run = Run.from_metadata(seen.origin)
        yield not run.other_conditions(run)
    if (correction := result.correction) is not None:
        yield correction.factors and len(correction.steps) == size and min(correction.steps) >= 0
        for factor in correction.factors:
            yield factor.gains.shape == factor.errors.shape == (size, *factor.points.shape)
            yield factor.gains.min() > 0 and (np.diff(factor.points) > 0).all()
    for table in _arrays(result.ranking):
        yield table.ndim == len(table) == 2 and table.size and (np.diff(table[0]) >= 0).all()


def _arrays(record: Any) -> Iterator[Array]:
    """All arrays of a record, at any depth."""
    if isinstance(record, np.ndarray):
        yield record
    elif is_dataclass(record) or isinstance(record, list):
        for part in record if isinstance(record, list) else vars(record).values():
            yield from _arrays(part)
