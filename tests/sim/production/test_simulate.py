"""Event k depends on the settings, the seed and k alone."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd.sim.production.chunk import Chunk
from impaqmd.sim.production.workers import AHEAD, LARGEST_CHUNK, SMALLEST_CHUNK, chunks

DETECTOR = {"arrays": [{"theta": [3, 170], "efficiency": 0.8}], "trigger": {"multiplicity": 4}}


@pytest.mark.parametrize(
    "options", [{}, {"fragments": True, "spectrum": True, "acceptance": DETECTOR}]
)
def test_threads_ranges_and_memory_give_one_table(options, carbon, tmp_path):
    run = carbon | options
    one = impaqmd.simulate(**run, events=500, workers=1, output=tmp_path / "one")
    three = impaqmd.simulate(**run, events=500, workers=3, output=tmp_path / "three")
    parts = [
        impaqmd.simulate(**run, first_event=first, events=count, output=tmp_path / f"{first}")
        for first, count in [(137, 363), (0, 1), (1, 136)]
    ]
    for other in (three, impaqmd.merge(parts, tmp_path / "merged")):
        assert pq.read_table(other).equals(pq.read_table(one), check_metadata=True)
    frame = impaqmd.simulate(**run, events=500)
    pd.testing.assert_frame_equal(frame, pd.read_parquet(one), check_exact=True)
    assert frame.attrs == pd.read_parquet(one).attrs == impaqmd.read_events(parts).attrs


def test_the_file_describes_itself_without_us(carbon, tmp_path):
    table = pq.read_table(impaqmd.simulate(**carbon, events=20, b=2, output=tmp_path / "a"))
    metadata = json.loads(table.schema.metadata[b"impaqmd"])
    assert (metadata["format"], metadata["version"]) == (1, impaqmd.__version__)
    assert (metadata["ranges"], metadata["rows"]) == ([[0, 20]], 20)
    assert metadata["geometry"] == {"weight": "fixed", "b_min": 2, "b_max": 2}
    assert metadata["units"]["pt_total"] == "GeV/c"
    assert carbon.items() <= metadata["settings"].items()
    assert table["event"].to_pylist() == list(range(20))
    assert table["b"].to_pylist() == [2] * 20
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_drawn_seed_is_fresh_shown_and_stored(carbon, capsys):
    first, second = (impaqmd.simulate(**carbon | {"seed": None}, events=5) for _ in range(2))
    seed = first.attrs["impaqmd"]["settings"]["seed"]
    assert str(seed) in capsys.readouterr().err
    assert not first.equals(second)
    assert first.equals(impaqmd.simulate(**carbon | {"seed": seed}, events=5))


def test_stored_fragments_add_up_to_the_two_nuclei(carbon):
    for event in impaqmd.simulate(**carbon, events=20, fragments=True).itertuples():
        assert (event.fragment_a.sum(), event.fragment_z.sum()) == (24, 12)
        assert np.count_nonzero(event.fragment_z) == event.multiplicity
        assert abs(event.fragment_px.sum()) < 1


def test_a_trigger_keeps_just_the_events_that_fire_it(carbon):
    seen = impaqmd.simulate(**carbon, events=300, acceptance=DETECTOR | {"trigger": {}})
    kept = impaqmd.simulate(**carbon, events=300, acceptance=DETECTOR)
    assert 0 < len(kept) == kept.attrs["impaqmd"]["rows"] < 300
    assert kept.equals(seen[seen.multiplicity >= 4].reset_index(drop=True))


def test_a_trigger_that_never_fires_leaves_an_empty_table(carbon, tmp_path):
    never = DETECTOR | {"trigger": {"multiplicity": 99}}
    path = impaqmd.simulate(**carbon, events=9, acceptance=never, output=tmp_path / "a")
    events = impaqmd.read_events(path, ["b"])
    assert (events.shape, events.attrs["impaqmd"]["ranges"]) == ((0, 1), [[0, 9]])


def test_double_precision_stores_doubles(carbon):
    events = impaqmd.simulate(**carbon, events=2, init="perturbative", b=2.1, fragments=True)
    assert events.b.dtype == events.pt_total.dtype == events.fragment_px[0].dtype == np.float64


class TimedPool:
    """Makes no events, and claims that each took `cost` seconds."""

    chunk_seconds = 1.0

    def __init__(self, workers, cost):
        self.workers, self.cost, self.tasks = workers, cost, []

    def size(self):
        return self.workers

    def submit(self, settings, first, stop):
        self.tasks.append(Chunk(first, stop, None, self.cost * (stop - first), 0))
        assert len(self.tasks) <= AHEAD * self.workers

    def oldest(self):
        return self.tasks.pop(0)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 50), st.sampled_from([0, 1e-5, 3e-3, 5]), st.integers(2, 20_000))
def test_chunks_tile_the_ranges_and_stay_short(workers, cost, count):
    middle = 4 + count // 3
    orders = [({}, 3, middle), ({}, middle, 3 + count)]
    made = list(chunks(TimedPool(workers, cost), orders, lambda _: None))
    assert middle in [chunk.first for chunk in made]
    assert [chunk.first for chunk in made] == [3, *(chunk.stop for chunk in made[:-1])]
    assert made[-1].stop == 3 + count
    assert all(0 < chunk.stop - chunk.first <= LARGEST_CHUNK for chunk in made)
    assert max(chunk.seconds for chunk in made) <= max(1.01, SMALLEST_CHUNK * cost)
