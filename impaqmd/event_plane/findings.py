"""What a flow analysis has found: its tables, and what a reader must know about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from impaqmd.errors import InputError
from impaqmd.event_plane import sums
from impaqmd.event_plane.estimates import WEAKEST, Estimate, Estimates, Values
from impaqmd.event_plane.options import Analysis
from impaqmd.event_plane.plane import Floats
from impaqmd.event_plane.tracks import Sample

_FEWEST_PARTICLES = 20
"""A bin with fewer has no row, since its error could not be trusted."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """The tables have a column `class` only if there are `titles`."""

    title: str
    analysis: Analysis
    """With its plane decided."""
    titles: Sequence[str]
    """Of the classes."""
    numbers: dict[str, Estimate]
    classes: pd.DataFrame
    rapidity: pd.DataFrame
    pt: pd.DataFrame
    planes: pd.DataFrame
    notes: Sequence[str]


def measure(sample: Sample, analysis: Analysis) -> Findings:
    """Read the sample, and correct and tabulate its flow."""
    named, analysis, known = analysis.species, analysis.resolved(sample.beam), sample.knows_plane
    if analysis.plane == "true" and not known:
        raise InputError(
            f"{sample.source.label} has no b, so its reaction plane is not known: use --plane event"
        )
    slices: dict[int, dict[int, Floats]] = {}
    pooled: dict[int, Any] = {}
    strata, turned = sums.summed(sample, analysis)
    for k, index in sorted(strata):
        groups = strata.pop((k, index))  # Many classes take much memory, so each is held once.
        slices.setdefault(k, {})[index], pooled[index] = groups, groups + pooled.get(index, 0)
    if (count := sum(x[:, sums.EVENTS, sums.COUNT].sum() for x in pooled.values())) < 2:
        where = (
            " in the classes" if sample.classes else " after the trigger" * bool(sample.detector)
        )
        raise InputError(f"flow needs at least two events, and has {count:.0f}{where}")

    with np.errstate(all="ignore"):
        notes = []
        if turned:
            notes.append(
                "The event planes do not follow the x axis: the file's events seem to be turned at "
                "random, so that its true plane is not known."
            )
            known = analysis.plane == "true"
        plane = analysis.plane or ("true" if known else "event")
        event = plane == "event"
        whole = Estimates(pooled, event_plane=event, whole=False)
        parts = {0: whole}
        if sample.classes:
            parts = {k: Estimates(slices.pop(k), event_plane=event, whole=True) for k in [*slices]}
        titles = sample.classes.titles if sample.classes else ()

        def table(of: Callable[[Estimates], pd.DataFrame]) -> pd.DataFrame:
            joined = pd.concat({k: of(part) for k, part in parts.items()}, names=["class"])
            return joined.reset_index("class", drop=not titles).reset_index(drop=True)

        bins = table(lambda part: _bins(part, analysis, known))
        rapidity, pt = (
            bins[chosen].drop(columns=unused).reset_index(drop=True)
            for chosen, unused in (
                (bins.pt_low.isna(), ["region", "pt_low", "pt_high"]),
                (bins.pt_low.notna(), ["y0_low", "y0_high"]),
            )
        )
        if event:
            notes += _notes(whole, parts, titles, known)
        absent = [name for name in analysis.species or () if name not in set(bins.species)]
        if absent and named:
            notes.append(f"No bin has {_FEWEST_PARTICLES} particles of {', '.join(absent)}.")
        return Findings(
            title=_title(sample),
            analysis=replace(analysis, plane=plane),
            titles=titles,
            numbers={
                name: Estimate(float(x.value), float(x.error))
                for name, x in whole.numbers(plane).items()
            },
            classes=table(lambda part: _summary(part, known)),
            rapidity=rapidity,
            pt=pt,
            planes=table(lambda part: _planes(part, known)),
            notes=notes,
        )


def _title(sample: Sample) -> str:
    settings = sample.source.settings
    title = "Flow"
    if settings.get("projectile"):
        title += " of {projectile} + {target} at {energy:g} MeV/u".format(**settings)
    if detector := sample.detector.as_dict() if sample.detector else settings.get("acceptance"):
        title += f", through {detector.get('name') or 'a detector'}"
    return title


def _columns(name: str, found: Values, *at: Any) -> dict[str, Any]:
    return {name: found.value[at], f"{name}_error": found.error[at]}


def _bins(part: Estimates, analysis: Analysis, known: bool) -> pd.DataFrame:
    """A row for each cell from `sums.BINS` on."""
    y, pt = (list(pairwise(edges or ())) for edges in (analysis.y_bins, analysis.pt_bins))
    cells = [("", *ends, np.nan, np.nan) for ends in y]
    cells += [(region, np.nan, np.nan, *ends) for region in sums.REGIONS for ends in pt]
    rows = [(name, *cell) for name in analysis.species or () for cell in cells]
    names = ["species", "region", "y0_low", "y0_high", "pt_low", "pt_high"]
    columns: dict[str, Any] = {"particles": part.counts[sums.BINS :]}
    planes = {"": "true"}
    if part.event_plane:
        planes = {"": "event", **{f"_{x}": x for x in ["raw", "shuffled"] + ["true"] * known}}
    for suffix, plane in planes.items():
        found = part.about(plane, lambda w, c: c[:, sums.BINS :] / w[:, sums.BINS :, None])
        for n in (1, 2):
            columns |= _columns(f"v{n}{suffix}", found, ..., n - 1)
            if plane == "event":
                columns[f"v{n}_nonflow"] = np.asarray(found.nonflow)[:, n - 1]
    table = pd.concat([pd.DataFrame(rows, columns=names), pd.DataFrame(columns)], axis=1)
    return table[table.particles >= _FEWEST_PARTICLES]


def _summary(part: Estimates, known: bool) -> pd.DataFrame:
    row: dict[str, Any] = {"events": part.events}
    if part.event_plane:
        row |= {"multiplicity_from": part.used[0].low, "multiplicity_to": part.used[-1].high}
        row["resolved"] = part.resolved
        for suffix in ["", "_true"][: 1 + known]:
            found = part.resolution(true=bool(suffix))
            for n in (1, 2):
                row |= _columns(f"resolution_{n}{suffix}", found, n - 1)
    for name, found in part.numbers("event" if part.event_plane else "true").items():
        row |= _columns(name, found)
    if part.event_plane and known:
        true = part.numbers("true")
        for name in ("v1_slope", "v2", "px_slope"):
            row |= _columns(f"{name}_true", true[name])
    return pd.DataFrame([row])


def _planes(part: Estimates, known: bool) -> pd.DataFrame:
    """A row for each range of multiplicity."""
    rows = []
    for x in part.strata:
        row: dict[str, Any] = {"multiplicity_from": x.low, "multiplicity_to": x.high}
        row |= {"multiplicity": x.multiplicity[0], "events": x.events, "resolved": x.resolved}
        for n in (1, 2):
            row |= _columns(f"resolution_{n}", part.spread(x.resolution), n - 1)
            row |= {f"resolution_{n}_true": x.true[0, n - 1]} if known else {}
        rows.append(row)
    return pd.DataFrame(rows)


def _notes(
    whole: Estimates, parts: dict[int, Estimates], titles: Sequence[str], known: bool
) -> list[str]:
    """Which events have no event plane, and where it points against the true one."""

    def place(chosen: Sequence[int]) -> str:
        return f" in class {', '.join(map(str, chosen))}" * bool(titles)

    notes = []
    if weak := [k for k, part in parts.items() if not part.resolved]:
        notes.append(
            f"The event plane is not resolved{place(weak)}: a correction needs a resolution of "
            f"{WEAKEST} or more, and enough events to be sure of it. So v1 and v2 are not given "
            "there, and the columns v1_raw and v2_raw hold the uncorrected means."
        )
    if whole.events < (total := sum(stratum.events for stratum in whole.strata)):
        which = "The six numbers of the whole sample" if titles else "All results"
        notes.append(
            f"{which} are of the events with {whole.used[0].low} to {whole.used[-1].high} charged "
            f"nuclei, where the event plane is resolved: these are {whole.events:,} of the "
            f"{total:,} events."
            + " Add --classes to choose the centrality yourself."
            * (not titles)
        )
    against = [k for k, x in parts.items() if x.resolved and x.resolution(true=True).value[0] < 0]
    if known and against:
        notes.append(
            f"The nuclei attract each other{place(against)}, so the event plane points against the "
            "true one, and v1 about it has the opposite sign. No experiment can tell this sign."
        )
    return notes
