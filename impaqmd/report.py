"""What a user holds prints as a table, and a report also saves itself as a folder.

The folder has a CSV file for each table, an image for each figure, and report.html, which needs
no other file.
"""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from impaqmd.version import __version__

if TYPE_CHECKING:
    import pandas as pd
    from jinja2 import Template
    from matplotlib.figure import Figure

    from impaqmd.options import PathLike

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
        return _template().render(whole=False, sections=sections, images=_draw(sections))


class Report(Printable):
    """What a command found. A subclass lists its `sections`, with their figures, and `tables`."""

    def heading(self) -> Section:
        """The title of report.html, and as its text the paragraphs that stand out under it."""
        raise NotImplementedError

    def sections(self) -> Sequence[Section]:
        """The parts of report.html."""
        raise NotImplementedError

    def tables(self) -> Mapping[str, "Rows | pd.DataFrame"]:
        """The CSV files, by their names without the suffix. An empty table is not written."""
        return {}

    def is_usable(self) -> bool:
        """Whether its numbers can be used. If not, report.html has its heading in red."""
        return True

    def save(
        self, folder: "PathLike", *, overwrite: bool = False, sections: Sequence[Section] = ()
    ) -> Path:
        """Write a folder of tables, figures and report.html, which ends in any more `sections`."""
        from impaqmd.files.output import new_folder

        with new_folder(folder, overwrite=overwrite) as draft:
            self.write(draft, sections=sections)
        return Path(folder)

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        """As `save`, into a folder that the caller has made and looks after."""
        from impaqmd.files.store import write_rows

        for name, table in self.tables().items():
            if not isinstance(table, Sequence):
                table.to_csv(folder / f"{name}.csv", index=False, float_format="%.6g")
            elif table:
                write_rows(folder / f"{name}.csv", table)
        sections = [*self.sections(), *sections]
        images = _draw(sections)
        for name, image in images.items():
            (folder / f"{name}.png").write_bytes(image)
        heading = self.heading()
        html = _template().render(
            whole=True,
            title=heading.title,
            lead=heading.text,
            failed=not self.is_usable(),
            sections=sections,
            images=images,
        )
        (folder / "report.html").write_text(html, encoding="utf-8")


def plain(sections: Sequence[Section]) -> str:
    """Sections as text for a terminal, without their figures."""
    blocks: list[Sequence[str]] = []
    for section in sections:
        widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
        rows = ["  ".join(map(str.rjust, row, widths)) for row in section.table]
        head = [line for line in (section.title, *section.text) if line]
        blocks += [head, rows, section.code, section.notes]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _draw(sections: Sequence[Section]) -> dict[str, bytes]:
    """The sections' figures as PNG, by their names."""
    plots = [section.figure for section in sections if section.figure]
    if not plots:
        return {}
    from impaqmd.progress import progress
    from impaqmd.style import png

    images = {}
    with progress("Drawing", len(plots), unit="figures") as advance:
        for name, draw in plots:
            images[name] = png(draw())
            advance(1)
    return images


@cache
def _template() -> "Template":
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda image: b64encode(image).decode()
    environment.globals["version"] = __version__
    return environment.from_string((files("impaqmd") / "report.html.jinja").read_text("utf-8"))
