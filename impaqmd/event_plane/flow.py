"""The flow of particles in the classes of a reconstruction, which needs both halves."""

from collections import defaultdict

import numpy as np
import pandas as pd

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.event_plane.estimates import (
    FEWEST_PARTICLES,
    WEAKEST,
    Estimate,
    Estimates,
    class_tables,
)
from impaqmd.event_plane.options import FlowOptions
from impaqmd.event_plane.result import Flow
from impaqmd.event_plane.sample import FlowSample
from impaqmd.event_plane.sums import BINS, Binning, CellSums, sum_sample
from impaqmd.event_plane.tracks import USUAL_SPECIES, selector


@command(FlowOptions)
@np.errstate(all="ignore")  # An empty bin gives NaN.
def flow(options: FlowOptions) -> Flow:
    """Directed and elliptic flow against rapidity and pt, by species and by class.

    Example:
        >>> run = {"projectile": "93Nb", "target": "93Nb", "energy": 400, "b": 4, "seed": 1}
        >>> events = impaqmd.simulate(**run, events=100, fragments=True)
        >>> result = flow(events, plane="event", species=["p", "d"])
        >>> value, error = result.px_slope
        >>> value > 3 * error, sorted(set(result.rapidity.species))
        (True, ['d', 'p'])
    """
    species = list(dict.fromkeys(options.species or USUAL_SPECIES))
    sample = FlowSample(options, [selector(name) for name in (*species, "p")])
    binning = Binning.of(options, len(species), sample.beam)
    strata = sum_sample(sample, binning)
    if (events := sum(stratum.events for stratum in strata.values())) < 2:
        raise InputError(f"flow needs two events, but after trigger and classes has {events}")

    with_true, has_classes = sample.true_plane.is_known, bool(sample.class_titles)
    plane = options.plane or ("true" if with_true else "event")
    event_plane = plane == "event"
    by_class: dict[int, dict[int, list[CellSums]]] = defaultdict(dict)
    pooled: dict[int, list[CellSums]] = defaultdict(list)
    for (label, index), stratum in strata.items():
        by_class[label][index] = [stratum]
        pooled[index].append(stratum)
    whole = Estimates(pooled, BINS, event_plane=event_plane, is_class=False)

    of_classes = {}
    for label, slices in by_class.items():
        estimates = Estimates(slices, binning.cells, event_plane=event_plane, is_class=has_classes)
        of_classes[label] = class_tables(estimates, species, binning, with_true=with_true)
    tables = {}
    for name in ("flow", "rapidity", "pt", "planes"):
        rows = pd.concat({label: x[name] for label, x in of_classes.items()}, names=["class"])
        tables[name] = rows.reset_index("class", drop=not has_classes).reset_index(drop=True)

    notes = sample.notes
    if event_plane:
        notes += _event_plane_notes(whole, tables["flow"])
    occurring = {*tables["rapidity"].species, *tables["pt"].species}
    if absent := [name for name in options.species or () if name not in occurring]:
        notes.append(f"No bin has {FEWEST_PARTICLES} particles of {', '.join(absent)}.")
    return Flow(
        **{k: Estimate(float(x.value), float(x.error)) for k, x in whole.numbers(plane).items()},
        plane=plane,
        by_class=tables["flow"],
        rapidity=tables["rapidity"],
        pt=tables["pt"],
        planes=tables["planes"],
        title=sample.title,
        class_titles=sample.class_titles,
        species=[name for name in species if name in set(tables["rapidity"].species)],
        v1_window=options.v1_window,
        v2_window=options.v2_window,
        notes=notes,
    )


def _event_plane_notes(whole: Estimates, classes: pd.DataFrame) -> list[str]:
    """Which events have no event plane, and where it points against the true one."""
    has_classes, notes = "class" in classes, []

    def place(rows: pd.Series) -> str:
        return f" in class {', '.join(map(str, classes['class'][rows]))}" if has_classes else ""

    if not classes.resolved.all():
        notes.append(
            f"The event plane is not resolved{place(~classes.resolved)}: a correction needs a "
            f"resolution of {WEAKEST} or more, and enough events to be sure of it. So v1 and v2 "
            "are not given there, and the columns v1_raw and v2_raw hold the uncorrected means."
        )
    if whole.events < (total := sum(part.events for part in whole.ranges)):
        which = "The six numbers of the whole sample" if has_classes else "All results"
        advice = "" if has_classes else " Add --classes to choose the centrality yourself."
        notes.append(
            f"{which} are of the events with {whole.used[0].low} to {whole.used[-1].high} charged "
            f"nuclei, where the event plane is resolved: these are {whole.events:,} of the "
            f"{total:,} events.{advice}"
        )
    if (against := classes.resolved & (classes.get("resolution_1_true", 0) < 0)).any():
        notes.append(
            f"The nuclei attract each other{place(against)}, so the event plane points against the "
            "true one, and v1 about it has the opposite sign. No experiment can tell this sign."
        )
    return notes
