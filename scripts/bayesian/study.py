"""The events and the fits at one beam energy, each made once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import impaqmd
from bayesian_samples import FIXED_B, PARTS, fixed_b, minimum_bias
from impaqmd.recon.fit.direct import DirectKernel
from impaqmd.recon.result.result import RejectedFit, Result

NAMES = ["multiplicity", "pt_total"]
LABELS = ["$M_0$", r"$p_{t0}^\mathrm{tot}$"]


@dataclass(frozen=True)
class Size:
    events: int = 1_000_000
    parts: int = PARTS
    fixed_events: int = 60_000
    fluctuation_events: int = 2000
    highest_degree: int = 5
    """Of the paper's method. Below 5, that one pair of degrees is fitted instead of all."""


QUICK = Size(10_000, 1, 0, 4, 2)


@dataclass
class Study:
    """112Sn + 112Sn at one energy [MeV/u]."""

    energy: int
    size: Size
    _results: dict[str, Result] = field(default_factory=dict)

    @cached_property
    def events(self) -> pd.DataFrame:
        paths = minimum_bias(self.energy, self.size.events, self.size.parts)
        return impaqmd.read_events(paths, ["b", *NAMES])

    @cached_property
    def known(self) -> pd.DataFrame:
        """The events that the direct kernels come from."""
        if not self.size.fixed_events:
            return self.events
        paths = [fixed_b(self.energy, b, self.size.fixed_events) for b in FIXED_B]
        return pd.concat(pd.read_parquet(path, columns=["b", *NAMES]) for path in paths)

    @cached_property
    def maxima(self) -> np.ndarray:
        """Table 2: the units of M_0 and pt_0."""
        return self.events[NAMES].max().to_numpy(float)

    @property
    def b_max(self) -> float:
        return self.events.attrs["impaqmd"]["geometry"]["b_max"]

    @cached_property
    def statistical(self) -> DirectKernel:
        return impaqmd.direct_statistics(self.known, NAMES)

    @cached_property
    def fitted(self) -> DirectKernel:
        return impaqmd.direct_fit(self.known, NAMES)

    def at(self, b: float) -> tuple[int, pd.DataFrame]:
        """The row of the direct kernels nearest to `b`, and its events."""
        row = int(np.abs(self.fitted.b - b).argmin())
        return row, self.known[(self.known.b - self.fitted.b[row]).abs() < self.b_max / 48]

    def paper(self, degrees: tuple[int, int] | None = None, classes: int = 5) -> Result:
        """The paper's method. Where it accepts no fit, this is its best one."""
        highest = self.size.highest_degree
        if highest < 5:
            degrees = tuple(min(degree, highest) for degree in degrees or (5, 5))
        return self._reconstruct(method="paper", degrees=degrees, classes=classes)

    def best(self, classes: int) -> Result:
        """Our default method."""
        return self._reconstruct(classes=classes)

    def _reconstruct(self, **options: Any) -> Result:
        if (key := repr(options)) not in self._results:
            try:
                self._results[key] = impaqmd.reconstruct(self.events, truth="b", **options)
            except RejectedFit as rejected:
                self._results[key] = rejected.result
        return self._results[key]
