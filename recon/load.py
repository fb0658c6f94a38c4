"""A stored reconstruction or trained model, read back."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from impaqmd.errors import InputError
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.result import Result

if TYPE_CHECKING:
    from impaqmd.recon.learn.estimator import Regressor


def result_or_model(given: Any) -> "Result | Regressor":
    """A result or a trained model, given itself, its folder, or the JSON file in that."""
    if isinstance(given, Result) or hasattr(given, "held_out_"):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError("give a result of reconstruct, a trained model, or the folder of either")
    model = Path(given) / "model.json" if Path(given).is_dir() else Path(given)
    if model.name == "model.json" and model.is_file():
        from impaqmd.recon.learn.learners import read_model  # It loads scikit-learn.

        return read_model(model)
    return load_result(given, commands="reconstruct or train")
