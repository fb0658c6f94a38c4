"""What a user holds prints as a table, and a report also saves itself as a folder.

The folder has a CSV file for each table, an image for each figure, report.html, which needs no
other file, and report.json, from which `load` and `export` read the report back.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from impaqmd.errors import MISSHAPEN
from impaqmd.files.store import to_plain, write_rows
from impaqmd.labels import Labels
from impaqmd.options import Drawing, PathLike
from impaqmd.progress import note, progress
from impaqmd.quantities import DataTable
from impaqmd.version import __version__

if TYPE_CHECKING:
    import pandas as pd
    from jinja2 import Template
    from matplotlib.figure import Figure

FORMAT = 1  # Of report.json.
KINDS = {
    "StoredTables": "report",
    "Tuned": "tuning.result",
    "Compared": "recon.analysis.compare",
    "Unfolded": "recon.analysis.unfold",
    "Explanation": "recon.explain",
    "Flow": "event_plane.result",
    "Fluctuations": "sim.studies.fluctuations",
}
"""The dataclasses that are stored whole, with their modules. Any other report stores its tables."""

Rows = Sequence[Mapping[str, Any]]
"""A table as its rows, each from the columns' names to their values."""


class Plot(NamedTuple):
    """A figure that is drawn only when it is shown or saved."""

    name: str  # Of its file, without the suffix.
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Section:
    """One part of a report. All of its text is shown as it is, never read as HTML.

    Example:
        Section("Widths", ["At b = 2 fm."], [["case", "width"], ["full", "4.1"]], Plot("M", draw))
    """

    title: str
    text: Sequence[str] = ()  # Paragraphs.
    table: Sequence[Sequence[str]] = ()  # A header, then rows.
    figure: Plot | None = None
    code: Sequence[str] = ()  # Lines to copy.
    notes: Sequence[str] = ()  # Paragraphs of smaller print, at the end.


class Printable:
    """Something that prints as a short table, and as HTML in a notebook.

    A dataclass that derives from it needs `repr=False`.
    """

    def summary(self) -> Sequence[Section]:
        """What is shown, on about one screen. By default: the fields, or their shapes or keys."""
        table = [["field", "value"]]
        for name, value in vars(self).items():
            shape = getattr(value, "shape", ())
            text = ", ".join(map(str, value)) if isinstance(value, dict) else str(value)
            table.append([name, f"array of shape {shape}" if shape else text])
        return [Section(type(self).__name__, table=table)]

    def __repr__(self) -> str:
        return plain(self.summary())

    def _repr_html_(self) -> str:
        sections = self.summary()
        return _template().render(sections=sections, images=_draw(sections))


class Report(Printable):
    """What a command found. A subclass declares its `sections`, with figures, and `data_tables`."""

    label = Labels()  # It gives the title of any axis.
    figure_format = "png"

    def heading(self) -> Section:
        """The title of report.html, and as its text the paragraphs that stand out under it."""
        raise NotImplementedError

    def sections(self) -> Sequence[Section]:
        """The parts of report.html."""
        raise NotImplementedError

    def data_tables(self) -> Iterable[DataTable]:
        """Its numbers with their units and errors, which is all that `export` needs."""
        return ()

    def tables(self) -> Mapping[str, "Rows | pd.DataFrame"]:
        """The CSV files, by their names without the suffix. An empty table is not written."""
        return {table.name: table.rows() for table in self.data_tables()}

    def statements(self) -> Sequence[str]:
        """What a reader of an export must know."""
        return self.heading().text

    def about(self) -> list[str]:
        """The text of an export."""
        return [*self.statements(), f"Exported by impaqmd {__version__}."]

    def is_usable(self) -> bool:
        """Whether its numbers can be used. If not, its `status` says why, in one line."""
        return True

    def set_style(self, *, figures: str | None = None, label: Any = None) -> Self:
        """Choose the format of the figures that it saves, or add labels for its plots and exports.

        Example:
            result.set_style(figures="pdf", label={"n": "$N_{ch}$"}).save("paper")
        """
        chosen: Any = figures or self.figure_format
        vars(self)["figure_format"] = Drawing(figures=chosen).figures
        vars(self)["label"] = Labels(self.label | Labels.of(label))
        return self

    def save(
        self, folder: PathLike, *, overwrite: bool = False, sections: Sequence[Section] = ()
    ) -> Path:
        """Write a folder of tables, figures and report.html, which ends in any more `sections`.

        A refused fit never replaces a usable one. It goes beside it, to `FOLDER-refused`, and that
        path is returned.
        """
        from impaqmd.files.output import new_folder

        if overwrite and not self.is_usable():
            folder = _place_for_refused(Path(folder))
        with new_folder(folder, overwrite=overwrite) as draft:
            self.write(draft, sections=sections)
        return Path(folder)

    def check_labels(self, columns: Collection[str]) -> None:
        """Say which of these labelled `columns` no figure has drawn, and no table holds."""
        for table in self.data_tables() if columns else ():
            for quantity in (table.axis, *table.columns):
                quantity.heading(self.label)
        for column in set(columns) - self.label.used:
            note(f"--label {column} changed nothing, since no figure or table has that name.")

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        """As `save`, into a folder that the caller has made and looks after."""
        for name, table in self.tables().items():
            if not isinstance(table, Sequence):
                table.to_csv(folder / f"{name}.csv", index=False, float_format="%.6g")
            elif table:
                write_rows(folder / f"{name}.csv", table)
        stored = {"format": FORMAT, "version": __version__, "usable": self.is_usable()}
        stored["style"] = {"figures": self.figure_format, "label": self.label}
        (folder / "report.json").write_text(
            json.dumps(stored | self._content()) + "\n", encoding="utf-8"
        )

        sections = [*self.sections(), *sections]
        html = _template().render(
            whole=True,
            title=self.heading().title,
            lead=self.heading().text,
            failed=not self.is_usable(),
            sections=sections,
            images=_draw(sections, folder, self.figure_format),
        )
        (folder / "report.html").write_text(html, encoding="utf-8")

    def _content(self) -> dict[str, Any]:
        """What report.json holds of it."""
        kept: Report = self
        if type(self).__name__ not in KINDS:
            kept = StoredTables(self.heading().title, self.statements(), list(self.data_tables()))
        return {"kind": type(kept).__name__, "fields": to_plain(kept, tagged=True)}


@dataclass(frozen=True, eq=False, repr=False)
class StoredTables(Report):
    """The tables of a report that is not stored whole, such as a model's classes."""

    title: str
    text: Sequence[str]
    parts: Sequence[DataTable]

    def heading(self) -> Section:
        return Section(self.title, self.text)

    def sections(self) -> Sequence[Section]:
        return [Section("", [x.description], x.text()) for x in self.parts if x.in_paper]

    def summary(self) -> Sequence[Section]:
        return [self.heading(), *self.sections()]

    def data_tables(self) -> Iterable[DataTable]:
        return self.parts


def plain(sections: Sequence[Section]) -> str:
    """Sections as text for a terminal, without their figures."""
    blocks: list[Sequence[str]] = []
    for section in sections:
        widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
        rows = ["  ".join(map(str.rjust, row, widths)) for row in section.table]
        head = [line for line in (section.title, *section.text) if line]
        blocks += [head, rows, section.code, section.notes]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _place_for_refused(folder: Path) -> Path:
    """`folder`, or the one beside it if a refused fit would cost a report there."""
    with suppress(OSError, *MISSHAPEN):  # What we cannot read may yet be usable.
        is_empty = not (folder / "report.html").is_file()
        if is_empty or not json.loads((folder / "report.json").read_bytes())["usable"]:
            return folder
    named = folder.resolve() if folder.name in ("", "..") else folder
    return _place_for_refused(named.with_name(f"{named.name}-refused"))


def _draw(
    sections: Sequence[Section], folder: Path | None = None, suffix: str = "png"
) -> dict[str, bytes]:
    """The sections' figures as PNG, by their names. Any `folder` gets them with this `suffix`."""
    plots = [section.figure for section in sections if section.figure]
    if not plots:
        return {}
    from impaqmd.style import image

    images = {}
    with progress("Drawing", len(plots), unit="figures") as advance:
        for name, draw in plots:
            images[name] = image(figure := draw())
            if folder:
                content = images[name] if suffix == "png" else image(figure, suffix)
                (folder / f"{name}.{suffix}").write_bytes(content)
            advance(1)
    return images


@cache
def _template() -> "Template":
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda image: b64encode(image).decode()
    environment.globals["version"] = __version__
    return environment.from_string((files("impaqmd") / "report.html.jinja").read_text("utf-8"))
