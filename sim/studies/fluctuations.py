"""Where the fluctuations at fixed b come from: the initial state, or the collisions.

This is section II of "Bayesian reconstruction of impact parameter distributions from two
observables for intermediate energy heavy ion collisions". It runs the four cases of {standard,
perturbative} initialisation and {full, Vlasov} mode.
"""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from impaqmd.checks import build, whole
from impaqmd.errors import InputError
from impaqmd.files.output import PathLike, new_folder
from impaqmd.report import Report, Section
from impaqmd.signature import with_fields
from impaqmd.sim.production.chunk import generator_for
from impaqmd.sim.settings import Settings, Study
from impaqmd.sim.simulate import simulate
from impaqmd.sim.studies import fluctuations_report
from impaqmd.sim.studies.cases import CASES, Cases, Distances
from impaqmd.style import Ax

FOLLOWED = 101
"""The most events whose distance in phase space is followed in time."""


class Fluctuations(Report, Cases):
    """The four cases of one collision. Index a case as in `events["standard", "vlasov"]`."""

    def plot(self, ax: Ax = None) -> Figure:
        """The distributions of M and pt_total in four panels, as in the paper's Fig. 1."""
        return fluctuations_report.distributions(self, ax=ax)

    def sections(self) -> list[Section]:
        """The study as parts of a report."""
        return fluctuations_report.sections(self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write a folder of tables, figures and report.html."""
        with new_folder(path, overwrite=overwrite) as draft:
            fluctuations_report.write(self, draft)
        return Path(path)

    def summary(self) -> list[Section]:
        """The table of widths, and what follows from it."""
        return [fluctuations_report.summary(self)]


@with_fields(Study)
def fluctuations(
    study: Study | None = None, /, *, workers: int | None = None, **options: Any
) -> Fluctuations:
    """Run `events` events of each of the four cases, at one impact parameter.

    Args:
        study: A `Study`, if the options do not give all of its settings.
        workers: Number of threads. Default: the cores that this process is allowed.

    Example:
        >>> study = fluctuations(projectile="12C", target="12C", energy=120, b=2, events=5, seed=1)
        >>> len(study.widths())
        4
    """
    given = vars(study) if study else {}
    options = vars(build(Study, given | options, "setting"))
    if options["precision"] == "single":
        raise InputError("the perturbative cases need double precision: drop --precision single")
    whole("events", options["events"], 2, 10**6)
    settings = Settings(**options).stored()
    events, distances = {}, {}
    for case in CASES:
        chosen = Settings(**options | case._asdict() | {"seed": settings["seed"]})
        events[case] = simulate(chosen, workers=workers)
        generator = generator_for(chosen.stored())
        times = np.linspace(0, settings["time"], 41)
        history = generator.history(range(min(settings["events"], FOLLOWED)), settings["b"], times)
        distances[case] = Distances(history.times, generator.distances(history))
    return Fluctuations(settings, events, distances)
