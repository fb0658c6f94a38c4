"""Impact parameters against their exact distributions."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import impaqmd
from impaqmd.sim.initial.geometry import impact_parameters, quantile


@pytest.mark.parametrize(
    ("options", "cdf"),
    [
        ({"b_weight": "flat"}, stats.uniform(0, 9.9586).cdf),
        ({"b_range": (2, 7)}, lambda b: (b**2 - 4) / 45),
        ({"b_range": (2, 7), "b_weight": "flat"}, stats.uniform(2, 5).cdf),
        ({"b_table": {"b_fm": [1, 2, 5], "density": [0, 9, 0]}}, stats.triang(0.25, 1, 4).cdf),
    ],
)
def test_b_follows_its_distribution(options, cdf, carbon):
    stored = impaqmd.Settings(**carbon, events=1, **options).stored()
    assert stats.kstest(impact_parameters(stored, np.arange(100_000)), cdf).pvalue > 1e-3


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dictionaries(st.integers(0, 500), st.sampled_from([0, 0, 1e-9, 1, 3, 1e6]), min_size=2))
def test_quantile_inverts_the_integral_of_any_table(table):
    points, density = np.array(sorted(table.items())).T
    assume(density.any())
    shares = np.r_[0, np.linspace(0.01, 0.99, 9), 1 - 2.0**-53]
    for share, b in zip(shares, quantile(points, density, shares), strict=True):
        below = np.r_[points[points < b], b]
        area = np.trapezoid(np.interp(below, points, density), below)
        assert area / np.trapezoid(density, points) == pytest.approx(share, abs=1e-9)
        assert points[0] <= b <= points[-1]
