"""A trained model applied to a table, a batch at a time."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.progress import note
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.learn.apply.calibration import Calibration
from impaqmd.recon.learn.apply.classes import Classes, borders, describe
from impaqmd.recon.learn.apply.prior import target_of
from impaqmd.recon.learn.inputs.records import CURE
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.quality.reference import other_origin
from impaqmd.recon.result.prediction import PredictionTable, Stream
from impaqmd.recon.spectrum.normalisation import refuse_matched

_GROUP = 1000
"""The fewest events that are worked on together."""


class Prediction:
    """A model made ready for one table: checked against it, or calibrated to it."""

    def __init__(
        self,
        model: Regressor,
        rows: PredictionTable,
        target: Any,
        weights: str | None,
        classes: int | None,
        percentiles: Sequence[float] | None,
    ) -> None:
        wanted = Options(classes=classes, percentiles=percentiles)
        sorting = bool(wanted.classes or wanted.percentiles)
        self.model, self.rows, self.calibration, source = model, rows, None, rows.source
        self.classes: Classes | None = None
        self._borders: Array | None = None
        if target is None:
            if sorting or weights:
                what = "classes need" if sorting else "--weights serves to match"
                raise InputError(f"{what} the data's distribution of b: add --calibrate")
            rows.refuse("the model", other_origin(model.domain_.origin, source.metadata), CURE)
            return
        if sorting:
            refuse_matched(source.metadata)
        self.calibration = Calibration(model, rows, target_of(target, model), weights)
        if sorting:
            self._borders = borders(self.calibration, wanted.classes, wanted.percentiles)
            self.classes = describe(self.calibration, self._borders)
        elif result := self.calibration.target.result:
            ends = [item.percentiles[1] for item in result.classes]
            self._borders = borders(self.calibration, None, ends)

    def batches(self) -> Stream:
        """Each event's b, with its interval, and its class."""
        model, calibration, b_range = self.model, self.calibration, self.model.domain_.b_range
        comparison, marked = model.comparison(), 0
        posterior = (calibration or model.held_out_).posterior(self.rows.level)
        for batches, x, inside in self._groups():
            b, labels = np.full((3, len(x)), np.nan), None
            if calibration:
                real = calibration.measured(model.features_.totals(x))
                marked, inside = marked + int((inside & ~real).sum()), inside & real
                estimate = model.estimate(calibration.features(x if inside.all() else x[inside]))
                b[:, inside] = posterior.at(calibration.rank(estimate), b_range)
                if self._borders is not None:
                    labels = np.full(len(inside), -1)
                    labels[inside] = np.searchsorted(self._borders, estimate)
            else:
                estimate = model.estimate(x)
                b = posterior.at(estimate, b_range)
                b[0] = estimate.clip(*model.limits_)
                b[:, ~comparison.add(model.features_.totals(x), estimate.clip(*b_range))] = np.nan
            spans = pairwise(accumulate(map(len, batches), initial=0))
            for batch, (start, end) in zip(batches, spans, strict=True):
                yield batch, b[:, start:end], None if labels is None else labels[start:end], {}
        if not calibration:
            self.rows.judge("the model", comparison, CURE)
        if marked:
            note(
                f"No b is given to {marked:,} event(s) with a value so far from all others that "
                "it cannot be a measurement, such as -999."
            )

    def _groups(self) -> Iterator[tuple[Sequence[pa.RecordBatch], Array, Array]]:
        """A few batches at a time, with their features, and which events pass the trigger.

        A batch of spectra holds so few events that the steps above would cost more than the model.
        """
        source, target = self.rows.source, self.calibration and self.calibration.target
        also = target.trigger(source) if target else ()
        pieces = (
            (batch, x, target.holds(source, batch) if target else np.ones(len(x), bool))
            for batch, x in self.model.features_.batches(source, also, self.rows.kept)
        )
        for first in pieces:
            group = [first]
            while sum(len(x) for _, x, _ in group) < _GROUP and (piece := next(pieces, None)):
                group.append(piece)
            batches, x, inside = zip(*group, strict=True)
            yield batches, np.concatenate(x), np.concatenate(inside)
