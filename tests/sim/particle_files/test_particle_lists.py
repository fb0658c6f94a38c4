"""The same events, written as each code or experiment would, must give the same observables."""

import gzip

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
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.fragments import Fragments
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.observables import observe
from impaqmd.sim.setup.beam import Beam
from support.reference import published

BEAM = Beam(Nuclide(20, 48), Nuclide(50, 124), 400)
NAMED = {"projectile": "48Ca", "target": "124Sn", "energy": 400}
M = MASS / 1000


def nucleons(sizes, seed=0):
    rng, count = np.random.default_rng(seed), sum(sizes)
    a, z = np.ones(count, np.int16), rng.integers(2, size=count, dtype=np.int16)
    return Fragments(np.cumsum([0, *sizes]), a, z, rng.normal(0, 300, (count, 3)))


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


def check(found, events):
    for name, column in observe(events, BEAM).items():
        np.testing.assert_allclose(found[name], column, rtol=1e-7, atol=1e-6, err_msg=name)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.sampled_from(list(WRITERS)), st.lists(st.integers(0, 25), min_size=1, max_size=5))
def test_other_codes(tmp_path_factory, writer, sizes):
    events, path = nucleons(sizes), tmp_path_factory.getbasetemp() / "events.txt"
    path.write_text(writer(events))
    found = impaqmd.observe(path, **WRITERS[writer])
    check(found, events)
    assert list(found.b) == [k + 0.5 for k in range(len(sizes))]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_cut_short_or_a_lost_line_is_refused_and_leaves_nothing(tmp_path, writer):
    lines = writer(nucleons([20, 20])).splitlines(keepends=True)
    for damaged in (lines[:-3], lines[:18] + lines[19:], lines[:19] + lines[18:]):
        (tmp_path / "cut").write_text("".join(damaged))
        with pytest.raises(InputError, match=r"line \d+"):
            impaqmd.observe(tmp_path / "cut", output=tmp_path / "o.parquet", **WRITERS[writer])
    assert [path.name for path in tmp_path.iterdir()] == ["cut"]


def test_blocks_and_files_do_not_change_what_a_detector_sees(tmp_path, monkeypatch):
    parts = [urqmd(nucleons([15] * 6, seed)) for seed in (1, 2)]
    (tmp_path / "all").write_text("".join(parts))
    (tmp_path / "a").write_text(parts[0])
    (tmp_path / "b.gz").write_bytes(gzip.compress(parts[1].encode()))
    options = {"acceptance": {"arrays": [{"efficiency": 0.5}]}, "seed": 3}
    whole = impaqmd.observe(tmp_path / "all", **options)
    monkeypatch.setattr("impaqmd.sim.particle_files.block.BLOCK_PARTICLES", 20)
    pd.testing.assert_frame_equal(
        impaqmd.observe([tmp_path / "a", tmp_path / "b.gz"], **options), whole
    )


def test_the_beam_is_never_guessed(tmp_path):
    (tmp_path / "smash").write_text(oscar2013(nucleons([9])))
    (tmp_path / "urqmd").write_text(urqmd(nucleons([9])))
    assert "erat" not in impaqmd.observe(tmp_path / "smash")
    with pytest.raises(InputError, match="--frame"):
        impaqmd.observe(tmp_path / "smash", **NAMED)
    with pytest.raises(InputError, match="needs the beam"):
        impaqmd.observe(tmp_path / "smash", spectrum=True)
    with pytest.raises(InputError, match="the file states 400"):
        impaqmd.observe(tmp_path / "urqmd", energy=0.4)
    with pytest.raises(InputError, match="different beams"):
        impaqmd.observe([tmp_path / "urqmd", tmp_path / "smash"])


def nuclear_mass(z, a):
    return 938.272 * z + 939.565 * (a - z) - Nuclide(int(z), int(a)).binding_energy


@pytest.fixture
def measured():
    events = nucleons([5, 30, 12, 9, 1, 20])
    z = np.random.default_rng(5).integers(1, 4, len(events.z), dtype=np.int16)
    events = events._replace(z=z, a=2 * z - events.z)
    mass = np.array([nuclear_mass(*pair) for pair in zip(z, events.a, strict=True)])
    events = Particles.of(events)._replace(mass=mass)
    px, py, pz = (lab := events.boosted(BEAM.cm_rapidity)).momentum.T / 1000
    number = np.repeat(np.arange(6) + 100, np.diff(events.offsets))
    table = pd.DataFrame({"Event": number, "Z": z, "A": events.a, "px": px, "py": py, "pz": pz})
    return events, table, (lab.energy - mass) / events.a


def test_measured_particles_in_every_form(measured, tmp_path, monkeypatch):
    events, table, kinetic = measured
    monkeypatch.setattr("impaqmd.files.text._CHUNK_CELLS", 40)
    table.to_csv(tmp_path / "p.csv", sep=";", decimal=",", index=False)
    table.rename(columns={"Z": "q"}).to_parquet(tmp_path / "p.parquet", row_group_size=7)
    lists = {
        n: ak.unflatten(table[n].to_numpy(), np.diff(events.offsets)) for n in table.columns[1:]
    }
    with uproot.recreate(tmp_path / "p.root") as file:
        file.mktree("t", {name: x.type.content for name, x in lists.items()}).extend(lists)
        file.mkrntuple("n", lists)
    angles = table[["Event", "Z", "A"]].assign(
        theta=np.arctan2(np.hypot(table.px, table.py), table.pz), phi=np.arctan2(table.py, table.px)
    )
    angles["Ekin (MeV/u)"] = kinetic
    degrees = angles.assign(theta=np.degrees(angles.theta), phi=np.degrees(angles.phi))
    coded = table.drop(columns=["Z", "A"]).assign(
        pdg=10**9 + 10**4 * events.z.astype(int) + 10 * events.a
    )
    options = NAMED | {"frame": "lab", "unit": "GeV"}
    kev = angles.drop(columns="Ekin (MeV/u)").assign(**{"Ekin (keV/u)": 1000 * kinetic})
    table.to_parquet(tmp_path / "p.pq")
    for data in (table, angles, degrees, kev, coded, tmp_path / "p.csv", tmp_path / "p.pq"):
        found = impaqmd.observe(data, **options)
        check(found, events)
        assert list(found.event) == list(range(100, 106))
    check(impaqmd.observe(tmp_path / "p.parquet", columns=["z=q"], **options), events)
    for tree in "tn":
        check(impaqmd.observe(f"{tmp_path}/p.root:{tree}", **options), events)


def test_pions_are_charged_particles_but_not_protons():
    table = pd.DataFrame(
        {"event": 0, "pdg": [-211, 111, 3222, 2212], "px": 100.0, "py": 0, "pz": 0}
    )
    found = impaqmd.observe(table, unit="MeV", frame="cm", **NAMED).iloc[0]
    assert (found.multiplicity, found.n_protons_mid, found.z_total) == (3, 1, 1)
    assert found.et_light == pytest.approx(5000 * (1 / 139.57 + 1 / 1189.37 + 1 / 938.27), rel=1e-4)


def test_bad_tables_of_particles(measured):
    table = measured[1]
    for data, cause in [
        (table.sample(frac=1, random_state=0), "sort the rows"),
        (table.drop(columns="Event"), "no column event"),
        (table.drop(columns="A"), "identity"),
        (table.assign(Z=table.A + 1), "nucleus with Z"),
        (table.assign(Z=1, A=0), "no mass"),
        (table.assign(**{"mass (MeV)": table.A * 1.007}), "a mass of"),
        (table.assign(px=np.nan), "row 1"),
        (table.assign(b=table.px), "varies within"),
        (table.iloc[:0], "no events"),
    ]:
        with pytest.raises(InputError, match=cause):
            impaqmd.observe(data, unit="GeV")
    with pytest.raises(InputError, match="--unit"):
        impaqmd.observe(table)


@pytest.mark.parametrize(
    ("name", "b", "charged"),
    [
        ("smash-extended.oscar", [0, 1, 2, 3, 4], [16] * 5),
        ("smash-ensemble.oscar", [0] * 5, None),
        ("osc1997a.oscar", [0, 0], None),
        ("urqmd-3.4.f13", [0, 0], [315, 281]),
        ("urqmd-2.3.f14", [5], [271]),
    ],
)
def test_files_that_the_codes_wrote(name, b, charged):
    found = impaqmd.observe(published(name))
    assert list(found.b) == b
    assert charged is None or list(found.multiplicity) == charged


def test_columns_of_an_event_are_kept_on_request():
    table = pd.DataFrame({"event": [4, 4, 9], "Z": 1, "A": 1, "Vz": [0.5, 0.5, -2.0]})
    table = table.assign(px=100.0, py=0.0, pz=50.0)
    assert impaqmd.observe(table, unit="MeV", keep="vz").Vz.tolist() == [0.5, -2]
    with pytest.raises(InputError, match="no column 'vx'"):
        impaqmd.observe(table, unit="MeV", keep="vx")
    with pytest.raises(InputError, match="varies within one"):
        impaqmd.observe(table.assign(Vz=[1, 2, 3]), unit="MeV", keep="vz")
