"""Each code's file, laid out as its own source writes it, against sums that are made here."""

import gzip
import math

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import impaqmd
from impaqmd.errors import InputError
from support.particle_lists import nucleons, oscar2013, urqmd
from support.places import DATA

GOLD = 1000791970
SPECIES = {2212: (0.938, 1), 2112: (0.94, 0), -211: (0.14, -1), 22: (0, 0), 1000010020: (1.876, 1)}
B = [2.5, 7.25, 11.0]
NAMED = {"projectile": "197Au", "target": "197Au"}
ENERGY = 938.9 * (math.cosh(2) - 1)
"""Each nucleus has a rapidity of 1 in these files."""


def particles(count, seed):
    """Rows of PDG code, px, py, pz, E and mass."""
    rng = np.random.default_rng(seed)
    for code in rng.choice(list(SPECIES), count).tolist():
        p, mass = rng.normal(0, 0.4, 3).round(3).tolist(), SPECIES[code][0]
        yield code, *p, math.hypot(*p, mass), mass


EVENTS = [list(particles(count, count)) for count in (30, 14, 9)]


def text(*rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def ampt():
    for k, event in enumerate(EVENTS):
        yield f"{k + 1:7}{1:7}{len(event):7}{B[k]:10.4f}       40  38   4  36   3  35      0.0000\n"
        yield text(*((42 if c > 1e9 else c, *p, m, 1, 2, 3, 20) for c, *p, _, m in event))


def jam(run="#  3  1.00000  0.76159  1.54308  2\n", collisions=(9, 9, 9)):
    yield run
    for k, event in enumerate(EVENTS):
        yield text(("#", k + 1, len(event), 5, 4, B[k], 11, collisions[k], 3))
        yield text(*((1, c, 3, m, *p, 1, 2, 3, 30, 30) for c, *p, m in event))


def jam2():
    return jam(f"# 30.999999{math.cosh(1):8.6}{math.cosh(1):8.6}       3\n")


def block(head, event):
    return text(head, *((k, c, 0, *p, 1, 2, 3, 4) for k, (c, *p) in enumerate(event)))


def smash_1999():
    yield "# OSC1999A\n# final_id_p_x\n# SMASH-3.2\n#\n"
    for k, event in enumerate(EVENTS):
        yield block((0, 2, k, 0), event[:2]) + block((3, 0, k, 0), event[:3])
        yield block((len(event), 0, k, 0), event) + text((0, 0, k, 0, B[k]))


def urqmd_1999():
    yield "# OSC1999A\n# full_event_history\n# UrQMD 3.4\n"
    yield f"# (197,    79)+(197,    79)  nncm  {ENERGY / 1000:.6E}         1\n"
    for k, event in enumerate(EVENTS):
        yield block((0, 4, k + 1, B[k], 0.0), event[:4])
        yield block((2, 1, 19, 1, 2.4, 2.2, 40, 20, 0.1), event[:3])
        yield block((len(event), 0), event) + "0 0\n"


def hepmc(version=3, unit="GEV", tag="v0", rapidities=(1, -1)):
    listing, scale = {3: "Asciiv3", 2: "IO_GenEvent"}[version], {"GEV": 1, "MEV": 1000}[unit]
    beams = [(GOLD, 0, 0, 183 * math.sinh(y), 183 * math.cosh(y), 183) for y in rapidities]
    yield f"HepMC::Version {version}.02.05\nHepMC::{listing}-START_EVENT_LISTING\n"
    for k, event in enumerate(EVENTS):
        rows = [(p, 4) for p in beams] + [((2224, 0.1, 0, 0, 1.24, 1.23), 2)]
        rows += [(p, 1) for p in event]
        ion = (3, 40, 38, 90, *(() if tag == "v1" else (180, 130)), 5, 6, 7, B[k], 0.5, 0.1, 30)
        if version == 3:
            yield text(("E", k, 1, len(rows)), ("U", unit, "MM"), ("W", k + 1))
            yield text((f"A 0 GenHeavyIon {tag}".strip(), *ion, *[-1] * 6, 0, 0))
        else:
            yield text(("E", k, -1, -1, -1, -1, 0, 0, 1, 1, 2, 0, 1, k + 1), ("U", unit, "MM"))
            yield text(("H", *ion), ("V", -1, 0, 0, 0, 0, 0, 2, len(rows) - 2, 0))
        for n, ((code, *p), status) in enumerate(rows, 1):
            p, incoming = [scale * x for x in p], int(status == 4)
            if version == 2:
                yield text(("P", n, code, *p, status, 0, 0, -incoming, 0))
            else:
                yield "V -1 0 [1,2]\n" * (n == 3) + text(("P", n, incoming - 1, code, *p, status))
    yield f"HepMC::{listing}-END_EVENT_LISTING\n"


WRITERS = {
    "ampt": (ampt, NAMED | {"energy": ENERGY, "frame": "nn"}),
    "jam 1": (jam, NAMED),
    "jam 2": (jam2, NAMED | {"frame": "nn"}),
    "smash 1999": (smash_1999, NAMED | {"energy": ENERGY, "frame": "nn"}),
    "urqmd 1999": (urqmd_1999, {"frame": "cm"}),
    "hepmc 3": (hepmc, {}),
    "hepmc 3, untagged": (lambda: hepmc(tag=""), {}),
    "hepmc 3, v1": (lambda: hepmc(tag="v1", rapidities=(-1, 1)), {}),
    "hepmc 2": (lambda: hepmc(2, "MEV"), {}),
}


@pytest.fixture
def observed(tmp_path):
    def observed(content, **options):
        (tmp_path / "events").write_text("".join(content))
        return impaqmd.observe(tmp_path / "events", **options)

    return observed


def check(found, shift=0):
    assert list(found.b) == B
    for row, event in zip(found.itertuples(), EVENTS, strict=True):
        charged = [p for p in event if SPECIES[p[0]][1]]
        assert row.multiplicity == len(charged)
        assert row.pt_total == pytest.approx(sum(math.hypot(*p[1:3]) for p in charged))
        assert row.n_dthe == sum(p[0] > 1e9 for p in event)
        rapidities = [math.atanh(p[3] / p[4]) + shift for p in event if p[0] == 2212]
        assert row.n_protons_mid == sum(abs(y) <= 0.5 for y in rapidities)


@pytest.mark.parametrize("name", WRITERS)
def test_events_b_and_beam(observed, tmp_path, name):
    writer, options = WRITERS[name]
    check(found := observed(writer(), **options))
    assert found.attrs["impaqmd"]["settings"]["energy"] == pytest.approx(ENERGY, rel=1e-4)
    (tmp_path / "two.gz").write_bytes(gzip.compress(2 * "".join(writer()).encode()))
    assert list(impaqmd.observe(tmp_path / "two.gz", **options).b) == 2 * B


@pytest.mark.parametrize("name", WRITERS)
def test_a_lost_or_repeated_particle_or_a_cut_is_refused(observed, name):
    writer, options = WRITERS[name]
    lines = "".join(writer()).splitlines(keepends=True)
    cut = [*lines[:-3], lines[-3][:14]]
    for damaged in (lines[:-3], cut, lines[:25] + lines[26:], lines[:26] + lines[25:]):
        with pytest.raises(InputError, match=r"line \d+"):
            observed(damaged, **options)


def test_hepmc_keeps_weights_and_takes_any_frame(observed):
    check(found := observed(hepmc(rapidities=(1.3, -0.7))), shift=-0.3)
    assert list(found.weight) == [1, 2, 3]
    assert observed(hepmc(rapidities=(2, 0))).attrs["impaqmd"]["settings"]["frame"] == "lab"


@pytest.mark.parametrize("version", ["hepmc2", "hepmc3"])
def test_hepmc_as_its_own_library_writes_it(tmp_path, version):
    pyhepmc = pytest.importorskip("pyhepmc")
    (tmp_path / "ours").write_text("".join(hepmc(unit="MEV")))
    with pyhepmc.open(tmp_path / "theirs", "w", format=version) as file:
        for event in pyhepmc.open(tmp_path / "ours"):
            file.write(event)
    check(found := impaqmd.observe(tmp_path / "theirs"))
    assert list(found.weight) == [1, 2, 3]


def test_a_unigen_file_that_root_wrote():
    path = DATA / "unigen.root"
    found = impaqmd.observe(path)
    assert (list(found.b), list(found.multiplicity)) == ([0.5, 1.5, 2.5], [2, 3, 4])
    assert list(found.z_forward) == [18] * 3 and list(found.z_backward) == [0] * 3
    np.testing.assert_allclose(found.pt_total, [0.05, 0.35, 0.65], rtol=1e-6)
    settings = found.attrs["impaqmd"]["settings"]
    assert (settings["projectile"], settings["target"], settings["frame"]) == (
        "48Ca",
        "124Sn",
        "lab",
    )
    assert settings["energy"] == pytest.approx(400, abs=0.1)
    columns = {role: f"fParticles.f{role.title()}" for role in ("pdg", "px", "py", "pz")}
    assert list(impaqmd.observe(path, columns=columns, unit="GeV").z_max) == [18] * 6


def test_the_flat_tree_of_mcini_whose_charges_are_only_signs(tmp_path):
    names = ("pdg", "momx", "momy", "momz", "ene")
    lists = {n: ak.Array([[p[k] for p in e] for e in EVENTS]) for k, n in enumerate(names)}
    with uproot.recreate(tmp_path / "flat.root") as file:
        file["mctree"] = lists | {"bimp": np.array(B), "charge": np.sign(lists["pdg"])}
    check(impaqmd.observe(tmp_path / "flat.root", energy=ENERGY, frame="nn", **NAMED))


@pytest.mark.parametrize("mark", ["scattering_projectile_target no", "empty yes"])
@pytest.mark.parametrize("listed", [True, False])
def test_smash_events_with_no_reaction_are_left_out(observed, capsys, mark, listed):
    lines = oscar2013(nucleons([3, 4, 5])).splitlines(keepends=True)
    lines[16] = lines[16].replace("scattering_projectile_target yes", mark)
    found = observed(lines if listed else lines[:9] + lines[16:])
    assert (list(found.event), list(found.b)) == ([0, 2], [0.5, 2.5])
    assert "1 event(s) in which the nuclei missed" in capsys.readouterr().err


def test_other_codes_events_with_no_reaction_are_left_out(observed):
    assert list(observed(jam(collisions=(9, 0, 9))).b) == B[::2]
    assert list(observed([*smash_1999(), "0 0 3 0 19.0\n"]).b) == B
    events = nucleons([20, 48 + 124])
    events.z[20:] = np.arange(48 + 124) < 20 + 50
    assert list(observed(urqmd(events)).b) == [0.5]


def test_the_ensembles_of_smash_3_1(observed):
    def listing(k, kind, count):
        return f"# event {k} {kind} {count}\n" + "0.938 0.1 0 0 2212\n" * count

    content = ["#!ASCII particle_lists mass px py pz pdg\n"]
    for k in (0, 2):
        content += [listing(k, "in", 9), listing(k + 1, "in", 9), 2 * listing(k + 1, "out", 8)]
        for n in (k, k + 1):
            content += [listing(n, "out", n + 1), f"# event {n} end 0 impact {k} empty no\n"]
    found = observed(content)
    assert (list(found.multiplicity), list(found.b)) == ([1, 2, 3, 4], [0, 0, 2, 2])
    with pytest.raises(InputError, match="event 0 has no 'end'"):
        observed(content[:5] + content[6:])


@pytest.mark.parametrize("option", [1, 2])
def test_urqmd_spectators_that_stand_outside_the_count(observed, option):
    lines = urqmd(nucleons([6])).splitlines(keepends=True)
    right = observed(lines)
    marked = [line.replace(" 0 0 0\n", " -1 -1 0\n") for line in lines[12:15]]
    head = lines[:7] + lines[12:15] + ["3 200\n", lines[11]]
    found = observed(2 * (head + marked * (option == 2) + lines[15:]))
    pd.testing.assert_frame_equal(found.drop(columns="event")[:1], right.drop(columns="event"))


def test_urqmd_clusters_and_fortran_exponents(observed):
    lines = urqmd(nucleons([0])).replace("\n0 200", "\n2 200")
    lines += "200 0 0 0 1 0.3D+00 0.1234-101 0 0.938 1 1 1 9 1 0 5 0 0 0 1 0.3 0 0\n"
    lines += "0. 0. 0. 0. 0.0E+00 0. 0. 0. 3.754 203 0 2 -4 4 0 9 1 1 1 3.8 0 0.5 0.1\n"
    oscar = "OSC1997A\nfinal_id_p_x\nUrQMD\n1 2 0.5 0\n"
    oscar += "1 2212 0.3 0 0 1 0.938 0 0 0 0\n2 99203 0 0.5 0.1 3.8 3.754 0 0 0 0\n"
    for content in (lines, oscar):
        found = observed(content).iloc[0]
        assert (found.z_max, found.pt_dthe, found.pt_total) == pytest.approx((2, 0.5, 0.8))


def test_a_header_whose_energy_the_events_refute_is_not_used(observed):
    content = "".join(urqmd_1999()).replace(f"{ENERGY / 1000:.6E}", "0.1E-01")
    assert "erat" not in observed(content)
    check(observed(content, energy=ENERGY, frame="nn", **NAMED))


@pytest.mark.parametrize("place", [0, 1, 3])
def test_an_empty_hepmc_event_is_a_miss(observed, capsys, place):
    head, *events = (
        "".join(hepmc()).removesuffix("HepMC::Asciiv3-END_EVENT_LISTING\n").split("\nE ")
    )
    events.insert(place, "0 0 0\nU GEV MM\nW 1.0")
    check(table := observed("\nE ".join([head, *events])))
    assert place not in list(table.event)
    assert "1 event(s) in which the nuclei missed" in capsys.readouterr().err


@pytest.mark.parametrize(("energy", "mass"), [(676, -181.7), (760, 296)])
def test_a_remnant_of_pythia_gets_its_nucleus_mass(tmp_path, energy, mass):
    lines = "".join(hepmc(rapidities=(6, -6))).splitlines(keepends=True)
    lines[12] = f"P 5 -1 1000030079 0 0 -700 {energy} {mass} 1\n"
    (tmp_path / "a").write_text("".join(lines))
    listed = impaqmd.particles(tmp_path / "a")[0]
    assert listed.mass[listed.Z == 3].tolist() == pytest.approx([6533.83], abs=0.01)


@pytest.mark.parametrize(("version", "start"), [(2, "H "), (3, "A 0 GenHeavyIon v0 ")])
def test_a_heavy_ion_record_of_zeros_is_none(observed, version, start):
    lines = "".join(hepmc(version)).splitlines(keepends=True)
    table = observed(f"{start}{'0 ' * 13}\n" if x.startswith(start) else x for x in lines)
    assert len(table) == 3 and "b" not in table


def test_a_change_of_beam_within_a_hepmc_file_names_the_event(observed):
    before, after = "".join(hepmc()), "".join(hepmc(rapidities=(2, -2)))
    with pytest.raises(InputError, match="different beams or frames begin at event 2 "):
        observed(before[: before.index("E 2 ")] + after[after.index("E 2 ") :])
