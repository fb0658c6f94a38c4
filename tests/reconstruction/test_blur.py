"""The default blur is what the generator measured, and says how well it is known."""

from pathlib import Path

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.recon.classes.bands import METHOD_ERROR
from impaqmd.recon.response import blur
from reconstruction_samples import with_blur

MEASURED = Path(__file__).parents[2] / "figures" / "reconstruction"


def test_constants_have_not_drifted_from_the_scripts_output():
    """This guards only against a stale copy. The next test asks whether they are right."""
    laws = pd.read_csv(MEASURED / "blur_laws.csv", index_col=0)
    np.testing.assert_allclose(laws, [blur.WITH_ENERGY, blur.WITHOUT_ENERGY])
    np.testing.assert_allclose(pd.read_csv(MEASURED / "edge_law.csv", index_col=0), [blur.EDGE])
    assert pd.read_csv(MEASURED / "method_error.csv")["mean"][0] == METHOD_ERROR


def test_range_holds_the_best_blur_of_a_system_that_did_not_set_it(run):
    events, blurs = impaqmd.simulate(**run, events=8000), np.arange(0, 1.2, 0.05)
    bare = pd.DataFrame(events[["b", "multiplicity", "pt_total"]].to_dict("list"))
    for name in ("multiplicity", "pt_total"):
        result = impaqmd.reconstruct(events, observables=name, truth="b")
        true = result.table()[["true_b_mean", "true_b_std"]].to_numpy()
        # As in scripts/measure_blur.py: the error of a mean in fm, and of a width as a share of it.
        errors = (
            np.array([with_blur(result, s, result.geometry.core) for s in blurs]) - true
        ) / true ** [0, 1]
        best = blurs[np.square(errors).sum(axis=(1, 2)).argmin()]
        without_energy = impaqmd.reconstruct(
            bare, observables=name, complete=True, b_max=result.geometry.b_max
        )
        for found in (result.blur, without_energy.blur):
            assert found.low - 0.025 <= best <= found.high + 0.025  # Half a step of `blurs`.


def test_range_widens_with_what_is_not_known():
    def span(energy, b_max):
        found = blur.measured_blur(blur.Traits(energy, b_max, 0.03, "count"))
        return (found.high - found.low) / found.value

    assert span(100, 10) < span(None, 10) < span(None, None)
    assert span(400, 10) < span(12_000, 10)
    far = blur.measured_blur(blur.Traits(12_000, 10, 0.03, "count"))
    assert far.extrapolated
    assert "beyond the 30 to 400 MeV/u" in far.origin
