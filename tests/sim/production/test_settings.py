"""Settings outside what is allowed get one line, and write nothing."""

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.errors import InputError


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"events": -5}, "from 1 to"),
        ({"events": 0}, "from 1 to"),
        ({"events": 2.5}, "2.5"),
        ({"events": 10**13}, "1,000,000,000,000"),
        ({"energy": 600}, "20 to 500"),
        ({"energy": "nan"}, "finite"),
        ({"projectile": "112Xx"}, "112Sn"),
        ({"target": "4He"}, "12 to 238"),
        ({"b": 51}, "0 to 50"),
        ({"b": -1}, "0 to 50"),
        ({"b": 2, "b_weight": "flat"}, "exclude each other"),
        ({"b": 2, "b_table": "t.csv"}, "exclude each other"),
        ({"b_table": "absent.csv"}, "absent.csv"),
        ({"acceptance": "absent.toml"}, "absent.toml"),
        ({"force": "soft"}, "sly4"),
        ({"cross_section": "big"}, "fu3fp1"),
        ({"seed": -1}, "from 0 to"),
        ({"seed": 2**64}, "from 0 to"),
        ({"first_event": 10, "seed": None}, "add --seed"),
        ({"output": "events.CSV"}, "end its name in .parquet"),
        ({"workers": 0}, "from 1 to"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "leave it out"),
    ],
)
def test_refused_on_the_command_line(changes, cause, refusal, words, tmp_path):
    assert cause in refusal(*words(**{"events": 1, "output": tmp_path / "a"} | changes))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"enrgy": 5}, "did you mean 'energy'"),
        ({"events": True}, "whole number"),
        ({"energy": "120"}, "finite number"),
        ({"b_range": (7, 2)}, "must rise"),
        ({"b_range": 7}, "takes 2 values"),
        ({"b_weight": "even"}, "geometric, flat"),
        ({"fragments": "no"}, "true or false"),
        ({"force": {"alpha": -356}}, "does not saturate"),
        ({"b_table": {"b_fm": [0, 1], "density": [0, 0]}}, "all zero"),
        ({"b_table": {"b_fm": [0, 1], "density": [1, -1]}}, "negative"),
        ({"b_table": {"b_fm": [0, 1, 1], "density": [1, 1, 2]}}, "twice"),
        ({"b_table": {"b_fm": [1], "density": [1]}}, "from 2 to"),
        ({"b_table": {"b_fm": [0, 60], "density": [1, 1]}}, "0 to 50"),
        ({"b_table": {"b_fm": [0, 1], "density": [1, np.nan]}}, "finite"),
        ({"b_table": {"b_over_b_max": [0, 1], "density": [1, 1]}}, "b_fm"),
    ],
)
def test_refused_in_python(changes, cause, carbon):
    with pytest.raises(InputError, match=cause):
        impaqmd.simulate(**carbon | {"events": 1} | changes)


def test_spellings_of_one_run_are_stored_alike():
    plain = impaqmd.Settings(projectile="112Sn", target="40Ca", energy=120, events=1000, seed=1)
    other = impaqmd.Settings(
        projectile="sn-112",
        target="Ca40",
        energy=np.float32(120),
        events=1e3,
        seed=np.int64(1),
        b_weight="geometric",
    )
    assert plain.stored() == other.stored() == impaqmd.Settings(**plain.stored()).stored()
    assert plain.stored()["b_range"] is None  # Minimum bias has no cut.


@pytest.mark.parametrize(
    "text",
    [
        "b_fm,density\n0,0\n1.5,2\n3,0.5\n",
        "Class 0\nDensity;B (fm)\n0,5;3\n\n2;1,5\n0;0\n",
        "0 0\n1.5 2\n3 0.5\n",
    ],
)
def test_a_b_table_is_stored_by_content(text, carbon, tmp_path):
    (tmp_path / "b.csv").write_text(text)
    table = {"b_fm": [0, 1.5, 3], "density": [0, 2, 0.5]}
    for source in (tmp_path / "b.csv", pd.DataFrame(table)):
        assert impaqmd.Settings(**carbon, events=1, b_table=source).stored()["b_table"] == table
