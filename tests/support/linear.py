"""Events whose posterior is known exactly: observables linear in b, with Gaussian noise."""

import numpy as np
import pandas as pd
from scipy.stats import truncnorm

B_MAX = 8.0
NAMES = ["n", "et", "z", "junk"]
WIDTHS = {"n": 0.8, "et": 0.7, "z": 1.2}
"""Of each observable's noise, as a width in b [fm]."""
RESOLUTION = sum(width**-2 for width in WIDTHS.values()) ** -0.5


def events(count, seed, *, geometric=False, b_max=B_MAX, noise=1.0):
    random = np.random.default_rng(seed)
    b = b_max * random.random(count) ** (0.5 if geometric else 1)
    seen = {k: b + noise * width * random.normal(size=count) for k, width in WIDTHS.items()}
    columns = {"n": 150 - 9 * seen["n"], "et": 9000 - 500 * seen["et"], "z": 20 + 2 * seen["z"]}
    return pd.DataFrame({"b": b, **columns, "junk": random.normal(size=count)})


def other_physics(table):
    """The same events, with observables that follow b otherwise."""
    return table.assign(n=table.n + 8, et=9400 * (table.et / 9000) ** 0.97, z=table.z - 1.5)


def posterior(table):
    """P(b | event), for flat b."""
    seen = {"n": (150 - table.n) / 9, "et": (9000 - table.et) / 500, "z": (table.z - 20) / 2}
    centre = sum(seen[k] / width**2 for k, width in WIDTHS.items()).to_numpy() * RESOLUTION**2
    return truncnorm(-centre / RESOLUTION, (B_MAX - centre) / RESOLUTION, centre, RESOLUTION)


def error(found, table):
    return np.abs(found.b_mean - table.b.to_numpy()).mean()


def coverage(found, table):
    b = table.b.to_numpy()
    return ((found.b_low <= b) & (b <= found.b_high)).mean()
