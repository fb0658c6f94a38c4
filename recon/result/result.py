"""The result of a reconstruction: it prints, plots, predicts and saves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from impaqmd.errors import FitError
from impaqmd.files.output import PathLike, new_folder
from impaqmd.recon.fit.verdict import CONVERGED
from impaqmd.recon.result.findings import CentralityClass, Findings
from impaqmd.recon.result.folder import place_for_refused, write_result
from impaqmd.recon.result.per_event import posterior_batches
from impaqmd.recon.result.prediction import PredictionTable
from impaqmd.recon.result.summary import as_text, class_rows, class_table
from impaqmd.report import Report, Section

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from impaqmd.style import Ax


class ClassList(Report, list[CentralityClass]):
    """The classes of a result: a list that prints as their table."""

    def __init__(self, classes: Iterable[CentralityClass], result: Findings | None = None) -> None:
        super().__init__(classes)
        self._result = result

    def summary(self) -> list[Section]:
        return [Section("", table=class_table(self._result) if self._result else ())]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Findings):
    """Centrality classes and their distributions of b, as `impaqmd.reconstruct` returns them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", ClassList(self.classes, self))

    def predict(
        self, data: Any, *, level: float = 0.68, keep: Sequence[str] = (), unchecked: bool = False
    ) -> "pd.DataFrame":
        """`b_mean`, `b_low`, `b_high`, `class`, `percentile` and `trigger_weight` for each event.

        The interval holds the central `level` of the event's posterior. Events beyond the
        threshold or the upper limit get class -1 and no b. Columns named in `keep` are copied.
        Data of another unit, gain or beam are refused, unless they are to go `unchecked`.
        """
        rows = PredictionTable(data, self.observables, level, keep, unchecked)
        return rows.frame(posterior_batches(self, rows), self.b_unit)

    def table(self) -> "pd.DataFrame":
        """A row for each class, as in classes.csv."""
        import pandas as pd

        return pd.DataFrame(class_rows(self))

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The spectrum with its classes, beside P(b | class). `ax` takes two axes of your own."""
        from impaqmd.recon.result.figures import overview

        return overview(self, ax)

    def save(
        self, folder: PathLike, *, overwrite: bool = False, sections: Sequence[Section] = ()
    ) -> Path:
        """Write result.json, the tables, the figures and report.html, which ends in `sections`.

        A refused fit never replaces a usable one. It goes beside it, to `FOLDER-refused`, and that
        path is returned.
        """
        if overwrite and self.status != CONVERGED:
            folder = place_for_refused(Path(folder))
        with new_folder(folder, overwrite=overwrite) as draft:
            self.write(draft, sections=sections)
        return Path(folder)

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        """As `save`, into a folder that the caller has made and looks after."""
        write_result(self, folder, sections)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from impaqmd.recon.result.report import notebook_view

        return notebook_view(self)


class RejectedFit(FitError):
    """A fit that ran, but cannot be used. Its `result` shows why."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.status)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)
