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
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from impaqmd.errors import InputError

COLUMN = 3.4  # The width of a journal's column [inch].
PAGE = 7.0  # The width of its page [inch].
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""From the palette of Okabe and Ito."""
MARKERS = ("o", "s", "^", "D", "v")
GREY = "#777777"
_DASHES = "-", "--", ":", "-."  # They tell models apart in black and white.
_LUMA = np.array([0.30, 0.59, 0.11])  # How light red, green and blue look.
_LIGHTEST = 0.55  # A lighter line or letter is hard to see on white.
_LEFT = 0.68  # The margin of a panel [inch], for a title of two lines or numbers of six digits.
_BOTTOM = 0.42  # Likewise below it.
_TOP = 0.14  # And above it, for a power of ten.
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
    "legend.title_fontsize": 7,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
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
    "pdf.fonttype": 42,  # TrueType, since journals refuse the default, Type 3.
    "pdf.use14corefonts": False,
    "svg.fonttype": "path",
    "text.usetex": False,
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


def fix_margins(figure: Figure, right: float = 0.12, hspace: float = 0.4) -> None:
    """Lay out a new figure's panels with room for usual labels, at no cost in time.

    The `right` margin and the `hspace` between two rows are in inches.
    """
    (width, height), grid = figure.get_size_inches(), figure.axes[0].get_gridspec()
    assert grid is not None
    panel_width = (width - right) / grid.ncols - _LEFT
    panel_height = (height - _BOTTOM - _TOP + hspace) / grid.nrows - hspace
    figure.set_layout_engine(None)
    figure.subplots_adjust(_LEFT / width, _BOTTOM / height, 1 - right / width, 1 - _TOP / height)
    figure.subplots_adjust(wspace=_LEFT / panel_width, hspace=hspace / panel_height)


def save(figure: Figure, path: str | Path) -> None:
    """Write a figure in the format of its suffix."""
    Path(path).write_bytes(image(figure, Path(path).suffix[1:]))


def image(figure: Figure, suffix: str = "png") -> bytes:
    """A figure as the content of a file. PDF and SVG hold their fonts."""
    with mpl.rc_context(_SETTINGS):
        quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if suffix == "png" else {}
        figure.savefig(content := BytesIO(), format=suffix, **quick)
    return content.getvalue()


def colour(k: int, count: int = len(COLOURS)) -> str:
    """The colour of the k-th of `count` curves. More than our palette holds run along a scale."""
    if count <= len(COLOURS):
        return COLOURS[k % len(COLOURS)]
    shade = np.array(mpl.colormaps["turbo"](0.03 + 0.94 * k / (count - 1))[:3])
    return to_hex(tuple(shade * min(_LIGHTEST / (shade @ _LUMA), 1)))


def model_look(k: int, count: int) -> dict[str, Any]:
    """The line of the k-th of so many simulations."""
    return {"color": colour(k, count), "linestyle": _DASHES[k % len(_DASHES)]}


def points(
    axes: Axes, x: ArrayLike, y: ArrayLike, error: Any = None, colour: str = "black", **look: Any
) -> ErrorbarContainer:
    """Data, as points with error bars, over any curves. `look` is passed on to `errorbar`."""
    usual: dict[str, Any] = {"fmt": "o", "color": colour, "elinewidth": 0.6, "zorder": 2.5}
    return axes.errorbar(x, y, error, **(usual | look))


class _Figure(Figure):
    """A notebook shows it even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return image(self)
