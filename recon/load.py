"""A stored reconstruction or trained model, read back."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from impaqmd.errors import InputError
from impaqmd.options import flag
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


def usable_result(given: Any) -> Result:
    """A reconstruction that has classes in fm, given itself or its folder."""
    if not isinstance(result := result_or_model(given), Result):
        raise InputError("give the result of reconstruct, or its folder")
    if not result.is_usable():
        raise InputError(f"the reconstruction cannot be used: {result.status}")
    if result.b_unit != "fm":
        raise InputError("the classes are not in fm: reconstruct with --sigma or --b-max")
    return result


def refuse_options_of_models(options: object, *more: str) -> None:
    """A reconstruction has its classes already, and needs no calibration."""
    for name in ("calibrate", "classes", "percentiles", *more):
        if getattr(options, name, None) is not None:
            raise InputError(f"{flag(name)} is for trained models, not for a reconstruction")
