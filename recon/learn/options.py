"""The options of `train` and `explain`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from impaqmd.options import CommandLine, FolderOutput, Range, Seed, Stored, Tables
from impaqmd.recon.base.options import StepOptions

MOST_ROUNDS = 100_000  # Trees or epochs: far more than any training needs.


@dataclass(frozen=True)
class TrainOptions(FolderOutput, StepOptions):
    """Train a model that gives each event its b, on events whose b is known.

    Example:
      impaqmd train flat.parquet --model lightgbm -o model
      impaqmd train urqmd.root:events --features ntracks et --truth bimp -o model
    """

    main_file = "model.json"
    data: Tables
    """Tables of events: FILE, or FILE:TREE. In Python, also a DataFrame."""
    _: KW_ONLY
    model: Annotated[Any, CommandLine(Literal["lightgbm", "ann", "cnn", "best"])] = "best"
    """Boosted trees, a dense network, the convolutional network, or our most accurate one. In
    Python, also one of our estimators, which is copied."""
    features: Sequence[str] | None = None
    """Columns to learn from. Only our own tables have a default: the seven features of the
    machine-learning paper, charge_spectrum for cnn, and every observable for best."""
    truth: str = "b"
    """The column of known b [fm]."""
    rounds: Annotated[int | None, Range(1, MOST_ROUNDS)] = None
    """The most trees or epochs. Default: 2000 trees, 100 epochs of ann, or 10 of cnn."""
    validation: float | None = None
    """The share of events that is held out, to stop early and to find the intervals. Default:
    0.15."""
    seed: Seed = None
    """Of the learner, and of the choice of held-out events. Default: 0."""


@dataclass(frozen=True)
class ExplainOptions(FolderOutput, StepOptions):
    """Show what a model has learned: feature importance, SHAP values and Pearson correlations.

    Example:
      impaqmd explain model test.parquet -o explained
    """

    main_file = "importance.csv"
    model: Stored
    """The folder that train wrote. In Python, also the model itself."""
    data: Tables
    """Tables of events with the model's features: FILE, or FILE:TREE. In Python, also a DataFrame
    or an array."""
    _: KW_ONLY
    truth: str | None = None
    """The column of known b [fm], for the correlations. Default: b in our own tables, and otherwise
    the model's estimate."""
    events: int | None = None
    """How many random events get SHAP values. Default: 2000, and 50 for cnn."""
