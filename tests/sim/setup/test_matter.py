"""The properties of nuclear matter: against published values, and as the kernels find them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd import FORCES, Model
from impaqmd.constants import HBAR, MASS
from support import plain_qmd
from validation import isotropic

ASKED = {
    "incompressibility": 250,
    "symmetry_energy": 34,
    "symmetry_slope": 45,
    "effective_mass": 0.7,
    "mass_splitting": 0.2,
}
FORCE = Model(force="optical", **ASKED).parameters
DENSITY = 0.16


def fermi_momenta(density, asymmetry):
    """Of the protons and of the neutrons."""
    return HBAR * np.cbrt(1.5 * np.pi**2 * density * (1 + np.array([-asymmetry, asymmetry])))


def energy_in_a_box(density, protons):
    """E/A of 480 nucleons at random places, with the same draws at any density and asymmetry."""
    rng, side = np.random.default_rng(1), (480 / density) ** (1 / 3)
    fermi = np.repeat(fermi_momenta(density, 1 - protons / 240), [protons, 480 - protons])
    potentials = []
    for _ in range(300):
        r, p = side * rng.random((480, 3)), isotropic(rng, fermi * np.cbrt(rng.random(480)))
        potentials.append(impaqmd.matter_potential(r, p, side, FORCE, 2.0, protons))
    return np.mean(0.3 * fermi**2 / MASS) + np.mean(potentials) / 480


@pytest.mark.parametrize(
    ("name", "density", "energy", "incompressibility"),
    [("sly4", 0.160, -15.97, 230), ("skm*", 0.160, -15.77, 217), ("siii", 0.145, -15.85, 355)],
)
def test_published_forces_have_their_published_matter(name, density, energy, incompressibility):
    matter = FORCES[name].matter
    assert matter.density == pytest.approx(density, abs=0.001)
    assert matter.energy == pytest.approx(energy, abs=0.05)
    assert matter.incompressibility == pytest.approx(incompressibility, abs=2)


def test_matter_in_a_box_has_the_saturation_and_the_symmetry_energy_that_were_asked_for():
    densities = DENSITY * np.array([0.75, 1, 1.25])
    symmetric, rich = (np.array([energy_in_a_box(x, z) for x in densities]) for z in (240, 144))
    _, slope, curvature = np.polynomial.polynomial.polyfit(densities / DENSITY - 1, symmetric, 2)
    assert abs(slope / (2 * curvature)) < 0.03  # how far from 0.16 the minimum lies
    assert 18 * curvature == pytest.approx(ASKED["incompressibility"], rel=0.05)
    symmetry = (rich - symmetric) / 0.4**2
    assert symmetry[1] == pytest.approx(ASKED["symmetry_energy"], rel=0.05)
    assert 6 * (symmetry[2] - symmetry[0]) == pytest.approx(ASKED["symmetry_slope"], rel=0.05)


def test_a_nucleon_at_the_fermi_level_moves_with_the_effective_mass_that_was_asked_for():
    """A probe meets the partners that a packet in uniform matter overlaps, all at its own place."""
    rng, variance, asymmetry, count = np.random.default_rng(2), 1.0, 0.2, 100
    fermi, protons, masses = fermi_momenta(DENSITY, asymmetry), 40, []
    weight = DENSITY / count * (4 * np.pi * variance) ** 1.5
    for species in (0, 1):
        drifts = []
        for _ in range(300):
            radii = np.repeat(fermi, [protons, count - protons]) * np.cbrt(rng.random(count))
            p = np.insert(isotropic(rng, radii), protons, [0, 0, fermi[species]], axis=0)
            velocity = plain_qmd.motion(
                0 * p + rng.normal(0, 1e-4, p.shape), p, protons + 1 - species, FORCE, variance
            )[1]
            drifts.append(velocity[protons, 2] - fermi[species] / np.hypot(MASS, fermi[species]))
        masses.append(1 / (1 + MASS * weight * np.mean(drifts) / fermi[species]))
    assert np.mean(masses) == pytest.approx(ASKED["effective_mass"], rel=0.01)
    assert np.diff(masses)[0] / asymmetry == pytest.approx(ASKED["mass_splitting"], rel=0.05)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    name=st.sampled_from(["stiff", "optical", "sly4", "sm"]),
    asked=st.fixed_dictionaries(
        {},
        optional={
            "incompressibility": st.floats(200, 450),
            "symmetry_energy": st.floats(20, 45),
            "symmetry_slope": st.floats(10, 150),
            "effective_mass": st.floats(0.6, 1),
            "mass_splitting": st.floats(-0.5, 0.5),
        },
    ),
)
def test_asking_for_some_properties_keeps_the_others(name, asked):
    before, after = (vars(Model(force=name, **x).parameters.matter) for x in ({}, asked))
    assert after == pytest.approx(before | asked, rel=2e-3, abs=1e-3)
