"""Events whose columns have known means at each b."""

import numpy as np
import pandas as pd

B_MAX = 10
SHARP = {"b_max": B_MAX, "blur": 0}
"""The options of `reconstruct` that hold for these events."""


def multiplicity(b):
    return 60 * np.exp(-((b / 6) ** 2)) + 1


MEANS = {
    "n": multiplicity,
    "energy": lambda b: 5 * multiplicity(b),
    "apart": lambda b: 10 + b**2 / 2,
    "peaked": lambda b: 2 + 4 * np.exp(-((b - 5) ** 2) / 8),
}


def collisions(count, seed, b=None, gain=1.0):
    """At one b, `energy` follows the fluctuations of `n`, and the other columns do not."""
    random = np.random.default_rng(seed)
    b = B_MAX * np.sqrt(random.random(count)) if b is None else b
    n = random.poisson(gain * multiplicity(b))
    return pd.DataFrame(
        {
            "b": b,
            "n": n,
            "energy": random.gamma(2 * n + 1e-9, 2.5),
            "apart": random.normal(gain * MEANS["apart"](b), 3),
            "peaked": random.poisson(MEANS["peaked"](b)),
        }
    )
