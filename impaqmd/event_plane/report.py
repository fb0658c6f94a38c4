"""A flow analysis as text, figures and a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from impaqmd.errors import InputError
from impaqmd.event_plane.estimates import WEAKEST
from impaqmd.event_plane.findings import Findings
from impaqmd.report import Section, page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_LARGEST_ERROR = 0.08
"""Points that are less certain are left out of the figures."""
_SHOWN = {
    "resolution_1": ("resolution", 2),
    "v1_slope": ("v1 slope", 3),
    "v1_slope_true": ("true plane", 3),
    "v2": ("v2", 4),
    "v2_true": ("true plane", 4),
    "px_slope": ("px/A slope [MeV/c]", 1),
}


def summary(found: Findings) -> Section:
    """A row for each class, and the notes."""
    shown = {name: look for name, look in _SHOWN.items() if name in found.classes}
    table = [["class"] * bool(found.titles) + ["events", *(x for x, _ in shown.values())]]
    for row in found.classes.to_dict("records"):
        cells = [f"{row['class']}: {found.titles[row['class']]}"] if found.titles else []
        cells.append(f"{row['events']:,}")
        for name, (_, digits) in shown.items():
            text = f"{row[name]:.{digits}f} ± {row[f'{name}_error']:.{digits}f}"
            cells.append(text if np.isfinite(row[name]) else "-")
        table.append(cells)
    analysis = found.analysis
    about = (
        f"About the {analysis.plane} plane. The v1 slope and v2 are of free protons with |y0| "
        f"up to {analysis.v1_window:g} and {analysis.v2_window:g}."
    )
    rest = "vartl {vartl}, proton yield {proton_yield}, multiplicity {multiplicity}."
    return Section(found.title, [about], table, notes=[rest.format(**found.numbers), *found.notes])


def curves(found: Findings, species: str | None, class_: int | None, ax: "Ax") -> "Figure":
    """v1 and v2 against y0 and against pt: a curve for each class, or else for each species."""
    from impaqmd import style

    present = _species(found)
    if species is not None and species not in present:
        raise InputError(f"there is no flow of {species!r}: the species are {', '.join(present)}")
    if class_ is not None and class_ not in range(len(found.titles)):
        raise InputError(f"there is no class {class_}: this analysis has {len(found.titles)}")
    chosen: dict[str, dict[str, Any]]
    if found.titles and class_ is None:
        title = species or "".join(present[:1])
        chosen = {x: {"species": title, "class": k} for k, x in enumerate(found.titles)}
    else:
        title, fixed = ("", {}) if class_ is None else (found.titles[class_], {"class": class_})
        chosen = {name: {"species": name} | fixed for name in ([species] if species else present)}
    window, pt = found.analysis.v2_window, found.pt
    views = (
        (found.rapidity, "y0", 1, ""),
        (found.rapidity, "y0", 2, ""),
        (pt[pt.region == "forward"], "pt", 1, f"$y_0 > {window:g}$"),
        (pt[pt.region == "mid"], "pt", 2, rf"$|y_0| \leq {window:g}$"),
    )
    with style.panels(ax, len(views)) as (figure, axes):
        for axis, (table, x, n, region) in zip(axes, views, strict=True):
            axis.axhline(0, color=style.GREY, linewidth=0.5)
            for k, (label, match) in enumerate(chosen.items()):
                rows = table[(table[list(match)] == list(match.values())).all(axis=1)]
                rows = rows[rows[f"v{n}_error"] < _LARGEST_ERROR]
                if len(rows):
                    colour, marker = style.colour(k, len(chosen)), style.MARKERS[k % 5]
                    centres = (rows[f"{x}_low"] + rows[f"{x}_high"]) / 2
                    look: dict[str, Any] = {"fmt": marker, "color": colour, "elinewidth": 0.7}
                    axis.errorbar(centres, rows[f"v{n}"], rows[f"v{n}_error"], label=label, **look)
                    line = _true(found, rows, n) if "v1_true" in rows else rows[f"v{n}"]
                    axis.plot(centres, line, color=colour, linewidth=0.7 * _lined(found))
            axis.set(xlabel="$y_0$" if x == "y0" else "$p_t/A$ [MeV/$c$]", ylabel=f"$v_{n}$")
            axis.set_title(", ".join(filter(None, (title, region))), loc="left")
        if axes[0].get_legend_handles_labels()[0]:
            axes[0].legend(ncols=1 + (len(chosen) > 6))
    return figure


def resolutions(found: Findings, ax: "Ax") -> "Figure":
    """The event plane's resolution against the multiplicity."""
    from impaqmd import style

    table = found.planes[found.planes.multiplicity_from > 0].sort_values("multiplicity")
    with style.panels(ax) as (figure, (axis,)):
        axis.axhline(WEAKEST, color=style.GREY, linewidth=0.5, linestyle="--")
        for n in (1, 2):
            name, colour = f"resolution_{n}", style.colour(n - 1)
            look: dict[str, Any] = {"fmt": "o", "color": colour, "elinewidth": 0.7}
            label = rf"$\langle\cos {n if n > 1 else ''}(\Psi - \Psi_\mathrm{{true}})\rangle$"
            axis.errorbar(
                table.multiplicity, table[name], table[f"{name}_error"], label=label, **look
            )
            if f"{name}_true" in table:
                axis.plot(table.multiplicity, table[f"{name}_true"], color=colour, linewidth=0.7)
        axis.set(xlabel="charged nuclei in the event", ylabel="resolution")
        axis.legend()
    return figure


def _species(found: Findings) -> list[str]:
    return [name for name in found.analysis.species or () if name in set(found.rapidity.species)]


def _lined(found: Findings) -> bool:
    """Lines are about the true plane, always."""
    return found.analysis.plane == "true" or "v1_true" in found.rapidity


def _true(found: Findings, rows: pd.DataFrame, n: int) -> "pd.Series[float]":
    """About the true plane, turned the way that the event plane points."""
    signs = np.sign(found.classes.resolution_1_true.to_numpy())
    if found.titles:
        signs = signs[np.searchsorted(found.classes["class"], rows["class"])]
    return rows[f"v{n}_true"] * signs**n


def _checks(found: Findings) -> list[str]:
    """How far the bins in y0 are from what they should be, in units of their errors."""

    def rms(rows: pd.DataFrame, kind: str, right: Sequence[Any] = (0, 0)) -> str:
        pulls = [(rows[f"v{n}{kind}"] - right[n - 1]) / rows[f"v{n}{kind}_error"] for n in (1, 2)]
        return "by {:.1f} and {:.1f} times their errors".format(
            *((x**2).mean() ** 0.5 for x in pulls)
        )

    table, checks = found.rapidity, []
    if len(rows := table[table.v1.notna()]):
        checks.append(
            "About the plane of another event, v1 and v2 must vanish, unless the detector's holes "
            f"fake a flow. They differ from zero {rms(rows, '_shuffled')}."
        )
        if "v1_true" in rows:
            right = [_true(found, rows, n) for n in (1, 2)]
            checks.append(f"They differ from those about the true plane {rms(rows, '', right)}.")
    if len(rows := table[table.v1.isna()]):
        checks.append(
            "Where the plane is not resolved, the uncorrected v1 and v2 differ from zero "
            f"{rms(rows, '_raw')}."
        )
    about = "These are root mean squares over the bins in y0, for which chance gives about 1."
    return [*checks, about] if checks else []


def write(found: Findings, folder: Path) -> None:
    """Write all of the analysis's files into an existing folder."""
    from impaqmd.style import png

    tables = {"flow": found.classes, "rapidity": found.rapidity, "pt": found.pt}
    event, head, sections = found.analysis.plane == "event", summary(found), []
    caption = "y0 is the rapidity in the centre-of-mass frame, over the projectile's."
    if event:
        caption += " The errors hold the statistics and an allowance for nonflow."
        caption += " Points are about the event plane, and lines about the true one." * _lined(
            found
        )
        text = (
            "The resolution says how well the event plane finds the true one. It is estimated from "
            f"two halves of each event, and corrected for only above {WEAKEST} (dashed)."
        )
        text += " Lines are from the true plane." * _lined(found)
        tables["planes"], image = found.planes, png(resolutions(found, None))
        (folder / "planes.png").write_bytes(image)
        sections.append(Section("The event plane", [text, *_checks(found)], figure=image))
    drawn = _species(found) if found.rapidity.v1.notna().any() else []
    for name in drawn if found.titles else [""] * bool(drawn):
        image = png(curves(found, name or None, None, None))
        (folder / f"flow{name and '_'}{name}.png").write_bytes(image)
        sections.append(Section(f"Flow of {name or 'each species'}", figure=image, notes=[caption]))
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.6g")
    sections.insert(0, Section("Summary", head.text, head.table, notes=head.notes[:1]))
    lead = found.notes or [f"v1 and v2 about the {found.analysis.plane} plane."]
    (folder / "report.html").write_text(page(found.title, lead, sections), encoding="utf-8")
