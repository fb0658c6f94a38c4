"""Events drawn from kernels that are known, as a truth that owes nothing to the fit."""

import numpy as np
import pandas as pd

B_MAX = 12.0
WHOLE = {"complete": True, "b_max": B_MAX, "blur": 0, "truth": "b"}


def events(count=100_000, *, knee=200.0, fano=1.2, shape="gamma", blur=0.0, seed=0):
    """b; n, which falls with it; pt, which goes with n; forward, which rises and goes against n."""
    random = np.random.default_rng(seed)
    b = B_MAX * np.sqrt(random.random(count))
    c = np.hypot(b + blur * random.normal(size=count), blur * random.normal(size=count)) ** 2
    c /= B_MAX**2
    mean = knee * np.exp(-2.6 * c + 0.8 * c**2 - 1.1 * c**3)
    if shape == "gamma":
        n = random.gamma(mean / fano, fano)
    elif shape == "gaussian":
        n = random.normal(mean, np.sqrt(fano * mean))
    elif fano > 1:
        n = random.negative_binomial(mean / (fano - 1), 1 / fano)
    else:
        trials = np.floor(mean / (1 - fano) + random.random(count)).astype(int)
        n = random.binomial(trials, 1 - fano)
    noise = random.normal(size=(3, count))
    pt = 0.3 * mean * np.exp(-0.4 * c) + 0.25 * (n - mean) + 0.2 * np.sqrt(mean) * noise[0]
    forward = 20 + 60 * c - 15 * c**2 - 0.1 * (n - mean) + 2.0 * noise[1]
    other = 0.5 * mean + 0.3 * (n - mean) + 0.6 * np.sqrt(mean) * noise[2]
    return pd.DataFrame({"b": b, "n": n, "pt": pt, "forward": forward, "other": other})


def column(result, name):
    return np.array([getattr(item, name) for item in result.classes])


def assert_true(result, *, mean=0.05, width=0.06):
    """Every class's mean b lies within `mean` fm of the truth, and its width within that share."""
    np.testing.assert_allclose(column(result, "b_mean"), column(result, "true_b_mean"), atol=mean)
    np.testing.assert_allclose(column(result, "b_std"), column(result, "true_b_std"), rtol=width)


def ours(table, generated=None, **changes):
    """The known events, dressed as an event table of our generator."""
    frame = table.rename(columns={"n": "multiplicity", "pt": "pt_total", "forward": "z_bound"})
    beam = {"projectile": "112Sn", "target": "112Sn", "energy": 120, "seed": 1}
    frame.attrs["impaqmd"] = {
        "format": 1,
        "settings": beam | changes.pop("settings", {}),
        "geometry": {"weight": "geometric", "b_min": 0, "b_max": B_MAX},
        "ranges": [[0, generated or len(table)]],
        "rows": len(table),
        "units": dict.fromkeys(["multiplicity", "pt_total", "z_bound", "other"], ""),
        "rising": ["z_bound"],
        "falling": ["multiplicity", "pt_total"],
    } | changes
    return frame
