"""A trained model applied to a table: each event's b and class, and each class's P(b | class)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of
from impaqmd.progress import note
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.base.options import ClassOptions
from impaqmd.recon.base.statistics import group_means
from impaqmd.recon.classes.classifier import kmeans
from impaqmd.recon.classes.sorting import SAME_SHARE
from impaqmd.recon.classes.table import CentralityClass, ClassTable, means_and_widths
from impaqmd.recon.kernel.geometry import POINTS, Distribution
from impaqmd.recon.learn.calibration import Calibration, Target, target_of
from impaqmd.recon.learn.estimator import CURE, Regressor
from impaqmd.recon.learn.held_out import HeldOut
from impaqmd.recon.learn.noise import with_resolution
from impaqmd.recon.path.options import CalibrationOptions
from impaqmd.recon.path.steps import NONE
from impaqmd.recon.result.prediction import PredictionTable, Stream
from impaqmd.recon.spectrum.normalisation import check_reach, refuse_matched
from impaqmd.report import Plot, Report, Rows, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_TOGETHER = 1000  # Events. For a batch of a few spectra, the steps cost more than the model.
_FEWEST_EVENTS = 10  # Held-out events that a class's distribution is drawn from. By hand.
_NOISE_ERROR = 1.3
"""The factor by which the data's resolution in b may differ from what calibration finds, at 95%.
Set on 40Ca+40Ca at 120 MeV/u, between four pairs of a force and a cross-section."""
_COLUMNS = ("class", "fraction", "percentile_from", "percentile_to", "b_mean", "b_std")
_BAND_COLUMNS = ("b_mean_low", "b_mean_high", "b_std_low", "b_std_high")


class Prediction:
    """A model made ready for one table: checked against it, or calibrated to it."""

    def __init__(self, model: Regressor, rows: PredictionTable, how: CalibrationOptions) -> None:
        calibrate, classes, percentiles = how.calibrate, how.classes, how.percentiles
        ClassOptions(classes=classes, percentiles=percentiles)  # It refuses what cannot be.
        self._model, self._rows, table = model, rows, rows.source
        self._calibration: Calibration | None = None
        self._borders: Array | None = None
        self.classes: Classes | None = None  # Those that were asked for.
        if calibrate is None:
            if classes or percentiles or how.weights:
                what = "classes need" if classes or percentiles else "--weights serves to match"
                raise InputError(f"{what} the data's distribution of b: add --calibrate")
            rows.refuse("the model", model.run_.other_conditions(table.run), CURE)
            return
        if classes or percentiles:
            refuse_matched(table.run)
        self._calibration = calibration = Calibration(model, rows, target_of(calibrate, model))
        if percentiles:
            self._borders = _borders_at_percentiles(calibration, percentiles)
        elif classes:
            self._borders = _borders_by_kmeans(calibration, classes)
        if self._borders is not None:
            self.classes = _model_classes(calibration, self._borders)
        elif result := calibration.target.result:
            ends = [item.percentiles[1] for item in result.classes]
            self._borders = _borders_at_percentiles(calibration, ends)

    def batches(self) -> Stream:
        """Each event's b, with its interval, and its class. A row that is left out gets neither."""
        model, calibration, table = self._model, self._calibration, self._rows.source
        features, b_range, steps = model.features_, model.b_range_, model.steps_for(table)
        if calibration:
            selections = dict.fromkeys(x.without().select for x in (calibration.steps, steps))
            both = all_of(Expression(x) for x in selections if x)
            steps = replace(calibration.steps, select=both)
        steps = replace(steps.overridden(self._rows.said), weights=NONE)
        first = calibration.first if calibration else []
        stream = features.stream(table, steps, columns=first, keep=self._rows.kept)
        comparison, absurd = model.compatibility_test(), 0
        posterior = (calibration or model.held_out_).posterior(self._rows.level)
        for _, batches in groupby(stream, lambda batch: batch.start // _TOGETHER):
            group = list(batches)
            x = np.concatenate([batch.observables for batch in group])
            usable = np.concatenate([batch.kept for batch in group])
            if calibration:
                usable &= np.concatenate([calibration.within_trigger(batch) for batch in group])
                measured = calibration.can_be_measured(features.totals(x))
                absurd += int(np.sum(usable & ~measured))
                usable &= measured
            at = slice(None) if usable.all() else np.flatnonzero(usable)  # A slice copies nothing.
            b, labels = np.full((3, len(x)), np.nan), np.full(len(x), -1)
            if calibration:
                estimate = model.estimate(calibration.mapped_features(x[at]))
                rank = calibration.to_reference(calibration.data_ranks.rank(estimate))
                b[:, at] = posterior.at(rank, b_range)
                if self._borders is not None:
                    labels[at] = np.searchsorted(self._borders, estimate)
            else:
                estimate = model.estimate(x[at])
                b[:, at], b[0, at] = posterior.at(estimate, b_range), estimate.clip(*model.limits_)
                measured = comparison.add(features.totals(x[at]), estimate.clip(*b_range))
                b[:, np.flatnonzero(usable)[~measured]] = np.nan
            for batch in group:
                start = batch.start - group[0].start
                rows = slice(start, start + len(batch.rows))
                yield batch.rows, b[:, rows], None if self._borders is None else labels[rows], {}
        if not calibration:
            self._rows.judge("the model", comparison, CURE)
        for line in stream.notes:
            note(line)
        if absurd:
            note(
                f"No b is given to {absurd:,} event(s) with a value so far from all others that "
                "it cannot be a measurement, such as -999."
            )


class Classes(ClassTable, Report):
    """Classes of the events that `predict` was given: a list, with the most central first."""

    def __init__(self, classes: Iterable[CentralityClass], b: Array, statement: str) -> None:
        super().__init__(classes, b)
        self.statement = statement  # What the classes rest on.

    @property
    def percentiles(self) -> Array:
        """Where the classes start, and where the last ends, as achieved."""
        return np.array([self[0].percentiles[0], *(item.percentiles[1] for item in self)])

    @property
    def distributions(self) -> list[Distribution]:
        """P(b | class) of each."""
        return [Distribution(self.b, item.density, item.fraction) for item in self]

    @property
    def bands(self) -> Array:
        """95% bands [fm], of shape (2: low and high, 2: mean and width, classes)."""
        return np.transpose([[item.b_mean_band, item.b_std_band] for item in self])

    def spans(self) -> list[str]:
        """Each class's range of centrality [%], as text."""
        return [item.span for item in self]

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The distribution of b in each class. `ax` takes axes of your own."""
        from impaqmd.style import PAGE, panels

        with panels(ax) as (figure, (axes,)):
            self.draw(axes)
            if ax is None:
                figure.set_figwidth(PAGE)
        return figure

    def rows(self) -> list[dict[str, Any]]:
        return [{name: row[name] for name in _COLUMNS + _BAND_COLUMNS} for row in super().rows()]

    def heading(self) -> Section:
        return Section("Impact parameter by centrality class", [self.statement])

    def summary(self) -> Sequence[Section]:
        return [Section("", table=self.moments_text(), notes=[self.statement])]

    def sections(self) -> Sequence[Section]:
        return [Section("Classes", (), self.moments_text(), Plot("classes", self.plot))]

    def tables(self) -> dict[str, Rows]:
        return {"classes": self.rows()}

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        self.write_densities(folder)
        super().write(folder, sections=sections)


def _borders_at_percentiles(calibration: Calibration, percentiles: Sequence[float]) -> Array:
    """The estimates at which classes end, for these percentiles of the whole cross-section."""
    start, end = calibration.target.percentiles
    check_reach(percentiles[-1] / 100, end / 100)
    ranks = np.array([(x - start) / (end - start) for x in percentiles if x > start])
    return _estimates_at(calibration, ranks[ranks < 1 - SAME_SHARE])


def _borders_by_kmeans(calibration: Calibration, count: int) -> Array:
    """The estimates at which all but the last of `count` classes end, by K-means."""
    reference, ranks = calibration.reference, calibration.reference_ranks
    if len(ranks.values) < count:
        raise InputError(
            f"the model gives only {len(ranks.values)} different estimates, too few "
            f"for {count} classes: ask for fewer --classes"
        )
    bulk = ranks.value(np.array([0.005, 0.995]))
    starts = np.interp((np.arange(count) + 0.5) / count, [0, 1], bulk)[:, None]
    centres = np.sort(kmeans(reference.estimate[:, None], reference.weight, starts)[0][:, 0])
    in_reference = ranks.rank((centres[1:] + centres[:-1]) / 2)
    return _estimates_at(calibration, np.interp(in_reference, [0, 1], calibration.target.covered))


def _estimates_at(calibration: Calibration, ranks: Array) -> Array:
    """The data's estimates that end nearest to `ranks`. Events with one estimate stay together."""
    data = calibration.data_ranks
    return data.values[np.abs(data.through - ranks[:, None]).argmin(axis=1)]


def _model_classes(calibration: Calibration, borders: Array) -> Classes:
    """The classes with these `borders`, from the reference events of the same ranks."""
    target, data, reference = calibration.target, calibration.data_ranks, calibration.reference
    ranks = np.r_[0, data.through[np.searchsorted(data.values, borders)], 1]
    percentiles: Array = np.interp(np.asarray(ranks), [0, 1], target.percentiles)
    labels, distributions = _labels(calibration, reference, ranks), []
    b = np.linspace(*calibration.model.b_range_, POINTS)
    for k, fraction in enumerate(np.diff(percentiles) / 100):
        members = labels == k
        if fraction <= 0 or np.count_nonzero(members) < _FEWEST_EVENTS:
            raise InputError(
                f"class {k} holds too few events to tell its b: ask for fewer, or wider, classes, "
                "or train on more events"
            )
        density = _smooth_density(reference.b[members], reference.weight[members], b, target)
        distributions.append(Distribution(b, density, float(fraction)))
    band = _band(calibration, ranks, means_and_widths(distributions))
    classes = []
    for k, one in enumerate(distributions):
        share = {"fraction": one.fraction, "percentiles": percentiles[k : k + 2].tolist()}
        classes.append(CentralityClass.of(band[:, k], cut=None, density=one.density, **share))
    statement = (
        f"Calibrated to {target.label}, from {len(reference.b):,} held-out events. Lengths are in "
        f"fm. The 95% bands hold: {', '.join(band.terms).replace('_', '-')}."
    )
    return Classes(classes, b, statement)


def _labels(calibration: Calibration, events: HeldOut, ranks: Array) -> Array:
    """The class of held-out events, for classes that start and end at these ranks in the data."""
    return np.searchsorted(calibration.to_reference(ranks[1:-1]), events.ranks)


def _band(calibration: Calibration, ranks: Array, centre: Array) -> Band:
    """Around the `centre` of each class's mean b and width."""

    def moments(events: HeldOut, ranks: Array) -> Array:
        labels, count = _labels(calibration, events, ranks), len(ranks) - 1
        mean, square = (group_means(labels, events.b**n, events.weight, count) for n in (1, 2))
        return np.nan_to_num([mean, np.sqrt(np.abs(square - mean**2))])

    reference = calibration.reference
    usual, labels = moments(reference, ranks), _labels(calibration, reference, ranks)
    events = np.bincount(labels, reference.weight) ** 2 / np.bincount(labels, reference.weight**2)
    rank_error = np.sqrt(ranks.clip(0, 1) * np.abs(1 - ranks) / calibration.effective_events)
    of_data = moments(reference, ranks + rank_error) - usual
    of_reference = centre[1] / np.sqrt([events, 2 * events])
    terms = {
        "statistics": Z95 * np.hypot(of_data, of_reference),
        "fluctuations": moments(with_resolution(reference, _NOISE_ERROR), ranks) - usual,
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
