"""Events with known b, whose observables fluctuate as counts and sums over particles do."""

import numpy as np
import pandas as pd

B_MAX = 11.0
NAMES = ["n", "pt", "et"]
DISC = {"b_fm": [0, B_MAX], "density": [0, 1]}


def at(b, seed, knee=90):
    random = np.random.default_rng(seed)
    felt = np.hypot(b + random.normal(0, 0.45, len(b)), random.normal(0, 0.45, len(b)))
    overlap = np.exp(-((felt / 6.5) ** 2))
    n = 2 + random.poisson(knee * overlap)
    pt = random.gamma(4 * n, 0.03 + 0.02 * overlap)
    return pd.DataFrame({"b": b, "n": n, "pt": pt, "et": random.gamma(2 * n, 3 + 7 * overlap)})


def minimum_bias(count, seed, knee=90):
    return at(B_MAX * np.sqrt(np.random.default_rng(seed + 100).random(count)), seed, knee)


def soft_edge(count, seed):
    """Minimum bias that fades out around 9 fm, with the metadata of one of our own tables."""
    random = np.random.default_rng(seed + 200)
    b = 13 * np.sqrt(random.random(4 * count))
    b = b[random.random(len(b)) < 1 / (1 + np.exp((b - 9) / 0.5))][:count]
    table = at(b, seed)
    geometry = {"weight": "geometric", "b_min": 0, "b_max": 9.05, "sigma": 2570, "b_limit": 13}
    settings = {"projectile": "58Ni", "target": "58Ni", "energy": 100, "seed": seed}
    table.attrs["impaqmd"] = {"settings": settings, "geometry": geometry | {"trials": 2 * count}}
    table.attrs["impaqmd"] |= {"format": 1, "ranges": [[0, count]], "rows": count}
    return table
