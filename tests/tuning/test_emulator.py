"""The design and the emulator, on functions that are known."""

import numpy as np
import pytest

from impaqmd.tuning.emulator import Emulator, draw_design

RANGES = {f"p{k}": (k, 3.0 * k + 1) for k in range(12)}


def curved(design):
    low, high = np.transpose(list(RANGES.values()))
    x = (np.asarray(design) - low) / (high - low)
    return np.column_stack([np.exp(x[:, 0] - 0.7 * x[:, 5]), x[:, 2] * x[:, 3] + 0.1 * x[:, 9]])


def test_a_longer_design_starts_with_the_shorter_one_and_fills_its_ranges():
    short, long = draw_design(RANGES, 20, 1), draw_design(RANGES, 64, 1)
    assert short.equals(long[:20])
    for name, limits in RANGES.items():
        assert (np.histogram(long[name], 8, limits)[0] == 8).all()


def test_the_emulator_averages_noise_and_knows_its_error():
    """It has fewer points than terms, and still ends well under the noise of one point."""
    design, unseen = draw_design(RANGES, 90, 2), draw_design(RANGES, 500, 3)
    noise = 0.03
    outputs = curved(design) + np.random.default_rng(4).normal(0, noise, (len(design), 2))
    emulator = Emulator(RANGES, design, outputs)
    error = np.sqrt(np.mean((emulator.predict(unseen) - curved(unseen)) ** 2, axis=0))
    assert (error < 0.7 * noise).all()
    assert emulator.error == pytest.approx(np.hypot(error, noise), rel=0.25)
    assert emulator.error * np.sqrt(emulator.leverage) == pytest.approx(error, rel=0.5)


def test_a_constant_output_is_predicted_exactly():
    design = draw_design(RANGES, 30, 1)
    emulator = Emulator(RANGES, design, np.full((30, 1), 7.0))
    assert emulator.predict(design.iloc[0]) == pytest.approx(7)
    assert emulator.error == pytest.approx(0)
