"""Nucleons of 48Ca+124Sn at 400 MeV/u, and the text in which SMASH and UrQMD would write them."""

import numpy as np

from impaqmd.constants import MASS
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.observables import COLUMNS, our_columns, spectra
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.setup.beam import Beam

BEAM = Beam(Nuclide(20, 48), Nuclide(50, 124), 400)
NAMED = {"projectile": "48Ca", "target": "124Sn", "energy": 400}
M = MASS / 1000


def compute_observables(particles, beam, spectrum=False):
    table = ParticleTable(particles, beam)
    return our_columns(table, COLUMNS, float) | (spectra(table) if spectrum else {})


def nucleons(sizes, seed=0):
    rng, count = np.random.default_rng(seed), sum(sizes)
    a, z = np.ones(count, np.int16), rng.integers(2, size=count, dtype=np.int16)
    return Particles.of_nuclei(np.cumsum([0, *sizes]), a, z, rng.normal(0, 300, (count, 3)))


def listed(events, rapidity):
    """Each event's (z, E, px, py, pz) in GeV, in a frame where the c.m. has this rapidity."""
    px, py, pz = events.momentum.T / 1000
    e = np.sqrt((events.a * M) ** 2 + px**2 + py**2 + pz**2)
    cosh, sinh = np.cosh(rapidity), np.sinh(rapidity)
    rows = np.column_stack([events.z, cosh * e + sinh * pz, px, py, cosh * pz + sinh * e])
    return np.split(rows, events.offsets[1:-1])


def oscar2013(events):
    text = "#!OSCAR2013 particle_lists t x y z mass p0 px py pz pdg ID charge\n# Units: fm\n"
    for k, rows in enumerate(listed(events, BEAM.cm_rapidity)):
        text += f"# event {k} ensemble 0 in 1\n0 0 0 0 {M} 1 0 0 0.3 2212 0 1\n"
        text += f"# event {k} ensemble 0 out {len(rows)}\n"
        for z, e, px, py, pz in rows:
            text += f"200 0 0 0 {M} {e} {px} {py} {pz} {2112 + 100 * z:.0f} 0 {z:.0f}\n"
        text += f"# event {k} end 0 impact {k + 0.5:7.3f} scattering_projectile_target yes\n"
    return text


def osc1997a(events):
    text = "OSC1997A\nfinal_id_p_x\n  UrQMD  3.4 ( 48,    20)+(124,    50)  lab  0.4000E+00   1\n"
    for k, rows in enumerate(listed(events, BEAM.cm_rapidity)):
        text += f"{k + 1:10}{len(rows):12}{k + 0.5:10.3f}     0.000\n"
        for z, e, px, py, pz in rows:
            text += f"1 {2112 + 100 * z:.0f} {px} {py} {pz} {e} {M} 0 0 0 200\n"
    return text


def urqmd(events):
    text = ""
    for k, rows in enumerate(listed(events, BEAM.cm_rapidity - BEAM.rapidity / 2)):
        text += (
            "UQMD   version:       30400   1000  30400  output_file  14\n"
            "projectile:  (mass, char)   48  20   target:  (mass, char)  124  50\n"
            "transformation betas (NN,lab,pro)     0.0000000  0.4190000 -0.4190000\n"
            f"impact_parameter_real/min/max(fm):  {k + 0.5:6.2f}  0.00 20.00  total: 0\n"
            "equation_of_state:    1  E_lab(GeV/u): 0.4000E+00  sqrt(s)(GeV): 0.2066E+01\n"
            "op  0    0\npvec: r0 rx ry rz p0 px py pz m ityp 2i3 chg lcl#  ncl or\n"
            f"1 100\n0 0 0 0 0 0 0 0\n100 0 0 0 1 0 0 0.3 {M} 1 1 1 0 0 0\n"
            f"{len(rows)} 200\n0 0 0 0 0 0 0 0\n"
        )
        for z, e, px, py, pz in rows:
            text += f"200 0 0 0 {e} {px} {py} {pz} {M} 1 {2 * z - 1:.0f} {z:.0f} 0 0 0\n"
    return text


WRITERS = {oscar2013: NAMED | {"frame": "lab"}, osc1997a: {}, urqmd: {}}
