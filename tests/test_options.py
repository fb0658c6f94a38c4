"""Options are checked by their annotations, and a function takes what its class declares."""

import inspect
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from impaqmd import InputError
from impaqmd.command import command, settings_first
from impaqmd.options import Checked, FolderOutput, Range, Tables
from impaqmd.report import Plot, Report, Section
from impaqmd.style import panels


@dataclass(frozen=True)
class CountOptions(FolderOutput):
    main_file = "flow.csv"
    data: Tables
    """The events."""
    _: KW_ONLY
    columns: Sequence[str] = ()
    """What to count."""
    cuts: Annotated[Sequence[float] | None, Range(0, 100)] = None
    """Where classes end."""
    degrees: Annotated[tuple[int, int] | None, Range(0, 8)] = None
    """Of two polynomials."""
    sigma: Annotated[float | None, Range(0, 1e4, "mb", positive=True)] = None
    """The cross-section."""
    frame: Literal["lab", "cm"] = "cm"
    """Of the momenta."""
    complete: bool = False
    """No event was lost."""
    select: str | None = None
    """A condition."""


class Count(Report):
    def __init__(self, options):
        self.options = options

    def heading(self):
        return Section("Counts", [self.options.select or ""])

    def sections(self):
        return [Section("Spectrum", figure=Plot("spectrum", self.plot))]

    def tables(self):
        return {"flow": [{"column": name} for name in self.options.columns], "empty": []}

    def plot(self):
        with panels(None) as (figure, _):
            return figure


@command(CountOptions)
def count(options):
    """Count events.

    >>> count("events.parquet")
    """
    assert options.data != "must not be read"
    return Count(options)


@pytest.mark.parametrize(
    ("name", "value", "taken"),
    [
        ("columns", "et", ("et",)),
        ("columns", None, ()),
        ("columns", iter(["a", "b"]), ("a", "b")),
        ("cuts", 5, (5.0,)),
        ("cuts", np.array([5, 10]), (5.0, 10.0)),
        ("cuts", [], None),
        ("degrees", [3.0, np.int64(2)], (3, 2)),
        ("frame", "LAB", "lab"),
        ("complete", np.True_, True),
    ],
)
def test_values_take_their_declared_form(name, value, taken):
    assert getattr(count("a", **{name: value}).options, name) == taken


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("complete", "no", "--complete must be true or false"),
        ("sigma", 0, "--sigma must be above zero"),
        ("sigma", 1e5, "--sigma must be from 0 to 10000 mb"),
        ("sigma", float("nan"), "--sigma must be a finite number"),
        ("cuts", [5, 101], "--cuts must be from 0 to 100"),
        ("degrees", [2.5, 1], "--degrees must be a whole number"),
        ("degrees", 3, "--degrees takes 2 values"),
        ("frame", "nn", "--frame must be one of lab, cm"),
        ("select", np.ones(3), "--select must be text"),
        ("output", 3, "--output must be a path"),
        ("sigam", 1, "did you mean 'sigma'"),
        ("data", "b", "each once"),
    ],
)
def test_a_wrong_value_is_refused_by_name(name, value, cause):
    with pytest.raises(InputError, match=cause):
        count("a", **{name: value})


_ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists
) | st.sampled_from([np.ones((2, 2)), np.array(1.0), 10**400, {"a": 1}, object()])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(["columns", "cuts", "degrees", "sigma", "frame", "complete"]), _ANYTHING)
def test_any_value_is_refused_in_a_line_or_checked_for_good(name, value):
    try:
        options = CountOptions("a", **{name: value})
    except InputError as error:
        assert f"--{name}" in str(error)
    else:
        assert CountOptions(**vars(options)) == options


def test_help_shows_every_option_before_the_examples():
    assert list(inspect.signature(count).parameters)[:2] == ["data", "columns"]
    assert "    sigma: The cross-section.\n" in count.__doc__.partition(">>>")[0]


def test_a_report_is_saved_with_its_text_left_as_text(tmp_path):
    count("a", columns="=1+1", select="<b>", output=tmp_path / "out")
    names = {path.name for path in (tmp_path / "out").glob("[a-z]*")}
    assert names == {"flow.csv", "spectrum.png", "report.html", "report.json"}
    assert (tmp_path / "out/flow.csv").read_text() == "column\n'=1+1\n"
    html = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;" in html and "data:image/png;base64,iVBOR" in html


def test_the_folder_is_checked_before_the_work(tmp_path):
    count("a", columns="x", output=tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        count("must not be read", output=tmp_path)
    with pytest.raises(InputError, match="is an input"):
        count({"model": tmp_path / "flow.csv"}, output=tmp_path, overwrite=True)


def test_options_amend_a_settings_object():
    @dataclass(frozen=True, kw_only=True)
    class Beam(Checked):
        energy: float
        events: int = 1

    def function(**options):
        return options

    amended = settings_first(Beam)(function)
    assert amended(Beam(energy=50), events=3) == {"energy": 50, "events": 3}
    with pytest.raises(InputError, match="by name"):
        amended("112Sn")
