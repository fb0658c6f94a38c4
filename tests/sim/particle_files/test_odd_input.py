"""One odd particle or empty event is left out with a note. Many are refused, naming an event."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd.errors import InputError
from impaqmd.sim.particle_files.read import open_particles
from support.particle_lists import NAMED, WRITERS, nucleons, osc1997a
from support.reference import published

LAB = NAMED | {"frame": "lab"}


def measured(events=40, each=6):
    """Protons, alpha particles and 7Li, whose mass numbers are the usual ones for their charges."""
    rng, count = np.random.default_rng(1), events * each
    z = rng.integers(1, 4, count)
    table = {"event": np.arange(count) // each + 500, "Z": z, "A": np.array([0, 1, 4, 7])[z]}
    table |= {"ekin (MeV/u)": rng.uniform(20, 200, count), "theta": rng.uniform(0.1, 1.5, count)}
    return pd.DataFrame(table | {"phi": rng.uniform(0, 6.2, count)}).astype(float)


def as_tree(table, path):
    counts = table.groupby("event").size().to_numpy()
    names = {"Z": "Z", "A": "A", "ekin (MeV/u)": "ekin", "theta": "theta", "phi": "phi"}
    lists = {new: ak.unflatten(table[old].to_numpy(), counts) for old, new in names.items()}
    with uproot.recreate(path) as file:
        file["t"] = lists | {"event": table.event.unique()}
    return path


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.integers(0, 239),
    st.sampled_from(
        [
            {"ekin (MeV/u)": -1},
            {"ekin (MeV/u)": np.nan},
            {"ekin (MeV/u)": np.inf},
            {"ekin (MeV/u)": -99, "theta": -99, "phi": -99},
            {"Z": -1, "A": -1},
            {"Z": -999},
            {"Z": np.nan},
            {"Z": 9, "A": 2},
            {"theta": 200},
        ]
    ),
)
def test_an_odd_particle_is_left_out_and_no_other_changes(row, odd):
    table = measured()
    wanted = impaqmd.observe(table.drop(index=row), **LAB)
    table.loc[row, list(odd)] = list(odd.values())
    pd.testing.assert_frame_equal(impaqmd.observe(table, **LAB), wanted)


def test_a_tree_with_marks_for_what_was_not_measured(tmp_path, capsys):
    table, rng = measured(), np.random.default_rng(2)
    lost = rng.random(len(table)) < 0.2
    wanted = impaqmd.observe(table[~lost], **LAB)
    table.loc[lost, ["ekin (MeV/u)", "theta", "phi"]] = -1, -99, -99
    table.loc[::3, "A"], table.loc[1::3, "A"] = 0, -1
    table["Z"] += rng.uniform(-0.3, 0.3, len(table))
    observed = impaqmd.observe(as_tree(table, tmp_path / "a.root"), unit="MeV/u", **LAB)
    pd.testing.assert_frame_equal(observed, wanted)
    said = capsys.readouterr().err
    assert f"{lost.sum()} of 240 particles were not measured" in said
    assert f"event {table.event[lost].min():.0f} of" in said and "no mass number" in said


def test_assumed_masses_are_marked_as_such_also_behind_a_detector():
    table = measured()
    bare = impaqmd.observe(table.drop(columns="A"), **LAB)
    pd.testing.assert_frame_equal(bare, impaqmd.observe(table, **LAB))
    table.loc[table.Z == 3, "A"] = 0
    stored = impaqmd.observe(table, fragments=True, **LAB)
    seen = impaqmd.observe(stored, acceptance={"arrays": [{}]}, seen=True, seed=1)
    assert np.concatenate(seen.seen_resolved).tolist() == (table.Z < 3).tolist()


def test_a_mass_stands_in_for_the_mass_number():
    table = pd.DataFrame({"event": 0, "charge": [1, -1, 1, 79], "px": 90.0, "py": 0, "pz": 10})
    table["mass"] = [139.6, 139.6, 1875.6, 183433]
    assert impaqmd.particles(table, unit="MeV").A.tolist() == [[0, 0, 2, 197]]


def test_one_wild_event_is_left_out_and_many_are_refused(capsys):
    table = measured()
    table.loc[100, "ekin (MeV/u)"] = 6_553_500
    assert 516 not in impaqmd.observe(table, **LAB).event.tolist()
    assert "event 516 of" in capsys.readouterr().err
    table.loc[::20, "ekin (MeV/u)"] = 6_553_500
    with pytest.raises(InputError, match=r"event 500 of .* times the energy"):
        impaqmd.observe(table, **LAB)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("odd", ["nan", "********", "1e30"])
def test_one_odd_number_in_another_codes_file(tmp_path, capsys, writer, odd):
    events = nucleons([30, 30])
    events.z[40] = 1
    text = writer(events)
    (tmp_path / "odd").write_text(text.replace(str(events.momentum[40, 0] / 1000), odd))
    observed = impaqmd.observe(tmp_path / "odd", **WRITERS[writer])
    assert observed.multiplicity.tolist() == [events.z[:30].sum(), events.z[30:].sum() - 1]
    assert "event 1 of" in capsys.readouterr().err


def test_a_code_that_the_pdg_lacks(tmp_path):
    events = nucleons([30, 30])
    (tmp_path / "one").write_text(osc1997a(events).replace(" 2212 ", " 123456789 ", 1))
    assert impaqmd.observe(tmp_path / "one").multiplicity.sum() == events.z.sum() - 1
    (tmp_path / "all").write_text(osc1997a(events).replace(" 2212 ", " 123456789 "))
    with pytest.raises(InputError, match=r"event 0 of .* 123456789, which is no PDG code"):
        impaqmd.observe(tmp_path / "all")


def test_urqmds_file_19_shows_a_miss_by_its_zeros_and_has_no_positions(tmp_path):
    events = nucleons([172] * 3)
    events.z[:] = np.arange(3 * 172) % 172 < 70
    lines = osc1997a(events).replace(" 0 0 0 200", " 0.0E+00 0. -0.0 0.000000E+01").splitlines()
    for k in (9, -1):
        lines[k] = lines[k].replace("0.000000E+01", "0.120000E+02")
    (tmp_path / "f19").write_text("\n".join(lines))
    assert impaqmd.observe(tmp_path / "f19").b.tolist() == [0.5, 2.5]
    with pytest.raises(InputError, match="file 13 or 14"):
        impaqmd.observe(tmp_path / "f19", clusters="mst")
    (tmp_path / "other").write_text("\n".join(lines).replace("UrQMD", "VISH"))
    assert len(impaqmd.observe(tmp_path / "other")) == 3
    with pytest.raises(InputError, match="event 0 has 172 nucleons at the origin"):
        impaqmd.observe(tmp_path / "other", clusters="mst")


@pytest.mark.parametrize(
    ("name", "b", "charged"),
    [
        ("jam1-phase.dat", [14.08], [172]),
        ("jam2-phase.dat", [12.3636, 2.5402], [160, 206]),
        ("mcini-jam1.root", [14.08, 13.71, 7.76, 11], [172, 172, 448, 260]),
        ("mcini-jam2.root", [12.3636, 2.5402], [160, 206]),
        ("ampt-ten-numbers.dat", [12.8482], [293]),
        ("ampt-eleven-numbers.dat.gz", [10.2998], [4302]),
        ("hepmc2-one-vertex.hepmc", [1.1256], [40]),
        ("angantyr-oo.hepmc3.gz", [7.1216, 6.1546, 4.2875], [57, 38, 147]),
    ],
)
def test_real_files(name, b, charged):
    observed = impaqmd.observe(published(name))[: len(b)]
    np.testing.assert_allclose(observed.b, b, atol=1e-3)
    assert observed.multiplicity.tolist() == charged


def test_a_table_with_b_does_not_say_where_its_plane_lies(tmp_path):
    table = measured().assign(b=3.0, **{"PsiRP (deg)": 90.0})
    (tmp_path / "f19").write_text(osc1997a(nucleons([9])))
    for data, options, is_stated in ((table, LAB, False), (tmp_path / "f19", {}, True)):
        assert open_particles(data).states_plane == is_stated
        stored = impaqmd.observe(data, fragments=True, **options)
        assert open_particles(stored).states_plane == is_stated
    batch = next(open_particles(table).batches(["reaction_plane"]))
    assert batch.columns["reaction_plane"] == pytest.approx(np.pi / 2)


def test_an_events_columns_are_known_by_their_usual_names():
    table = measured().rename(columns={"event": "evt"})
    table = table.assign(event_id=table.evt, period="2024 a", fRunNumber=7, evtWeight=0.5)
    first = impaqmd.observe(table).iloc[0]
    assert (first.event, first.run, first.weight) == (500, 7, 0.5)
    with pytest.raises(InputError, match="add --columns weight=NAME"):
        impaqmd.observe(table.assign(genWeight=2))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"columns": "Zpart"}, "OURS=THEIRS"),
        ({}, {"columns": "q=Z"}, "--columns takes"),
        ({"hits": 4}, {"keep": "hits"}, "would clash"),
        ({}, LAB | {"seen": True}, "--seen needs a detector"),
        ({}, {"acceptance": "indra"}, "a detector needs the beam"),
        ({}, LAB | {"energy": -5}, "must be positive"),
    ],
)
def test_options_that_a_table_cannot_serve(change, options, cause):
    with pytest.raises(InputError, match=cause):
        impaqmd.observe(measured().assign(**change), **options)


def test_an_event_may_lack_its_lists_but_not_some_of_them():
    table = measured().groupby("event").agg(list).reset_index()
    table.loc[3, table.columns[1:]] = None
    assert impaqmd.observe(table).multiplicity.tolist() == [6] * 3 + [0] + [6] * 36
    table.loc[5, "phi"] = None
    with pytest.raises(InputError, match=r"event 505 of .* different lengths"):
        impaqmd.observe(table)


def test_one_wild_event_does_not_refute_a_files_beam(tmp_path):
    events = nucleons([30] * 3)
    events.momentum[40] *= 5000
    (tmp_path / "f19").write_text(osc1997a(events))
    observed = impaqmd.observe(tmp_path / "f19")
    assert observed.event.tolist() == [0, 2] and "erat" in observed
