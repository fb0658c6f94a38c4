"""Flow, against particles whose coefficients are known, and against the true plane."""

import html
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import uproot
from matplotlib.figure import Figure

import impaqmd
from flow_study import HOLES, pulls, shuffled
from impaqmd import InputError, flow
from impaqmd.cli import main
from impaqmd.constants import MASS
from impaqmd.event_plane import sample
from impaqmd.event_plane.chosen import angles_of_others
from impaqmd.expressions import parse_definitions
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.quantities import ParticleTable
from support import known
from support.manual import run_page

BEAM = impaqmd.Beam.named("197Au", "197Au", 400)
GIVEN = {"projectile": "197Au", "target": "197Au", "energy": 400, "frame": "cm", "unit": "MeV"}


def protons(pt, y0):
    """From arrays of shape (events, protons), with px + i py for pt."""
    pz = np.hypot(MASS, abs(pt)) * np.sinh(y0 * BEAM.projectile_rapidity)
    ones = np.ones(pt.size, np.int16)
    momentum = np.stack([pt.real, pt.imag, pz], axis=-1).reshape(-1, 3)
    return Particles.of_nuclei(np.arange(len(pt) + 1) * pt.shape[1], ones, ones, momentum)


def flowing(events, seed, count=40):
    """Protons of pt = 300 MeV/c, with v1 = 0.3 y0 - 0.1 y0^3 and v2 = -0.06, flat in |y0| < 1."""
    rng = np.random.default_rng(seed)
    y0, phi, u = rng.uniform([-1, 0, 0], [1, 2 * np.pi, 1.6], (events * count * 2, 3)).T
    kept = u < 1 + 2 * (0.3 * y0 - 0.1 * y0**3) * np.cos(phi) - 0.12 * np.cos(2 * phi)
    y0, phi = (x[kept][: events * count].reshape(events, count) for x in (y0, phi))
    return protons(300 * np.exp(1j * phi), y0)


def conserving(events, count, slope, low=-1):
    """Thermal protons from y0 = `low` to 1 with this slope of px, whose pt add up to zero."""
    rng = np.random.default_rng(count)
    y0 = rng.uniform(low, 1, (events, count))
    pt = rng.normal(0, 200, (events, count, 2)) @ [1, 1j] + slope * y0
    return protons(pt - pt.mean(axis=1, keepdims=True), y0)


def as_table(events, angles=0.0):
    """A row for each particle, as an experiment would have it."""
    event = np.repeat(np.arange(len(events.offsets) - 1), np.diff(events.offsets))
    px, py, pz = events.momentum.T
    pt = (px + 1j * py) * np.exp(1j * np.broadcast_to(angles, event[-1] + 1))[event]
    columns = {"event": event, "Z": events.z, "A": events.a}
    return pd.DataFrame(columns | {"px": pt.real, "py": pt.imag, "pz": pz})


@pytest.fixture(scope="module")
def niobium(tmp_path_factory):
    run = {"projectile": "93Nb", "target": "93Nb", "energy": 400, "force": "siii", "time": 60}
    path = tmp_path_factory.mktemp("flow") / "nb.parquet"
    return impaqmd.simulate(**run, b_range=(2, 5), events=2000, seed=1, fragments=True, output=path)


@pytest.mark.parametrize("plane", ["true", "event"])
def test_known_coefficients_come_back(plane):
    events = flowing(6000, 3)
    result = flow(events, BEAM, plane=plane)
    # A straight line through 0.3 y - 0.1 y^3 over |y| < w has the slope 0.3 - 0.06 w^2.
    right = {"v1_slope": 0.3, "v2": -0.06, "px_slope": 300 * (0.3 - 0.06 * 0.38**2)}
    for name, value in right.items():
        estimate = getattr(result, name)
        assert abs(estimate.value - value) < 3 * estimate.error < abs(value), name
    bins = result.rapidity.query("y0_low > -1 and y0_high < 1")
    y0 = (bins.y0_low + bins.y0_high) / 2
    assert (abs(bins.v1 - 0.3 * y0 + 0.1 * y0**3) < 3.5 * bins.v1_error).all() and len(bins) == 9
    assert set(result.pt.pt_low) <= {200, 300} and set(result.pt.species) == {"p"}
    x0 = np.arctanh(events.momentum[:, 0] / np.hypot(MASS, np.linalg.norm(events.momentum, axis=1)))
    assert result.vartl.value == pytest.approx(3 * np.var(x0 / BEAM.projectile_rapidity), rel=0.01)
    assert result.proton_yield == pytest.approx((40, 0), abs=1e-9)


def test_the_tables_are_plain_weighted_means():
    table = as_table(flowing(300, 1)).assign(b=3.0, weight=lambda x: 1 + x.event % 3)
    table["A"], table["mass"] = 1 + table.index % 2, MASS * (1 + table.index % 2)
    result = flow(table, **GIVEN, species=["d", "Z1"], y_bins=[0, 0.2], pt_bins=[100, 200])
    energy = np.sqrt(table.mass**2 + 300**2 + table.pz**2)
    y0, phi = (
        np.arctanh(table.pz / energy) / BEAM.projectile_rapidity,
        np.arctan2(table.py, table.px),
    )
    rows = (*result.rapidity.itertuples(), *result.pt.query("region == 'mid'").itertuples())
    slab, heavy = y0.between(0, 0.2), table.A == 2
    chosen = (slab & heavy, slab, (abs(y0) <= 0.5) & heavy, (abs(y0) <= 0.5) & heavy)
    for row, where in zip(rows, chosen, strict=True):
        right = [np.average(np.cos(n * phi[where]), weights=table.weight[where]) for n in (1, 2)]
        assert (row.particles, row.v1, row.v2) == pytest.approx((where.sum(), *right), abs=1e-6)


def test_all_charge_counts_each_nucleus_by_its_protons():
    table = as_table(flowing(300, 2)).assign(
        b=3.0, Z=lambda x: x.index % 4, A=lambda x: 2 * x.Z + 1
    )
    table.loc[table.Z == 3, "py"] = 0
    (row,) = flow(table, **GIVEN, species="Z-weighted", y_bins=[-9, 9]).rapidity.itertuples()
    right = np.average(np.cos(2 * np.arctan2(table.py, table.px)), weights=table.Z)
    assert (row.particles, row.v2) == pytest.approx(((table.Z > 0).sum(), right), abs=1e-6)


def test_errors_are_the_scatter_of_repeated_samples():
    result = [flow(flowing(250, seed), BEAM, plane="event", species="p") for seed in range(30)]
    bins = pd.concat([x.rapidity.query("particles > 300") for x in result]).groupby("y0_low")
    for name in ("v1", "v2", "v1_true", "v1_raw"):
        nonflow = (bins[f"{name}_nonflow"].mean() if len(name) == 2 else 0) ** 2
        ratio = bins[name].var() / (bins[f"{name}_error"].mean() ** 2 - nonflow)
        assert ratio.mean() == pytest.approx(1, abs=0.35), name  # 11 bins of 30 samples: to 10%


def test_copies_of_a_particle_in_its_event_do_not_shrink_the_errors():
    once = flowing(400, 2, count=10)
    a, z, momentum = (np.repeat(x, 4, axis=0) for x in (once.a, once.z, once.momentum))
    again = flow(Particles.of_nuclei(once.offsets * 4, a, z, momentum), BEAM)
    np.testing.assert_allclose(again.rapidity.v1_error, flow(once, BEAM).rapidity.v1_error, 1e-6)


@pytest.mark.parametrize(("count", "slope", "low"), [(12, 260, -1), (24, 330, 0)])
def test_momentum_conservation_leaves_no_bias(count, slope, low):
    """Where the particles lie to one side, unbalanced weights would lose the plane altogether."""
    result = flow(conserving(15_000, count, slope, low), BEAM, plane="event")
    bins, row = result.rapidity.query("particles > 5000"), result.table().iloc[0]
    np.testing.assert_allclose(bins.v1, bins.v1_true, atol=0.015)
    np.testing.assert_allclose(bins.v2, bins.v2_true, atol=0.025)
    assert row.resolution_1 == pytest.approx(row.resolution_1_true, abs=0.015)


def test_no_plane_comes_from_momentum_conservation_or_from_holes():
    result = flow(conserving(8000, 30, 0, -0.2), BEAM, plane="event", acceptance=HOLES, seed=1)
    assert not result.planes.resolved.any() and "not resolved" in repr(result)
    assert result.rapidity.v1.isna().all() and math.isnan(result.v1_slope.value)
    assert max(pulls(result, "_raw").values()) < 1.6


@pytest.mark.parametrize("phi", [[0, 360], [0, 270], [0, 180]])
def test_generated_events_through_holes(niobium, phi):
    detector = {"arrays": [{"theta": [3, 160], "phi": phi}]}
    result = flow(niobium, plane="event", acceptance=detector)
    assert result.table().resolution_1[0] > 0.7 and result.rapidity.v1.max() > 0.3
    assert max((pulls(result, "") | pulls(result, "_shuffled")).values()) < 1.35


def test_shuffled_events_have_no_flow(niobium):
    given = GIVEN | {"projectile": "93Nb", "target": "93Nb", "frame": "lab"}
    result = flow(shuffled(niobium, HOLES), **given)
    assert not result.planes.resolved.any() and max(pulls(result, "_raw").values()) < 1.3


def test_a_class_that_a_hole_makes_prefer_a_direction():
    """A forward hole loses most particles where the flow points at it, so the fullest events point
    away from it. Flattening their planes would lower v1 by 0.1."""
    events = as_table(conserving(8000, 60, 250), np.random.default_rng(1).uniform(0, 7, 8000))
    seen = events[(events.pz < 0) | (events.px < 2 * abs(events.py))]
    many = seen[seen.groupby("event").Z.transform("size") > 57]
    result, right = (flow(x, **GIVEN, y_bins=[-1, -0.3, 0.3, 1]).rapidity for x in (many, events))
    np.testing.assert_allclose(result.v1, right.v1, atol=0.04)


def test_measured_particles_get_the_event_plane(tmp_path, refusal, capsys):
    events = flowing(1500, 5)
    table = as_table(events, np.random.default_rng(1).uniform(0, 7, 1500))
    table.to_csv(file := tmp_path / "<b>.csv", index=False)
    words = ["flow", file, *(f"--{k}={x}" for k, x in GIVEN.items()), "-o", tmp_path / "out"]
    assert "use --plane event" in refusal(*words, "--plane", "true")
    main(words)
    assert "About the event plane" in capsys.readouterr().out
    row = pd.read_csv(tmp_path / "out" / "flow.csv").iloc[0]
    assert abs(row.v1_slope - 0.3) < 3 * row.v1_slope_error < 0.12
    assert "v1_true" not in pd.read_csv(tmp_path / "out" / "rapidity.csv")
    assert "--overwrite" in refusal(*words)
    assert "--projectile" in refusal("flow", file, "--unit=MeV", "-o", tmp_path / "other")
    # A model's file has b, but its events may have been turned.
    turned = flow(table.assign(b=5.0), **GIVEN)
    assert turned.plane == "event" and "turned at random" in repr(turned)
    assert flow(as_table(events).assign(b=5.0), **GIVEN).plane == "true"


def test_classes_from_a_column_of_the_measured_table():
    """Another array's count `n` makes the classes, and the flow is in the central one alone."""
    events = known.events(20_000)[["n"]]
    classes = impaqmd.reconstruct(events, observables="n", complete=True, cuts=[100])
    central = np.repeat(events.n[:3000].to_numpy() >= 100, 30)
    strong, none = (as_table(conserving(3000, 30, slope)) for slope in (200, 0))
    table = strong.where(pd.Series(central), none).assign(
        n=np.repeat(events.n[:3000].to_numpy(), 30)
    )
    result = flow(table.assign(b=1.0), **GIVEN, classes=classes, plane="event").table()
    assert list(result.resolved) == [True, False] and result.events[0] == central.sum() / 30
    with pytest.raises(InputError, match="no column 'n'"):
        flow(strong, **GIVEN, classes=classes)


@pytest.mark.parametrize("acceptance", [None, {"arrays": [{"theta": [0, 180]}]}])
def test_the_true_plane_is_never_guessed(acceptance):
    """Of a table with b, through a detector or not."""
    angles = np.random.default_rng(3).uniform(-np.pi, np.pi, 2000)
    strong, weak = conserving(2000, 30, 150), conserving(2000, 12, 25)
    none = conserving(2000, 12, 0)

    def measured(events, angles, stated=None, **options):
        table = as_table(events, angles).assign(b=4.0)
        if stated is not None:
            table["reaction_plane"] = stated[table.event]
        return flow(table, **GIVEN, acceptance=acceptance, seed=1, species="p", **options)

    for events, slope in ((strong, 150), (weak, 25)):
        for result in (measured(events, 0), measured(events, angles, stated=angles)):
            assert result.plane == "true"
            assert result.px_slope.value == pytest.approx(slope, abs=4 * result.px_slope.error)
        for turn in (np.pi / 2, 0.5, angles, np.pi * (angles > 0)):
            assert measured(events, turn).plane == "event"
    assert measured(strong, angles, stated=-angles).plane == "event"
    assert "--plane true" in repr(measured(none, 0))
    assert measured(none, 0, plane="true").px_slope.error < 20
    with pytest.raises(InputError, match="across the direction"):
        measured(strong, np.pi / 2, plane="true")
    with pytest.raises(InputError, match="radians"):
        measured(strong, angles, stated=np.degrees(angles))


def test_a_root_table_that_lost_its_run_has_the_same_flow(niobium, tmp_path):
    """RDataFrame's Snapshot copies the tree alone."""
    with uproot.update(copy := impaqmd.merge([niobium], tmp_path / "copy.root")) as file:
        del file["impaqmd"]
    result = flow(copy, projectile="93Nb", target="93Nb", energy=400)
    pd.testing.assert_frame_equal(result.table(), flow(niobium).table())


def test_its_own_selection_and_weights():
    table = as_table(conserving(600, 10, 0)).assign(vz=lambda x: x.event % 3, w=lambda x: x.event)
    table = table[(table.index % 10 > 0) | (table.event > 300)]
    events = table.groupby("event").agg(n=("Z", "size"), vz=("vz", "max"), w=("w", "max"))
    chosen = events.query("vz < 2")
    result = flow(table, **GIVEN, select="vz < 2", weights="w")
    assert result.multiplicity.value == pytest.approx(np.average(chosen.n, weights=chosen.w))
    assert "kept 400 of 600" in repr(result)
    assert flow(table, **GIVEN, select="multiplicity == 9").multiplicity.value == 9
    with pytest.raises(InputError, match="none of its 600 events"):
        flow(table, **GIVEN, select="vz > 5")


def test_attraction_is_seen_with_the_opposite_sign():
    result = flow(conserving(1000, 30, -200), BEAM, plane="event")
    row = result.table().iloc[0]
    assert row.px_slope == pytest.approx(-row.px_slope_true, rel=0.1) and row.px_slope > 0
    assert "opposite sign" in repr(result)


def test_only_the_multiplicities_with_a_plane_are_used():
    strong, none = as_table(conserving(600, 40, 200)), as_table(conserving(3000, 15, 0))
    table = pd.concat([strong, none.assign(event=none.event + 600)]).assign(b=1.0)
    result = flow(table, **GIVEN, plane="event")
    assert "these are 600 of the 3,600 events" in repr(result)
    assert result.px_slope.value == pytest.approx(195, abs=3 * result.px_slope.error)
    assert flow(table, **GIVEN).table().events[0] == 3600


def test_blocks_do_not_matter(niobium, monkeypatch):
    whole = flow(niobium, plane="event", acceptance=HOLES).table().iloc[0]
    monkeypatch.setattr(sample, "BLOCK", 20_000)
    parts = flow(niobium, plane="event", acceptance=HOLES).table().iloc[0]
    assert parts.events == whole.events and parts.proton_yield == whole.proton_yield
    assert parts.v1_slope == pytest.approx(whole.v1_slope, abs=0.5 * whole.v1_slope_error)


def test_a_run_is_seen_through_its_own_detector():
    run = {"projectile": "40Ca", "target": "40Ca", "energy": 100, "events": 200, "seed": 2}
    events = impaqmd.simulate(**run, acceptance="indra", fragments=True, seen=True)
    result = flow(events)
    assert result.multiplicity.value == pytest.approx(events.multiplicity.mean())
    stored = flow(events.drop(columns=[x for x in events if x.startswith("fragment_")]))
    np.testing.assert_allclose(stored.table(), result.table(), rtol=1e-3)


def test_the_result_is_pickled_shown_and_drawn(niobium):
    events = pd.read_parquet(niobium)
    result = flow(events[events.b < 3], v1_window=0.6)
    value, error = result.px_slope
    assert value > 2 * error
    assert pickle.loads(pickle.dumps(result)).rapidity.equals(result.rapidity)
    assert "<table>" in result._repr_html_()
    axes = Figure().subplots(2, 2)
    assert result.plot("d", ax=axes) is axes[0, 0].figure and axes[1, 1].containers


def test_events_without_protons():
    alphas = Particles.of_nuclei(np.arange(4), np.full(3, 4), np.full(3, 2), np.ones((3, 3)))
    for plane in ("true", "event"):
        assert math.isnan(flow(alphas, BEAM, plane=plane).v1_slope.value)
    with pytest.raises(InputError, match="two events"):
        flow(
            Particles.of_nuclei(
                np.zeros(2, int), np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3))
            ),
            BEAM,
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"plane": "reaction"}, "event, true or a column"),
        ({"species": ["proton"]}, "unknown species 'proton'"),
        ({"species": ["../p"]}, "unknown species"),
        ({"y_bins": [1, 0]}, "rising edges"),
        ({"pt_bins": [0, math.nan]}, "finite"),
        ({"v2_window": 0}, "above zero"),
        ({"ybins": [0, 1]}, "did you mean 'y_bins'"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        flow(flowing(3, 1), BEAM, **options)


def test_the_guide_runs_and_its_classes_are_those_of_predict(tmp_path, monkeypatch, refusal):
    monkeypatch.chdir(tmp_path)
    variables = run_page("docs/guides/flow.md", most_events=2500)
    counts = impaqmd.predict("centrality", "sn.parquet")["class"].value_counts().sort_index()
    table = pd.read_csv("flow/flow.csv")
    assert list(table.events) == list(counts[counts.index >= 0])
    assert table.resolved[1] and not table.resolved.iloc[-1] and variables["slope"] > 0
    assert "not resolved in class" in html.unescape((tmp_path / "flow/report.html").read_text())
    given = ["flow", "sn.parquet", "--classes", "centrality"]
    assert "another detector" in refusal(*given, "--acceptance", "microball", "-o", "other")
    assert "would be lost" in refusal(*given, "-o", "centrality", "--overwrite")


LEADER = "psi=leading(phi, Z, y0 > 0)"
WEIGHTED = ["qx=sum(Z * sign(y0) * cos(phi))", "psi=atan2(sum(Z * sign(y0) * sin(phi)), qx)"]


def turned_table(events, seed=1):
    """A table of events at random azimuths, which it states."""
    angles = np.random.default_rng(seed).uniform(-np.pi, np.pi, events.events)
    return as_table(events, angles).assign(reaction_plane=lambda x: angles[x.event])


@pytest.mark.parametrize("acceptance", [None, HOLES])
def test_a_detector_of_ones_own(acceptance):
    """Its angle scatters by 0.7 rad, so R = exp(-0.7^2 / 2). Every tenth event misses it."""
    table, noise = (
        turned_table(conserving(5000, 40, 150)),
        np.random.default_rng(2).normal(0, 0.7, 5000),
    )
    angle = (table.reaction_plane + noise[table.event]).where(table.event % 10 > 0)
    given = GIVEN | {"acceptance": acceptance, "seed": 1, "y_bins": [-1, -0.4, 0.4, 1]}
    result = flow(table.assign(**{"wall (deg)": np.degrees(angle)}), **given, plane="wall (deg)")
    row = result.table().iloc[0]
    assert row.resolution_1_true == pytest.approx(np.exp(-0.245), abs=0.02)
    assert row.resolution_1 == pytest.approx(np.exp(-0.245), abs=0.03) and row.events == 4500
    np.testing.assert_allclose(result.rapidity.v1, result.rapidity.v1_true, atol=0.015)
    assert "500 events are left out" in repr(result)
    backward = flow(table.assign(wall=angle + np.pi), **given, plane="wall")
    np.testing.assert_allclose(backward.rapidity.v1, -result.rapidity.v1, atol=1e-3)
    with pytest.raises(InputError, match="radians"):
        flow(table.assign(wall=np.degrees(angle)), **given, plane="wall")


@pytest.mark.parametrize(
    "define", ["psi=atan2(sum(py, y0 > 0), sum(px, y0 > 0))", "psi=leading(phi, y0)", WEIGHTED]
)
def test_a_defined_plane_has_no_autocorrelation_and_no_recoil(define):
    """The first sees one side of events that conserve momentum, so its recoil is large."""
    table = turned_table(conserving(6000, 16, 230))
    result = flow(table, **GIVEN, define=define, plane="psi", y_bins=[-1, -0.5, 0, 0.5, 1])
    row = result.table().iloc[0]
    np.testing.assert_allclose(result.rapidity.v1, result.rapidity.v1_true, atol=0.025)
    assert row.resolution_1 == pytest.approx(row.resolution_1_true, abs=0.06)


def test_a_plane_that_was_made_elsewhere_from_the_same_particles_is_not_believed():
    table = turned_table(conserving(4000, 16, 170))
    vector = ((table.px + 1j * table.py) * table.pz).groupby(table.event).transform("sum")
    result = flow(table.assign(psi=np.angle(vector)), **GIVEN, plane="psi")
    assert result.rapidity.v1.isna().all() and "give its formula to --define" in repr(result)


@pytest.mark.parametrize(
    "text",
    [
        "leading(phi, Z, y0 > 0)",
        "leading(px, -pt) / 100",
        "atan2(mean(py, Z == 1), sum(px) / count(pz > 0))",
    ],
)
def test_a_definition_without_a_particle_is_that_of_the_event_without_it(text):
    random = np.random.default_rng(len(text))
    offsets = np.r_[0, np.cumsum(random.integers(0, 6, 25))]
    z = random.integers(1, 4, offsets[-1])
    events = Particles.of_nuclei(offsets, 2 * z, z, random.normal(0, 100, (len(z), 3)))
    (definition,) = parse_definitions([f"psi={text}"])
    with np.errstate(all="ignore"):
        angles = angles_of_others(ParticleTable(events, BEAM), "psi", [definition])
    for i, event in enumerate(events.event):
        others = ParticleTable(events.where(np.arange(len(z)) != i), BEAM)
        right = others.per_event(definition.expression)[event] if z[i] < 3 else np.nan
        assert angles[i] == pytest.approx(right, nan_ok=True)


@pytest.fixture(scope="module")
def nickel():
    run = {"projectile": "58Ni", "target": "64Ni", "energy": 52, "force": "sly4", "seed": 7}
    return impaqmd.simulate(**run, b_range=(5, 7.5), events=3000, fragments=True, workers=1)


@pytest.mark.parametrize("define", [None, LEADER, WEIGHTED])
def test_at_fermi_energies(nickel, define):
    plane, bins = "psi" if define else "event", [-1.2, -0.3, 0.3, 1.2]
    result = flow(nickel, acceptance="indra-fazia", define=define, plane=plane, y_bins=bins)
    assert result.table().events[0] > 2000 and pulls(result, "")["v1_pull"] < 1.3
    alphas = result.rapidity.query("species == '4He' and y0_low > 0").iloc[0]
    assert alphas.v1 > 4 * alphas.v1_error
    assert alphas.v1 == pytest.approx(abs(alphas.v1_true), abs=2 * alphas.v1_error)


def test_repeated_events_count_once(tmp_path):
    table = as_table(conserving(1200, 8, 100)).assign(b=2.0)
    table.to_csv(tmp_path / "run.csv", index=False)
    table[table.event < 500].to_csv(tmp_path / "again.csv", index=False)
    files = [tmp_path / "run.csv", tmp_path / "again.csv"]
    once, twice = flow(files[0], **GIVEN), flow(files, **GIVEN)
    np.testing.assert_allclose(twice.table(), once.table(), rtol=1e-4)
    assert "500 rows repeat" in repr(twice)
    assert flow(files, **GIVEN, repeats="keep").table().events[0] == 1700


def test_conditions_on_particles():
    table = as_table(conserving(300, 10, 100)).assign(b=2.0, code=lambda x: x.index % 3)
    chosen = table[(table.code < 2) & (table.px > -100)]
    forward = (chosen.pz > 0).groupby(chosen.event).agg(["sum", "size"])
    given = {"select_particles": "code < 2 and px > -100", "select": "count(y0 > 0) > 2 and b > 1"}
    result = flow(table, **GIVEN, **given, plane="true")
    assert result.multiplicity.value == pytest.approx(forward["size"][forward["sum"] > 2].mean())


def test_models_lie_over_the_data_and_the_folder_is_exported(tmp_path):
    """The model has twice the data's count n, and lacks their vz and their wall."""
    events = known.events(20_000)
    classes = impaqmd.reconstruct(
        events[["n"]], observables="n", complete=True, b_max=known.B_MAX, cuts=[100]
    )

    def particles(rows, slope):
        table = turned_table(conserving(len(rows), 20, slope))
        return table.assign(n=rows.n.to_numpy()[table.event], b=rows.b.to_numpy()[table.event])

    data = particles(events[:3000], 200).assign(vz=0, wall=lambda x: x.reaction_plane)
    model = particles(events[3000:6000], 150).assign(n=lambda x: 2 * x.n)
    listed = {"fragments": True, "keep": ["n"], "output": tmp_path / "weak.parquet"}
    model = impaqmd.observe(
        as_table(conserving(3000, 20, 150)).assign(n=model.n, b=model.b), **GIVEN, **listed
    )
    given = {"classes": classes, "plane": "wall", "select": "vz < 1", "simulations": [model]}
    result = flow(data.drop(columns="b"), **GIVEN, **given, species="p", output=tmp_path / "out")
    table, weak = result.table(), result.models["weak"].table()
    np.testing.assert_allclose(table.px_slope, 190, rtol=0.15)
    np.testing.assert_allclose(weak.px_slope, 142, rtol=0.15)
    np.testing.assert_allclose(weak.events, table.events, rtol=0.15)
    assert "weak: It has no wall" in repr(result)
    assert set(pd.read_csv(tmp_path / "out" / "models_rapidity.csv").model) == {"weak"}

    loaded = impaqmd.load(tmp_path / "out")
    assert repr(loaded) == repr(result) and loaded.models["weak"].pt.equals(
        result.models["weak"].pt
    )
    assert loaded.plot().axes[0].get_legend().texts[-1].get_text() == "weak"
    impaqmd.export(tmp_path / "out", tmp_path / "flow.tex")
    assert "weak" in (tmp_path / "flow.tex").read_text()


def test_a_model_that_lacks_the_plane_is_measured_as_it_would_be_alone():
    table = turned_table(conserving(600, 30, 170))
    model = impaqmd.observe(table.drop(columns="reaction_plane"), **GIVEN, fragments=True)
    data = table.assign(wall=table.reaction_plane)
    beside = flow(data, **GIVEN, plane="wall", simulations={"model": model}).models["model"]
    assert beside.rapidity.v1_shuffled.notna().all()
    pd.testing.assert_frame_equal(beside.rapidity, flow(model).rapidity)
