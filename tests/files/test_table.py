"""Event tables that do not belong together, or cannot be trusted, are refused."""

import json
import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd.errors import InputError
from impaqmd.files.names import find_column, output_format
from impaqmd.files.read import open_run
from support.places import DATA

STORED = DATA / "events-format-1.parquet"


@pytest.fixture
def part(carbon, tmp_path):
    def part(name, first, **changes):
        run = carbon | changes
        return impaqmd.simulate(**run, events=10, first_event=first, output=tmp_path / name)

    return part


def with_metadata(path, **changes):
    table = pq.read_table(path)
    metadata = json.loads(table.schema.metadata[b"impaqmd"]) | changes
    pq.write_table(table.replace_schema_metadata({"impaqmd": json.dumps(metadata)}), path)
    return path


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (lambda part: part("b", 5), "both hold events 5 to 9"),
        (lambda part: part("b", 10, energy=121), "energy is 120.0 against 121.0"),
        (lambda part: part("b", 10, seed=8), "seed is 7 against 8"),
        (lambda part: with_metadata(part("b", 10), code="other"), "against other"),
        (lambda part: with_metadata(part("b", 10), reweighted={"class": 1}), "reweighted"),
        (lambda part: with_metadata(part("b", 10), format=2), "upgrade"),
        (lambda part: with_metadata(part("b", 10), ranges="all"), "damaged"),
    ],
)
def test_merging_and_reading_make_the_same_checks(second, cause, part, refusal, tmp_path):
    files = [part("a", 0), second(part)]
    assert cause in refusal("merge", *files, "-o", tmp_path / "all")
    assert not list(tmp_path.glob("all*"))
    with pytest.raises(InputError, match=cause):
        impaqmd.read_events(files)


def test_merge_and_observe_pass_on_every_key_of_the_metadata(part, tmp_path):
    added = {"campaign": {"name": "E789", "shifts": [1, 2]}, "code": None}
    files = [with_metadata(part(f"{k}.parquet", k, fragments=True), **added) for k in (0, 10)]
    merged = impaqmd.merge(files, tmp_path / "all.root")
    assert added.items() <= impaqmd.read_events(merged).attrs["impaqmd"].items()
    assert impaqmd.observe(merged).attrs["impaqmd"]["campaign"] == added["campaign"]


def test_no_event_counts_twice(part, refusal, tmp_path):
    a, b = part("a", 0), part("b", 20)
    both, copy = impaqmd.merge([a, b], tmp_path / "both"), shutil.copy(a, tmp_path / "copy")
    for files in ([a, a], [a, copy], [both, b]):
        assert re.search("twice|both hold", refusal("merge", *files, "-o", tmp_path / "all"))
    filled = open_run([both, part("c", 10)])
    assert (filled.run.ranges, filled.rows) == ([[0, 30]], 30)


def test_an_input_is_never_overwritten(part, refusal):
    a, b = part("a", 0), part("b", 10)
    assert "also an input" in refusal("merge", a, b, "-o", a, "--overwrite")


def test_a_table_saved_again_by_pandas_is_still_ours_and_shows_lost_rows(part, refusal, tmp_path):
    a, b = part("a", 0), part("b", 10)
    pd.read_parquet(b).to_parquet(b)
    assert len(pd.read_parquet(impaqmd.merge([a, b], tmp_path / "all"))) == 20
    pd.read_parquet(b).head(4).to_parquet(b)
    assert (open_run(b).rows, open_run(b).run.rows) == (4, 10)
    assert "edited" in refusal("merge", a, b, "-o", tmp_path / "cut")


def test_foreign_files_are_read_but_not_mixed_with_ours(part, refusal, tmp_path):
    pd.DataFrame({"m": [1, 2]}).to_parquet(tmp_path / "x")
    pd.DataFrame({"m": [2.5]}).to_parquet(tmp_path / "y")
    assert impaqmd.read_events([tmp_path / "x", tmp_path / "y"]).m.tolist() == [1, 2, 2.5]
    assert "not an event table" in refusal("info", tmp_path / "x")
    with pytest.raises(InputError, match="only one of"):
        open_run([part("a", 0), tmp_path / "x"])


def test_a_table_in_format_1_opens():
    events = impaqmd.read_events(STORED)
    assert events.event.tolist() == list(range(5))
    assert [a.sum() for a in events.fragment_a] == [24] * 5
    assert 'projectile = "12C"' in impaqmd.describe(STORED)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(0, 0.9999))
def test_a_truncated_file_is_refused(tmp_path_factory, share):
    path, content = tmp_path_factory.getbasetemp() / "cut.parquet", STORED.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=r"not a whole Parquet file|is empty"):
        impaqmd.read_events(path)


def test_a_flipped_bit_in_the_data_is_noticed(tmp_path):
    column = pq.read_metadata(STORED).row_group(0).column(1)
    content = bytearray(STORED.read_bytes())
    content[column.data_page_offset + column.total_compressed_size - 1] ^= 1
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match="checksum"):
        impaqmd.read_events(tmp_path / "a")


@pytest.mark.parametrize(
    "change",
    [
        {"settings": {}},
        {"geometry": {"weight": "flat"}},
        {"geometry": 5},
        {"units": [1]},
        {"rising": 3},
        {"ranges": []},
        {"geometry": None, "settings": {"energy": "x"}},
        {"geometry": None, "settings": {"acceptance": 3}},
    ],
)
def test_metadata_of_the_wrong_type_is_refused(change, carbon, refusal, tmp_path):
    events = impaqmd.simulate(**carbon, events=2)
    events.attrs["impaqmd"] |= change
    events.to_parquet(tmp_path / "e.parquet")
    assert "damaged impaqmd metadata" in refusal("info", tmp_path / "e.parquet")


def test_observe_knows_our_table_under_any_name(carbon, tmp_path):
    run = impaqmd.simulate(**carbon, events=3, fragments=True, output=tmp_path / "run.pq")
    assert impaqmd.observe(run).multiplicity.equals(impaqmd.read_events(run).multiplicity)


def test_names_are_found_whatever_their_case_unit_or_further_dots():
    assert find_column("pt_total", ["M", "Pt Total (GeV/c)"]) == "Pt Total (GeV/c)"
    assert output_format("sn-1.5.hepmc3.gz") == "hepmc3"


def test_a_lists_counter_gives_way_to_a_column_of_its_name(carbon, tmp_path):
    run = carbon | {"events": 3, "define": ["z=histogram(Z, 0, 5, 5)", "nz=count()"]}
    stored = impaqmd.read_events(impaqmd.simulate(**run, output=tmp_path / "a.root"))
    pd.testing.assert_frame_equal(stored, impaqmd.simulate(**run))
