"""How stored steps are repeated, and what names and units mean."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from impaqmd.errors import InputError
from impaqmd.files.names import role_of
from impaqmd.recon.base.options import StepOptions
from impaqmd.recon.path.gather import read
from impaqmd.recon.path.marks import without_marks
from impaqmd.recon.path.steps import EventStream, Steps
from impaqmd.recon.read.reader import open_events

TABLE = {"run": [1, 1, 2, 2], "vz": [0, 5, 0, 5], "n": [3, 4, 5, 6]}


def only_batch(table, steps, *names):
    (batch,) = EventStream(open_events(table), steps, *names)
    return batch


@pytest.mark.parametrize(
    ("stored", "later", "rows"),
    [
        ("run < 2 and vz < 2", None, [0]),
        ("run < 2 and vz < 2", "none", [0, 1, 2, 3]),
        ("run < 2 and vz < 2", "RUN == 2", [2]),
        ("vz < 2", "n > 3 or n == 0", [2]),
        ("vz < 2 and good", "n > 3", [2]),
        (None, "n > 4", [2, 3]),
    ],
)
def test_a_later_selection_replaces_only_the_conditions_on_its_columns(stored, later, rows):
    steps = Steps(select=stored).overridden(StepOptions(select=later))
    assert list(np.flatnonzero(only_batch(TABLE, steps, ["n"]).kept)) == rows


@pytest.mark.parametrize("vertex", ["z", "z (cm)"])
def test_a_later_selection_tells_apart_columns_that_differ_only_in_case(vertex):
    table = {"Z": [1, 1, 6, 6], vertex: [0, 5, 0, 5]}
    steps = Steps(select="Z > 2").overridden(StepOptions(select="z < 2"))
    assert list(only_batch(table, steps, ["Z"]).kept) == [False, False, True, False]


@pytest.mark.parametrize("vertex", ["z", "z (cm)"])
def test_marks_tell_apart_columns_that_differ_only_in_case(vertex):
    values = np.arange(400) % 20
    table = pd.DataFrame({"Z": values[::-1], vertex: values})
    columns = only_batch(table, Steps(marks=["Z=7"]), [], ["Z", "z"]).columns
    assert np.isnan(columns["Z"]).sum() == 20 and not np.isnan(columns["z"]).any()
    events = read(table, observables="z", marks="Z=7", contents="events")
    events = without_marks(events, threshold=None, upper=None, rising=False)
    assert events.values[:, 0].tolist() == list(values)


def test_a_simulation_does_not_stand_in_with_a_column_that_the_data_tell_apart():
    of_data = EventStream(open_events({"Z": [6], "z": [0]}), Steps(), ["Z"]).steps
    steps = replace(of_data, select_if_present="z < 2", names={"Z": "Z"})
    stream = EventStream(open_events({"Z": [1, 6]}), steps, ["Z"])
    assert next(iter(stream)).kept.all() and "there is no z" in stream.notes[-1]


def test_steps_are_read_back_as_they_were_stored():
    steps = Steps(select="b < 7 and vz < 2", weights="w", marks=["n=-1"], repeats="drop")
    assert Steps.of(steps.stored() | {"observables": ["n"]}) == steps
    assert steps.without("B").select == "vz < 2"


@pytest.mark.parametrize(
    ("column", "unit", "factor"),
    [
        ("x (GeV)", "MeV", 1000),
        ("X [MeV/c]", "GeV/c", 0.001),
        ("x, keV", "MeV", 0.001),
        ("x (AGeV)", "MeV/u", 1000),
        ("x (rad)", "deg", 180 / np.pi),
        ("x (mm)", "cm", 0.1),
        ("x", "GeV", 1),
        ("x (channels)", "GeV", 1),
    ],
)
def test_a_column_is_converted_to_the_unit_that_is_wanted(column, unit, factor):
    steps = Steps(units={"x": unit}, marks=["x=-999"], select=f"x > {1.5 * factor}")
    batch = only_batch({column: [1, 2, -999]}, steps, [], ["x"])
    np.testing.assert_allclose(batch.columns["x"], [factor, 2 * factor, np.nan])
    assert list(batch.kept) == [False, True, False]


def test_words_in_brackets_that_are_no_unit_tell_columns_apart():
    table = {"pt (p)": [1, 2], "pt (d)": [1, 2]}
    columns = only_batch(table, Steps(marks=["pt (p)=1"]), [], list(table)).columns
    assert np.isnan(columns["pt (p)"][0]) and columns["pt (d)"][0] == 1


def test_weights_that_begin_to_vary_late_in_a_table_are_not_passed_over():
    table = {"n": np.arange(400_000), "event_weight": np.repeat([1, 5], [399_000, 1000])}
    with pytest.raises(InputError, match="--weights event_weight"):
        list(EventStream(open_events(table), Steps(), ["n"]))


def test_weights_in_only_a_later_file_are_not_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("event,n\n1,5\n2,6\n")
    (tmp_path / "b.csv").write_text("event,n,weight\n3,1,10\n4,2,10\n")
    with pytest.raises(InputError, match="no column 'weight'"):
        list(EventStream(open_events([tmp_path / "a.csv", tmp_path / "b.csv"]), Steps(), ["n"]))


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("weight", ["Weight", "event_weight", "evtWeights", "genWeight", "fWeight"]),
        ("run", ["run", "fRunNumber", "run_id", "period"]),
        ("event", ["event", "EvtNo", "ievent", "ev_id"]),
        ("reaction_plane", ["reaction_plane", "psi_RP (rad)"]),
        (None, ["ev", "multiplicity", "weighted_pt", "running_sum", "w", "b"]),
    ],
)
def test_which_names_have_a_role(role, names):
    assert [role_of(name) for name in names] == [role] * len(names)


def test_a_definition_serves_only_a_table_that_lacks_its_name():
    steps = Steps(define=["Mtot=hits", "hits=2 * pairs"])
    for table in ({"mtot": [4, 6], "hits": [0, 0]}, {"hits": [4, 6]}, {"pairs": [2, 3]}):
        assert only_batch(table, steps, ["Mtot"]).observables.tolist() == [[4], [6]]
    later = steps.overridden(StepOptions(define={"hits": "cells"}))
    assert only_batch({"cells": [5], "pairs": [1]}, later, ["Mtot"]).observables == 5


def test_a_definition_takes_its_inputs_in_the_datas_units():
    steps = Steps(define="e [MeV]=e1 + e2", units={"e1": "MeV"})
    assert only_batch({"e1 (GeV)": [1.0], "e2": [5.0]}, steps, ["e"]).observables == 1005


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"define": "x=n + m"}, "no column 'x'.* Its definition needs m"),
        ({"define": ["x=y", "y=x"]}, "Its definition needs y"),
        ({"define": "x=count()"}, "needs particles: give it to observe"),
        ({"define": "x=n - b", "truth": "b"}, "true impact parameter"),
        ({"define": ["x=n", "weight=1 / n"]}, "add --weights weight"),
        ({"define": "x=n + zdc"}, r"10.0% of the events have no x: add --marks zdc=-999"),
    ],
)
def test_definitions_that_are_refused(options, cause):
    n = np.random.default_rng(0).uniform(1, 100, 3000)
    table = pd.DataFrame({"n": n, "b": 10 / n, "zdc": np.where(np.arange(3000) % 10, n, -999)})
    with pytest.raises(InputError, match=cause):
        read(table, observables="x", **options)
