"""Marks for no value are told from real values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from impaqmd.errors import InputError
from impaqmd.recon.path.gather import read, survey
from impaqmd.recon.path.marks import find_marks, plain_marks, without_marks
from impaqmd.recon.path.steps import EventStream, Steps
from impaqmd.recon.read.reader import open_events
from support.collisions import collisions

COLUMNS = {
    "count": lambda random, size: random.poisson(random.uniform(1, 60, size)),
    "small count": lambda random, size: random.binomial(4, 0.4, size),
    "energy": lambda random, size: random.gamma(2, 100, size),
    "ratio": lambda random, size: random.beta(2, 3, size).round(2),
}
SIGNED = {
    "momentum": lambda random, size: random.normal(0, 30, size).round(),
    "sign": lambda random, size: random.integers(-1, 2, size),
}
seeded = settings(derandomize=True, max_examples=60, deadline=None)


@seeded
@given(st.sampled_from([*COLUMNS, *SIGNED]), st.integers(50, 20_000), st.integers(0, 999))
def test_a_sound_column_has_no_marks(kind, size, seed):
    column = (COLUMNS | SIGNED)[kind](np.random.default_rng(seed), size)
    assert plain_marks(column, kind) == []


@seeded
@given(
    st.sampled_from(list(COLUMNS)),
    st.sampled_from([-1, -99, -999, -9999, 65535, 99999, 2**32 - 1]),
    st.sampled_from([1, 30, 1500]),
)
def test_a_usual_mark_is_found_however_often_it_comes(kind, mark, times):
    column = COLUMNS[kind](np.random.default_rng(times), 3000).astype(float)
    column[:times] = mark
    assert list(find_marks(column)) == plain_marks(column, kind) == [mark]


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("mark", [-777, -5, 1e30, 123456])
def test_any_repeated_value_that_cannot_be_real_is_a_mark(kind, mark):
    column = COLUMNS[kind](np.random.default_rng(0), 3000).astype(float)
    column[:20] = mark
    assert plain_marks(column, kind) == [mark]


def test_one_mark_among_a_million_events_is_found():
    column = np.random.default_rng(0).poisson(3, 10**6)
    column[500_001] = 65535
    assert list(find_marks(column)) == [65535]
    survey(stream := EventStream(open_events({"n": column}), Steps(), columns=["n"]))
    assert stream.steps.marks_of("n") == [65535]


N = collisions(20_000, 21).n + 1
LIMITS = {"threshold": None, "upper": None, "rising": False}


def spectrum(values):
    return values.value_counts().sort_index().rename("counts").reset_index()


@pytest.mark.parametrize("marks", [[-999], [-1], [9999], [127], [-999, 65535]])
def test_a_few_marked_events_leave_a_spectrum_and_are_recorded(marks):
    marked = N.index % 100 == 0
    values = N.where(~marked, np.resize(np.repeat(marks, 100), len(N)))
    events = without_marks(read({"n": values}), **LIMITS)
    np.testing.assert_array_equal(events.values[:, 0], N[~marked])
    histogram = without_marks(read(spectrum(values)), **LIMITS)
    assert histogram.contents.sum() == (~marked).sum()
    assert events.marks == histogram.marks == [f"n={mark}" for mark in marks]


@pytest.mark.parametrize("form", [lambda values: {"n": values}, spectrum])
def test_many_are_refused_unless_they_are_stated_or_lie_beyond_a_limit(form):
    data = form(N.where(N > 5, -999))
    with pytest.raises(InputError, match='--select "n != -999"'):
        without_marks(read(data), **LIMITS)
    for kept in (
        without_marks(read(data, marks="n=-999"), **LIMITS),
        without_marks(read(data), **LIMITS | {"threshold": 8}),
        without_marks(read(data), **LIMITS | {"upper": 1, "rising": True}),
    ):
        assert (kept.contents.sum() if form is spectrum else len(kept.values)) == (N > 5).sum()
    assert without_marks(read(data, marks="n=none"), **LIMITS).notes == read(data).notes


def test_a_bin_of_noise_that_happens_to_lie_at_minus_one_is_no_mark():
    amplitude = np.random.default_rng(0).normal(N - 1, 0.5)
    histogram = read(np.histogram(amplitude, np.arange(-2.0, 120, 2)))
    assert histogram.edges[0][:2].mean() == -1 and histogram.contents[0] > 0
    assert without_marks(histogram, **LIMITS).contents.sum() == histogram.contents.sum()


@pytest.mark.parametrize("statement", ["-999", "n=", "=3", "n=high"])
def test_a_statement_must_name_a_column_and_a_value(statement):
    with pytest.raises(InputError, match="COLUMN=VALUE"):
        read({"n": N}, marks=statement)


def test_the_rare_end_of_a_count_with_a_factor_for_each_period_is_real():
    random = np.random.default_rng(1)
    column = random.binomial(5, 0.4, 20_000) * random.choice([0.98, 1, 1.01, 1.03], 20_000)
    column[:5] = 6.04
    assert list(find_marks(column)) == [6.04]
    assert plain_marks(column, "n_imf") == []
