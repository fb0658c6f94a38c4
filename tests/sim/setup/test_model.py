"""Forces and physics settings: their defaults, and which of them are refused."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd import FORCES, Beam, Force, Model

TIN = Beam.named("112Sn", "112Sn", 120)


def skyrme(density, incompressibility):
    """The textbook force that binds a Fermi gas by 16 MeV/u at this density, with this K."""
    kinetic = 0.3 * (197.327 * (1.5 * 3.14159**2 * density) ** (1 / 3)) ** 2 / 938.9
    excess = kinetic / 3 + 16  # beta (gamma - 1) / (gamma + 1)
    gamma = (incompressibility + 2 * kinetic) / (9 * excess)
    beta = excess * (gamma + 1) / (gamma - 1)
    alpha = -2 * (16 + kinetic + beta / (gamma + 1))
    return Force(alpha=alpha, beta=beta, gamma=gamma, rho0=density)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"force": "soft"}, "iq1, iq2"),
        ({"cross_section": "half"}, "free, reduced"),
        ({"cross_section": -1}, "from 0 to 200 mb"),
        ({"cross_section": "nan"}, "--cross-section must be a finite number"),
        *(({"cross_section": x}, "no factor") for x in (0.8, ".8", "1", 1.2, 2)),
        ({"force": Force(cross_section="0.8")}, "no factor"),
        ({"force": skyrme(0.24, 300)}, "draws it to 0.24"),
        ({"force": skyrme(0.10, 300)}, "draws it to 0.10"),
        ({"force": Force(beta=0)}, "does not saturate"),
        ({"force": Force(alpha=10, beta=10)}, "cannot bind"),
        ({"force": Force(alpha=-80)}, "cannot bind"),
        ({"force": Force(alpha=-220, beta=150)}, "far more than 16"),
        ({"decay": "gemini"}, "statistical, none"),
        ({"dt": 0}, "--dt must be from"),
        ({"dt": float("nan")}, "--dt must be a finite number"),
        ({"time": 1e9}, "--time must be from"),
        ({"init": "perturbative", "precision": "single"}, "needs double precision"),
        ({"clusters": "iso-mst", "cluster_radius": 3}, "its own radii"),
    ],
)
def test_a_bad_model_is_refused_with_what_is_allowed(options, cause):
    with pytest.raises(impaqmd.ImpaqmdError, match=cause):
        Model(**options).resolved(TIN)


@pytest.mark.parametrize(
    ("given", "millibarns"), [(40, 40), ("40", 40), ("40 mb", 40), (0, 0), ("0.8mb", 0.8)]
)
def test_a_constant_cross_section_is_kept_however_often_it_is_resolved(given, millibarns):
    model = Model(cross_section=given).resolved(TIN)
    assert model.constant_cross_section == millibarns
    assert model.resolved(TIN) == model


@settings(max_examples=20, deadline=None, derandomize=True)
@given(density=st.floats(0.13, 0.19), incompressibility=st.floats(180, 450))
def test_any_textbook_force_is_taken_and_saturates_where_it_was_made_to(density, incompressibility):
    force = skyrme(density, incompressibility)
    assert force.binding_state == pytest.approx((density, 1), abs=0.002)
    assert Model(force=force).resolved(TIN).force == force


def test_a_force_starts_from_the_default_but_own_bulk_terms_have_no_momentum_dependence():
    assert Force(g_sur=3) == replace(FORCES[Model.force], g_sur=3)
    own = Force(alpha=-209.2, beta=156.4, gamma=1.35, c_s=36)
    assert not own.is_momentum_dependent and own.width == Force().width
    assert own.matter.incompressibility == pytest.approx(240, abs=3)  # as the TMEP states it


@pytest.mark.parametrize("name", FORCES)
@pytest.mark.parametrize("parameter", ["alpha", "beta", "c_s", "g_sur"])
def test_a_hair_of_a_change_in_a_force_leaves_its_steps(name, parameter):
    force = FORCES[name]
    changed = replace(force, **{parameter: getattr(force, parameter) + 0.001})
    usual, other = (Model(force=x).resolved(TIN) for x in (force, changed))
    assert (other.dt, other.dt_growth) == (usual.dt, usual.dt_growth)


def test_a_force_brings_its_fitted_constants_and_a_setting_overrides_one():
    model = Model(force="optical", fused_heat=1, hand_over=4).resolved(TIN)
    assert model.parameters == replace(FORCES["optical"], fused_heat=1, hand_over=4)
    assert model.pairing == FORCES["optical"].pairing != Model(force="stiff").resolved(TIN).pairing
    assert model.time == round(10 + 4 * TIN.overlap_time)
    assert model.resolved(TIN) == model


@pytest.mark.parametrize(
    "parameters",
    [
        {"gamma": 0},
        {"spread": -1},
        {"gamma": 1e3},
        {"rho0": 1e-300},
        {"beta": "81"},
        {"blocking": "husimi"},
        {"medium_floor": 1.2},
    ],
)
def test_a_parameter_without_a_meaning_is_refused_by_its_name(parameters):
    with pytest.raises(impaqmd.InputError, match=next(iter(parameters))):
        Force(**parameters)
