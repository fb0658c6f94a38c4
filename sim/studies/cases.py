"""The four cases of a fluctuation study, and the widths that are measured in each."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

OBSERVABLES = ("multiplicity", "pt_total")


class Case(NamedTuple):
    """One of the four cases."""

    init: str
    mode: str

    def __str__(self) -> str:
        return f"{self.init}, {'Vlasov' if self.mode == 'vlasov' else self.mode}"


CASES = tuple(
    itertools.starmap(Case, itertools.product(("standard", "perturbative"), ("full", "vlasov")))
)


class Distances(NamedTuple):
    """D_1k of Eq. 2, between the first event and each of the next ones."""

    times: NDArray[np.float64]
    """In fm/c."""
    values: NDArray[np.float64]
    """Shape (events, times)."""


@dataclass(frozen=True, repr=False)
class Cases:
    """The events of each case, and their distances in phase space."""

    settings: dict[str, Any]
    """Those of the standard, full case, resolved."""
    events: dict[Case, pd.DataFrame]
    distances: dict[Case, Distances]

    def widths(self) -> pd.DataFrame:
        """Table 1: a row for each case, with the means and widths of M and of pt_total [GeV/c].

        `_error` is a standard error, and `_share` a squared width over that of the standard, full
        case. `distinct` counts the events that differ in some observable.
        """
        rows = []
        for case, events in self.events.items():
            row: dict[str, Any] = case._asdict()
            for name in OBSERVABLES:
                width, error = _width(events[name])
                usual, usual_error = _width(self.events[CASES[0]][name])
                ratio, per_usual = (width / usual, 1 / usual) if usual else (np.nan, np.nan)
                row |= {
                    f"{name}_mean": events[name].astype(float).mean(),
                    f"{name}_width": width,
                    f"{name}_error": error,
                    f"{name}_share": ratio**2,
                    f"{name}_share_error": (case != CASES[0])
                    * (2 * ratio * per_usual * np.hypot(error, ratio * usual_error)),
                }
            first, *_, last = self.distances[case].values.mean(axis=0)
            distinct = len(events.drop(columns="event").drop_duplicates())
            rows.append(row | {"d_start": first, "d_end": last, "distinct": distinct})
        return pd.DataFrame(rows)


def _width(column: pd.Series) -> tuple[float, float]:
    """The standard deviation and its standard error."""
    values = column.to_numpy(float)
    squares, width = (values - values.mean()) ** 2, values.std(ddof=1)
    return width, squares.std() / (2 * width * len(values) ** 0.5) if width else 0.0
