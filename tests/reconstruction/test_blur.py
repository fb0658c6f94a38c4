"""The default blur is what the generator measured, and says how well it is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from impaqmd.recon.classes.bands import METHOD_ERROR
from impaqmd.recon.response import blur

MEASURED = Path(__file__).parents[2] / "figures" / "reconstruction"


def test_constants_are_those_that_the_script_measured():
    laws = pd.read_csv(MEASURED / "blur_laws.csv", index_col=0)
    np.testing.assert_allclose(laws, [blur.WITH_ENERGY, blur.WITHOUT_ENERGY])
    np.testing.assert_allclose(pd.read_csv(MEASURED / "method_error.csv"), [METHOD_ERROR])


@pytest.mark.parametrize("with_energy", [True, False])
def test_range_holds_the_measured_blurs(with_energy):
    inside = []
    for case in pd.read_csv(MEASURED / "blur.csv").itertuples():
        energy = case.energy if with_energy else None
        ours = blur.measured_blur(case.resolution / case.b_max, case.kind, energy, case.b_max)
        assert not ours.extrapolated
        inside.append(ours.low - 0.025 <= case.best_blur <= ours.high + 0.025)
    assert np.mean(inside) > 0.92


def test_range_widens_with_what_is_not_known():
    def span(energy, b_max):
        found = blur.measured_blur(0.03, "count", energy, b_max)
        return (found.high - found.low) / found.value

    assert span(500, 10) < span(None, 10) < span(None, None)
    assert span(500, 10) < span(12_000, 10)
    far = blur.measured_blur(0.03, "count", 12_000, 10)
    assert far.extrapolated
    assert "beyond the 30 to 500 MeV/u" in far.origin
