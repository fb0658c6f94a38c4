"""Ground-state masses: measured where known, and smooth beyond."""

import numpy as np
import pytest
from periodictable import elements

from impaqmd.constants import AMU
from impaqmd.nuclide import Nuclide
from impaqmd.sim.clusters import masses

BINDING = masses.binding_energies()


@pytest.mark.parametrize(("z", "a"), [(1, 1), (1, 2), (2, 5), (6, 12), (50, 112), (92, 238)])
def test_measured_masses_are_kept(z, a):
    assert BINDING[z, a - z] == pytest.approx(Nuclide(z, a).binding_energy, abs=1e-9)
    mass = masses.ground_mass.py_func(BINDING, z, a)
    assert mass == pytest.approx(elements[z][a].mass * AMU, abs=1e-3)  # 1 keV


def test_every_group_has_a_mass_and_like_nucleons_are_not_bound():
    assert BINDING.shape == (201, 301)
    assert np.isfinite(BINDING).all()
    assert not BINDING[0].any()
    assert not BINDING[:, 0].any()


def test_the_drop_fits_the_measured_masses():
    z, n = masses.chart()
    misses = (masses.liquid_drop() - masses.measured_binding())[(z + n >= 16) & (z <= 100)]
    assert np.sqrt(np.nanmean(misses**2)) < 3


@pytest.mark.parametrize("z", range(20, 100, 7))
def test_separation_energies_do_not_jump_at_the_edges_of_the_table(z):
    # Two neutrons at a time cancel pairing. A closed shell makes a step of up to 6 MeV.
    isotopes = np.flatnonzero(np.isfinite(masses.measured_binding()[z]))
    for edge in (isotopes[0], isotopes[-1]):
        assert abs(BINDING[z, edge + 2] - 2 * BINDING[z, edge] + BINDING[z, edge - 2]) < 8


def test_neutrons_beyond_the_drip_line_cost_nothing():
    assert BINDING[2, 40] == BINDING[2, 39] >= BINDING[2, 8]
