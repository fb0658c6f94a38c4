"""Spectra of other codes and of experiments."""

import numpy as np
import pytest

import impaqmd
from impaqmd.errors import FitError, InputError
from support.known import assert_true, column
from support.reference import published

URQMD = "cbm-urqmd-auau-12agev.root"
ANCHORED = {"threshold": 32, "anchor": 0.6018, "sigma": 6750}
CUTS = [363, 310, 261, 184, 128, 86, 55, 32]


def test_urqmd_multiplicity_classes():
    result = impaqmd.reconstruct(
        published(f"{URQMD}:hMult"), cuts=CUTS, truth="hB_Mult", **ANCHORED
    )
    assert_true(result, mean=0.10, width=0.15)
    off = column(result, "b_mean") - column(result, "true_b_mean")
    assert len(off) == 8
    assert np.abs(off[1:]).max() < 0.05


def test_urqmd_behind_a_smooth_trigger_loss():
    import uproot

    with uproot.open(published(URQMD)) as file:
        counts, edges = file["hMult"].to_numpy()
    lossy = np.rint(counts * np.minimum(np.arange(len(counts)) / 32, 1) ** 2)
    whole, cut = (impaqmd.reconstruct((n, edges), cuts=CUTS, **ANCHORED) for n in (counts, lossy))
    for name in ("b_mean", "b_std"):
        np.testing.assert_allclose(column(cut, name), column(whole, name), atol=0.005)
    with pytest.raises(InputError, match="--anchor"):
        impaqmd.reconstruct((lossy, edges), threshold=32, sigma=6750)


def test_urqmd_cut_at_6_fm():
    import uproot

    with uproot.open(published(URQMD)) as file:
        counts, b, edges = file["hB_Mult"].to_numpy()
    b = (b[1:] + b[:-1]) / 2
    counts, b = counts[b < 6].astype(float), b[b < 6]
    result = impaqmd.reconstruct((counts.sum(0), edges), complete=True, b_max=6, cuts=[330, 260])
    parts = counts[:, 330:], counts[:, 260:330], counts[:, :260]
    true = [np.average(b, weights=part.sum(1)) for part in parts]
    np.testing.assert_allclose(column(result, "b_mean"), true, atol=0.1)
    with pytest.raises(impaqmd.FitError, match="central selection"):  # Measured data have a sigma.
        impaqmd.reconstruct((counts.sum(0), edges), complete=True, sigma=1131)


@pytest.mark.parametrize("upper", [None, 500])
def test_urqmd_with_pile_up(upper):
    import uproot

    with uproot.open(published(URQMD)) as file:
        counts, edges = file["hMult"].to_numpy()
    counts = counts.astype(float)
    pairs = np.convolve(counts, counts / counts.sum())[: len(counts)]
    piled = np.rint(0.99 * counts) + np.random.default_rng(0).poisson(0.01 * pairs)
    clean = impaqmd.reconstruct((counts, edges), cuts=CUTS, **ANCHORED)
    dirty = impaqmd.reconstruct((piled, edges), cuts=CUTS, upper=upper, **ANCHORED)
    assert dirty.pile_up == pytest.approx(0.01, rel=0.2)
    np.testing.assert_allclose(column(dirty, "b_mean"), column(clean, "b_mean"), atol=0.03)


def test_urqmd_forward_energy_alone_and_with_multiplicity():
    options = {
        "rising": "hE",
        "complete": True,
        "sigma": 6750,
        "percentiles": [5, 10, 20, 30, 40, 50],
    }
    alone = impaqmd.reconstruct(published(f"{URQMD}:hE"), truth="hB_E", **options)
    assert_true(alone, mean=0.35, width=0.3)
    found = alone.table()
    assert found.true_b_mean.between(found.b_mean_low, found.b_mean_high).all()
    with pytest.raises(InputError, match="add --rising"):
        impaqmd.reconstruct(published(f"{URQMD}:hE"), complete=True)
    both = impaqmd.reconstruct(published(f"{URQMD}:hMult_E"), rising="y", **ANCHORED)
    assert both.residual < 0.02
    assert both.kernel.covariance[0, 0, 1] < 0


@pytest.mark.parametrize(
    ("name", "sigma"), [("40Ca58Ni-56", 1605), ("48Ca64Ni-140", 1528), ("48Ca124Sn-140", 2037)]
)
def test_hira_is_narrower_than_poisson(name, sigma):
    result = impaqmd.reconstruct(published(f"hira-{name}.csv"), threshold=5, sigma_above=sigma)
    assert result.kernel.covariance[0, 0, 0] / result.knee < 0.6
    assert result.chi2_reduced is None
    assert "statistics" not in result.band["included"]


def test_atlas_cuts():
    path = published("atlas-pbpb-sumet.yoda")
    result = impaqmd.reconstruct(
        path, contents="density", complete=True, percentiles=[5, 10, 20, 40]
    )
    np.testing.assert_allclose(
        column(result, "cut")[:4].astype(float), [2934, 2429, 1677, 740], rtol=0.01
    )
    assert result.b_unit == "b_max"


def test_phenix_central_selection_is_not_minimum_bias():
    with pytest.raises(FitError, match="central selection"):
        impaqmd.reconstruct(published("phenix-auau-ntracks.yaml:Data"), complete=True, sigma=6800)
