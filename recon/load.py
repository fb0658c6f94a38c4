"""A stored result or model, read back."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from impaqmd.errors import InputError
from impaqmd.options import PathLike
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.result import Result

if TYPE_CHECKING:
    from impaqmd.recon.learn.estimator import Regressor


def load(path: PathLike) -> "Result | Regressor":
    """Read back a result or a trained model: its folder, or the JSON file in it.

    >>> model = impaqmd.LightGBMRegressor(rounds=3).fit(np.eye(9), np.arange(9))
    >>> impaqmd.load(model.save("nine")).kind
    'lightgbm'
    """
    model = Path(path) / "model.json" if Path(path).is_dir() else Path(path)
    if model.name == "model.json" and model.is_file():
        from impaqmd.recon.learn.learners import read_model  # It loads scikit-learn.

        return read_model(model)
    return load_result(path, commands="reconstruct or train")


def result_or_model(given: Any) -> "Result | Regressor":
    """A result or a trained model, given itself or its folder."""
    if isinstance(given, str | os.PathLike):
        return load(given)
    if not isinstance(given, Result) and not hasattr(given, "held_out_"):
        raise InputError("give a result of reconstruct, a trained model, or the folder of either")
    return given
