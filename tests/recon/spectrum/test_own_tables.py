"""Options may add to what our own table knows, but not contradict it."""

import numpy as np
import pytest

import impaqmd
from impaqmd.errors import InputError
from support.known import B_MAX, column, ours

SIGMA = 10 * np.pi * B_MAX**2
QUICK = {"observables": "multiplicity", "cuts": [150, 80], "kernel": "gamma", "degrees": (3, 0)}
REACTIONS = {"weight": "geometric", "b_min": 0, "b_max": B_MAX, "sigma": SIGMA}


@pytest.fixture(scope="module")
def tables(table):
    table = table[:20_000]
    detector = {"name": "wall", "arrays": [], "trigger": {"multiplicity": 40}}
    return {
        "disc": ours(table),
        "reactions": ours(table, geometry=REACTIONS),
        "trigger": ours(table[table.n >= 40], len(table), settings={"acceptance": detector}),
    }


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("disc", {"b_max": 14}, "leave out --b-max"),
        ("disc", {"sigma": 3000}, "4524 mb, and by --sigma 3000 mb"),
        ("disc", {"threshold": 40, "sigma": 1000}, "by --sigma 1000 mb"),
        ("disc", {"threshold": 40, "sigma_above": 2000}, "by --sigma-above 2000 mb"),
        ("disc", {"select": "multiplicity > 30", "complete": True}, "by --complete"),
        ("disc", {"select": "Multiplicity > 30", "complete": True}, "by --complete"),
        ("disc", {"energy": 50}, "made at 120 MeV/u"),
        ("reactions", {"threshold": 40, "sigma": 4000}, "leave out --sigma"),
        ("trigger", {"complete": True}, "in place of --complete"),
        ("trigger", {"threshold": 40, "anchor": 0.9}, "by --anchor"),
        ("trigger", {"threshold": 40, "recorded": 0.9}, "by --recorded"),
        ("trigger", {"threshold": 30}, "the trigger needs multiplicity = 40"),
    ],
)
def test_a_contradiction_is_refused(tables, name, options, cause):
    with pytest.raises(InputError, match=cause):
        impaqmd.reconstruct(tables[name], **QUICK, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("reactions", {"complete": True, "sigma": SIGMA}),
        ("disc", {"select": "b < 11", "complete": True, "b_max": 11}),
        ("disc", {"threshold": 40, "sigma": 4000}),  # The rest of the disc holds no reactions.
        ("trigger", {"threshold": 40}),
    ],
)
def test_options_that_agree_give_the_same_b(tables, name, options):
    plain, result = (
        column(impaqmd.reconstruct(data, **QUICK, blur=0, **given), "b_mean")[:2]
        for data, given in ((tables["disc"], {}), (tables[name], options))
    )
    np.testing.assert_allclose(result, plain, atol=0.05)


def test_z_max_does_not_come_first_where_nuclei_fuse(table):
    known = {"units": {"z_max": ""}, "rising": ["z_max"]}
    with pytest.raises(InputError, match="nuclei fuse"):
        impaqmd.reconstruct(ours(table.assign(z_max=table.forward), **known), observables="z_max")


def test_only_the_error_that_b_depends_on_is_in_the_band(table):
    def term(**options):
        given = QUICK | {"observables": "n", "threshold": 40, "sigma_above": 2800}
        result = impaqmd.reconstruct(table[:20_000], **given, **options)
        size = result.classes[1].band_terms["b_mean"].get("cross_section", [0])[0]
        return size / result.classes[1].b_mean, " ".join(result.band["not_given"])

    assert term(sigma=4500, sigma_error=450) == (
        0,
        "the error of the cross-section (--sigma-above-error)",
    )
    # An error of 10% in the cross-section is one of 5% in b, and the band holds 1.96 of those.
    for options in {"sigma_above_error": 280, "sigma": 4500}, {"sigma_error": 280}:
        assert term(**options) == (pytest.approx(0.098, rel=1e-3), "")
