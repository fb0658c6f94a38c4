"""The fit that sets the constants of the force `optical`."""

import numpy as np
import pandas as pd

import tune_force
from impaqmd.tuning.emulator import draw_design


def test_the_fit_finds_the_constants_that_made_mock_counts(monkeypatch):
    monkeypatch.setattr(tune_force, "LEAST", {})
    rng, design = np.random.default_rng(2), draw_design(tune_force.RANGES, 200, seed=1)

    def scaled(constants):
        return (constants - design.mean()) / (design.max() - design.min())

    truth = rng.uniform(-0.25, 0.25, design.shape[1])
    slopes = rng.normal(0, 0.4, (design.shape[1], 120))
    points = pd.DataFrame({"value": 8 * np.exp(truth @ slopes), "observable": "production"})
    points["set"] = points.index // 10
    counts = rng.poisson(8 * np.exp(scaled(design) @ slopes)).clip(0.5)
    results = design.join(pd.DataFrame(counts).rename(columns=str))
    results = results.assign(**{name: x for name, (x, _) in tune_force.XENON.items()})
    misses = scaled(tune_force.Fit(results, points).best()) - truth
    assert np.linalg.norm(misses) < np.linalg.norm(truth) / 3
