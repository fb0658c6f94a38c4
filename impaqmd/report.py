"""A report as one HTML file that needs nothing else: sections of text, a table and a figure."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from impaqmd.version import __version__

if TYPE_CHECKING:
    from jinja2 import Template


@dataclass(frozen=True)
class Section:
    """One part of a report. All of its text is shown as it is, never read as HTML.

    Example:
        Section("Widths", ["At b = 2 fm."], [["case", "width"], ["full", "4.1"]], png(figure))
    """

    title: str
    text: Sequence[str] = ()
    """Paragraphs."""
    table: Sequence[Sequence[str]] = ()
    """A header, then rows."""
    figure: bytes | None = None
    """A PNG image, from `impaqmd.style.png`."""
    code: Sequence[str] = ()
    """Lines to copy."""
    notes: Sequence[str] = ()
    """Paragraphs of smaller print, at the end."""


class Report:
    """Something that a user holds. It prints as a short table, and as HTML in a notebook.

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
        return fragment(self.summary())


def plain(sections: Sequence[Section]) -> str:
    """Sections as text for a terminal, without their figures."""
    blocks: list[Sequence[str]] = []
    for section in sections:
        widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
        rows = ["  ".join(map(str.rjust, row, widths)) for row in section.table]
        head = [line for line in (section.title, *section.text) if line]
        blocks += [head, rows, section.code, section.notes]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def page(
    title: str, lead: Sequence[str], sections: Sequence[Section], *, failed: bool = False
) -> str:
    """A whole page. The paragraphs of `lead` stand out under the title, in red if `failed`."""
    return _template().render(
        whole=True, title=title, lead=lead, sections=sections, failed=failed, version=__version__
    )


def fragment(sections: Sequence[Section]) -> str:
    """Sections alone, for a notebook."""
    return _template().render(whole=False, sections=sections)


@cache
def _template() -> "Template":
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda image: b64encode(image).decode()
    return environment.from_string((files("impaqmd") / "report.html.jinja").read_text("utf-8"))
