"""The result folder: result.json, classes.csv, a b table for each class, figures and report.html.

result.json holds the whole result, and is all that `load` reads: see docs/reference/formats.md.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.output import PathLike
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.stored import read_record, write_b_table, write_rows
from impaqmd.recon.fit.diagnostics import Diagnostics
from impaqmd.recon.fit.verdict import CONVERGED
from impaqmd.recon.quality.reference import other_origin
from impaqmd.recon.result.findings import CentralityClass, Findings
from impaqmd.recon.result.fitted import of_diagnostics, stored_ranking
from impaqmd.recon.result.summary import as_text, class_rows, efficiency_rows
from impaqmd.version import __version__

if TYPE_CHECKING:
    from impaqmd.report import Section

FORMAT = 2
Kind = TypeVar("Kind", bound=Findings)
_LARGEST = 1e100
_NUMBER_LIST = re.compile(r"\[\n[-+\d\s.,enul]*\]")


def write_result(result: Findings, folder: Path, sections: Sequence["Section"] = ()) -> None:
    """Write all of a result's files into an existing folder."""
    from impaqmd.recon.correct.show import CAPTION, draw_gains, gain_rows
    from impaqmd.recon.result.report import images, report
    from impaqmd.style import png

    stored: dict[str, Any] = {"format": FORMAT, "kind": "reconstruction", "version": __version__}
    stored |= {"b_unit": result.b_unit} | _plain(result)
    length = "b_fm" if result.b_unit == "fm" else "b_over_b_max"
    for k, item in enumerate(result.classes):
        stored["classes"][k] = {"table": f"class_{k}.csv"} | stored["classes"][k]
        write_b_table(folder / f"class_{k}.csv", result.b, item.density, length)
    if rows := class_rows(result):
        write_rows(folder / "classes.csv", rows)
    if rows := efficiency_rows(result):
        write_rows(folder / "efficiency.csv", rows)
    text = json.dumps(stored, indent=1, allow_nan=False)
    text = _NUMBER_LIST.sub(lambda found: "".join(found[0].split()), text)
    (folder / "result.json").write_text(text + "\n", encoding="utf-8")
    drawn = images(result)
    if result.correction:
        drawn["corrections"] = png(draw_gains(result.correction, result.observables))
        (shown,) = result.correction.summary()
        sections = [replace(shown, text=[CAPTION], figure=drawn["corrections"]), *sections]
        write_rows(folder / "corrections.csv", gain_rows(result.correction, result.observables))
    if result.provenance:
        sections = [*sections, result.provenance.section()]
    for name, image in drawn.items():
        (folder / f"{name}.png").write_bytes(image)
    (folder / "report.html").write_text(report(result, drawn, sections), encoding="utf-8")


def place_for_refused(folder: Path) -> Path:
    """`folder`, or the one beside it if a refused fit would cost a result there."""
    with suppress(ValueError, LookupError, TypeError):  # What we cannot read may yet be usable.
        file = folder / "result.json"
        if not file.is_file() or json.loads(file.read_bytes())["status"] != CONVERGED:
            return folder
    named = folder.resolve() if folder.name in ("", "..") else folder
    return place_for_refused(named.with_name(f"{named.name}-refused"))


def load_result(path: PathLike, kind: type[Kind], commands: str = "reconstruct") -> Kind:
    """Read the folder, or its result.json, as a `kind`. A refusal names the `commands`."""
    file = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"{file} does not exist: give the folder that impaqmd {commands} wrote")
    return read_record(file, FORMAT, "a result of impaqmd reconstruct", lambda x: _result(x, kind))


def _result(stored: dict[str, Any], kind: type[Kind]) -> Kind:
    """Keys that it does not know are passed over, and values that cannot be are refused."""
    from cattrs import Converter, cols
    from cattrs.errors import CattrsError

    converter = Converter(detailed_validation=False)
    converter.register_structure_hook_factory(cols.is_sequence, cols.list_structure_factory)
    converter.register_structure_hook_func(lambda x: x == Array, lambda x, _: np.array([*x], float))
    converter.register_structure_hook(float, lambda value, _: float(np.asarray_chkfinite(value)))
    try:
        result = converter.structure(stored, kind)
    except CattrsError as error:
        raise ValueError(error) from None
    with np.errstate(all="ignore"):
        if result.seen is None and result.status == CONVERGED:
            result = replace(result, seen=of_diagnostics(result.diagnostics, result.kernel.integer))
        if not all(_soundness(result)):
            raise ValueError("its parts do not fit together")
        if result.ranking is None and result.status == CONVERGED:
            result = replace(result, ranking=stored_ranking(result))
    as_text(result)  # It reads all that a report would.
    return result


def _soundness(result: Findings) -> Iterator[Any]:
    """What must hold for `predict` and `reweight` to give numbers."""
    kernel, rule, size = result.kernel, result.classifier, len(result.observables)
    yield len(kernel.names) == len(kernel.integer) == size and len(kernel.mean) > 1
    yield len(kernel.local) == size * (size + 3) // 2
    b_max, blur, edge = result.geometry.b_max, result.blur, result.edge
    yield 0 < b_max < _LARGEST and 0 <= result.residual < _LARGEST
    yield all(0 <= s < 100 * b_max for s in (blur.low, blur.value, blur.high, *blur.cores))
    yield 0 <= edge.low <= edge.value <= edge.high < b_max
    yield 0 < result.normalisation.hundred_percent <= 1
    tables = [kernel.local, kernel.covariance, *(item.density for item in result.classes)]
    if kernel.correction is not None:
        yield kernel.correction.shape[:-1] in ((2,), (1 + len(kernel.mean),))
        tables.append(kernel.correction)
    if (seen := result.seen) is not None:
        yield seen.low.shape == seen.high.shape and 0 < len(seen.low) <= size
        yield seen.columns.shape == (*seen.low.shape, *seen.weight.shape) and seen.weight.ndim == 1
        yield seen.weight.min() >= 0 < seen.weight.sum() and seen.origin["events"] > 0
        yield other_origin(seen.origin, seen.origin) is None
        tables += [seen.columns, seen.weight, seen.low, seen.high]
    if (correction := result.correction) is not None:
        yield correction.factors and len(correction.steps) == size and min(correction.steps) >= 0
        for factor in correction.factors:
            yield factor.gains.shape == factor.errors.shape == (size, *factor.points.shape)
            yield factor.gains.min() > 0 and (np.diff(factor.points) > 0).all()
            tables += [factor.points, factor.gains, factor.errors]
    for table in vars(result.ranking).values() if result.ranking else ():
        if table is not None:
            yield table.ndim == len(table) == 2 and table.size and (np.diff(table[0]) >= 0).all()
            tables.append(table)
    yield len(result.classes) == (0 if rule is None else len(rule))
    if rule is not None and (rule.rule == "kmeans" or rule.centres is not None):
        centres, scale = np.asarray(rule.centres), np.asarray(rule.scale)
        yield centres.shape == (len(rule), size) and scale.shape == (size,)
        tables.append(centres / scale)
    yield all((np.abs(table) < _LARGEST).all() for table in tables)
    if result.status == CONVERGED:
        yield np.isfinite(kernel.mean_centrality(kernel.mean)).all()
    for item in result.classes:
        yield item.density.shape == result.b.shape and item.density.min() >= 0 < item.density.max()


def _plain(value: Any, *, drawn: bool = False) -> Any:
    """What JSON can hold: NaN becomes null, and arrays that are only `drawn` keep 7 digits."""
    if is_dataclass(value):
        drawn = isinstance(value, CentralityClass | Diagnostics)
        items = [(field, getattr(value, field.name)) for field in fields(value)]
        return {
            field.name: _plain(item, drawn=drawn)
            for field, item in items
            if not (drawn and item is None and field.default is None)
        }
    if isinstance(value, np.ndarray):
        return np.ma.masked_invalid(
            np.char.mod("%.7g", value).astype(float) if drawn else value
        ).tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
