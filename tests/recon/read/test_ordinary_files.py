"""Files as people really have them: packed, split, annotated, or in another library's layout."""

import bz2
import json
import lzma
import pickle

import numpy as np
import pandas as pd
import pytest

from impaqmd.errors import InputError
from impaqmd.files.text import text_table
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.path.gather import read
from support.histograms import check, rows, yoda

TABLE = pd.DataFrame({"event": range(6), "m": [12, 40, 7, 12, 3, 9]})
CSV = TABLE.to_csv(index=False).encode()
EDGES, COUNTS = np.array([0, 2.5, 5, 7.5, 10]), np.array([40_000.0, 9000, 400, 4])
LISTED = f"Edges(A1): {EDGES.tolist()}\n"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        *((f"t.csv.{kind}", lambda p: TABLE.to_csv(p, index=False)) for kind in ("xz", "zip")),
        ("t.CSV.BZ2", lambda p: p.write_bytes(bz2.compress(CSV[:20]) + bz2.compress(CSV[20:]))),
        ("packed.csv", lambda p: p.write_bytes(lzma.compress(CSV))),
        ("t.npy", lambda p: np.save(p, TABLE.m.to_numpy().astype(">f4"))),
        ("records.npy", lambda p: np.save(p, TABLE.to_records())),
        ("t.npz", lambda p: np.savez_compressed(p, **TABLE)),
        ("t.feather", TABLE.to_feather),
    ],
)
def test_every_container_gives_the_events_or_says_that_it_is_cut(tmp_path, name, save):
    save(path := tmp_path / name)
    assert read(path, observables="m").values.ravel().tolist() == TABLE.m.tolist()
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=name):
        read(path, observables="m")


def test_a_saved_histogram(tmp_path):
    np.savez(tmp_path / "h.npz", edges=EDGES, counts=COUNTS)
    check(read(tmp_path / "h.npz"), EDGES, COUNTS, COUNTS)


def test_pickled_objects_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    np.savez(tmp_path / "b.npz", m=np.array([{}], object))
    (tmp_path / "c.npz").write_bytes(pickle.dumps(TABLE))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="more than numbers"):
            read(path)


def test_a_pattern_stands_for_its_files_unless_one_has_that_name(tmp_path):
    TABLE[3:].to_csv(tmp_path / "part2.csv"), TABLE[:3].to_csv(tmp_path / "part1.csv")
    assert read(f"{tmp_path}/**/part*.csv", observables="m").values.ravel().tolist() == [*TABLE.m]
    with pytest.raises(InputError, match="given twice"):
        read([f"{tmp_path}/part?.csv", tmp_path / "part1.csv"], observables="m")
    with pytest.raises(InputError, match="does not exist"):
        read(f"{tmp_path}/run*.csv")
    TABLE[:1].to_csv(tmp_path / "part[12].csv")
    assert len(read(tmp_path / "part[12].csv", observables="m").values) == 1


@pytest.mark.parametrize("between", [",", ";", "\t", " "])
@pytest.mark.parametrize("line", [1, 3, 7])
@pytest.mark.parametrize(
    "remark", ["Run 42, checked by hand, twice", "good run, no beam", 'A 2" target', "-------"]
)
def test_a_remark_is_passed_over_and_reported(tmp_path, between, line, remark):
    lines = TABLE.to_csv(index=False, sep=between).splitlines()
    lines.insert(line, remark)
    (tmp_path / "t.txt").write_text("\n".join(lines))
    source = text_table(tmp_path / "t.txt")
    assert source.whole(source.names) == TABLE.to_dict("list")
    assert len(source.notes) == 1


@pytest.mark.parametrize("between", [",", " "])
def test_a_remark_among_rows_that_start_with_a_word(tmp_path, between):
    lines = TABLE.assign(event="mb").to_csv(index=False, sep=between).splitlines()
    (tmp_path / "t.txt").write_text("\n".join([*lines, "Taken on the night shift", *lines]))
    assert text_table(tmp_path / "t.txt").whole(["m"]) == {"m": 2 * TABLE.m.tolist()}


def test_a_unit_in_capitals_keeps_an_axis_continuous():
    table = {"E [GEV] LOW": [0, 1, 2], "E [GEV] HIGH": [1, 2, 3], "counts": [9, 5, 2]}
    assert read(table).edges[0].tolist() == [0, 1, 2, 3]


def test_a_bin_with_a_label_is_no_remark(tmp_path):
    (tmp_path / "t.txt").write_text("m counts\n1 90\n2 50\n3 20\nmore than 3 17\n")
    with pytest.raises(InputError, match="line 5 has 4 cells"):
        read(tmp_path / "t.txt")


def test_joined_files_and_a_row_of_totals(tmp_path):
    (tmp_path / "t.csv").write_bytes(2 * CSV + b"Total,166\n")
    assert text_table(tmp_path / "t.csv").whole(["m"]) == {"m": 2 * TABLE.m.tolist()}


def test_the_json_of_the_hepdata_site(tmp_path):
    stat = [[{"symerror": n**0.5 * 2, "label": "stat"}] for n in COUNTS]
    record = {
        "x_count": 1,
        "headers": [{"name": "et [GeV]", "colspan": 1}, {"name": "N", "colspan": 2}],
        "qualifiers": {
            "RE": [{"value": "AU AU", "colspan": 2, "group": 0}],
            "SET": [
                {"value": v, "colspan": 1, "group": k} for k, v in enumerate(["Mixed", "Data"])
            ],
        },
        "values": [
            {
                "x": [{"low": str(EDGES[k]), "high": str(EDGES[k + 1])}],
                "y": [
                    {"value": "7", "group": 0, "errors": [{"symerror": 0, "hide": True}]},
                    {"value": n, "group": 1, "errors": stat[k]},
                ],
            }
            for k, n in enumerate(COUNTS)
        ],
    }
    (tmp_path / "t.json").write_text(json.dumps(record))
    check(read(f"{tmp_path}/t.json:Data"), EDGES, COUNTS, 4 * COUNTS)
    check(read(f"{tmp_path}/t.json:Mixed"), EDGES, [7] * 4, [7] * 4)


@pytest.fixture
def from_yoda(tmp_path):
    def from_yoda(kind, body, annotation="Title: ~", **options):
        (tmp_path / "h.yoda").write_text(yoda(kind, body).replace("Title: ~", annotation))
        return read(tmp_path / "h.yoda", **options)

    return from_yoda


def test_a_masked_bin_is_not_an_empty_one(from_yoda):
    values = [0, 40_000, 0, 400, 4, 0]
    with pytest.raises(InputError, match=r"no bin from 2\.5 to 5"):
        from_yoda("HISTO1D_V3", f"{LISTED}MaskedBins: [2]\n{rows(values, values)}")
    found = from_yoda("ESTIMATE1D_V3", f"{LISTED}nan\n80\nnan\n40\n20\nnan\n", contents="density")
    check(found, [0, 3.75, 7.5, 10], [300, 150, 50], [300, 150, 50])
    assert "1 bin(s) are masked" in found.notes[0]


def test_total_errors_are_not_statistical(from_yoda):
    values, half = COUNTS / 7, np.full(4, 1.25)
    stat, sys = np.sqrt(COUNTS) / 7, values / 10
    total = np.hypot(stat, sys)
    parts = {
        k: {"stat": {"dn": -stat[k], "up": stat[k]}, "sys,lumi": {"dn": -sys[k], "up": sys[k]}}
        for k in range(4)
    }
    broken_down = "ErrorBreakdown: " + json.dumps(parts).replace('"up', '\n"up')
    points = rows(EDGES[:-1] + half, half, half, values, total, total)
    check(from_yoda("SCATTER2D_V2", points, broken_down), EDGES, values, stat**2)
    assert "Only total errors" in from_yoda("SCATTER2D_V2", points).notes[0]
    points = rows(EDGES[:-1] + half, half, half, COUNTS, 7 * total, 7 * total)
    check(from_yoda("SCATTER2D_V2", points), EDGES, COUNTS, COUNTS)
    flow, estimates = "nan --- --- --- ---\n", rows(values, -total, total, -sys, sys)
    body = f'{LISTED}ErrorLabels: ["", "sys"]\n{flow}{estimates}{flow}'
    check(from_yoda("ESTIMATE1D_V3", body), EDGES, values, stat**2)


@pytest.mark.parametrize(("bins", "end"), [(1000, 1001), (501, 500), (100, 500), (130, 500)])
def test_a_multiplicity_in_any_bins_keeps_its_integers(bins, end):
    sample = np.random.default_rng(2).negative_binomial(3, 0.05, 50_000)
    counts, edges = np.histogram(sample, bins, (0, end))
    found = read({"mult_low": edges[:-1], "mult_high": edges[1:], "counts": counts})
    assert found.integer == (True,)
    np.testing.assert_array_equal(found.contents, np.histogram(sample, found.edges[0])[0])


def test_a_corrected_multiplicity_stays_continuous():
    counts, edges = np.histogram(np.random.default_rng(2).gamma(3, 20, 10**6), 300, (0, 500))
    assert read({"mult_low": edges[:-1], "mult_high": edges[1:], "counts": counts}).integer == (0,)


@pytest.mark.parametrize(
    "grid", [np.arange(11.0), np.r_[np.arange(0.25, 4, 0.5), 4.5, 5.3, 6, 7, 8]]
)
def test_a_grid_of_b_is_weighted_to_the_mean_and_width(grid):
    points, b = np.linspace(0, 10, 201), np.repeat(grid, 100 + 30 * np.arange(len(grid)))
    steps, density = step_of(b, points), np.exp(-((points - 4.2) ** 2) / (2 * 0.8**2))
    weights = matching_weights(points, density, np.bincount(steps, minlength=STEPS + 1), "it")[
        steps
    ]
    assert weights.sum() == pytest.approx(1)
    # The tolerance is a tenth of the width; an even grid does far better.
    assert (weights @ b, np.sqrt(weights @ (b - 4.2) ** 2)) == pytest.approx((4.2, 0.8), abs=0.03)
