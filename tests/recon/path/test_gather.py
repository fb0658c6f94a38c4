import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import uproot

from impaqmd.errors import InputError
from impaqmd.recon.path.gather import read
from impaqmd.recon.read.data import Events
from impaqmd.recon.read.reader import open_events

rng = np.random.default_rng(1)
TABLE = pd.DataFrame(
    {
        "event": np.arange(600),
        "ntracks": rng.poisson(20, 600).astype(np.uint16),
        "et": rng.integers(1, 4000, 600) / 8,
        "vz": rng.integers(-40, 40, 600) / 8,
        "w": rng.integers(1, 9, 600) / 4,
        "b": rng.integers(0, 80, 600) / 8,
    }
)
ARRAYS = {name: column.to_numpy() for name, column in TABLE.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with: colon")
    TABLE.to_csv(folder / "e.csv", index=False)
    TABLE.rename(columns=str.upper).to_csv(folder / "de.csv", sep=";", decimal=",", index=False)
    TABLE.to_parquet(folder / "e.parquet", row_group_size=100)
    with uproot.recreate(folder / "e.root") as file:
        file.mktree("tree", {name: column.dtype for name, column in ARRAYS.items()})
        for part in np.split(np.arange(600), 6):
            file["tree"].extend({name: column[part] for name, column in ARRAYS.items()})
        file.mkrntuple("dir/ntuple", ARRAYS)
        file.mktree("jagged", {"pt": "var * float64"}).extend({"pt": ak.Array([[1.0], []])})
    return folder


@pytest.mark.parametrize("name", ["e.csv", "de.csv", "e.parquet", "e.root:tree", "e.root:ntuple"])
def test_every_format_gives_the_same_selected_events(folder, name, monkeypatch):
    monkeypatch.setattr("impaqmd.files.trees._FIRST_ROWS", 150)
    monkeypatch.setattr("impaqmd.files.table.BATCH_ROWS", 150)
    options = {"truth": "b", "weights": "w", "select": "abs(vz) < 2 && ntracks > 15"}
    events = read(f"{folder}/{name}", observables=["ntracks", "et"], **options)
    right = TABLE[(TABLE.vz.abs() < 2) & (TABLE.ntracks > 15)]
    assert events.names == ("ntracks", "et")
    np.testing.assert_array_equal(events.values, right[["ntracks", "et"]])
    np.testing.assert_array_equal(events.weights, right.w)
    np.testing.assert_array_equal(events.truth, right.b)
    assert f"kept {len(right)} of 600" in events.notes[-1]


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        ARRAYS,
        pa.table(ARRAYS),
        ak.Array(ARRAYS),
        TABLE.to_records(),
        TABLE.astype(object),
        TABLE.convert_dtypes(),
        TABLE[["ntracks", "et"]].to_numpy(),
        TABLE[["ntracks", "et"]].to_numpy().astype(">f8"),
        (ARRAYS["ntracks"], ARRAYS["et"]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_data_in_memory(data):
    events = read(data, observables=["ntracks", "et"])
    np.testing.assert_array_equal(events.values, TABLE[["ntracks", "et"]])


def test_columns_of_categories_are_their_values():
    frame = TABLE.assign(kind=np.where(TABLE.vz > 0, "mb", "other")).astype("category")
    events = read(frame, observables="et", select='kind == "mb"')
    np.testing.assert_array_equal(events.values[:, 0], TABLE.et[TABLE.vz > 0])


def test_a_single_column_needs_no_name():
    for data in (ARRAYS["et"], list(ARRAYS["et"]), TABLE.et, np.sort(ARRAYS["et"])):
        assert read(data).values.sum() == TABLE.et.sum()


def test_files_of_any_kinds_are_joined_in_order(folder):
    events = read([folder / "de.csv", folder / "e.parquet"], observables="et", repeats="keep")
    np.testing.assert_array_equal(events.values[:, 0], np.tile(TABLE.et, 2))


def test_an_event_number_in_front_is_not_a_bin(folder):
    frame = TABLE.rename(columns={"w": "counts"})
    assert isinstance(read(frame, observables="ntracks"), Events)
    assert isinstance(read(frame.sort_values("et"), observables="et", contents="events"), Events)


def test_columns_of_words_beside_the_numbers(tmp_path):
    rows = ["file,time,ok,m", "run 1 2,2024-01-01 10:00,True,5", "run 1 3,,,7", "run 2 3,,FALSE,5"]
    (tmp_path / "e.csv").write_text("# remark\n" * 1500 + "\n".join(rows))
    assert read(tmp_path / "e.csv", observables="m", select="ok").values.tolist() == [[5]]


def test_weights_are_not_passed_over_unasked():
    frame = TABLE.rename(columns={"w": "Weight"})
    with pytest.raises(InputError, match="--weights Weight, or --weights none"):
        read(frame, observables="et")
    assert read(frame, observables="et", weights="none").weights is None
    assert read(frame.assign(Weight=1), observables="et").weights is None


def test_kept_columns_have_one_type(tmp_path, monkeypatch):
    monkeypatch.setattr("impaqmd.files.text._BLOCK", 60)
    rows = [f"{k},{k if k < 90 else k + 0.5},{k if k < 95 else 'x'}" for k in range(100)]
    (tmp_path / "e.csv").write_text("\n".join(["id,e,tag", *rows, ",,"]))
    batches = open_events(tmp_path / "e.csv").batches(["e"], keep=["id", "e", "tag"])
    table = pa.Table.from_batches(batches).to_pydict()
    assert isinstance(table["id"][0], int)
    assert (table["id"], table["e"][-1], table["tag"][0]) == (list(range(100)), 99.5, "0")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ("e.root", {}, "holds tree, dir/ntuple, jagged: name one"),
        ("e.root:tre", {}, "no object 'tre'"),
        ("e.root:jagged", {"observables": "pt"}, "holds lists"),
        ("e.root:tree", {}, "columns event, ntracks, .* --observables"),
        ("e.parquet", {}, "columns event, ntracks, .* --observables"),
        ("e.csv", {}, "columns event, ntracks, .* --observables"),
        ("e.csv", {"observables": "tracks"}, "no column 'tracks'"),
        ("e.csv", {"observables": ["et", "ET"]}, "named twice"),
        ("e.csv", {"observables": "b", "truth": "b"}, "named twice"),
        ("e.csv", {"observables": "et", "weights": "vz"}, "negative"),
        ("e.csv", {"observables": "et", "select": "vz > 99"}, "none of its 600 events"),
        ("e.csv", {"observables": "et", "events": 5}, "leave out --contents and --events"),
        ("e.root:tree", {"observables": "et", "contents": "counts"}, "lists events"),
        ("missing.csv", {}, "does not exist"),
        ("", {}, "is a folder"),
    ],
)
def test_refusals(folder, data, options, cause):
    with pytest.raises(InputError, match=cause):
        read(f"{folder}/{data}", **options)


def test_the_same_file_twice_is_refused(folder):
    with pytest.raises(InputError, match="given twice"):
        read([folder / "e.csv", f"{folder}/./e.csv"], observables="et")


def test_a_missing_value_is_refused_unless_it_is_selected_away():
    frame = TABLE.assign(et=TABLE.et.mask(TABLE.event == 7))
    with pytest.raises(InputError, match="'et' is empty or NaN in row 8"):
        read(frame, observables="et", select="event > 3")
    assert len(read(frame, observables="et", select="isfinite(et)").values) == 599


@pytest.mark.parametrize("name", ["e.root", "e.parquet"])
def test_files_cut_short(folder, tmp_path, name):
    whole = (folder / name).read_bytes()
    for size in (3, 90, len(whole) // 10):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(InputError):
            read(f"{tmp_path / name}{':tree' * (name == 'e.root')}", observables="et")
