"""Measured particles in every unit give the same events, and impossible ones are refused."""

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.errors import InputError

BEAM = {"projectile": "58Ni", "target": "58Ni", "energy": 100, "frame": "lab"}
KINDS = np.array([(1, 1, 938.272), (1, 2, 1875.613), (2, 4, 3727.379), (6, 12, 11174.862)])
"""Z, A and the nuclear mass [MeV]."""


def made(events=60, each=10):
    rng = np.random.default_rng(3)
    z, a, mass = KINDS[rng.integers(0, 4, events * each)].T
    px, py, pz = rng.normal(0, 110 * np.sqrt(a), (3, len(a))) + np.outer([0, 0, 220], a)
    return pd.DataFrame({"event": np.arange(len(a)) // each, "Z": z, "A": a}), {
        "p": np.array([px, py, pz]),
        "mass": mass,
        "ekin": np.sqrt(px**2 + py**2 + pz**2 + mass**2) - mass,
        "theta": np.arctan2(np.hypot(px, py), pz),
        "phi": np.arctan2(py, px),
    }


WHO, TRUE = made()
A, EKIN, THETA, PHI = WHO.A.to_numpy(), TRUE["ekin"], TRUE["theta"], TRUE["phi"]


def momenta(suffix=" (MeV/c)", scale=1):
    return {f"p{axis}{suffix}": p * scale for axis, p in zip("xyz", TRUE["p"], strict=True)}


def angles(name="ekin (MeV)", ekin=EKIN):
    return {name: ekin, "theta (rad)": THETA, "phi (rad)": PHI}


def observed(columns, options=None):
    return impaqmd.observe(WHO.assign(**columns), **BEAM | (options or {}))


@pytest.fixture(scope="module")
def right():
    return observed(momenta())


PER_NUCLEON = ["MeV/u", "AMeV", "A MeV", "A.MeV", "MeV/A", "MeV/nucleon", "MeV per nucleon"]
PER_NUCLEON += ["MeV/n", "MeV/amu", "MeV / nucl.", "MeV u^-1"]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        *((angles(f"ekin ({unit})", EKIN / A), {}) for unit in PER_NUCLEON),
        *((momenta(s, 1 / A), {}) for s in (" (MeV/c/u)", " [MeV/u/c]", "/A (MeV/c)", "_MeV_u")),
        *((momenta(s, 1e-3 / A), {}) for s in (" (A GeV/c)", " (GeV/(c u))", " (GeV/c per A)")),
        (momenta("", 1 / A), {"unit": "MeV/c/u"}),
        (momenta("_per_nucleon", 1 / A), {"unit": "MeV"}),
        (momenta("_GeV", 1e-3) | {"mass (u)": TRUE["mass"] / 931.494}, {}),
        (angles("EoverA/A", EKIN / A), {"unit": "MeV", "columns": ["ekin=EoverA/A"]}),
        (angles("ekin_lab_MeV"), {"columns": ["ekin=ekin_lab_MeV"]}),
        (angles("ekin (MeV, as measured)"), {}),
        ({"ekin (keV)": 1e3 * EKIN, "theta (deg)": np.degrees(THETA), "phi (rad)": PHI}, {}),
        ({"ekin_MeV": EKIN, "theta_mrad": 1e3 * THETA, "phi (\u00b0)": np.degrees(PHI)}, {}),
        ({"ekin (MeV)": EKIN, "theta (rad)": THETA, "phi": np.degrees(PHI)}, {}),
    ],
)
def test_every_way_to_write_a_unit(right, columns, options):
    pd.testing.assert_frame_equal(observed(columns, options), right, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"ekin (MeV)": EKIN, "theta": THETA, "phi": np.degrees(PHI)}, {}, "'theta .deg"),
        ({"ekin (MeV)": EKIN, "theta": np.degrees(THETA), "phi": PHI}, {}, "'phi .deg"),
        ({"ekin (MeV)": EKIN, "theta (deg)": THETA, "phi (deg)": PHI}, {}, "spans just 2 pi"),
        (angles() | {"phi (rad)": np.degrees(PHI)}, {}, "impossible momentum or angle"),
        (angles("ekin (MeV/q)"), {}, "whole or per nucleon"),
        (angles("ekin (10 MeV)"), {}, "whole or per nucleon"),
        (momenta(" (cm/ns)"), {"unit": "MeV"}, "whole or per nucleon"),
        (momenta(""), {"unit": "MeV/q"}, "--unit is"),
        (momenta(" (GeV/c)"), {}, "MeV and GeV mixed up"),
        (momenta(scale=1e-3), {}, "MeV and GeV mixed up"),
        (angles(ekin=EKIN / 1000), {}, "MeV and GeV mixed up"),
        (angles("ekin (MeV/u)"), {}, "times the energy"),
        (momenta(), {"frame": "projectile"}, "times the energy"),
        (momenta(), {"energy": 10}, "times the energy"),
        (momenta(), {"projectile": "12C", "target": "16O"}, "times the"),
        (momenta() | {"mass (MeV)": 938.0}, {}, "a mass of"),
    ],
)
def test_what_cannot_be_is_refused(columns, options, cause):
    with pytest.raises(InputError, match=cause):
        observed(columns, options)


def test_a_few_piled_up_events_are_left_out_and_many_refused(capsys):
    def with_extra_charge(every):
        extra = pd.DataFrame({"event": np.arange(0, 60, every), "Z": 50, "A": 100})
        extra = extra.assign(**dict(zip(momenta(), (0.0, 0.0, 22_000.0), strict=True)))
        table = pd.concat([WHO.assign(**momenta()), extra]).sort_values("event", kind="stable")
        return impaqmd.observe(table, **BEAM)

    assert set(range(60)) - set(with_extra_charge(30).event) == {0, 30}
    assert "2 of 60 events hold more" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"event 0 of .* 6 of 60 events hold more"):
        with_extra_charge(10)
