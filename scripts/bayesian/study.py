"""The events and the fits at one beam energy, each made once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import impaqmd
from bayesian_samples import EVENTS, FIXED_B, FIXED_EVENTS, fixed_b, minimum_bias
from impaqmd.command import RejectedFit
from impaqmd.recon.fit.direct import DirectKernel
from impaqmd.recon.result.result import Result
from samples import PAPERS

FORCE = PAPERS["force"]
NAMES = ["multiplicity", "pt_total"]
LABELS = ["$M_0$", r"$p_{t0}^\mathrm{tot}$"]


@dataclass(frozen=True)
class Size:
    events: int = EVENTS
    fixed_events: int = FIXED_EVENTS
    fluctuation_events: int = 2000
    highest_degree: int = 5
    """Of the paper's method. Below 5, that one pair of degrees is fitted instead of all."""


QUICK = Size(4000, 60, 4, 2)


@dataclass
class Study:
    """112Sn + 112Sn at one energy [MeV/u]."""

    energy: int
    size: Size
    _results: dict[str, Result] = field(default_factory=dict)

    @cached_property
    def events(self) -> pd.DataFrame:
        return impaqmd.read_events(minimum_bias(self.energy, self.size.events), ["b", *NAMES])

    @cached_property
    def known(self) -> dict[str, pd.DataFrame]:
        """For each force, the events at fixed values of b."""
        paths = {force: fixed_b(self.energy, force, self.size.fixed_events) for force in FIXED_B}
        return {force: pd.read_parquet(x, columns=["b", *NAMES]) for force, x in paths.items()}

    @cached_property
    def maxima(self) -> np.ndarray:
        """Table 2: the units of M_0 and pt_0."""
        return self.events[NAMES].max().to_numpy(float)

    @property
    def b_max(self) -> float:
        return self.events.attrs["impaqmd"]["geometry"]["b_max"]

    @cached_property
    def fitted(self) -> dict[str, DirectKernel]:
        """For each force, the direct fit."""
        return {force: impaqmd.direct_fit(events, NAMES) for force, events in self.known.items()}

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
