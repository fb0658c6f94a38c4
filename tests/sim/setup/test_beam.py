"""The names of nuclei, and the beams that the generator takes."""

import pytest

from impaqmd import Beam, InputError, Nuclide


@pytest.mark.parametrize(
    ("names", "z", "a"),
    [
        (["112Sn", "Sn112", "sn-112", " 112-SN "], 50, 112),
        (["Au", "au", "197Au"], 79, 197),
        (["Be"], 4, 9),
        (["P"], 15, 31),
        (["p", "1H"], 1, 1),
        (["n"], 0, 1),
        (["d", "D", "2H"], 1, 2),
        (["t"], 1, 3),
        (["alpha", "4He"], 2, 4),
    ],
)
def test_a_nuclide_is_known_by_each_of_its_names(names, z, a):
    assert {Nuclide.named(name) for name in [*names, str(Nuclide(z, a))]} == {Nuclide(z, a)}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Sn", "which isotope of Sn .* 120Sn"),
        ("N", "as in 14N"),
        ("U", "as in 238U"),
        ("Xx", "unknown nuclide"),
        ("", "unknown nuclide"),
        ("200Ca", "no known mass"),
    ],
)
def test_a_name_that_fixes_no_nuclide_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        Nuclide.named(name)


@pytest.mark.parametrize("nuclei", [("p", "Au"), ("12C", "Be"), ("252Cf", "12C")])
def test_a_beam_takes_only_nuclei_that_the_transport_can_make(nuclei):
    with pytest.raises(InputError, match="A must be from 12 to 238"):
        Beam.named(*nuclei, 100)
