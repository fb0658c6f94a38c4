"""The options of `predict` and `classify`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from impaqmd.options import CommandLine, Drawing, FileOutput, OneTable, PathLike, Stored, Tables
from impaqmd.recon.base.options import StepOptions


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions(StepOptions):
    """How a trained model is adapted to data, and how it sorts them."""

    calibrate: OneTable = None
    """Adapt a model to the data, given their overall distribution of b: the word training, a b
    table, or their reconstruction, which covers a trigger."""
    classes: int | None = None
    """Sort a calibrated model's events into this many classes, by K-means."""
    percentiles: Sequence[float] | None = None
    """Or end classes at these percentages of the whole cross-section."""
    unchecked: bool = False
    """Go on although the data are unlike those of the fit or the training, as in a study of that
    bias."""


@dataclass(frozen=True)
class ClassifyOptions(CalibrationOptions):
    model: Stored
    """A trained model, or its folder."""
    data: Tables
    """Tables of events with its features."""


@dataclass(frozen=True)
class PredictOptions(FileOutput, Drawing, CalibrationOptions):
    r"""Give each event its b_mean, b_low, b_high and class: a row for each input row, in order.

    Class 0 is the most central. Events that fail the result's selection, or lie
    beyond its threshold or upper limit, get -1 and no b. A reconstruction also
    gives each event its percentile and trigger_weight, and applies what
    --correct-for found. Use --calibrate whenever a trained model meets data that
    come from other physics, as measured data do.

    Example:
      impaqmd predict centrality run.root:events --keep event_number -o b.parquet
      impaqmd predict model run.root:events --calibrate centrality \
        --percentiles 5 10 20 -o b.parquet
    """

    folder: Stored
    """A result of reconstruct or a trained model, or the folder of either."""
    data: Tables
    """Tables of events with the same observables: FILE, or FILE:TREE. In Python, also DataFrames
    and arrays."""
    _: KW_ONLY
    level: float = 0.68
    """The probability that b lies between b_low and b_high."""
    keep: Sequence[str] = ()
    """Columns to copy from the input."""
    tables: Annotated[PathLike | None, CommandLine(Path)] = None
    """The folder for the distributions of b of a model's classes. Default: the output's name, with
    -classes for its suffix."""

    @property
    def tables_folder(self) -> Path | None:
        """Where the classes of a model are written, if anywhere."""
        if self.tables is not None:
            return Path(self.tables)
        if self.output is None or not (self.classes or self.percentiles):
            return None
        return Path(self.output).with_name(f"{Path(self.output).stem}-classes")

    def message(self, returned: Any, seconds: float) -> str:
        from impaqmd.files.read import open_run

        lines = [f"{returned}: {open_run(returned).rows:,} events"]
        if self.tables_folder:
            lines.append(f"Report: {self.tables_folder / 'report.html'}")
        return "\n".join(lines)
