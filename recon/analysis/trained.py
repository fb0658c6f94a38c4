"""The classes that a trained model makes of the data, as `predict` gives them."""

from dataclasses import replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.table import Table
from impaqmd.recon.analysis.options import CompareOptions
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import DEFAULT_CLASSES
from impaqmd.recon.learn.calibration import target_of
from impaqmd.recon.learn.estimator import Regressor
from impaqmd.recon.learn.predict import Prediction
from impaqmd.recon.path.steps import Batch, Steps, conditions_of
from impaqmd.recon.result.prediction import ClassifiedBatch, PredictionTable, steps_of


class TrainedClasses:
    """The `classes` of the data in `table`, with the calibration's `steps` and any `result`."""

    def __init__(self, model: Regressor, options: CompareOptions) -> None:
        if options.calibrate is None:
            raise InputError("a trained model's classes need --calibrate, such as a reconstruction")
        self._model, self.result = model, target_of(options.calibrate, model).result
        if conditions_of(options.select):  # Ranks among a selection would be stretched over all b.
            options = replace(options, select=None)
        if not (options.classes or options.percentiles):
            ends = [min(x.percentiles[1], 100) for x in self.result.classes] if self.result else ()
            options = replace(options, percentiles=ends, classes=None if ends else DEFAULT_CLASSES)
        names = model.features_.names
        rows = PredictionTable(options.data, names, unchecked=options.unchecked, said=options)
        prediction = Prediction(model, rows, options)
        assert prediction.classes is not None and prediction.calibration is not None
        self._mapped = prediction.calibration.mapped_features
        self.classes, self.table = prediction.classes, rows.source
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
