"""The events and the trained models, each made once and kept beside the samples."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import impaqmd
from impaqmd.progress import note
from learning_samples import MST, Samples
from samples import FOLDER

MODELS = {
    "CNNa": {"model": "cnn"},
    "LightGBMa": {"model": "lightgbm", "features": ["charge_spectrum"]},
    "ANNb": {"model": "ann"},
    "LightGBMb": {"model": "lightgbm"},
    "best": {"model": "best"},
}
EPOCHS = impaqmd.CNNRegressor.rounds
LEVELS = (68, 90)


@dataclass
class Study:
    samples: Samples
    epochs: int
    """Of each CNN."""
    rounds: int | None = None
    """The most that any other model gets."""
    _models: dict[Path, Any] = field(default_factory=dict)

    @property
    def tests(self) -> tuple[str, ...]:
        return (*self.samples.modes, MST)

    def model(self, name: str, mode: str, **changes: Any) -> Any:
        """One of `MODELS`, trained on one physics."""
        return self.trained(name, self.samples.training(mode), **changes)

    def trained(self, name: str, data: Path, **changes: Any) -> Any:
        rounds = self.epochs if name == "CNNa" else self.rounds
        options = MODELS[name] | {"rounds": rounds} | changes
        digest = hashlib.sha256(repr((data.name, options)).encode()).hexdigest()[:10]
        folder = FOLDER / "models" / f"{name}-{digest}"
        if not folder.exists():
            note(f"Training {folder.name}")
            impaqmd.train(data, **options).save(folder)
        if folder not in self._models:
            model = self._models[folder] = impaqmd.load(folder)
            if name == "CNNa":
                model.estimate = _remembered(model.estimate, folder.with_suffix(".npz"))
        return self._models[folder]


def events(path: Path) -> pd.DataFrame:
    """A sample without its fragments."""
    names = [name for name in pq.read_schema(path).names if not name.startswith("fragment_")]
    return impaqmd.read_events(path, names)


def scores(model: Any, data: pd.DataFrame, calibrate: Any = None) -> dict[str, float]:
    """Eq. 5 with its standard error, and how often each interval holds the true b [%].

    The model is not shown b.
    """
    row, blind = {}, data.drop(columns="b")
    for level in LEVELS:
        found = impaqmd.predict(
            model, blind, calibrate=calibrate, level=level / 100, unchecked=calibrate is None
        )
        row[f"covered_{level}"] = 100 * data.b.between(found.b_low, found.b_high).mean()
    error = (found.b_mean - data.b).abs()
    return {"error": error.mean(skipna=False), "statistical": error.sem()} | row


def _remembered(estimate: Callable, file: Path) -> Callable:
    """The CNN is the slowest model, and the tables ask about each event several times."""
    known = dict(zip(*np.load(file).values(), strict=True)) if file.exists() else {}

    def remembering(x: np.ndarray) -> np.ndarray:
        keys = [hashlib.md5(row.tobytes()).hexdigest() for row in x]
        if new := [k for k, key in enumerate(keys) if key not in known]:
            known.update(zip((keys[k] for k in new), estimate(x[new]), strict=True))
            np.savez(file, list(known), list(known.values()))
        return np.array([known[key] for key in keys])

    return remembering
