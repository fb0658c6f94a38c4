"""The options of `unfold`, `compare` and `reweight`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from impaqmd.files.names import matches
from impaqmd.options import FileOutput, FolderOutput, OneTable, Range, Stored, Tables
from impaqmd.recon.base.options import MOST_CLASSES, Contents, StepOptions
from impaqmd.recon.path.options import CalibrationOptions


@dataclass(frozen=True)
class AnalysisOptions(FolderOutput, StepOptions):
    """What `unfold` and `compare` share. The steps apply to the data and the simulations alike."""

    result: Stored
    """The result of reconstruct, or its folder."""
    data: Tables
    """Events with the result's observables and the columns, or a histogram with those axes."""
    _: KW_ONLY
    truth: str = "b"
    """The simulations' column of b [fm]."""
    contents: Contents | None = None
    """What the data's rows or bins hold, where the file does not settle it."""
    unchecked: bool = False
    """Go on although the data are unlike those of the result."""


@dataclass(frozen=True, kw_only=True)
class UnfoldOptions(AnalysisOptions):
    r"""Find the mean of measured columns against the true b, with a 95% band.

    The mean of a class is smeared by the class's width in b, and this undoes
    it. A curve holds for the events that pass the result's threshold.

    Example:
      impaqmd unfold centrality run.root:events --columns et_light z_max \
        --simulations soft.parquet stiff.parquet -o curves
    """

    main_file = "unfolded.csv"
    columns: Sequence[str]
    """What to unfold. NAME=OTHER says that simulations call the column OTHER."""
    simulations: Tables = ()
    """Tables of events with known b, to be drawn over the curves. In Python, a dict gives them
    labels."""
    response: OneTable = None
    """A simulation through the same detector. It gives the correlation of each column with b at
    fixed observables, which data cannot show, and so narrows the band."""


@dataclass(frozen=True)
class CompareOptions(AnalysisOptions, CalibrationOptions):
    r"""Give the data's means and histograms in each class, and rank simulations against them.

    Each simulation is given the class's distribution of b, and the bias that
    the class has from being selected on its observables. A simulation or a
    trained model also gives the b of the events that pass --select. To give
    several files as one table, put their pattern in quotes.

    Example:
      impaqmd compare centrality 'runs/*.root:events' soft.parquet \
        stiff.parquet --columns et_light ntracks=multiplicity -o comparison
      impaqmd compare model data.parquet --calibrate centrality -o means
    """

    main_file = "compared.csv"
    result: Stored
    """The result of reconstruct, or a trained model with --calibrate, or the folder of either."""
    data: OneTable
    """Events with the result's observables, or a histogram."""
    simulations: Tables = ()
    """Tables of events with known b and the result's observables, seen through the same detector.
    Any distribution of b will do. In Python, a dict gives them labels."""
    _: KW_ONLY
    columns: Sequence[str] | None = None
    """Columns of numbers, or defined histograms. NAME=OTHER says that simulations call the column
    OTHER. Default: every such column that all have, or a histogram's observables."""


@dataclass(frozen=True)
class ReweightOptions(FileOutput, StepOptions):
    """Give a simulation weights that match the b distribution of one reconstructed class.

    Do not cut it on the class again. To compare means with the class's, use
    impaqmd compare, which also allows for the bias of the class's selection.

    Example:
      impaqmd reweight model.parquet data-result --class 0 -o central.parquet
    """

    simulation: OneTable
    """Any table of events with known b."""
    result: Stored
    """The result of reconstruct, or its folder."""
    class_: Annotated[int, Range(0, MOST_CLASSES - 1)]
    """The class; 0 is the most central."""
    _: KW_ONLY
    truth: str = "b"
    """The column of b [fm]."""

    def message(self, returned: Any, seconds: float) -> str:
        return f"{returned}: its column weight gives the events the b of class {self.class_}"


def by_label(simulations: Any, truth: str = "b") -> dict[str, Any]:
    """Simulations by their labels, from one table, a list of them or a mapping from labels."""
    if isinstance(simulations, Mapping):
        # A table may be a mapping too. Its `truth` is then a column, and not a path or a table.
        b = next((x for key, x in simulations.items() if matches(truth, [str(key)])), "")
        if isinstance(b, str | os.PathLike | Mapping) or hasattr(b, "columns"):
            return {str(label): table for label, table in simulations.items()}
    tables = simulations if isinstance(simulations, list | tuple) else [simulations]
    whole = [
        str(table) if isinstance(table, str | os.PathLike) else f"simulation {k + 1}"
        for k, table in enumerate(tables)
    ]
    short = [Path(label).name.removesuffix(".parquet") for label in whole]
    return dict(zip(short if len(set(short)) == len(short) else whole, tables, strict=True))
