"""Events in ROOT, HepMC3 and OSCAR2013, read back by those formats' own libraries and by us."""

import gzip
import json

import awkward as ak
import numpy as np
import pandas as pd
import pyhepmc
import pytest
import uproot
from periodictable import elements

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import InputError
from impaqmd.sim.particle_files import write as writers

RUN = {"projectile": "16O", "target": "40Ca", "energy": 100, "events": 60, "seed": 5, "workers": 1}
ODD_NAME = 'leaves out \\| "µ" end \n'
TRIGGER = {"name": ODD_NAME, "arrays": [{"phi": [0, 180]}], "trigger": {"multiplicity": 3}}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "run.parquet"
    return impaqmd.simulate(**RUN, fragments=True, acceptance=TRIGGER, output=path)


@pytest.fixture(scope="module")
def events(table):
    events = impaqmd.read_events(table)
    assert 10 < len(events) < RUN["events"]
    return events


def codes(event):
    a, z = event.fragment_a.astype(int), event.fragment_z.astype(int)
    return np.where(a == 1, 2112 + 100 * z, 10**9 + 10**4 * z + 10 * a).tolist()


def momenta(event):
    return np.column_stack([event.fragment_px, event.fragment_py, event.fragment_pz]) / 1000


def four_momenta(particles):
    return np.array([list(particle.momentum) for particle in particles])


def hepmc_events(path):
    with pyhepmc.open(path) as file:
        return list(file)


def test_uproot_reads_a_ttree_with_every_column(events, tmp_path):
    path = impaqmd.simulate(**RUN, fragments=True, acceptance=TRIGGER, output=tmp_path / "a:b.root")
    with uproot.open({path: None}) as file:
        assert file.classnames(cycle=False) == {"events": "TTree", "impaqmd": "TObjString"}
        assert json.loads(file["impaqmd"]) == events.attrs["impaqmd"]
        tree = file["events"].arrays()
    assert set(tree.fields) == {*events, "nfragment"}
    for name in events:
        assert tree[name].tolist() == ak.from_iter(events[name]).tolist()


def test_every_reader_takes_root_for_parquet(table, events, tmp_path):
    run = RUN | {"fragments": True, "acceptance": TRIGGER, "events": 30}
    parts = [impaqmd.simulate(**run, first_event=k, output=tmp_path / f"{k}.root") for k in (30, 0)]
    joined = impaqmd.merge(parts, tmp_path / "all.root")
    for again in (joined, impaqmd.merge(joined, tmp_path / "all.parquet")):
        found = impaqmd.read_events(again)
        pd.testing.assert_frame_equal(found, events, check_exact=True)
        assert found.attrs == events.attrs
    assert impaqmd.describe(joined) == impaqmd.describe(table)
    pd.testing.assert_frame_equal(impaqmd.observe(parts[::-1]), impaqmd.observe(table))


def test_reconstruct_takes_the_cross_section_from_root(carbon, tmp_path):
    from impaqmd.recon.read.reader import open_events

    path = impaqmd.simulate(**carbon, events=50, output=tmp_path / "c.root")
    wanted = impaqmd.simulate(**carbon, events=50).attrs["impaqmd"]
    for name in (path, f"{path}:events"):
        assert open_events(name).run.to_metadata() == wanted


@pytest.mark.parametrize("name", ["a.hepmc3", "a.hepmc.gz"])
def test_pyhepmc_reads_the_particles_b_and_the_cross_section(table, events, tmp_path, name):
    found = hepmc_events(impaqmd.merge(table, tmp_path / name))
    stored = events.attrs["impaqmd"]
    assert json.loads(found[0].run_info.attributes["impaqmd"].astype(str)) == stored
    for theirs, ours in zip(found, events.itertuples(), strict=True):
        (vertex,) = theirs.vertices
        assert theirs.event_number == ours.event
        assert np.float32(theirs.heavy_ion.impact_parameter) == np.float32(ours.b)
        millibarn = stored["geometry"]["sigma"] * len(events) / RUN["events"]
        assert theirs.cross_section.xsec() == pytest.approx(1e9 * millibarn)
        assert [x.pid for x in vertex.particles_in] == [1000080160, 1000200400]
        assert [(x.pid, x.status) for x in vertex.particles_out] == [(x, 1) for x in codes(ours)]
        going, coming = four_momenta(vertex.particles_in), four_momenta(vertex.particles_out)
        np.testing.assert_allclose(coming[:, :3], momenta(ours), rtol=1e-6)
        balance = going.sum(axis=0) - coming.sum(axis=0) - [0, 0, 0, ours.photon_energy / 1000]
        assert np.abs(balance).max() < 1e-3  # GeV. The decay counts the electrons in its masses.


def test_in_the_laboratory_the_target_rests_and_the_plane_is_random(table, events, tmp_path):
    found = hepmc_events(impaqmd.merge(table, tmp_path / "a.hepmc3", lab=True))
    planes = impaqmd.observe(table, seen=True).reaction_plane
    for theirs, ours, plane in zip(found, events.itertuples(), planes, strict=True):
        projectile, target, *final = theirs.particles
        assert target.momentum.p3mod() == 0
        assert projectile.momentum.e - projectile.generated_mass == pytest.approx(1.6)
        assert theirs.heavy_ion.event_plane_angle == pytest.approx(plane)
        px, py, pz, _ = four_momenta(final).T
        wanted = momenta(ours)[:, :2] @ [1, 1j] * np.exp(1j * plane)
        np.testing.assert_allclose(px + 1j * py, wanted, atol=1e-6)
        assert pz.sum() == pytest.approx(
            projectile.momentum.pz, abs=ours.photon_energy / 1000 + 1e-3
        )
    assert np.ptp(planes) > 5


def test_without_decay_a_mass_includes_the_excitation(tmp_path):
    path = impaqmd.simulate(**RUN, decay="none", b=3, output=tmp_path / "a.hepmc3")
    vertices = [event.vertices[0] for event in hepmc_events(path)]
    energies = [
        [four_momenta(x)[:, 3].sum() for x in (v.particles_in, v.particles_out)] for v in vertices
    ]
    assert np.median(np.abs(np.diff(energies))) < 1e-3


def test_oscar_is_laid_out_as_smash_does(table, events, tmp_path):
    lines = impaqmd.merge(table, tmp_path / "a.oscar").read_text().splitlines()
    assert lines[0] == "#!OSCAR2013 particle_lists t x y z mass p0 px py pz pdg ID charge"
    assert json.loads(lines[2].split()[-1]) == events.attrs["impaqmd"]
    opening, closing = ([x.split() for x in lines if f" {word} " in x] for word in ("out", "end"))
    assert [int(x[2]) for x in closing] == list(range(len(events)))
    assert [int(x[4]) for x in opening] == [len(a) for a in events.fragment_a]
    assert [np.float32(x[-3]) for x in closing] == list(events.b)
    mass, energy, px, py, pz, code, _, charge = np.loadtxt(lines).T[4:]
    assert code.tolist() == [x for event in events.itertuples() for x in codes(event)]
    assert charge.tolist() == np.concatenate(events.fragment_z.tolist()).tolist()
    np.testing.assert_allclose(np.sqrt(mass**2 + px**2 + py**2 + pz**2), energy, rtol=1e-8)
    assert mass[code == 1000020040] == pytest.approx(3.727379, abs=2e-6)  # CODATA


@pytest.mark.parametrize("name", ["a.hepmc3", "a.oscar.gz"])
@pytest.mark.parametrize("lab", [False, True])
def test_observe_gives_the_table_again(events, tmp_path, name, lab):
    path = impaqmd.simulate(**RUN, acceptance=TRIGGER, lab=lab, output=tmp_path / name)
    again = impaqmd.observe(path)
    pd.testing.assert_frame_equal(again, events[again.columns], check_exact=not lab, atol=1e-4)
    for key in ("geometry", "ranges", "rows", "code"):
        assert again.attrs["impaqmd"][key] == events.attrs["impaqmd"][key]
    assert "seed = 5" in impaqmd.describe(path)
    with pytest.raises(InputError, match=f"impaqmd observe {path}"):
        impaqmd.read_events(path)


def test_a_long_header_is_split_into_lines_that_hepmc_reads(carbon, tmp_path):
    b = np.linspace(0, 5, 9000)
    table = {"b_fm": b.tolist(), "density": np.sqrt(b).tolist()}
    path = impaqmd.simulate(**carbon, events=3, b_table=table, output=tmp_path / "a.hepmc3")
    assert len(hepmc_events(path)) == 3
    assert impaqmd.observe(path).attrs["impaqmd"]["settings"]["b_table"] == table


@pytest.mark.parametrize(
    ("name", "opening"), [("a.hepmc3", "\nE "), ("a.oscar", "\n# event 5 out")]
)
def test_a_file_that_lost_whole_events_is_refused(table, tmp_path, name, opening):
    path = impaqmd.merge(table, tmp_path / name)
    path.write_text(path.read_text().rpartition(opening)[0] + "\n")
    with pytest.raises(InputError, match="cut short"):
        impaqmd.observe(path)


def test_weights_go_into_hepmc(events, tmp_path):
    weighted = events.assign(weight=np.linspace(0.1, 3, len(events)))
    path = impaqmd.observe(weighted, output=tmp_path / "a.hepmc3")
    assert [event.weight("weight") for event in hepmc_events(path)] == weighted.weight.tolist()
    assert impaqmd.observe(path).weight.equals(weighted.weight)
    with pytest.raises(InputError, match="no place for the events' weights"):
        impaqmd.observe(weighted, output=tmp_path / "a.oscar")


@pytest.mark.parametrize("name", ["a.root", "a.hepmc3", "a.oscar"])
def test_a_trigger_that_never_fires_gives_a_file_without_events(carbon, tmp_path, name):
    never = {"arrays": [{}], "trigger": {"multiplicity": 99}}
    path = impaqmd.simulate(**carbon, events=9, acceptance=never, output=tmp_path / name)
    assert "0 rows" in impaqmd.describe(path)


def test_a_run_that_is_stopped_while_it_writes_continues(words, tmp_path, monkeypatch):
    def stopped(run, batches):
        yield b"HepMC::"
        raise KeyboardInterrupt

    path = tmp_path / "a.hepmc3.gz"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setitem(writers._WRITERS, "hepmc3", stopped)
        main(words(events=200, output=path))
    assert not path.exists()
    with monkeypatch.context() as patch:
        patch.setattr("impaqmd.sim.simulate.chunks", None)  # No event is made again.
        main(words(events=200, output=path))
    main(words(events=200, output=tmp_path / "b.hepmc3"))
    assert gzip.decompress(path.read_bytes()) == (tmp_path / "b.hepmc3").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.csv.gz", {}, "ends in .csv.gz"),
        ("a.parquet.gz", {}, ".parquet, .root, .hepmc3 or .oscar"),
        ("a.root", {"lab": True}, "--lab is for"),
        ("a.oscar", {"spectrum": True}, "leave out --spectrum"),
        ("a.hepmc3", {"first_event": 2**31}, "numbers events up to"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(words, refusal, tmp_path, name, options, cause):
    assert cause in refusal(*words(events=1, output=tmp_path / name, **options))
    assert not list(tmp_path.iterdir())


def test_a_table_without_fragments_gives_no_particles(table, refusal, tmp_path):
    bare = impaqmd.observe(table, output=tmp_path / "bare.root")
    assert "with --fragments" in refusal("merge", bare, "-o", tmp_path / "a.hepmc3")


def test_particles_are_four_vectors(table, events):
    found = impaqmd.particles(table)
    assert found.Z.tolist() == ak.from_iter(events.fragment_z).tolist()
    assert found.pz.tolist() == ak.from_iter(events.fragment_pz).tolist()
    light = (found.Z == 1) | (found.Z == 2)
    ideal = impaqmd.simulate(**RUN).pt_total[events.event]
    np.testing.assert_allclose(ak.sum(found.pt[light], axis=1) / 1000, ideal, rtol=1e-5)
    lab = impaqmd.particles(events[events.b < 4], lab=True)
    nuclei = 931.494 * (elements.O[16].mass + elements.Ca[40].mass) - 28 * 0.511
    energy = ak.sum(lab.energy, axis=1) + events.photon_energy[events.b < 4].to_numpy()
    np.testing.assert_allclose(energy, nuclei + 1600, atol=1)
    seen = impaqmd.observe(table, seen=True, fragments=True)
    assert ak.num(impaqmd.particles(seen, seen=True)).tolist() == seen.multiplicity.tolist()


def test_root_holds_every_kind_of_column_or_refuses_it(events, tmp_path):
    mixed = events.assign(good=events.b < 5, period="2024 \u00b5", run=np.uint16(7))
    options = {"seen": True, "spectrum": True, "fragments": True}
    found = impaqmd.read_events(impaqmd.observe(mixed, **options, output=tmp_path / "a.root"))
    pd.testing.assert_frame_equal(found, impaqmd.observe(mixed, **options), check_exact=True)
    for odd in (
        {"day": pd.Timestamp(0)},
        {"vz (cm)": 1.0},
        {"gaps": pd.array([None] * len(events), "Int64")},
    ):
        with pytest.raises(InputError, match="a ROOT tree cannot hold"):
            impaqmd.observe(events.assign(**odd), output=tmp_path / "b.root")


@pytest.mark.parametrize("name", ["a.root", "a.hepmc3", "a.oscar"])
def test_every_format_says_which_events_reacted(tmp_path, name):
    run = RUN | {"b_range": (0, 16)}
    made = impaqmd.simulate(**run)
    assert made.reacted[made.b < 4].all() and not made.reacted[made.b > 13].any()
    again = impaqmd.observe(impaqmd.simulate(**run, fragments=True, output=tmp_path / name))
    pd.testing.assert_frame_equal(again, made)


def test_clusters_of_neutrons_are_written_as_free_neutrons(tmp_path, capsys):
    run = RUN | {"target": "48Ca", "b": 1, "clusters": "mst", "decay": "none", "events": 120}
    table = impaqmd.simulate(**run, fragments=True, acceptance="indra", output=tmp_path / "a.root")
    made = impaqmd.particles(table)
    clusters = ak.sum((made.Z == 0) & (made.A > 1))
    path = impaqmd.merge(table, tmp_path / "a.hepmc3")
    assert clusters > 2 and f"{clusters} cluster(s) of neutrons" in capsys.readouterr().err
    written = impaqmd.particles(path)
    assert ak.all(written.A[written.Z == 0] == 1)
    for name in ("A", "px", "pz"):
        np.testing.assert_allclose(*(ak.sum(x[name], axis=1) for x in (written, made)), atol=0.01)
    pd.testing.assert_frame_equal(impaqmd.observe(path), impaqmd.observe(table))


@pytest.mark.parametrize(("name", "unit"), [("a.root", "MeV"), ("a.oscar", "GeV")])
def test_options_may_repeat_what_our_file_states(table, tmp_path, name, unit):
    path = impaqmd.merge(table, tmp_path / name)
    stated = {"projectile": "O16", "target": "40Ca", "energy": 100, "frame": "cm", "unit": unit}
    assert impaqmd.observe(path, **stated, seed=5).equals(impaqmd.observe(path))
    for option, other in {"projectile": "12C", "energy": 90, "frame": "lab", "unit": "keV"}.items():
        with pytest.raises(InputError, match=f"--{option} is {other}"):
            impaqmd.observe(path, **{option: other})


def test_our_tree_is_read_after_another_program_has_copied_it(tmp_path):
    """As RDataFrame's Snapshot does: some of the events, under another name, without the run."""
    path = impaqmd.simulate(**RUN, fragments=True, output=tmp_path / "a.root")
    with uproot.open(path) as file:
        tree = file["events"].arrays(cut="b < 6")
    with uproot.recreate(tmp_path / "copy.root") as file:
        file.mktree("cut", {x: tree[x].type.content for x in tree.fields}).extend(
            {x: tree[x] for x in tree.fields}
        )
    beam = {name: RUN[name] for name in ("projectile", "target", "energy", "seed")}
    copied = impaqmd.observe(tmp_path / "copy.root", acceptance="indra", **beam)
    wanted = impaqmd.simulate(**RUN, acceptance="indra").query("b < 6").reset_index(drop=True)
    pd.testing.assert_frame_equal(copied[wanted.columns], wanted)
    assert copied.attrs["impaqmd"]["geometry"] is None
    assert "erat" not in impaqmd.observe(tmp_path / "copy.root")
