"""Whatever is done to a file, our own readers give finite numbers or one line, and nothing else."""

import json
import re
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd.recon.path.gather import read
from samples import ROOT
from support import particle_lists as lists
from support.histograms import COUNTS, EDGES, formats

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WORDS = ["", "nan", "inf", "-1", "0", "1e400", "1e300", "9" * 30, "1000000000", "x"]
WORDS += ['"', "#", "\n", "\0", "-", "[", ": ", ",", " 0 ", "*****"]
EDITS = st.lists(
    st.tuples(
        st.sampled_from(["word", "word", "splice", "drop", "repeat", "cut"]),
        st.integers(0, 10**6),
        st.sampled_from(WORDS),
    ),
    min_size=1,
    max_size=3,
)
HISTOGRAMS = formats(EDGES, COUNTS)
PARTICLES = [write(lists.nucleons([3, 2])) for write in lists.WRITERS]
EVENTS = "n,et\n" + "".join(f"{k},{2.5 * k}\n" for k in (5, 3, 9, 4, 4))


def fuzz(count):
    return settings(max_examples=count, derandomize=True, deadline=None)


@contextmanager
def or_one_line(kind=impaqmd.InputError):
    try:
        yield
    except kind as error:
        assert "\n" not in str(error)


def mangled(text, edits):
    """With a word or a few characters replaced, a line dropped or repeated, or the end cut off."""
    for kind, place, word in edits:
        pieces = re.split(r"([\w.+-]+)" if kind == "word" else r"(.*\n)", text)
        if kind == "splice":
            start = place % (len(text) + 1)
            text = text[:start] + word + text[start + place % 5 :]
            continue
        if kind == "cut" or len(pieces) < 2:
            text = text[: place % (len(text) + 1)]
            continue
        k = 1 + 2 * (place % (len(pieces) // 2))
        pieces[k] = {"word": word, "drop": "", "repeat": 2 * pieces[k]}[kind]
        text = "".join(pieces)
    return text


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")

    def file(name, text, edits):
        (folder / name).write_text(mangled(text, edits))
        return folder / name

    return file


def test_the_unharmed_files_are_read(file):
    for name, text in HISTOGRAMS.items():
        assert read(file(name, text, []), contents="counts").contents.sum() > 0
    for text, beam in zip(PARTICLES, lists.WRITERS.values(), strict=True):
        assert len(impaqmd.observe(file("list.txt", text, []), **beam)) == 2


@fuzz(500)
@given(st.sampled_from(sorted(HISTOGRAMS)), EDITS)
def test_histograms(file, name, edits):
    with or_one_line():
        found = read(file(name, HISTOGRAMS[name], edits), contents="counts")
        assert np.isfinite(found.contents).all() and found.contents.min() >= 0
        assert all((np.diff(edges) > 0).all() for edges in found.edges)


@fuzz(100)
@given(EDITS, EDITS)
def test_event_tables_and_selections(file, edits, more):
    with or_one_line():
        found = read(file("e.csv", EVENTS, edits), observables=["n", "et"], contents="events")
        assert np.isfinite(found.values).all()
    with or_one_line():
        select = mangled("n > 3 and not (n & 4) == 4 or abs(et) ** 2 in [1, 2]", more)
        assert (
            0 < len(read({"n": [5, 3], "et": [1.0, 2]}, observables="n", select=select).values) <= 2
        )


@fuzz(500)
@given(st.sampled_from(PARTICLES), EDITS)
def test_particle_lists(file, text, edits):
    beam = list(lists.WRITERS.values())[PARTICLES.index(text)]
    with or_one_line():
        found = impaqmd.observe(file("list.txt", text, edits), **beam)
        assert np.isfinite(found).all(axis=None)


@fuzz(100)
@given(EDITS)
def test_detectors(file, edits):
    text = (ROOT / "examples" / "detector.toml").read_text().partition("name =")[2]
    with or_one_line():
        detector = impaqmd.Detector.load(file("d.toml", f"name ={text}", edits))
        assert impaqmd.Detector.load(json.loads(json.dumps(detector.as_dict()))) == detector


@fuzz(150)
@given(st.data())
def test_results(tmp_path_factory, data):
    """One value of result.json is replaced, at any depth."""
    stored = part = json.loads((ROOT / "tests/data/result-format-1.json").read_text())
    while isinstance(part, dict | list) and part and (part is stored or data.draw(st.booleans())):
        keys = list(part) if isinstance(part, dict) else [0, -1]
        parent, key = part, data.draw(st.sampled_from(keys))
        part = parent[key]
    parent[key] = data.draw(st.sampled_from([None, "x", -1, 0, 1e308, np.nan, [], {}, [[1]]]))
    (path := tmp_path_factory.getbasetemp() / "result.json").write_text(json.dumps(stored))
    with or_one_line(impaqmd.ImpaqmdError):
        result = impaqmd.load(path)
        found = result.predict({"n": [200, 100, 20], "pt": [60, 26, 4]})
        assert (found[found["class"] >= 0] >= 0).all(axis=None) and "mean b" in str(result)
