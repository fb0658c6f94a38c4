"""A trained model applied to a table, a batch at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.progress import note
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.learn.apply.calibration import Calibration
from impaqmd.recon.learn.apply.classes import Classes, borders, describe
from impaqmd.recon.learn.apply.target import target_of
from impaqmd.recon.learn.inputs.domain import CURE, NOTABLE, PLAIN, Comparison, origin_of
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.result.rows import Stream
from impaqmd.recon.spectrum.normalisation import refuse_matched


class Prediction:
    """A model made ready for one table: checked against it, or calibrated to it."""

    def __init__(
        self,
        model: Regressor,
        source: EventSource,
        target: Any,
        weights: str | None,
        classes: int | None,
        percentiles: Sequence[float] | None,
    ) -> None:
        wanted = Options(classes=classes, percentiles=percentiles)
        sorting = bool(wanted.classes or wanted.percentiles)
        self.model, self.source, self.calibration = model, source, None
        self.classes: Classes | None = None
        self._borders: Array | None = None
        if target is None:
            if sorting or weights:
                what = "classes need" if sorting else "--weights serves to match"
                raise InputError(f"{what} the data's distribution of b: add --calibrate")
            model.domain_.check_origin(source)
            return
        if sorting:
            refuse_matched(source.metadata)
        self.calibration = Calibration(model, source, target_of(target, model), weights)
        if sorting:
            self._borders = borders(self.calibration, wanted.classes, wanted.percentiles)
            self.classes = describe(self.calibration, self._borders)
        elif result := self.calibration.target.result:
            ends = [item.percentiles[1] for item in result.classes]
            self._borders = borders(self.calibration, None, ends)

    def batches(self, level: float, keep: Sequence[str]) -> Stream:
        """Each event's b, with an interval that holds `level`, and its class."""
        model, calibration, b_range = self.model, self.calibration, self.model.domain_.b_range
        comparison = Comparison(model.features_, model.domain_, model.held_out_)
        posterior = (calibration or model.held_out_).posterior(level)
        also = calibration.target.trigger(self.source) if calibration else ()
        for batch, x in model.features_.batches(self.source, also, keep):
            b, labels = np.full((3, len(x)), np.nan), None
            if calibration:
                inside = calibration.target.holds(self.source, batch)
                x = calibration.features(x[inside])
                estimate = model.estimate(x)
                b[:, inside] = posterior.at(calibration.estimate(estimate), b_range)
                if self._borders is not None:
                    labels = np.full(len(inside), -1)
                    labels[inside] = np.searchsorted(self._borders, estimate)
            else:
                estimate = model.estimate(x)
                b = posterior.at(estimate, b_range)
                b[0] = estimate.clip(*model.limits_)
            comparison.add(model.features_.totals(x), estimate)
            yield batch, b, labels
        generated = model.domain_.origin["geometry"] and origin_of(self.source, 0)["geometry"]
        if not calibration and (
            difference := comparison.difference(PLAIN if generated else NOTABLE)
        ):
            raise InputError(f"the model does not fit {self.source.label}: {difference}; {CURE}")
        if not calibration and (difference := comparison.difference(NOTABLE)):
            note(f"On average {difference}: --calibrate would remove the bias that this brings.")
        if comparison.outside:
            note(f"{comparison.outside_statement()}.")
