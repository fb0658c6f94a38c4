"""The guide to `tune` with a small design, and all else that this design can be asked."""

import contextlib
import dataclasses
import re
import shutil
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.sim.production.workers import Pool
from impaqmd.tuning.design import Design
from impaqmd.tuning.options import TuneOptions
from support.manual import run_page
from support.places import ROOT

VARY = {"incompressibility": (200, 380), "medium_factor": (0.5, 1.5), "symmetry_slope": (20, 120)}
# With 500 events, some seeds leave the central class too empty to be fitted.
SMALL = {"points": 24, "events": 1000}
WORDS = ["--vary", *(f"{x}={low}:{high}" for x, (low, high) in VARY.items())]
WORDS += [f"--{name}={x}" for name, x in SMALL.items()]


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The variables of the guide. The tests run in its folder."""
    text = (ROOT / "docs/guides/tuning.md").read_text(encoding="utf-8")
    text = text.replace(
        "-o tuned\n", "--points {points} --events {events} -o tuned\n".format(**SMALL)
    )
    with contextlib.chdir(tmp_path_factory.mktemp("guide")):
        Path("guide.md").write_text(text.replace("systematic=0.03", f"systematic=0.03, **{SMALL}"))
        yield run_page(Path("guide.md").resolve(), most_events=4000)


@pytest.fixture
def no_new_events(monkeypatch):
    monkeypatch.setattr(Pool, "submit", lambda *_: pytest.fail("it simulates again"))


def test_the_guide_finds_the_cross_section_and_writes_what_it_says(guide):
    draws = pd.read_csv("tuned/posterior.csv")
    assert {*VARY, "width_factor", "hand_over"} <= {*draws} and draws.medium_factor.std() < 0.15
    assert abs(draws.medium_factor.mean() - 0.85) < 3 * draws.medium_factor.std()
    again = impaqmd.read_events("again.parquet").attrs["impaqmd"]["settings"]
    assert [again[name] for name in draws] == pytest.approx(draws.mean().tolist(), rel=1e-3)
    assert again["acceptance"]["name"] == "indra"
    assert "medium\\_factor" in Path("tuned.tex").read_text()
    report = Path("tuned/report.html").read_text(encoding="utf-8")
    assert "Transport codes differ" in report and report.count("<img") == 3


def test_a_tuning_is_read_back_and_archived(guide):
    tuned = impaqmd.load("tuned")
    np.testing.assert_allclose(tuned.draws, pd.read_csv("tuned/posterior.csv"), rtol=1e-5)
    assert tomllib.loads(tuned.config)["projectile"] == "48Ca"
    with tarfile.open(impaqmd.export(tuned, "tuned.tar.gz")) as archive:
        assert len(archive.getnames()) == 2 + tuned.means.column.nunique()


def test_a_ratio_is_that_of_the_class_means_and_has_no_systematic_error(guide):
    means = guide["tuned"].means
    ratios, others = means[means.column == "excess"], means[means.column != "excess"]
    rich, poor = (
        events.excess.groupby(impaqmd.predict(result, events)["class"]).mean()
        for result, events in [
            ("rich", impaqmd.read_events("rich.parquet")),
            (guide["classes"], guide["poor"]),
        ]
    )
    np.testing.assert_allclose(ratios.data, (rich / poor)[ratios["class"]], rtol=1e-5)
    assert len(ratios) == 3 and not ratios.data_systematic.any() and others.reaction.nunique() == 2
    np.testing.assert_allclose(others.data_systematic, 0.03 * others.data)
    assert len(list(Path("tune-design").iterdir())) == 2  # The first reaction's has served again.


def test_weights_a_selection_and_a_histogram_need_no_new_events(guide, no_new_events):
    define = {"charges": "histogram(Z, 0.5, 3.5, 3)"}
    settings = impaqmd.read_events("rich.parquet").attrs["impaqmd"]["settings"]
    point = next(Path("tune-design").glob("48Ca*")) / "point-0000.parquet"
    events = impaqmd.observe(point, acceptance="indra", define=define).assign(
        w=lambda x: x.event % 3
    )
    truth = events.attrs["impaqmd"]["settings"]["medium_factor"]
    assert truth != settings["medium_factor"]
    steps = {"weights": "w", "select": "z_total > 12", "unchecked": True}
    options = {"vary": VARY, "columns": ["charges", "et_light"], "design": "tune-design", **SMALL}
    tuned = impaqmd.tune("rich", events, **options, **steps, systematic=["5%", "charges=0.1"])
    kept = events.assign(k=impaqmd.predict("rich", events, unchecked=True)["class"])
    central = kept.query("k == 0 and z_total > 12")
    found = tuned.means[tuned.means["class"] == 0].set_index(["column", "bin"])
    assert found.data["et_light"].item() == pytest.approx(
        np.average(central.et_light, weights=central.w)
    )
    helium = np.average(np.stack(central.charges)[:, 1], weights=central.w)
    assert found.data["charges", 2] == pytest.approx(helium)
    assert found.data_systematic["charges", 2] == pytest.approx(0.1 * helium)
    assert abs(tuned.draws.medium_factor.mean() - truth) < 3 * tuned.draws.medium_factor.std()
    assert len(tuned.plot_means().axes) == 2


def test_data_that_the_model_cannot_describe_are_refused_by_column(guide, no_new_events, refusal):
    events = impaqmd.read_events("rich.parquet")
    events.assign(pt_dthe=1.5 * events.pt_dthe).to_parquet("odd.parquet")
    reaction = ["--projectile=48Ca", "--target=64Ni", "--energy=140", "--acceptance=indra"]
    columns = ["--columns", "multiplicity", "et_light", "pt_dthe", "--systematic", "2%"]
    line = refusal("tune", "rich", "odd.parquet", *WORDS, *reaction, *columns, "-o", "odd")
    assert re.search("no settings in these ranges .* fails in pt_dthe", line)
    assert Path("odd/means.png").exists() and not list(Path("odd").glob("posterior*"))
    assert not Path("odd/tuned.toml").exists()


def test_a_stopped_design_is_continued_with_the_same_events(guide, tmp_path):
    folder = Path(shutil.copytree("tune-design", tmp_path / "design"))
    beam = {"projectile": "48Ca", "target": "64Ni", "energy": 140}
    design = Design(TuneOptions("result", "data", vary=VARY, workers=2, **SMALL), [beam])
    files = list(design.files(folder))
    before, times = pd.read_parquet(files[-1]), [x.stat().st_mtime_ns for x in files[:-1]]
    files[-1].unlink()
    assert list(design.files(folder)) == files
    assert [x.stat().st_mtime_ns for x in files[:-1]] == times
    pd.testing.assert_frame_equal(pd.read_parquet(files[-1]), before)


def test_other_code_gets_its_own_folder_and_the_same_seeds(tmp_path, monkeypatch):
    def first_point(**options):
        given = {"vary": VARY, "points": 24, "events": 100, "workers": 1} | options
        beam = {"projectile": "12C", "target": "12C", "energy": 140}
        design = Design(TuneOptions("result", "data", **given), [beam])
        with contextlib.closing(design.files(tmp_path)) as files:
            return next(files)

    before, other_seed = first_point(), first_point(seed=1)
    monkeypatch.setattr("impaqmd.tuning.design.CODE", "another release")
    after = first_point()
    assert after.parent != before.parent
    pd.testing.assert_frame_equal(pd.read_parquet(after), pd.read_parquet(before))
    assert not pd.read_parquet(other_seed).b.equals(pd.read_parquet(before).b)


def test_edges_priors_and_narrow_intervals_are_named(guide):
    tuned, random = impaqmd.load("tuned"), np.random.default_rng(1)
    draws = tuned.draws.assign(
        incompressibility=380 - abs(random.normal(0, 20, len(tuned.draws))),
        medium_factor=random.normal(0.7, 0.05, len(tuned.draws)),
        symmetry_slope=random.uniform(20, 120, len(tuned.draws)),
        width_factor=0.9 + random.exponential(0.01, len(tuned.draws)),
    )
    ranks = pd.DataFrame({name: np.linspace(0.01, 0.99, 40) for name in draws})
    ranks["medium_factor"] = ranks.medium_factor.round()
    text = "\n".join(dataclasses.replace(tuned, draws=draws, ranks=ranks).warnings())
    assert (
        "incompressibility is at the upper edge" in text and "symmetry_slope only repeats" in text
    )
    assert re.findall(r"intervals of (\w+) are too narrow", text) == ["medium_factor"]
    assert "repeat the command with twice the --points" in text
    assert "medium_factor is at" not in text and re.search("own width_factor.* an edge", text)


def test_the_constants_are_free_about_the_forces_own_values():
    beam = [{"projectile": "40Ca", "target": "40Ca", "energy": 100}]
    force = dataclasses.replace(impaqmd.FORCES["stiff"], cluster_radius=2.5)
    options = {"vary": {"pairing": (5, 6)}, "force": force, "fix": "hand-over", "fused_heat": 5}
    ranges = Design(TuneOptions("result", "data", **options), beam).ranges
    assert (ranges["cluster_radius"], ranges["pairing"]) == ((2.25, 2.75), (5, 6))
    assert not {"hand_over", "fused_heat", "formation_density"} & {*ranges}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--vary medium_facter=0.5:1.5", "did you mean 'medium_factor'"),
        ("--vary medium_factor=1", "NAME=LOW:HIGH"),
        ("--vary medium_factor=1.5:0.5", "must rise"),
        ("--vary incompressibility=100:300", "from 180"),
        ("--vary time=50:60 time=40:70", "two values"),
        ("--vary time=50:60 --systematic 3", "0.03 or 3%"),
        ("--vary time=50:60 --fix width", "did you mean 'width_factor'"),
        ("--vary time=50:60 --ratios excess", "second reaction"),
        ("--vary time=50:60 --also rich", "the RESULT and the DATA"),
        ("--vary time=50:60 --energy 50 100", "--energy, once for all"),
        (f"{' '.join(WORDS)} --columns et_light --systematic et_lihgt=3%", "et_lihgt"),
    ],
)
def test_bad_options_get_one_line(words, cause, guide, no_new_events, refusal):
    assert cause in refusal("tune", "rich", "rich.parquet", *words.split(), "-o", "other")
    assert not Path("other").exists()
