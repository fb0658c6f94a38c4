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
from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide
from support.particle_lists import (
    BEAM,
    NAMED,
    WRITERS,
    compute_observables,
    nucleons,
    oscar2013,
    urqmd,
)
from support.reference import published


def check(found, events):
    for name, column in compute_observables(events, BEAM).items():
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


def test_batches_and_files_do_not_change_what_a_detector_sees(tmp_path, monkeypatch):
    parts = [urqmd(nucleons([15] * 6, seed)) for seed in (1, 2)]
    (tmp_path / "all").write_text("".join(parts))
    (tmp_path / "a").write_text(parts[0])
    (tmp_path / "b.gz").write_bytes(gzip.compress(parts[1].encode()))
    options = {"acceptance": {"arrays": [{"efficiency": 0.5}]}, "seed": 3}
    whole = impaqmd.observe(tmp_path / "all", **options)
    monkeypatch.setattr("impaqmd.sim.particle_files.lines.BATCH_PARTICLES", 20)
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
    events = events._replace(mass=mass)
    px, py, pz = (lab := events.boosted(BEAM.cm_rapidity)).momentum.T / 1000
    number = np.repeat(np.arange(6) + 100, np.diff(events.offsets))
    table = pd.DataFrame({"Event": number, "Z": z, "A": events.a, "px": px, "py": py, "pz": pz})
    return events, table, (lab.energy - mass) / events.a


def test_measured_particles_in_every_form(measured, tmp_path, monkeypatch):
    events, table, kinetic = measured
    monkeypatch.setattr("impaqmd.files.text._BLOCK", 400)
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
        (table.drop(columns="Z"), "identity"),
        (table.assign(Z=table.A + 1), "event 100 .* with Z = .* cannot exist"),
        (table.assign(Z=-1, A=0), "no mass"),
        (table.assign(**{"mass (MeV)": table.A * 1.007}), "a mass of"),
        (table.assign(px=np.nan), "event 100 .* no momentum"),
        (table.assign(b=table.px), "varies within one: event 100"),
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
