"""Records and runs come back as they were stored, and what cannot be is refused."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.read import open_table, read_run
from impaqmd.files.run import FOREIGN, BSampling, Run
from impaqmd.files.store import from_plain, read_record, to_plain, write_json, write_rows
from support.places import DATA

CARBON = Run(
    settings={"projectile": "12C", "target": "12C", "energy": 100, "force": "sm", "events": 0},
    geometry=BSampling(weight="geometric", b_min=0.0, b_limit=10.0),
)


@dataclass
class Curve:
    stored_compactly: ClassVar[bool] = True
    values: NDArray[Any]
    note: str | None = None


@dataclass
class Record:
    exact: NDArray[Any]
    mean: float
    curves: Sequence[Curve]


def read(file):
    return read_record(file, lambda x: from_plain(x, Record), newest=1, what="a record")


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(-1e30, 1e30) | st.just(np.nan), max_size=5), st.text(max_size=9))
def test_a_record_comes_back(tmp_path_factory, numbers, note):
    file, values = tmp_path_factory.getbasetemp() / "record.json", np.array(numbers, float)
    record = Record(values, np.float32(0.5), [Curve(values), Curve(values, note)])
    write_json(file, {"format": 1, "later": "key"} | to_plain(record))
    again = read(file)
    np.testing.assert_array_equal(again.exact, values)
    np.testing.assert_allclose(again.curves[0].values, values, rtol=1e-6)
    assert (again.mean, [curve.note for curve in again.curves]) == (0.5, [None, note])


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 2}, "upgrade"), ({"mean": np.inf}, "damaged"), ({"curves": [3]}, "damaged")],
)
def test_a_record_that_cannot_be_is_refused(tmp_path, change, cause):
    stored = {"format": 1, "exact": [], "mean": 1, "curves": []} | change
    (tmp_path / "r.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "r.json")


def test_a_users_text_never_becomes_a_formula(tmp_path):
    write_rows(tmp_path / "t.csv", [{"=name": "@x", "b": -1 / 3}])
    assert (tmp_path / "t.csv").read_text() == "'=name,b\n'@x,-0.3333333\n"


def test_a_run_is_stored_again_as_the_first_release_stored_it():
    file = DATA / "events-format-1.parquet"
    assert read_run(file).to_metadata() == json.loads(pq.read_metadata(file).metadata[b"impaqmd"])


def test_minimum_bias_counts_its_cross_section():
    run = CARBON.with_events([[0, 60], [100, 140]], rows=70, trials=400)
    assert run.geometry.sigma == pytest.approx(10 * np.pi * 10**2 / 4)
    assert (run.generated, run.sigma_error) == (100, pytest.approx(np.sqrt(0.75 / 100)))
    assert not run.differences(CARBON.with_events([[60, 70]], 10, 90), extent=False)


def test_conditions_differ_only_in_what_both_runs_state():
    def changed(**settings):
        return replace(CARBON, settings=CARBON.settings | settings)

    ring = {"name": "ring", "arrays": [{"theta": [5, 20], "efficiency": 1}]}
    assert CARBON.other_conditions(changed(energy=120)) == "its energy is 120, not 100"
    assert "detector" in CARBON.other_conditions(changed(acceptance=ring))
    assert "force" in CARBON.other_conditions(changed(force="sly4"))
    assert not CARBON.other_conditions(changed(force="sly4"), physics=False)
    assert not changed(acceptance=ring).other_conditions(FOREIGN)


def test_files_of_different_kinds_are_one_table(tmp_path):
    (tmp_path / "a.csv").write_text("run,M\n1,5\n1,6\n")
    np.savez(tmp_path / "b.npz", Run=[2.5, 3], m=[7, np.nan])
    table = open_table([tmp_path / "a.csv", tmp_path / "b.npz"])
    runs = [batch["run"] for batch in table.batches((), keep=["run"])]
    assert [x.to_pylist() for x in runs] == [[1, 1], [2.5, 3]] and runs[0].type == runs[1].type
    with pytest.raises(InputError, match=r"b\.npz: column 'M' holds 'nan' in row 2"):
        table.whole(["M"])
