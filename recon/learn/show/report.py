"""What the reports of a model, of its classes and of its explanation say."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from impaqmd.files.names import listing
from impaqmd.recon.base.stored import write_b_table, write_rows
from impaqmd.recon.learn.inputs.records import Explained, Trained
from impaqmd.recon.learn.show import figures
from impaqmd.recon.response.geometry import Distribution
from impaqmd.report import Section, fragment, page
from impaqmd.style import png


def training_statements(model: Trained) -> list[str]:
    """What the model learned from, and how well."""
    origin, held = model.domain_.origin, len(model.held_out_.b)
    settings = origin["settings"] or {}
    lines = [
        f"Model {model.kind}, trained on {origin['events']:,} events with "
        "b from {:.2f} to {:.2f} fm.".format(*model.domain_.b_range),
        f"Features: {listing(model.features_.names)}.",
        f"On the {held:,} of them that were held out, the mean absolute error is "
        "{:.3f} fm, and the root mean square error {:.3f} fm.".format(*model.errors_),
    ]
    if settings.get("energy"):
        detector = settings.get("acceptance")
        seen = f"the detector {detector['name'] or 'in model.json'}" if detector else "no detector"
        lines.insert(
            1, "{projectile}+{target} at {energy:g} MeV/u".format(**settings) + f", through {seen}."
        )
    return lines


def training_view(model: Trained) -> str:
    """For a notebook."""
    return fragment([Section("", training_statements(model), figure=png(figures.training(model)))])


def write_training_report(model: Trained, folder: Path) -> None:
    text = (
        "An estimate is the mean b of events that look alike. Near the ends of the range it is "
        "therefore pulled inwards, and a histogram of estimates is narrower than that of b."
    )
    sections = {
        "training": Section("Held-out events", [text], figure=png(figures.training(model))),
        "": Section("Settings", code=[f"{k} = {x!r}" for k, x in model.get_params().items()]),
    }
    _write(folder, "A model of the impact parameter", training_statements(model), sections)


def classes_section(classes: Any, shapes: Sequence[Distribution]) -> Section:
    table = [["class", "centrality %", "mean b [fm]", "width [fm]"]]
    for row in classes.to_dict("records"):
        span = "{percentile_from:.1f}-{percentile_to:.1f}".format(**row)
        cells = (
            "{:.2f} [{:.2f}, {:.2f}]".format(*(row[name + end] for end in ("", "_low", "_high")))
            for name in ("b_mean", "b_std")
        )
        table.append([str(row["class"]), span, *cells])
    return Section("Classes", (), table, png(figures.classes(shapes)))


def write_classes(classes: Any, shapes: Sequence[Distribution], lead: str, folder: Path) -> None:
    write_rows(folder / "classes.csv", classes.to_dict("records"))
    for k, item in enumerate(shapes):
        write_b_table(folder / f"class_{k}.csv", item.b, item.density)
    sections = {"classes": classes_section(classes, shapes)}
    _write(folder, "Impact parameter by centrality class", [lead], sections)


def importance_section(found: Explained) -> Section:
    rows = _rows(found.importance)
    cells = [[f"{x:.3f}" if isinstance(x, float) else str(x) for x in row.values()] for row in rows]
    text = (
        "A SHAP value is a feature's share of one event's estimate. Features that are correlated "
        "share the credit, so a small value does not show that a feature tells nothing."
    )
    return Section("Importance", [text], [list(rows[0]), *cells], png(figures.explanation(found)))


def write_explanation(found: Explained, folder: Path) -> None:
    write_rows(folder / "importance.csv", _rows(found.importance))
    write_rows(folder / "pearson.csv", _rows(found.pearson))
    columns = {"row": found.contributions.index, "base": [found.base] * len(found.b)}
    columns |= {f"shap_{name}": x for name, x in found.contributions.items()}
    pq.write_table(
        pa.table(columns | {"estimate": found.estimate}), folder / "contributions.parquet"
    )
    sections = {
        "importance": importance_section(found),
        "correlations": Section("Features and b", figure=png(figures.correlations(found))),
        "events": Section("Single events", figure=png(figures.events(found))),
    }
    lead = f"SHAP values of {len(found.b):,} events, from a base of {found.base:.2f} fm."
    _write(folder, "What the model has learned", [lead], sections)


def _rows(table: Any) -> list[dict[str, Any]]:
    """Those of a DataFrame, with its index first."""
    first = "feature" if "feature" not in table.columns else ""
    return [
        {first: name} | dict(zip(table.columns, row, strict=True))
        for name, *row in table.itertuples(name=None)
    ]


def _write(folder: Path, title: str, lead: list[str], sections: dict[str, Section]) -> None:
    """report.html, and each section's figure under the section's key."""
    for name, section in sections.items():
        if section.figure:
            (folder / f"{name}.png").write_bytes(section.figure)
    text = page(title, lead, list(sections.values()))
    (folder / "report.html").write_text(text, encoding="utf-8")
