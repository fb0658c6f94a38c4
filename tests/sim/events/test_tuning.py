"""The fit that sets the constants of the force `optical`."""

import numpy as np
import pandas as pd

import tune_force
from impaqmd.tuning.emulator import draw_design


def test_the_fit_finds_the_constants_that_made_mock_counts():
    rng, design = np.random.default_rng(2), draw_design(tune_force.RANGES, 400, seed=1)
    scaled = (design - design.mean()) / (design.max() - design.min())
    truth, slopes = (
        rng.uniform(0.15, 0.35, design.shape[1]),
        rng.normal(0, 0.4, (design.shape[1], 120)),
    )
    points = pd.DataFrame({"value": 8 * np.exp(truth @ slopes), "observable": "production"})
    points["set"] = points.index // 10
    counts = rng.poisson(8 * np.exp(scaled @ slopes)).clip(0.5)
    results = design.join(pd.DataFrame(counts).rename(columns=str))
    results = results.assign(**{name: x for name, (x, _) in tune_force.XENON.items()})
    best = tune_force.Fit(results, points).best()
    np.testing.assert_allclose(
        (best - design.mean()) / (design.max() - design.min()), truth, atol=0.06
    )
