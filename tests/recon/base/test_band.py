"""A band, against the spread of draws from its sources of uncertainty."""

import numpy as np
import pytest

from impaqmd.recon.base.band import Z95, Band, envelope


@pytest.mark.parametrize("seed", range(5))
def test_a_band_holds_95_percent_of_what_independent_gaussian_errors_give(seed):
    random = np.random.default_rng(seed)
    centre, errors = random.normal(0, 10, 4), random.uniform(0, 3, (3, 4))
    band = Band(centre, **{name: Z95 * x for name, x in zip("abc", errors, strict=True)})
    draws = centre + (random.normal(size=(20_000, 3, 4)) * errors).sum(axis=1)
    low, high = band.ends()
    held = ((draws > low) & (draws < high)).mean(axis=0)
    assert held == pytest.approx(0.95, abs=0.006)  # Four standard errors of 20,000 draws.


def test_each_side_adds_up_alone_and_stays_with_its_value():
    band = Band([1, 10], statistics=[3, 5], method=[[4, 0], [0, 12]])
    assert band.ends().tolist() == [[-4, 5], [4, 23]]
    assert band.ends(0, 20).tolist() == [[0, 5], [4, 20]]
    assert band[1].ends().tolist() == [5, 23]
    assert band.symmetric().errors.tolist() == [[5, 13], [5, 13]]


def test_terms_are_added_and_taken_away_by_name():
    band = Band(0, statistics=3).widened(method=-4)
    assert band.ends()[1] == 5
    assert band.without("statistics", "absent").ends()[1] == 4
    assert band.without("statistics", "method").ends()[1] == 0


def test_an_envelope_just_holds_all_variants_and_the_centre():
    variants, centre = [[1, 6], [4, 7]], [2, 5]
    assert Band(centre, models=envelope(variants, centre)).ends().tolist() == [[1, 5], [4, 7]]
