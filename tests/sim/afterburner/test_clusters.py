"""Other codes' nucleons through our clusters and decay."""

import awkward as ak
import numpy as np
import pandas as pd
import pyhepmc
import pytest
import uproot
from particle import Particle

import impaqmd
from impaqmd.errors import InputError
from impaqmd.sim.base.lanes import WIDTH
from samples import ROOT

M = 938.9
NAMED = {"projectile": "40Ca", "target": "58Ni", "energy": 150}
BEAM = impaqmd.Beam.named(*NAMED.values())
OPTIONS = NAMED | {"frame": "cm", "clusters": "coalescence", "seed": 1}
SMASH = "t x y z mass p0 px py pz pdg ID charge ncoll time_last_coll"


def handed_over(b, count):
    """Our own nucleons where our transport ends, as a table, and our fragments' yields."""
    generator, tables, yields = impaqmd.Generator(BEAM, impaqmd.Model(force="stiff"), 3), [], []
    for first in range(0, count, WIDTH):
        made = generator.history(range(first, first + WIDTH), b, times=[5000])
        for k, system in enumerate(generator._workspace().systems[:WIDTH]):  # One event a lane.
            slots = np.r_[: system["end"][0], system["start"][1] : system["end"][1]]
            rows = dict(zip(("x", "y", "z"), made.r[k, 0].T, strict=True))
            rows |= dict(zip(("px", "py", "pz"), made.p[k, 0].T, strict=True))
            rows |= {"ncoll": 1 * (system["tag"][slots] > 0), "t_last": system["freed"][slots]}
            rows |= {
                "pdg": np.where(np.arange(98) < 48, 2212, 2112),
                "t": np.full(98, made.times[0]),
            }
            tables.append(rows | {"event": np.full(98, first + k)})
        offsets, a, z, _, momentum = made.fragments[:5]
        lists = (np.split(x, offsets[1:-1]) for x in (a, z, *momentum.T[:2]))
        yields += map(measures, *lists)
    columns = {name: np.concatenate([rows[name] for rows in tables]) for name in tables[0]}
    return pd.DataFrame(columns), np.array(yields)


def measures(a, z, px, py):
    kinds = [(a == 1) & (z == 0), (a == 1) & (z == 1), a == 2, a == 3, a == 4, z >= 3]
    return [*(kind.sum() for kind in kinds), z.max(), np.hypot(px, py)[z <= 2].sum()]


def yields_of(events):
    return np.array(list(map(measures, *(events[f"fragment_{x}"] for x in ("a", "z", "px", "py")))))


def as_smash(table, path, names=SMASH):
    """Write a table of particles as OSCAR2013."""
    out = table.rename(columns={"t_last": "time_last_coll"}).assign(ID=0, mass=table.get("mass", M))
    out["charge"] = out.pdg.map({2212: 1, 2112: 0, -211: -1, 3122: 0, 1000010020: 1})
    out["p0"] = np.linalg.norm(out[["mass", "px", "py", "pz"]], axis=1)
    out[["mass", "p0", "px", "py", "pz"]] /= 1000
    with path.open("w") as file:
        file.write(f"#!OSCAR2013Extended particle_lists {names}\n")
        for k, rows in enumerate(np.split(out[names.split()].to_numpy(), starts(out)[1:])):
            file.write(f"# event {k} out {len(rows)}\n")
            np.savetxt(file, rows, "%.10g")
            file.write(f"# event {k} end 0 impact 2.0\n")
    return path


def starts(table):
    return np.flatnonzero(np.diff(table.event, prepend=-1))


@pytest.fixture(scope="module")
def central():
    return handed_over(2, 320)


@pytest.fixture
def few(central):
    return central[0][central[0].event < 20].copy()


def clustered(data, **options):
    unit = {"unit": "MeV"} if isinstance(data, pd.DataFrame) else {}
    return impaqmd.observe(data, **OPTIONS | unit | {"fragments": True} | options)


@pytest.mark.parametrize("b", [2, 7])
def test_our_own_nucleons_give_our_own_fragments(central, tmp_path, b):
    table, ours = central if b == 2 else handed_over(b, 320)
    found = clustered(as_smash(table, tmp_path / "list"))
    assert found.attrs["impaqmd"]["settings"]["excitation_offset"] == 0
    theirs = yields_of(found)
    error = (theirs - ours).std(axis=0) / np.sqrt(len(ours))
    assert np.all(np.abs((theirs - ours).mean(axis=0)) < 3.5 * error + 0.01 * ours.mean(axis=0))
    np.testing.assert_allclose(theirs.std(axis=0), ours.std(axis=0), rtol=0.2)


def test_a_plain_spanning_tree_gives_the_very_same_groups(few):
    model = impaqmd.Model(force="stiff", clusters="mst", decay="none")
    ours = impaqmd.Generator(BEAM, model, seed=3).fragments(range(20), 2)
    found = clustered(few, clusters="mst", decay="none")
    assert np.array_equal(np.concatenate(found.fragment_a), ours.a)
    np.testing.assert_allclose(np.concatenate(found.fragment_pz), ours.momentum[:, 2], atol=1e-3)


@pytest.mark.parametrize("clusters", ["coalescence", "mst", "iso-mst"])
@pytest.mark.parametrize("decay", ["statistical", "none"])
def test_nucleons_charge_and_momentum_are_conserved(few, clusters, decay):
    few = few[np.random.default_rng(1).random(len(few)) < 0.9]  # So that the sums are not trivial.
    found = impaqmd.particles(clustered(few, clusters=clusters, decay=decay))
    given = few.assign(A=1, Z=few.pdg == 2212).groupby("event").sum()
    for name in ("A", "Z", "px", "py", "pz"):
        np.testing.assert_allclose(ak.sum(found[name], axis=1), given[name], atol=0.05)
    assert ak.max(found.A) > 4


def test_other_particles_pass_through_into_hepmc(few, tmp_path):
    others = pd.DataFrame({"pdg": [-211, 3122, 1000010020], "mass": [139.57, 1115.68, 1875.613]})
    others = others.assign(event=3, px=[50, 0, -80], py=10, pz=0, t=99, x=1, y=0, z=0, ncoll=1)
    table = pd.concat([few.assign(mass=M), others.assign(t_last=9)]).sort_values(
        "event", kind="stable"
    )
    path = impaqmd.observe(
        as_smash(table, tmp_path / "list"), **OPTIONS, output=tmp_path / "a.hepmc3"
    )
    with pyhepmc.open(path) as file:
        final = list(file)[3].particles[-3:]
    assert [x.pid for x in final] == others.pdg.tolist()
    np.testing.assert_allclose([1000 * x.generated_mass for x in final], others.mass, atol=0.01)
    np.testing.assert_allclose([1000 * x.momentum.px for x in final], others.px)
    direct, again = clustered(tmp_path / "list", fragments=False), impaqmd.observe(path)
    pd.testing.assert_frame_equal(again, direct, rtol=1e-6)


def nucleus(rng, z, a, fermi=1.0):
    """As cascade codes draw one: a Woods-Saxon density with local Fermi spheres."""
    grid = np.linspace(0, 10, 200)
    density = 0.168 / (1 + np.exp((grid - 1.12 * a ** (1 / 3) + 0.86 / a ** (1 / 3)) / 0.54))
    cumulative = np.cumsum(density * grid**2)
    radius = np.interp(rng.random(a), cumulative / cumulative[-1], grid)
    size = 197.3 * np.cbrt(1.5 * np.pi**2 * np.interp(radius, grid, density) * rng.random(a))
    r, p = (x / np.linalg.norm(x, axis=0) for x in rng.normal(size=(2, 3, a)))
    p *= fermi * size
    return np.where(np.arange(a) < z, 2212, 2112), r * radius, p - p.mean(axis=1, keepdims=True)


def grazing(count, rapidity=0.0, fermi=1.0):
    """Two whole nuclei at 100 fm/c, in a frame where the centre of mass has this `rapidity`."""
    rng, tables = np.random.default_rng(2), []
    for event in range(count):
        for z, a, y in ((20, 40, BEAM.projectile_rapidity), (28, 58, -BEAM.cm_rapidity)):
            pdg, r, (px, py, pz) = nucleus(rng, z, a, fermi)
            y += rapidity
            pz = np.cosh(y) * pz + np.sinh(y) * np.sqrt(M * M + px * px + py * py + pz * pz)
            place = {"x": r[0], "y": r[1], "z": r[2] / np.cosh(y) + 100 * np.tanh(y), "t": 100.0}
            rows = {"event": event, "pdg": pdg, "px": px, "py": py, "pz": pz, "mass": M, "ncoll": 0}
            tables.append(pd.DataFrame(rows | place))
    return pd.concat(tables)


def test_the_frame_of_the_list_does_not_matter():
    options = {"decay": "none", "clusters": "mst", "cluster_radius": 3}
    cm = clustered(grazing(10), **options)
    lab = clustered(grazing(10, BEAM.cm_rapidity), frame="lab", **options)
    assert np.abs(cm.z_max - lab.z_max).mean() < 0.2 and cm.z_max.mean() > 27
    heat = [np.array([x.max() for x in found.fragment_excitation]) for found in (cm, lab)]
    np.testing.assert_allclose(*heat, atol=3)


@pytest.mark.parametrize("frame", ["lab", "nn", "projectile"])
@pytest.mark.parametrize("early", [0, 0.4])
def test_a_boost_of_the_list_changes_no_fragment(few, frame, early):
    """A share `early` of the nucleons is listed where it was some time before."""
    few, rng = few.drop(columns=["ncoll", "t_last"]).assign(mass=M), np.random.default_rng(3)
    energy = np.linalg.norm(few[["mass", "px", "py", "pz"]], axis=1)
    before = rng.uniform(2, 40, len(few)) * (rng.random(len(few)) < early)
    few = few.assign(
        t=few.t - before, **{x: few[x] - before * few[f"p{x}"] / energy for x in "xyz"}
    )
    y = BEAM.cm_rapidity - {"lab": 0, "nn": 0.5, "projectile": 1}[frame] * BEAM.rapidity
    cosh, sinh = np.cosh(y), np.sinh(y)
    boosted = few.assign(t=cosh * few.t + sinh * few.z, z=cosh * few.z + sinh * few.t)
    boosted["pz"] = cosh * few.pz + sinh * energy
    ours, theirs = clustered(few, decay="none"), clustered(boosted, frame=frame, decay="none")
    assert np.array_equal(np.concatenate(ours.fragment_a), np.concatenate(theirs.fragment_a))


def test_nucleons_that_froze_out_at_different_times_meet():
    """A proton and a neutron that pass within 1 fm at 30 fm/c, and a nucleon that is later."""
    rows = {"event": 0, "pdg": [2212, 2112, 2112], "px": [300.0, 330, -600], "py": 0, "pz": 0}
    table = pd.DataFrame(rows | {"t": [0, 30, 60], "x": [-9.1, 0, -50], "y": [0, 1, 0], "z": 0})
    assert sorted(clustered(table).fragment_a[0]) == [1, 2]
    assert sorted(clustered(table.assign(t=60)).fragment_a[0]) == [1, 1, 1]


def test_another_codes_cold_nuclei_do_not_boil(capsys):
    table = grazing(30, fermi=1.1)
    found, raw = clustered(table), clustered(table, excitation_offset=0)
    assert "which is taken from every fragment" in capsys.readouterr().err
    assert 3 < found.attrs["impaqmd"]["settings"]["excitation_offset"] < 9
    assert raw.z_max.mean() < 20 < 25 < found.z_max.mean()


def test_every_format_with_positions_gives_the_same_fragments(few, tmp_path):
    few = few.drop(columns=["ncoll", "t_last"])
    wanted = clustered(few.assign(mass=M))
    gev = few.assign(m=M / 1000, e=1, n=1, q=1 * (few.pdg == 2212))
    gev[["px", "py", "pz"]] /= 1000
    urqmd = "UQMD version: 30400 output_file 14\nimpact_parameter: 2.00\npvec:\n{n} 99\n9 9\n"
    layouts = [
        ("OSC1997A\nfinal_id_p_x\ncode\n", "1 {n} 2.0 0\n", "n pdg px py pz e m x y z t", ""),
        ("# OSC1999A\n", "{n} 0\n", "n pdg n px py pz e m x y z t", "0 0\n"),
        ("", "1 1 {n} 2.0 1 1 1 1 1 1\n", "pdg px py pz m x y z t", ""),
        ("# 3 1.0 0.7 1.5 1\n", "# 1 {n} 1 1 2.0 1 1\n", "n pdg n m px py pz e x y z t t", ""),
        ("", urqmd, "t x y z e px py pz m n n q n n n", ""),
    ]
    for header, head, names, tail in layouts:
        with (tmp_path / "list").open("w") as file:
            file.write(header)
            for rows in np.split(gev[names.split()].to_numpy(), starts(gev)[1:]):
                file.write(head.format(n=len(rows)))
                np.savetxt(file, rows, "%.17g")
                file.write(tail)
        assert clustered(tmp_path / "list").multiplicity.equals(wanted.multiplicity), names
    gev["e"] = np.linalg.norm(gev[["m", "px", "py", "pz"]], axis=1)
    members = ("pdg", "px", "py", "pz", "e", "x", "y", "z", "t")
    tree = {f"fParticles.f{x.title()}": ak.unflatten(gev[x].to_numpy(), 98) for x in members}
    tree = {name: ak.from_regular(x) for name, x in tree.items()} | {"fB": ak.Array([2.0] * 20)}
    with uproot.recreate(tmp_path / "unigen.root") as file:
        file.mktree("events", {name: x.type.content for name, x in tree.items()}).extend(tree)
    assert clustered(tmp_path / "unigen.root").multiplicity.equals(wanted.multiplicity)


def test_the_seed_alone_decides_the_decay(few, tmp_path, monkeypatch):
    path = as_smash(few, tmp_path / "list")
    whole = clustered(path, fragments=False)
    assert not clustered(path, fragments=False, seed=2).equals(whole)
    monkeypatch.setattr("impaqmd.sim.particle_files.lines.BATCH_PARTICLES", 200)
    pd.testing.assert_frame_equal(clustered(path, fragments=False), whole)


def test_stored_fragments_can_meet_a_detector_later(few, tmp_path):
    path = clustered(few, output=tmp_path / "a.root")
    direct = clustered(few, acceptance="indra", fragments=False)
    pd.testing.assert_frame_equal(impaqmd.observe(path, acceptance="indra"), direct)


def test_what_cannot_be_clustered_is_refused(few, tmp_path):
    ours = impaqmd.simulate(**NAMED, events=2, output=tmp_path / "a.oscar")
    uranium = {"projectile": "238U", "target": "238U"}
    cases = [
        ("time and position", few.drop(columns="x"), {}),
        ("time and position", few.assign(x=0, y=0, z=0), {}),
        ("before its nuclei have passed", few.assign(t=3), {}),
        ("give positions in fm", few.assign(x=1000 * few.x), {}),
        ("so close together", few.assign(x=few.x / 1e13, y=0, z=0), {}),
        ("up to 2000 MeV/u", few, {"energy": 10_000}),
        ("490 neutrons", few.assign(event=few.event // 5, pdg=2112), uranium | {"energy": 900}),
        ("add --clusters", few, {"clusters": None, "decay": "statistical"}),
        ("needs the beam", few, dict.fromkeys([*NAMED, "frame"])),
        ("leave out --clusters", ours, dict.fromkeys([*NAMED, "frame", "seed"])),
    ]
    for cause, data, options in cases:
        with pytest.raises(InputError, match=cause):
            clustered(data, **options)


def test_urqmd_types_become_the_codes_of_particles_with_that_mass():
    path = ROOT.parent / "shared" / "reference-data" / "urqmd-3.4.f13"
    if not path.exists():
        pytest.skip("the file that UrQMD wrote is not part of the repository")
    found = ak.flatten(impaqmd.particles(path))
    assert len(set(found.pdg.tolist())) > 15
    for code, z, mass in set(zip(*(found[x].tolist() for x in ("pdg", "Z", "mass")), strict=True)):
        known = Particle.from_pdgid(code)
        assert (known.charge, known.mass) == (z, pytest.approx(mass, abs=8))
