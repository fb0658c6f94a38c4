"""A trained model applied to a table, a batch at a time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of
from impaqmd.progress import note
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import ClassOptions
from impaqmd.recon.learn.apply.calibration import Calibration, target_of
from impaqmd.recon.learn.apply.classes import (
    Classes,
    borders_at_percentiles,
    borders_by_kmeans,
    model_classes,
)
from impaqmd.recon.learn.models.estimator import CURE, Regressor
from impaqmd.recon.path.steps import NONE
from impaqmd.recon.result.prediction import PredictionTable, Stream
from impaqmd.recon.spectrum.normalisation import refuse_matched

_TOGETHER = 1000  # Events. For a batch of a few spectra, the steps cost more than the model.


class Prediction:
    """A model made ready for one table: checked against it, or calibrated to it."""

    def __init__(
        self,
        model: Regressor,
        rows: PredictionTable,
        *,
        calibrate: Any,
        classes: int | None,
        percentiles: Sequence[float] | None,
    ) -> None:
        ClassOptions(classes=classes, percentiles=percentiles)  # It refuses what cannot be.
        self._model, self._rows, table = model, rows, rows.source
        self._calibration: Calibration | None = None
        self._borders: Array | None = None
        self.classes: Classes | None = None
        """Those that were asked for, with their distributions of b."""
        if calibrate is None:
            if classes or percentiles or rows.said.weights:
                what = "classes need" if classes or percentiles else "--weights serves to match"
                raise InputError(f"{what} the data's distribution of b: add --calibrate")
            rows.refuse("the model", model.run_.other_conditions(table.run), CURE)
            return
        if classes or percentiles:
            refuse_matched(table.run)
        self._calibration = calibration = Calibration(model, rows, target_of(calibrate, model))
        if percentiles:
            self._borders = borders_at_percentiles(calibration, percentiles)
        elif classes:
            self._borders = borders_by_kmeans(calibration, classes)
        if self._borders is not None:
            self.classes = model_classes(calibration, self._borders)
        elif result := calibration.target.result:
            ends = [item.percentiles[1] for item in result.classes]
            self._borders = borders_at_percentiles(calibration, ends)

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
