"""What needs both halves: the flow of particles, in the classes of a reconstruction."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from impaqmd.checks import build
from impaqmd.errors import InputError
from impaqmd.event_plane.findings import measure
from impaqmd.event_plane.options import Analysis
from impaqmd.event_plane.result import Flow
from impaqmd.event_plane.tracks import Classes, Sample
from impaqmd.files.output import PathLike
from impaqmd.signature import with_fields
from impaqmd.sim.base.particles import Frame
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.particle_files.block import FrameName

if TYPE_CHECKING:
    from impaqmd.recon.result.result import Result


@with_fields(Analysis)
def flow(
    events: Any,
    beam: Frame | None = None,
    *,
    classes: "PathLike | Result | None" = None,
    acceptance: PathLike | Mapping[str, Any] | Detector | None = None,
    projectile: str | None = None,
    target: str | None = None,
    energy: float | None = None,
    frame: FrameName | None = None,
    seed: int | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    unit: str | None = None,
    unchecked: bool = False,
    **options: Any,
) -> Flow:
    """Directed and elliptic flow against rapidity and pt, by species and by class.

    Args:
        events: Any files or DataFrame that `observe` takes, or `Fragments`. A column `weight`
            counts if there is one.
        beam: The `Beam`, for `Fragments` alone.
        classes: A result of `reconstruct`, or its folder, to sort the events into its classes.
        acceptance: A detector, a preset's name or a TOML file. Default: that of our own run, or
            else none.
        projectile: The beam nucleus, where the file does not state it.
        target: The target nucleus, likewise.
        energy: The beam's kinetic energy [MeV/u], likewise.
        frame: The frame of the momenta, likewise: lab, cm (of the nuclei), nn or projectile.
        seed: Of the detector's random numbers. Default: our own run's, or else drawn afresh.
        columns: A table's own names for our columns, as ``{"z": "Zpart"}`` or ``["z=Zpart"]``.
        unit: MeV, GeV or MeV/u, for a table's momenta and energies whose names have no unit.
        unchecked: Go on although the events are unlike those that the classes were made from.

    Example:
        >>> run = {"projectile": "93Nb", "target": "93Nb", "energy": 400, "b": 4, "seed": 1}
        >>> events = impaqmd.simulate(**run, events=100, fragments=True)
        >>> found = flow(events, plane="event", species=["p", "d"])
        >>> value, error = found.px_slope
        >>> value > 3 * error, sorted(set(found.rapidity.species))
        (True, ['d', 'p'])
    """
    analysis = build(Analysis, options, "option")
    sorting = None if classes is None else _classes(classes, unchecked)
    reading: dict[str, Any] = {"projectile": projectile, "target": target, "energy": energy}
    reading |= {"frame": frame, "columns": columns, "unit": unit}
    return Flow.of(measure(Sample.open(events, beam, sorting, acceptance, seed, reading), analysis))


def _classes(given: "PathLike | Result", unchecked: bool) -> Classes:
    """Events get the classes that `predict` would give them, after the same checks."""
    from impaqmd.recon.load import opened
    from impaqmd.recon.result.per_event import measured_batches
    from impaqmd.recon.result.prediction import PredictionTable
    from impaqmd.recon.result.result import Result

    if not isinstance(result := opened(given), Result):
        raise InputError("--classes takes a result of impaqmd reconstruct, not a trained model")
    result.usable_classifier()
    return Classes(
        ["{:.1f}-{:.1f}%".format(*item.percentiles) for item in result.classes],
        [*result.observables, *(result.correction.columns if result.correction else ())],
        lambda table: (
            x.labels
            for x in measured_batches(result, PredictionTable(table, (), 0.68, (), unchecked))
        ),
    )
