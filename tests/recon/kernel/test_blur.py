"""The default blur is what the generator measured, and says how well it is known."""

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.recon.classes.bands import METHOD_ERROR
from impaqmd.recon.kernel import blur
from support.places import ROOT

MEASURED = ROOT / "figures" / "reconstruction"


def test_constants_have_not_drifted_from_the_scripts_output():
    """This guards only against a stale copy. The next test asks whether they are right."""
    laws = pd.read_csv(MEASURED / "blur_laws.csv", index_col=0)
    np.testing.assert_allclose(laws, [blur.WITH_NUCLEI, blur.WITH_ENERGY])
    np.testing.assert_allclose(pd.read_csv(MEASURED / "edge_law.csv", index_col=0), [blur.EDGE])
    assert pd.read_csv(MEASURED / "method_error.csv", index_col=0).max(axis=None) <= METHOD_ERROR


def test_bands_hold_a_system_that_did_not_set_them(run):
    events, held = impaqmd.simulate(**run, events=8000), []
    bare = pd.DataFrame(events[["b", "multiplicity", "pt_total"]].to_dict("list"))
    untold = {"complete": True, "sigma": events.attrs["impaqmd"]["geometry"]["sigma"]}
    for name in ("multiplicity", "pt_total"):
        for data, options in (events, {}), (bare, untold):
            found = impaqmd.reconstruct(data, observables=name, truth="b", **options).table()
            np.testing.assert_allclose(found.b_std, found.true_b_std, rtol=0.3)
            held += [
                found[f"true_{x}"].between(found[f"{x}_low"], found[f"{x}_high"])
                for x in ("b_mean", "b_std")
            ]
    assert np.mean(held) > 0.8


def test_range_widens_with_what_is_not_known():
    def span(energy, b_max):
        found = blur.measured_blur(blur.Traits(energy, b_max, 0.03, "count"))
        return (found.high - found.low) / found.value

    assert span(100, 10) < span(None, 10) < span(None, None)
    assert span(400, 10) < span(12_000, 10)
    far = blur.measured_blur(blur.Traits(12_000, 10, 0.03, "count"))
    assert far.extrapolated
    assert "beyond the 30 to 400 MeV/u" in far.origin


def test_unequal_nuclei_fuse_out_to_a_larger_b():
    nuclei = {"projectile": "16O", "target": "64Zn"}
    events = impaqmd.simulate(**nuclei, energy=45, events=8000, seed=1)
    bare = events[["b", "multiplicity"]].to_dict("list")
    sigma = events.attrs["impaqmd"]["geometry"]["sigma"]
    options = {"energy": 45, "sigma": sigma, "complete": True, "percentiles": [20], "truth": "b"}
    told, untold = (
        impaqmd.reconstruct(bare, observables="multiplicity", **options, **known)
        for known in (nuclei, {})
    )
    assert told.geometry.core > untold.geometry.core
    closure = pd.read_csv(MEASURED / "closure_summary.csv", index_col=0)
    usual = closure.loc["central_mean_error_95", "below 70 MeV/u"]
    assert told.classes[0].b_mean == pytest.approx(told.classes[0].true_b_mean, abs=usual)
    assert "--projectile" in untold.blur.origin
