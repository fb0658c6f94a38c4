"""Defined columns and conditions, against the same sums a particle at a time."""

import math
import tomllib
from functools import cache

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.expressions import Expression, parse_definitions
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.setup.beam import Beam
from support.manual import run_page

BEAM = Beam(Nuclide(20, 40), Nuclide(28, 64), 50)
NAMED = {"projectile": "40Ca", "target": "64Ni", "energy": 50}
LAB = NAMED | {"frame": "lab", "unit": "MeV"}
RUN = NAMED | {"events": 60, "seed": 3, "b_range": (0, 9), "workers": 1}
DEFINE = [
    "nz=leading(N / Z, Z, y0 > 0 and resolved)",
    "all=count()",
    "e_alpha [MeV]=mean(ekin_lab, pdg == 1000020040)",
    "charges=histogram(Z, 0.5, 8.5, 4, theta_lab < 45)",
    "share=sum(Z, Z < z_max) / max(z_total, 1)",
    "Mtot=multiplicity",
]
NAMES = [definition.name for definition in parse_definitions(DEFINE)]


def plainly(a, z, px, py, pz):
    """All quantities of one particle."""
    mass, pt = a * MASS, math.hypot(px, py)
    mt = math.hypot(mass, pt)
    y = math.asinh(pz / mt)
    pz_lab = mt * math.sinh(y + BEAM.cm_rapidity)
    code = 10**9 + 10**4 * z + 10 * a if a > 1 else 2112 + 100 * z
    return {"Z": z, "A": a, "N": a - z, "pdg": code, "resolved": True, "mass": mass} | {
        "px": px,
        "py": py,
        "pz": pz,
        "pt": pt,
        "phi": math.atan2(py, px),
        "y0": y / BEAM.projectile_rapidity,
        "theta": math.degrees(math.atan2(pt, pz)),
        "ekin": math.hypot(mt, pz) - mass,
        "theta_lab": math.degrees(math.atan2(pt, pz_lab)),
        "ekin_lab": math.hypot(mt, pz_lab) - mass,
    }


momenta = st.integers(-900, 900)
kinds = st.sampled_from([(1, 0), (1, 1), (2, 1), (4, 2), (7, 3), (30, 14)])
particle = st.builds(lambda kind, *p: (*kind, *p), kinds, momenta, momenta, momenta)
quantities = st.sampled_from(list(plainly(1, 1, 0, 0, 0)))
conditions = st.sampled_from(
    ["True", "Z > 1", "y0 > 0.1 and N", "Z == 3 and theta_lab < 20.5 and A", "pt > 400.5 or A == 1"]
)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.lists(particle, max_size=9), min_size=1, max_size=4), quantities, conditions)
def test_the_five_functions_mean_what_they_say(events, value, condition):
    rows = np.array([row for event in events for row in event], float).reshape(-1, 5)
    a, z = rows[:, :2].T.astype(np.int16)
    particles = Particles.of_nuclei(np.cumsum([0, *map(len, events)]), a, z, rows[:, 2:])
    table = ParticleTable(particles, BEAM)
    for k, event in enumerate(events):
        chosen = [x for x in (plainly(*row) for row in event) if eval(condition, dict(x))]
        values = [x[value] for x in chosen]
        right = {
            f"count({condition})": len(chosen),
            f"sum({value}, {condition})": sum(values),
            f"mean({value}, {condition})": np.mean(values) if chosen else np.nan,
            f"leading({value}, A, {condition})": (
                max(chosen, key=lambda x: x["A"])[value] if chosen else np.nan
            ),
            f"histogram({value}, -2.25, 97.75, 8, {condition})": np.histogram(
                np.array(values, float), 8, (-2.25, 97.75)
            )[0],
        }
        for text, expected in right.items():
            got = table.per_event(Expression(text, "--define"))[k]
            np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-8, err_msg=text)


@cache
def simulated():
    options = {"acceptance": "indra-fazia", "fragments": True, "seen": True, "define": DEFINE}
    return impaqmd.simulate(**RUN, **options, select_particles="Z < 15")


def assert_same_columns(one, other, names=(*NAMES, "multiplicity", "z_max", "pt_total")):
    for name in names:
        np.testing.assert_allclose(np.stack(one[name]), np.stack(other[name]), 1e-5, err_msg=name)


def test_definitions_see_what_the_detector_saw_and_a_table_stores_them():
    events, stored = simulated(), simulated().attrs["impaqmd"]
    assert events["all"].tolist() == list(map(len, events.seen_z)) == events.Mtot.tolist()
    assert max(np.concatenate(events.seen_z)) < 15 <= max(np.concatenate(events.fragment_z))
    assert events.e_alpha.isna().tolist() == [
        not any((x.seen_z == 2) & (x.seen_a == 4)) for x in events.itertuples()
    ]
    assert stored["edges"] == {"charges": [0.5, 2.5, 4.5, 6.5, 8.5]}
    assert stored["units"]["e_alpha"] == "MeV" and "Mtot" in stored["falling"]
    bare = impaqmd.simulate(**RUN, define={"nucleons": "sum(A)"})
    assert (bare.nucleons == 104).all() and bare.nucleons.dtype.kind == "i"


def test_the_trigger_fires_before_particles_are_selected():
    detector = {"arrays": [{}], "trigger": {"multiplicity": 12}}
    whole = impaqmd.simulate(**RUN, acceptance=detector)
    heavy = impaqmd.simulate(**RUN, acceptance=detector, select_particles="Z > 2")
    assert heavy.event.tolist() == whole.event.tolist() and heavy.multiplicity.max() < 12


def test_stored_particles_repeat_their_definitions_and_conditions(tmp_path):
    events = simulated()
    assert_same_columns(impaqmd.observe(events), events)
    true = impaqmd.simulate(**RUN, fragments=True, define=DEFINE[:3], output=tmp_path / "a.root")
    options = {"acceptance": "indra-fazia", "select_particles": "Z < 15", "define": DEFINE[3:]}
    file = impaqmd.observe(true, **options, select="b < 5", output=tmp_path / "b.root")
    assert_same_columns(impaqmd.read_events(file), events.query("b < 5"))
    again = impaqmd.simulate(**tomllib.loads(impaqmd.describe(file)), workers=1)
    assert_same_columns(again, events.query("b < 5"))
    changed = impaqmd.observe(events, define="all=count(Z == 2)")
    assert changed["all"].tolist() == [sum(z == 2) for z in events.seen_z]


def measured():
    """The seen particles as an experiment lists them, with bad ones among them, and bad events."""
    seen = impaqmd.particles(simulated(), seen=True, lab=True)
    lists = {"Z": seen.Z, "A": seen.A, "ekin": seen.energy - seen.mass, "mass": seen.mass}
    lists |= {
        "theta": np.degrees(seen.theta),
        "phi": np.degrees(seen.phi),
        "idcode": 0 * seen.Z + 2,
    }
    lists["Ameasured"] = ak.Array(list(simulated().seen_resolved))
    good = ak.to_dataframe(ak.zip(lists)).reset_index(level=0, names=["event", "place"])
    bad = good[::2].assign(idcode=9, Z=999)
    pulser = good[good.event < 20].assign(event=lambda x: x.event + 100, ekin=1e5, trigger=2)
    table = pd.concat([good, bad, pulser]).fillna({"trigger": 1}).astype({"trigger": np.int16})
    return table.sort_values("event", kind="stable").reset_index(drop=True)


@pytest.mark.parametrize("form", ["rows", "text", "tree"])
def test_a_measured_list_with_quality_codes_gives_the_same_columns(tmp_path, form):
    data = table = measured()
    options = {"select_particles": "idcode in [2, 3]", "select": "trigger == 1"}
    if form == "text":
        table = table.assign(idcode=np.where(table.idcode == 2, "good", "bad"))
        table.to_csv(data := tmp_path / "a.csv", index=False)
        options["select_particles"] = "idcode == 'good'"
    if form == "tree":
        events = table.groupby("event")
        lists = {x: ak.unflatten(table[x].to_numpy(), events.size().to_numpy()) for x in table}
        with uproot.recreate(data := tmp_path / "a.root") as file:
            file["t"] = lists | {x: events[x].first().to_numpy() for x in ("event", "trigger")}
    observed = impaqmd.observe(data, **LAB, **options, define=DEFINE, fragments=True)
    assert_same_columns(observed, simulated().query("multiplicity > 0"))
    assert observed.trigger.dtype.kind == "i"
    assert_same_columns(impaqmd.observe(observed), observed)


def test_a_column_of_a_tables_own_columns_passes_on_until_the_particles_change():
    table = measured().query("trigger == 1 and idcode == 2")
    stored = impaqmd.observe(table, **LAB, define="codes=sum(idcode)", fragments=True)
    assert (impaqmd.observe(stored).codes == 2 * stored.multiplicity).all()
    with pytest.raises(InputError, match="lacks the columns that codes was made of"):
        impaqmd.observe(stored, select_particles="Z > 1")


@pytest.mark.parametrize("define", [["idcode=mean(idcode)"], ["id_code=count()", "x=sum(idcode)"]])
def test_a_particles_lost_column_is_not_taken_for_an_events(define):
    table = measured().query("trigger == 1 and idcode == 2")
    stored = impaqmd.observe(table.assign(idcode=table.Z), **LAB, define=define, fragments=True)
    assert_same_columns(impaqmd.observe(stored), stored, [x.partition("=")[0] for x in define])


def test_a_laboratory_table_is_told_that_theta_is_in_the_centre_of_mass(capsys):
    impaqmd.observe(measured().query("event < 9 and Z < 99"), **LAB, select_particles="theta > 9")
    assert "the file's is theta_lab" in capsys.readouterr().err


def test_the_page_on_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page("docs/reference/columns.md", most_events=100)
    events = impaqmd.read_events("ni.parquet")
    assert events.z_total.min() > 20 and 0.9 < events.nz.mean() < 1.3


def test_a_measured_angle_on_a_cut_stays_there():
    table = pd.DataFrame({"event": 0, "Z": 1, "ekin": np.arange(1.0, 31), "theta (deg)": 14.0})
    define = ["on=count(theta_lab == 14)", "each=histogram(ekin_lab, 1, 31, 30)"]
    observed = impaqmd.observe(table.assign(**{"phi (deg)": 9}), **LAB, define=define)
    assert observed.on[0] == 30 and (observed.each[0] == 1).all()


def test_kept_columns_keep_their_type_and_their_gaps(tmp_path):
    table = pd.DataFrame({"event": [0, 1], "Z": 1, "px": 90.0, "py": 0.0, "pz": 0.0, "vz": 0})
    table = table.assign(clock=2**60 + 1, tag="mb", zdc=[np.nan, 2])
    table.to_csv(tmp_path / "a.csv", index=False)
    table.assign(vz=0.5).to_csv(tmp_path / "b.csv", index=False)
    kept = impaqmd.observe(tmp_path / "*.csv", unit="MeV", keep=["clock", "tag", "zdc", "vz"])
    assert kept.clock.tolist() == [2**60 + 1] * 4 and kept.tag.tolist() == ["mb"] * 4
    assert kept.vz.tolist() == [0, 0, 0.5, 0.5] and kept.zdc.isna().tolist() == [True, False] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"define": "x=pt"}, "put pt within sum"),
        ({"define": "x=sum(z)"}, "knows no 'z': a particle has Z"),
        ({"define": ["x=y", "y=count()"]}, "knows no column 'y'"),
        ({"define": "x=hits"}, "knows no column 'hits'"),
        ({"define": "multiplicity=count()"}, "would clash"),
        ({"define": "b=count()"}, "would clash"),
        ({"define": ["h=histogram(Z, 0, 9, 9)", "x=h + 1"]}, "h holds lists"),
        ({"select_particles": "Z < z_max"}, "knows no 'z_max'"),
        ({"select": "1 < 2"}, "names no column"),
        ({"select_particles": "Z > 1", "output": "a.oscar"}, "leave out --select-particles"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        impaqmd.simulate(**RUN | {"events": 2}, **options)


def test_a_quantity_that_needs_the_beam_is_refused_without_it():
    with pytest.raises(InputError, match="needs the beam for y0"):
        impaqmd.observe(measured().query("event < 9 and Z < 99"), unit="MeV", define="x=sum(y0)")
