"""The one look of all our figures: legible at a journal's column width, and colour-blind-safe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from impaqmd.errors import InputError

COLUMN = 3.4  # The width of a journal's column [inch].
PAGE = 7.0  # The width of its page [inch].
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""From the palette of Okabe and Ito."""
MARKERS = ("o", "s", "^", "D", "v")
GREY = "#777777"
Ax = Axes | Sequence[Axes] | None
"""What a plot takes as `ax`: the user's axes, one for each panel, or nothing for a new figure."""

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 2.5,
    "lines.markeredgewidth": 0.6,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "image.cmap": "cividis",
    "figure.dpi": 130,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
}


@contextmanager
def styled(width: float = COLUMN, height: float = 2.6) -> Iterator[Figure]:
    """A new figure [inch] to draw in the block. It touches neither pyplot nor the user's settings.

    Example:
        with styled(PAGE, 2.6) as figure:
            left, right = figure.subplots(1, 2)
            left.plot(b, density)
        save(figure, "density.png")
    """
    with mpl.rc_context(_SETTINGS):
        yield _Figure(figsize=(width, height), layout="constrained")


@contextmanager
def panels(ax: Ax, count: int = 1, columns: int = 2) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure and `count` axes to draw in the block: the user's `ax`, or those of a new figure.

    A new figure has our look, with at most `columns` panels in a row. The user's keeps its own.
    """
    if ax is not None:
        given = list(np.ravel(np.asarray(ax, dtype=object)))
        if len(given) != count or not all(isinstance(axes, Axes) for axes in given):
            raise InputError(f"this plot has {count} panels: give ax that many Matplotlib axes")
        yield cast(Figure, given[0].get_figure()), given
        return
    columns = min(columns, count)
    rows = -(-count // columns)
    with styled(COLUMN if columns == 1 else PAGE, 2.6 * rows) as figure:
        yield figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def save(figure: Figure, path: str | Path | BytesIO) -> None:
    """Write a figure in the format of its suffix, or as PNG into memory."""
    with mpl.rc_context(_SETTINGS):
        figure.savefig(path)


def png(figure: Figure) -> bytes:
    """A figure as the content of a PNG file."""
    save(figure, image := BytesIO())
    return image.getvalue()


def colour(k: int, count: int = len(COLOURS)) -> str:
    """The colour of the k-th of `count` curves. More than our palette holds run along a scale."""
    if count <= len(COLOURS):
        return COLOURS[k % len(COLOURS)]
    return to_hex(mpl.colormaps["turbo"](0.03 + 0.94 * k / (count - 1)))


def literal(text: str) -> str:
    """A user's text as a label, so that Matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


class _Figure(Figure):
    """A notebook shows it even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return png(self)
