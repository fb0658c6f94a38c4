"""A trained model applied to a table: each event's b and class, and each class's P(b | class)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of, conditions_of
from impaqmd.files.names import columns_for
from impaqmd.files.table import Table
from impaqmd.progress import note
from impaqmd.quantities import DataTable
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.base.options import DEFAULT_CLASSES, ClassOptions
from impaqmd.recon.base.statistics import Ranks, group_means
from impaqmd.recon.classes.classifier import kmeans
from impaqmd.recon.classes.sorting import SAME_SHARE
from impaqmd.recon.classes.table import CentralityClass, ClassTable, means_and_widths
from impaqmd.recon.kernel.geometry import POINTS, Distribution
from impaqmd.recon.learn.calibration import Calibration, Target, target_of
from impaqmd.recon.learn.estimator import CURE, Regressor
from impaqmd.recon.learn.held_out import HeldOut
from impaqmd.recon.learn.noise import with_resolution
from impaqmd.recon.path.options import CalibrationOptions
from impaqmd.recon.path.steps import NONE, Batch, Steps
from impaqmd.recon.result.prediction import ClassifiedBatch, PredictionTable, Stream, steps_of
from impaqmd.recon.spectrum.normalisation import check_reach, refuse_matched
from impaqmd.report import Plot, Report, Rows, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_FEWEST_EVENTS = 10  # Held-out events that a class's distribution is drawn from. By hand.
_NOISE_ERROR = 1.3
"""The factor by which the data's resolution in b may differ from what calibration finds, at 95%.
Set on 40Ca+40Ca at 120 MeV/u, between four pairs of a force and a cross-section."""


class Prediction:
    """A model made ready for one table: checked against it, or calibrated to it."""

    def __init__(self, model: Regressor, rows: PredictionTable, how: CalibrationOptions) -> None:
        calibrate, classes, percentiles = how.calibrate, how.classes, how.percentiles
        ClassOptions(classes=classes, percentiles=percentiles)  # It refuses what cannot be.
        self._model, self._rows, self.table = model, rows, rows.source
        self.calibration: Calibration | None = None
        self._borders: Array | None = None
        self.classes: Classes | None = None  # Those that were asked for.
        if calibrate is None:
            if classes or percentiles or how.weights:
                what = "classes need" if classes or percentiles else "--weights serves to match"
                raise InputError(f"{what} the data's distribution of b: add --calibrate")
            rows.refuse("the model", model.run_.other_conditions(self.table.run), CURE)
            return
        if classes or percentiles:
            refuse_matched(self.table.run)
        target = target_of(calibrate, model)
        self.calibration = calibration = Calibration(model, rows, target)
        if classes:
            ranks = _ranks_by_kmeans(calibration, classes)
        elif percentiles:
            ranks = _ranks_of_percentiles(target, percentiles)
        elif target.result:
            ranks = _ranks_of_percentiles(target, [x.percentiles[1] for x in target.result.classes])
        else:
            return
        # Events with one estimate stay together, so a class ends at the nearest estimate.
        last = np.abs(calibration.data_ranks.through - ranks[:, None]).argmin(axis=1)
        self._borders = calibration.data_ranks.values[last]
        if classes or percentiles:
            self.classes = Classes(calibration, calibration.data_ranks.through[last])

    def batches(self) -> Stream:
        """Each event's b, with its interval, and its class. A row that is left out gets neither."""
        model, calibration, table = self._model, self.calibration, self.table
        features, b_range, steps = model.features_, model.b_range_, model.steps_for(table)
        reacted, first = [], []
        if calibration:
            selections = dict.fromkeys(x.without().select for x in (calibration.steps, steps))
            both = all_of(Expression(x) for x in selections if x)
            steps, first = replace(calibration.steps, select=both), calibration.first
            reacted = columns_for("reacted", table.names)[:1] if calibration.target.result else []
        # No b depends on a weight. A miss stays in the stream, since it has a b too.
        steps = replace(steps.overridden(self._rows.said), weights=NONE, reactions_only=False)
        stream = features.stream(table, steps, columns=reacted + first, keep=self._rows.kept)
        comparison, absurd = model.compatibility_test(), 0
        posterior = (calibration or model.held_out_).posterior(self._rows.level)
        for batch in stream:
            usable = batch.kept & (calibration.within_trigger(batch) if calibration else True)
            x, at = batch.observables, batch._replace(kept=usable).at
            b, labels = np.full((3, len(x)), np.nan), np.full(len(x), -1)
            if calibration:
                estimate = model.estimate(calibration.mapped_features(x[at]))
                rank = calibration.to_reference(calibration.data_ranks.rank(estimate))
                b[:, at] = posterior.at(rank, b_range)
                if self._borders is not None:
                    labels[at] = np.searchsorted(self._borders, estimate)
                measured = calibration.can_be_measured(features.totals(x[at]))
            else:
                estimate = model.estimate(x[at])
                b[:, at], b[0, at] = posterior.at(estimate, b_range), estimate.clip(*model.limits_)
                measured = comparison.add(features.totals(x[at]), estimate.clip(*b_range))
            marked = np.flatnonzero(usable)[~measured]
            b[:, marked], labels[marked], absurd = np.nan, -1, absurd + len(marked)
            for name in reacted:  # A reconstruction's classes hold reactions only.
                labels[batch.columns[name] == 0] = -1
            yield batch.rows, b, None if self._borders is None else labels, {}
        if not calibration:
            self._rows.judge("the model", comparison, CURE)
        elif absurd:
            note(f"{absurd:,} event(s) get no b, since a value such as -999 is no measurement.")
        for line in stream.notes:
            note(line)


def prediction_with_classes(model: Regressor, data: Any, how: CalibrationOptions) -> Prediction:
    """Its classes are those that are asked for, or else the usual number of them."""
    if how.classes is None and how.percentiles is None:
        how = replace(how, classes=DEFAULT_CLASSES)
    rows = PredictionTable(data, model.features_.names, unchecked=how.unchecked, said=how)
    return Prediction(model, rows, how)


class TrainedClasses:
    """The `classes` of the data in `table`, with the calibration's `steps` and any `result`."""

    def __init__(self, model: Regressor, data: Any, how: CalibrationOptions) -> None:
        if how.calibrate is None:
            raise InputError("a trained model's classes need --calibrate, such as a reconstruction")
        self.result = target_of(how.calibrate, model).result
        if conditions_of(how.select):  # Ranks among a selection would be stretched over all b.
            how = replace(how, select=None)
        if self.result and not (how.classes or how.percentiles):
            ends = [min(item.percentiles[1], 100) for item in self.result.classes]
            how = replace(how, percentiles=ends)
        prediction = prediction_with_classes(model, data, how)
        assert prediction.classes is not None and prediction.calibration is not None
        self._model, self._mapped = model, prediction.calibration.mapped_features
        self.classes, self.table = prediction.classes, prediction.table
        pieces = [np.array([b[0], labels], "f4") for _, b, labels, _ in prediction.batches()]
        self._by_row = np.hstack(pieces)
        own_steps = replace(model.steps_for(self.table), reactions_only=True)
        self.steps = steps_of(self.result) if self.result else own_steps

    def classify(self, batch: Batch) -> ClassifiedBatch:
        """A batch of the data, with the class and the mean b of each row."""
        b, labels = self._by_row[:, batch.start : batch.start + len(batch.rows)]
        return ClassifiedBatch(batch, labels, b[None])

    def estimates(self, table: Table, steps: Steps) -> Array:
        """The model's b for each row of a simulation, its observables mapped as the data's are."""
        steps = replace(steps, units={**steps.units, **self._model.run_.units})
        stream = self._model.features_.stream(table, steps)
        return np.concatenate([self._model.estimate(self._mapped(x.observables)) for x in stream])


class Classes(ClassTable, Report):
    """Classes of the events that `predict` was given: a list, with the most central first."""

    def __init__(self, calibration: Calibration, ends: Array) -> None:
        """From the reference events between the `ends`, which are ranks in the data."""
        target, reference = calibration.target, calibration.reference
        super().__init__([], np.linspace(*calibration.model.b_range_, POINTS))
        percentiles = np.interp([0, *ends, 1], [0, 1], target.percentiles)
        labels, distributions = calibration.labels(reference, ends), []
        for k, fraction in enumerate(np.diff(percentiles) / 100):
            b, weight = reference.b[labels == k], reference.weight[labels == k]
            if fraction <= 0 or len(b) < _FEWEST_EVENTS:
                raise InputError(
                    f"class {k} holds too few events to tell its b: ask for fewer, or wider, "
                    "classes, or train on more events"
                )
            density = _smooth_density(b, weight, self.b, target)
            distributions.append(Distribution(self.b, density, float(fraction)))
        band = _band(calibration, ends, means_and_widths(distributions))
        for k, one in enumerate(distributions):
            share = {"fraction": one.fraction, "percentiles": percentiles[k : k + 2].tolist()}
            self.append(CentralityClass.of(band[:, k], cut=None, density=one.density, **share))
        self.statement = (
            f"Calibrated to {target.label}, from {len(reference.b):,} held-out events. Lengths are "
            f"in fm. The 95% bands hold: {', '.join(band.terms).replace('_', '-')}."
        )

    @property
    def distributions(self) -> list[Distribution]:
        """P(b | class) of each."""
        return [Distribution(self.b, item.density, item.fraction) for item in self]

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The distribution of b in each class. `ax` takes axes of your own."""
        from impaqmd.style import panels

        with panels(ax) as (figure, (axes,)):
            self.draw(axes, self.label)
        return figure

    def heading(self) -> Section:
        return Section("Impact parameter by centrality class", [self.statement])

    def summary(self) -> Sequence[Section]:
        return [Section("", table=self.moments_text(), notes=[self.statement])]

    def sections(self) -> Sequence[Section]:
        return [Section("Classes", (), self.moments_text(), Plot("classes", self.plot))]

    def data_tables(self) -> list[DataTable]:
        return [self.data_table()]

    def tables(self) -> dict[str, Rows]:
        return {"classes": self.rows()}

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        self.write_densities(folder)
        super().write(folder, sections=sections)


def _ranks_of_percentiles(target: Target, percentiles: Sequence[float]) -> Array:
    """The ranks in the data at which classes end, for percentiles of the whole cross-section."""
    start, end = target.percentiles
    check_reach(percentiles[-1] / 100, end / 100)
    ranks = np.array([(x - start) / (end - start) for x in percentiles if x > start])
    return ranks[ranks < 1 - SAME_SHARE]


def _ranks_by_kmeans(calibration: Calibration, count: int) -> Array:
    """The ranks in the data at which all but the last of `count` classes end."""
    reference = calibration.reference
    ranks = Ranks.of(reference.estimate, reference.weight)
    if len(ranks.values) < count:
        raise InputError(f"the model gives {len(ranks.values)} estimates: ask for fewer --classes")
    bulk = ranks.value(np.array([0.005, 0.995]))
    starts = np.interp((np.arange(count) + 0.5) / count, [0, 1], bulk)[:, None]
    centres = np.sort(kmeans(reference.estimate[:, None], reference.weight, starts)[0][:, 0])
    in_reference = ranks.rank((centres[1:] + centres[:-1]) / 2)
    return np.interp(in_reference, [0, 1], calibration.target.covered)


def _band(calibration: Calibration, ends: Array, centre: Array) -> Band:
    """Around the `centre` of each class's mean b and width."""

    def moments(events: HeldOut, at: Array) -> Array:
        labels, count = calibration.labels(events, at), len(ends) + 1
        mean, square = (group_means(labels, events.b**n, events.weight, count) for n in (1, 2))
        return np.nan_to_num([mean, np.sqrt(np.abs(square - mean**2))])

    reference = calibration.reference
    usual, labels = moments(reference, ends), calibration.labels(reference, ends)
    events = np.bincount(labels, reference.weight) ** 2 / np.bincount(labels, reference.weight**2)
    rank_error = np.sqrt(ends * np.abs(1 - ends) / calibration.effective_events)
    of_data = moments(reference, ends + rank_error) - usual
    of_reference = centre[1] / np.sqrt([events, 2 * events])
    terms = {
        "statistics": Z95 * np.hypot(of_data, of_reference),
        "fluctuations": moments(with_resolution(reference, _NOISE_ERROR), ends) - usual,
    }
    if result := calibration.target.result:
        # The errors of its normalisation scale every b alike.
        last = result.classes[-1].band("b_mean")
        for name in ("cross_section", "anchor"):
            if name in last.terms:
                terms[name] = np.multiply.outer(last.terms[name] / last.centre, centre)
    return Band(centre, **terms)


def _smooth_density(b: Array, weight: Array, points: Array, target: Target) -> Array:
    """The density of some events' b at even `points`, smoothed without changing its width.

    Each event is spread in proportion to the `target`'s prior, so that its edges stay sharp.
    """
    weight, step = weight / weight.sum(), points[1] - points[0]
    mean = weight @ b
    spread = np.sqrt(weight @ (b - mean) ** 2)
    bandwidth = max(0.7 * spread * (weight @ weight) ** 0.2, step)  # 0.7 of Scott's rule
    drawn_in = mean + (b - mean) * np.sqrt(max(1 - (bandwidth / max(spread, bandwidth)) ** 2, 0))
    edges = np.append(points - step / 2, points[-1] + step / 2)
    counts = np.histogram(drawn_in, edges, weights=weight)[0]
    spreading = np.exp(-(((points[:, None] - points) / bandwidth) ** 2) / 2)
    if target.prior is not None:
        spreading *= np.interp(points, *target.prior, left=0, right=0)[:, None]
    density = spreading @ (counts / (spreading.sum(axis=0) + 1e-300))
    return density / np.trapezoid(density, points)
