"""Each event counts once, however its rows were repeated, and no sound table loses a row."""

import numpy as np
import pandas as pd
import pytest

from impaqmd.errors import InputError
from impaqmd.recon.path.gather import read, survey
from impaqmd.recon.path.steps import EventStream, Steps
from impaqmd.recon.read.reader import open_events
from support.collisions import collisions

EVENTS = collisions(20_000, 21)[["b", "n"]].assign(n=lambda x: x.n + 1, event=lambda x: x.index)


def particles(table):
    return table.loc[table.index.repeat(table.n)]


def gathered(table, **options):
    return np.sort(read(table, observables="n", contents="events", **options).values[:, 0])


def streamed(table, **options):
    survey(stream := EventStream(open_events(table), Steps(**options), ["n"]))
    return np.sort(np.concatenate([batch.observables[batch.kept, 0] for batch in stream]))


both_ways = pytest.mark.parametrize("events_of", [gathered, streamed])
REPEATED = {
    "twice": lambda t: pd.concat([t, t]),
    "twice_unnumbered": lambda t: pd.concat([t, t]).drop(columns="event"),
    "twice_renumbered": lambda t: pd.concat([t, t]).assign(event=np.arange(2 * len(t))),
    "overlap": lambda t: pd.concat([t[:12_000], t[9000:]]).drop(columns="event"),
    "two_streams": lambda t: pd.concat([t, t[t.n > 35]]).rename(columns={"event": "fEventNr"}),
    "particles": particles,
    "shuffled_particles": lambda t: particles(t).sample(frac=1, random_state=1),
    "particles_of_many_files": lambda t: particles(t.assign(event=t.event % 500)),
    "particles_with_large_numbers": lambda t: particles(t.assign(event=t.event + 10**9)),
}
SOUND = {
    "sorted_by_b": lambda t: t.sort_values("b"),
    "histogram_as_events": lambda t: t.sort_values("n").drop(columns="event"),
    "ranges_of_b": lambda t: t.assign(run=t.b // 4).sort_values("run"),
    "numbers_start_anew": lambda t: t.assign(event=t.event % 400),
    "runs": lambda t: t.assign(event=t.event % 400, run=t.event // 400),
    "one_number": lambda t: t.assign(event=0),
    "names": lambda t: t.assign(event="a", run=np.nan),
    "single_precision": lambda t: t.assign(event=(t.event + 60_000_000).astype("f4")),
    "single_precision_in_part": lambda t: t.assign(event=(t.event + 2**24 - 9000).astype("f4")),
    "once_single_precision": lambda t: t.assign(event=(t.event + 10**9).astype("f4").astype(int)),
    "six_digits": lambda t: t.assign(event=[float(f"{x:g}") for x in t.event + 3 * 10**7]),
}


@both_ways
@pytest.mark.parametrize("name", REPEATED | SOUND)
def test_each_event_counts_once(events_of, name):
    table = (REPEATED | SOUND)[name](EVENTS)
    np.testing.assert_array_equal(events_of(table), np.sort(EVENTS.n))


@both_ways
def test_rows_of_particles_that_cannot_be_joined_are_refused_unless_they_are_kept(events_of):
    rows = particles(EVENTS[:3000])
    with pytest.raises(InputError, match="a row for each particle"):
        events_of(rows.drop(columns="event"))
    rows = rows.assign(n=np.random.default_rng(1).gamma(3, 10, len(rows)))
    with pytest.raises(InputError, match="differ in n, as particles do"):
        events_of(rows)
    assert len(events_of(rows, repeats="keep")) == len(rows)


@both_ways
def test_repeats_among_numbers_that_start_anew_are_refused(events_of):
    anew = EVENTS.assign(event=EVENTS.event % 5000)
    with pytest.raises(InputError, match="cannot tell which"):
        events_of(pd.concat([anew, anew]).sample(frac=1, random_state=1))


@both_ways
def test_repeats_with_weights_are_asked_about(events_of):
    halved = EVENTS.assign(w=np.where(EVENTS.n > 30, 0.5, 1))
    table = pd.concat([halved, halved.query("w < 1")]).sort_values("event")
    with pytest.raises(InputError, match=r"--repeats keep .* --repeats drop"):
        events_of(table, weights="w")
    assert len(events_of(table, weights="w", repeats="keep")) == len(table)
    assert len(events_of(table, weights="w", repeats="drop")) == len(EVENTS)


@both_ways
def test_a_selection_chooses_among_an_events_rows(events_of):
    table = pd.concat([EVENTS.assign(stream=1), EVENTS.assign(stream=2)])
    assert len(events_of(table, select="stream == 2")) == len(EVENTS)


def test_a_file_may_lack_the_event_number(tmp_path):
    EVENTS[:9000].to_parquet(first := tmp_path / "a.parquet")
    EVENTS[9000:].drop(columns="event").to_csv(text := tmp_path / "b.csv", index=False)
    np.testing.assert_array_equal(gathered([first, text]), np.sort(EVENTS.n))
