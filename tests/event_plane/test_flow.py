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
from impaqmd.sim.base.particles import Particles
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
    found = flow(events, BEAM, plane=plane)
    # A straight line through 0.3 y - 0.1 y^3 over |y| < w has the slope 0.3 - 0.06 w^2.
    right = {"v1_slope": 0.3, "v2": -0.06, "px_slope": 300 * (0.3 - 0.06 * 0.38**2)}
    for name, value in right.items():
        estimate = getattr(found, name)
        assert abs(estimate.value - value) < 3 * estimate.error < abs(value), name
    bins = found.rapidity.query("y0_low > -1 and y0_high < 1")
    y0 = (bins.y0_low + bins.y0_high) / 2
    assert (abs(bins.v1 - 0.3 * y0 + 0.1 * y0**3) < 3.5 * bins.v1_error).all() and len(bins) == 9
    assert set(found.pt.pt_low) <= {200, 300} and set(found.pt.species) == {"p"}
    x0 = np.arctanh(events.momentum[:, 0] / np.hypot(MASS, np.linalg.norm(events.momentum, axis=1)))
    assert found.vartl.value == pytest.approx(3 * np.var(x0 / BEAM.projectile_rapidity), rel=0.01)
    assert found.proton_yield == pytest.approx((40, 0), abs=1e-9)


def test_the_tables_are_plain_weighted_means():
    table = as_table(flowing(300, 1)).assign(b=3.0, weight=lambda x: 1 + x.event % 3)
    table["A"], table["mass"] = 1 + table.index % 2, MASS * (1 + table.index % 2)
    found = flow(table, **GIVEN, species=["d", "Z1"], y_bins=[0, 0.2], pt_bins=[100, 200])
    energy = np.sqrt(table.mass**2 + 300**2 + table.pz**2)
    y0, phi = (
        np.arctanh(table.pz / energy) / BEAM.projectile_rapidity,
        np.arctan2(table.py, table.px),
    )
    rows = (*found.rapidity.itertuples(), *found.pt.query("region == 'mid'").itertuples())
    slab, heavy = y0.between(0, 0.2), table.A == 2
    chosen = (slab & heavy, slab, (abs(y0) <= 0.5) & heavy, (abs(y0) <= 0.5) & heavy)
    for row, where in zip(rows, chosen, strict=True):
        right = [np.average(np.cos(n * phi[where]), weights=table.weight[where]) for n in (1, 2)]
        assert (row.particles, row.v1, row.v2) == pytest.approx((where.sum(), *right), abs=1e-6)


def test_errors_are_the_scatter_of_repeated_samples():
    found = [flow(flowing(250, seed), BEAM, plane="event", species="p") for seed in range(30)]
    bins = pd.concat([x.rapidity.query("particles > 300") for x in found]).groupby("y0_low")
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
    found = flow(conserving(15_000, count, slope, low), BEAM, plane="event")
    bins, row = found.rapidity.query("particles > 5000"), found.table().iloc[0]
    np.testing.assert_allclose(bins.v1, bins.v1_true, atol=0.015)
    assert row.resolution_1 == pytest.approx(row.resolution_1_true, abs=0.015)


def test_no_plane_comes_from_momentum_conservation_or_from_holes():
    found = flow(conserving(8000, 30, 0, -0.2), BEAM, plane="event", acceptance=HOLES, seed=1)
    assert not found.planes.resolved.any() and "not resolved" in repr(found)
    assert found.rapidity.v1.isna().all() and math.isnan(found.v1_slope.value)
    assert max(pulls(found, "_raw").values()) < 1.6


@pytest.mark.parametrize("phi", [[0, 360], [0, 270], [0, 180]])
def test_generated_events_through_holes(niobium, phi):
    detector = {"arrays": [{"theta": [3, 160], "phi": phi}]}
    found = flow(niobium, plane="event", acceptance=detector)
    assert found.table().resolution_1[0] > 0.7 and found.rapidity.v1.max() > 0.3
    assert max((pulls(found, "") | pulls(found, "_shuffled")).values()) < 1.35


def test_shuffled_events_have_no_flow(niobium):
    given = GIVEN | {"projectile": "93Nb", "target": "93Nb", "frame": "lab"}
    found = flow(shuffled(niobium, HOLES), **given)
    assert not found.planes.resolved.any() and max(pulls(found, "_raw").values()) < 1.3


def test_a_class_that_a_hole_makes_prefer_a_direction():
    """A forward hole loses most particles where the flow points at it, so the fullest events point
    away from it. Flattening their planes would lower v1 by 0.1."""
    events = as_table(conserving(8000, 60, 250), np.random.default_rng(1).uniform(0, 7, 8000))
    seen = events[(events.pz < 0) | (events.px < 2 * abs(events.py))]
    many = seen[seen.groupby("event").Z.transform("size") > 57]
    found, right = (flow(x, **GIVEN, y_bins=[-1, -0.3, 0.3, 1]).rapidity for x in (many, events))
    np.testing.assert_allclose(found.v1, right.v1, atol=0.04)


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
    result = impaqmd.reconstruct(events, observables="n", complete=True, cuts=[100])
    central = np.repeat(events.n[:3000].to_numpy() >= 100, 30)
    strong, none = (as_table(conserving(3000, 30, slope)) for slope in (200, 0))
    table = strong.where(pd.Series(central), none).assign(
        n=np.repeat(events.n[:3000].to_numpy(), 30)
    )
    found = flow(table.assign(b=1.0), **GIVEN, classes=result, plane="event").table()
    assert list(found.resolved) == [True, False] and found.events[0] == central.sum() / 30
    with pytest.raises(InputError, match="no column 'n'"):
        flow(strong, **GIVEN, classes=result)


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
    found = flow(conserving(1000, 30, -200), BEAM, plane="event")
    row = found.table().iloc[0]
    assert row.px_slope == pytest.approx(-row.px_slope_true, rel=0.1) and row.px_slope > 0
    assert "opposite sign" in repr(found)


def test_only_the_multiplicities_with_a_plane_are_used():
    strong, none = as_table(conserving(600, 40, 200)), as_table(conserving(3000, 15, 0))
    table = pd.concat([strong, none.assign(event=none.event + 600)]).assign(b=1.0)
    found = flow(table, **GIVEN, plane="event")
    assert "these are 600 of the 3,600 events" in repr(found)
    assert found.px_slope.value == pytest.approx(195, abs=3 * found.px_slope.error)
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
    found = flow(events)
    assert found.multiplicity.value == pytest.approx(events.multiplicity.mean())
    stored = flow(events.drop(columns=[x for x in events if x.startswith("fragment_")]))
    np.testing.assert_allclose(stored.table(), found.table(), rtol=1e-3)


def test_the_result_is_pickled_shown_and_drawn(niobium):
    events = pd.read_parquet(niobium)
    found = flow(events[events.b < 3], v1_window=0.6)
    value, error = found.v1_slope
    assert value > 2 * error
    assert pickle.loads(pickle.dumps(found)).rapidity.equals(found.rapidity)
    assert "<table>" in found._repr_html_()
    axes = Figure().subplots(2, 2)
    assert found.plot("d", ax=axes) is axes[0, 0].figure and axes[1, 1].containers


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
        ({"plane": "reaction"}, "event, true"),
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
