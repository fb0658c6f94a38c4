"""The events that a result or a model was made from, as far as later data are checked on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from impaqmd.recon.base.arrays import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class ReferenceSample:
    """A weighted sample of some events, the range of them all, and where they came from."""

    columns: Array  # Shape (observables, events).
    weight: Array
    low: Array
    high: Array
    origin: dict[str, Any]  # The number of `events`, and the settings of their run if it is ours.

    def limits(self) -> tuple[Array, Array]:
        """Beyond these, a value is no measurement of such events, but a mark such as -999.

        They lie the further beyond the range, the longer an observable's tails are. A ratio such as
        ERAT has hardly any end, and a count that was rarely above 0 can still reach 10.
        """
        span, bulk = self.high - self.low, np.ptp(np.quantile(self.columns, [0.01, 0.99], 1), 0)
        reach = np.divide(span**3, bulk**2, out=np.full(len(span), np.inf), where=bulk > 0)
        counts = (self.low > -1) & (self.columns == np.rint(self.columns)).all(axis=1)
        body = np.quantile(self.columns, 0.9, axis=1)
        tail = np.divide(self.high, body, out=np.zeros(len(span)), where=~counts & (body > 0))
        high = self.high + np.maximum(reach * (tail - 1).clip(1, 1e4) ** 8, 10 * counts)
        return np.maximum(self.low - reach / 3, np.where(counts, 0, -np.inf)), high
