"""The flow of particles in the classes of a reconstruction, which needs both halves."""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from impaqmd.command import command
from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.event_plane.estimates import Estimates, Method, PlaneKind
from impaqmd.event_plane.options import FlowOptions
from impaqmd.event_plane.result import Flow, Measured
from impaqmd.event_plane.sample import FlowSample
from impaqmd.event_plane.sums import BINS, Binning
from impaqmd.event_plane.tracks import FERMI_ENERGY, Z_WEIGHTED, target_y0
from impaqmd.recon.analysis.options import by_label
from impaqmd.sim.setup.beam import Beam

_WEAKEST = 0.5  # Below this resolution, what is not flow can make or hide the whole of the plane.
_WEAKEST_OF_FRAGMENTS = 0.6  # Their random kicks alone feign up to 0.52 in generated events.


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
    result = None
    if options.classes is not None:
        from impaqmd.recon.load import result_or_model  # These are slow to import.
        from impaqmd.recon.result.result import Result

        if not isinstance(result := result_or_model(options.classes), Result):
            raise InputError("--classes takes a result of impaqmd reconstruct, not a trained model")
    data = FlowSample(options, result, is_model=False)
    # A model goes through the data's detector. What else is said of their file does not hold.
    of_models: dict[str, Any] = dict.fromkeys(("columns", "unit", "frame", "seed"))
    of_models["acceptance"] = data.events.table.run.settings.get("acceptance")
    models = {
        label: FlowSample(replace(options, events=events, **of_models), result, is_model=True)
        for label, events in by_label(options.simulations).items()
    }
    binning = _binning(options, data.events.beam)
    titles = [item.name for item in result.classes] if result else []
    measured = _measure(data, options, binning, titles)
    as_data = replace(options, plane=measured.plane)
    for label, model in models.items():
        measured.models[label] = _measure(model, as_data, binning, titles)
    return measured


def _measure(sample: FlowSample, options: FlowOptions, binning: Binning, titles: list[str]) -> Flow:
    """The flow of the data, or of one model, in the classes with these `titles`."""
    strata, notes, table = sample.sums(binning), sample.notes, sample.events.table
    if (events := sum(int(stratum.events[:, 0].sum()) for stratum in strata.values())) < 2:
        cause = f"flow needs two events, but {table.label} has {events} left"
        raise InputError(" ".join([f"{cause}.", *notes]).rstrip("."))
    weakest = _WEAKEST if sample.events.beam.energy > FERMI_ENERGY else _WEAKEST_OF_FRAGMENTS
    with_true = sample.events.true_plane.is_known
    kind: PlaneKind = "true" if with_true and options.plane in (None, "true") else "event"
    if sample.column:
        kind = "definition" if sample.events.is_defined else "column"
    elif options.plane not in (None, kind):  # A model may lack the data's plane.
        notes.append(f"It has no {options.plane} plane, so it is measured about the event plane.")

    method, species, of_classes = Method(kind, with_true, weakest), options.names_of_species, {}
    for label in dict.fromkeys(label for label, _ in strata):
        own = {key: stratum for key, stratum in strata.items() if key[0] == label}
        estimates = Estimates(own, binning.cells, method, is_class=bool(titles))
        of_classes[label] = estimates.tables(species, binning)
    tables: dict[str, Any] = {}
    for name in ("by_class", "rapidity", "pt", "planes"):
        rows = pd.concat({label: x[name] for label, x in of_classes.items()}, names=["class"])
        tables[name] = rows.reset_index("class", drop=not titles).reset_index(drop=True)

    whole = Estimates(strata, BINS, method, is_class=False)
    if not titles and (used := whole.used).events < events:
        notes.append(
            f"The results are of the events with {used.low} to {used.high} charged nuclei, where "
            f"the event plane is resolved: these are {used.events:,} of the {events:,} events."
        )
    occurring = {*tables["rapidity"].species, *tables["pt"].species}
    if absent := [name for name in options.species or () if name not in occurring]:
        notes.append(f"No bin has enough particles of {', '.join(absent)}.")
    run, title = table.run, "Flow"
    if run.projectile:
        title += f" of {run.projectile} + {run.target} at {run.energy:g} MeV/u"
    if detector := run.settings.get("acceptance"):
        title += f", through {detector.get('name') or 'a detector'}"
    row, names = whole.summary(), [x.name for x in fields(Flow) if x.type is Measured]
    six: dict[str, Any] = {x: Measured(float(row[x]), float(row[f"{x}_error"])) for x in names}
    return Flow(
        **tables | six,
        plane=sample.column or kind,
        title=title,
        class_titles=titles,
        species=[name for name in species if name in set(tables["rapidity"].species)],
        v1_window=options.v1_window,
        v2_window=options.v2_window,
        notes=notes + (_plane_notes(tables["by_class"], titles) if kind != "true" else []),
    )


def _plane_notes(classes: pd.DataFrame, titles: list[str]) -> list[str]:
    """Where there is no event plane, and where it points against the true one."""
    too_good = ~classes.resolved & (classes.resolution_1 > 1 + classes.resolution_1_error)
    against = classes.resolved & (classes.get("resolution_1_true", 0) < 0)
    cases = {
        "The event plane is not resolved{}: only v1_raw and v2_raw are given.": ~classes.resolved,
        "The resolution comes out above 1{}. If the plane was made from these particles, give its "
        "formula to --define, so that each can be left out of it.": too_good,
        "The event plane points against the true one{}, so v1 has the opposite sign.": against,
    }

    def place(rows: pd.Series) -> str:
        return f" in class {', '.join(titles[k] for k in classes['class'][rows])}" if titles else ""

    return [text.format(place(rows)) for text, rows in cases.items() if rows.any()]


def _binning(options: FlowOptions, beam: Beam) -> Binning:
    """Bins that the options leave open cover all that this beam can give, in round steps."""
    target = -target_y0(beam)
    step = _round_step((1 + target) / 10)
    y_edges = step * (np.arange(-round(target / step) - 3, round(1 / step) + 3) + 0.5)
    # Fermi motion, and a share of the beam's momentum that stops growing near 1 GeV/u.
    reach = 300 + 1.5 * MASS * math.tanh((beam.projectile_rapidity + beam.cm_rapidity) / 2)
    species = [name.lower() for name in options.names_of_species]
    return Binning(
        species=len(species),
        z_weighted=species.index(Z_WEIGHTED) if Z_WEIGHTED in species else -1,
        y_edges=np.array(options.y_bins or y_edges.round(9)),
        pt_edges=np.array(options.pt_bins or _round_step(reach / 12) * np.arange(13)),
        v1_window=options.v1_window,
        v2_window=options.v2_window,
        px_window=options.px_window,
    )


def _round_step(step: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    steps = 10.0 ** math.floor(math.log10(step)) * np.array([1, 2, 5, 10])
    return float(steps[np.abs(np.log(steps / step)).argmin()])
