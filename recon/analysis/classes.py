"""The class means of data and of simulations, with their errors. `compare` and `tune` use them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from impaqmd.errors import InputError
from impaqmd.files.names import find_column
from impaqmd.files.table import Table
from impaqmd.options import flag
from impaqmd.recon.analysis.estimate import Estimate, along_b, errors_of_b, own_name
from impaqmd.recon.analysis.folding import class_profile, estimated_b, position, sort_simulation
from impaqmd.recon.analysis.measurement import Measurement, usable_result
from impaqmd.recon.analysis.options import CompareOptions
from impaqmd.recon.analysis.profile import Column, Profile
from impaqmd.recon.analysis.simulation import SimulatedPart
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.load import result_or_model
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.result import Result

FEWEST_EVENTS = 30  # With fewer, the error of a class's mean is too uncertain to judge by.
_FEWEST_COUNTS = 10  # Likewise for the counts that the smaller sample should have in a bin.
_MOST_MEANS = 3000  # Columns and bins, times classes. Their covariance then takes 72 MB.
_BIAS_DOUBT = 0.1  # The relative standard error of the selection's bias. From the blur's runs.


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassMeans:
    """The means of data or of a simulation. A column has a row, and a histogram one for each bin.

    Arrays have the shape (rows, classes), and are NaN where a class is empty.
    """

    columns: list[Column]
    mean: Array
    std: Array
    weight: Array  # Of the events that have a value.
    events: Array  # How many unweighted events these are worth.
    b: Array  # Their mean b [fm]. In data it is what their observables show, if they are selected.
    hidden_b: Array  # In a simulation, the shift in b that their observables do not show.
    covariance: Array  # The statistical one, of shape (classes, rows, rows).
    distributions: list[Array]
    response: Array  # Of shape (3, rows, classes), to each of the `doubts`.
    doubts: list[Estimate]  # Each class's mean b, its variance of b, and the share of its bias.
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, profile: Profile, **more: Any) -> Self:
        shared = [x.name for x in fields(cls) if hasattr(profile, x.name)]
        return cls(**{name: getattr(profile, name) for name in shared} | more)

    def column(self, name: str) -> Column:
        """The one that a user means by this `name`."""
        columns = {column.name: column for column in self.columns}
        return columns[find_column(name, columns, "this comparison")]

    def first_row(self, column: Column) -> int:
        return sum(x.rows for x in takewhile(lambda x: x.name != column.name, self.columns))

    def judged_against(self, other: "ClassMeans") -> Array:
        """Which means have enough events in both to be compared."""
        fewer, columns = np.minimum(self.events, other.events), self.columns
        is_bin = np.repeat([x.is_histogram for x in columns], [x.rows for x in columns])[:, None]
        is_sparse = is_bin & (np.maximum(self.mean, other.mean) * fewer < _FEWEST_COUNTS)
        return (fewer >= FEWEST_EVENTS) & ~is_sparse

    def estimate(self, name: str | None = None) -> Estimate:
        """The means of a column, or of all. A simulation's systematic errors are those of b."""
        at: int | slice = slice(None)
        if name is not None:
            row = self.first_row(column := self.column(name))
            at = slice(row, row + column.rows) if column.is_histogram else row
        roots = self._roots[:, at]
        scatter = block_diag(*roots).reshape(*roots.shape[:-1], self.mean.size)
        shifts = {own_name("statistics", self.mean): np.moveaxis(scatter, 0, -2)}
        for response, doubt in zip(self.response, self.doubts, strict=True):
            shifts |= (response[at] * doubt).shifts
        return Estimate(self.mean[at], shifts)

    @cached_property
    def _roots(self) -> Array:
        """The square root of each class's covariance."""
        variances = np.einsum("kjj->kj", self.covariance)[:, :, None]
        scale = np.sqrt(np.where(variances > 0, variances, 1))  # Columns may differ vastly in size.
        sizes, axes = np.linalg.eigh(self.covariance / scale / scale.mT)
        return scale * axes * np.sqrt(sizes.clip(0))[:, None]


class DataInClasses:
    """The data's `means` in the `classes` of a result or a trained model. It reads them once."""

    def __init__(self, options: CompareOptions) -> None:
        self.trained, fitted = None, result_or_model(options.result)
        if isinstance(fitted, Result):
            for name in ("calibrate", "classes", "percentiles"):
                if getattr(options, name) is not None:
                    raise InputError(f"{flag(name)} is for trained models, not a reconstruction")
            data, self.classes = Measurement(options, usable_result(fitted)), fitted.class_table
        else:
            from impaqmd.recon.analysis.trained import TrainedClasses  # It loads scikit-learn.

            self.trained = trained = TrainedClasses(fitted, options)
            data, self.classes = Measurement(options, trained), trained.classes
        self.measurement, self.columns, self.notes = data, data.columns, data.notes
        self.b_max = data.result.geometry.b_max if data.result else float(self.classes.b[-1])
        self.doubts = _doubts(self.classes, self.b_max)

        rows, most = sum(x.rows for x in self.columns), _MOST_MEANS // max(len(self.classes), 5)
        if rows > most:
            raise InputError(f"{rows} columns and bins are too many: name {most} with --columns")
        profile = Profile(self.columns, len(self.classes))
        for part in data.parts():
            b = part.b
            if not self.trained and data.result and data.selected:
                b = estimated_b(data.result, part.observables)
            profile.add(part.labels, part.columns, part.weights, b, part.variances)
        self.means = ClassMeans.of(profile, response=np.empty(0), doubts=[])

    def fold(self, events: Any, label: str = "the simulation") -> ClassMeans:
        """The means of a simulation in the same classes, given any table of its `events`."""
        data, table = self.measurement, events if isinstance(events, Table) else open_events(events)
        simulation = data.simulation(table, label, select_last=True)
        if self.trained:
            estimates = self.trained.estimates(table, simulation.stream.steps)
        elif data.result:
            simulation.require(data.result.observables)

        def score(part: SimulatedPart) -> Array:
            if self.trained or not data.result:
                return estimates[part.rows]
            return position(data.result, part.observables)

        events = sort_simulation(simulation, self.classes, self.b_max, score)
        profile, response = class_profile(simulation, events, data.is_binned)
        short = events.shortfall
        unreached = Estimate(0 * short, {own_name("impact_parameter", short): np.diag(short)})
        doubts = [self.doubts[0] + unreached, *self.doubts[1:]]
        b, notes = profile.b + short, simulation.notes
        return ClassMeans.of(profile, b=b, response=response, doubts=doubts, notes=notes)


def _doubts(classes: Sequence[CentralityClass], b_max: float) -> list[Estimate]:
    """`ClassMeans.doubts`, from the terms of the classes' bands."""
    b, width = np.transpose([[item.b_mean, item.b_std] for item in classes])
    widening = [np.abs(np.square(x.b_std_band) - x.b_std**2).max() / Z95 for x in classes]
    of_width, of_bias = along_b(np.array([widening, [_BIAS_DOUBT] * len(b)]), b / b_max)
    mean = Estimate(b, errors_of_b(classes, b_max, b))
    variance = Estimate(width**2, {"impact_parameter: width": of_width})
    return [mean, variance, Estimate(np.ones(len(b)), {"impact_parameter: bias": of_bias})]
