from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of, parse_definitions


def selected(text, columns):
    return Expression(text).holds_in(columns)


COLUMNS = {
    "n": np.array([0, 1, 4, 5], np.uint8),
    "vertex.z": [-3, 0.5, np.nan, 2],
    "E (GeV)": [1.0, 2, 3, 4],
    "kind": ["mb", "a&&b", "mb", "cen"],
}


@pytest.mark.parametrize(
    ("expression", "rows"),
    [
        ("0 < n <= 4", [1, 2]),
        ("n - 2 < 0", [0, 1]),
        ("n & 4", [2, 3]),
        ("(n & 5) == 5 || !n", [0, 3]),
        ("(n > 0) & ~(E == 2)", [2, 3]),
        ("TMath::Abs(vertex.z) < 2.5", [1, 3]),
        ("vertex.z != 2", [0, 1]),
        ("`E (GeV)` ** 2 > 8 and N in [4, 7]", [2]),
        ("n not in (0, 5)", [1, 2]),
        ("kind == 'a&&b' or kind != 'mb'", [1, 3]),
        ("n > 1 AND NOT n == 5", [2]),
    ],
)
def test_selections(expression, rows):
    assert list(np.flatnonzero(selected(expression, COLUMNS))) == rows


@pytest.mark.parametrize(
    "expression",
    [
        "open('x', 'w')",
        "n.__class__",
        "[k for k in n]",
        "n = 1",
        "n > 1 & E < 3",
        "n & 4 == 4",
        "n ^ 2 > 1",
        "1 < 2",
        "",
        "(" * 900 + "n" + ")" * 900,
        "n" + "+1" * 900,
        "n+" * 2000 + "n",
    ],
    ids=lambda expression: expression[:20],
)
def test_selections_that_are_refused(expression):
    with pytest.raises(InputError):
        selected(expression, COLUMNS)


terms = st.recursive(
    st.sampled_from(["x", "y", "2", "0.5"]),
    lambda t: (
        st.builds("({} {} {})".format, t, st.sampled_from("+-*"), t)
        | st.builds("abs(-{})".format, t)
    ),
    max_leaves=4,
)
conditions = st.recursive(
    st.builds("x {} {}".format, st.sampled_from(["<", ">=", "==", "!="]), terms),
    lambda c: (
        st.builds("({} {} {})".format, c, st.sampled_from(["and", "or"]), c)
        | st.builds("(not {})".format, c)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(conditions)
def test_a_selection_means_what_it_would_in_python(condition):
    x, y = np.indices((5, 5)).reshape(2, -1) - 2
    right = [eval(condition, {"x": a, "y": b}) for a, b in zip(x, y, strict=True)]
    assert list(selected(condition, {"x": x, "y": y})) == right


@settings(derandomize=True, max_examples=100, deadline=None)
@given(conditions)
def test_the_conditions_of_a_selection_join_to_the_same_selection(condition):
    columns = dict(zip("xy", np.indices((5, 5)).reshape(2, -1) - 2, strict=True))
    joined = all_of(Expression(condition).conditions())
    assert list(selected(joined, columns)) == list(selected(condition, columns))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("`E (GeV)` > 1 && !bad", [["E (GeV)"], ["bad"]]),
        ("(vertex.z < 2) & (n > 1) & (a == 1 or b == 2)", [["vertex.z"], ["n"], ["a", "b"]]),
        ("trigger & mask", [["trigger", "mask"]]),
        ("a > 1 and b > 1 or c", [["a", "b", "c"]]),
    ],
)
def test_each_condition_names_its_own_columns(text, parts):
    assert [part.names for part in Expression(text).conditions()] == parts


def test_an_expression_also_gives_values_and_is_called_by_its_option():
    columns = {"N": np.array([4, 8], np.uint8), "Z": np.array([5, 4], np.uint8)}
    assert Expression("(N - Z) / 2").evaluate(columns.get).tolist() == [-0.5, 2]
    with pytest.raises(InputError, match="--define cannot use"):
        Expression("N @ Z", "--define")


def test_functions_and_missing_values():
    columns = {"x": np.array([-2, 0, np.nan]), "n": np.array([1, 2, 3], np.uint8)}
    right = {
        "where(x < 0, n, -1)": [1, -1, -1],
        "fmax(sign(x), -0.5)": [-0.5, 0, -0.5],
        "TMath::ATan2(x, 0) / TMath::Pi()": [-0.5, 0, np.nan],
    }
    for text, values in right.items():
        np.testing.assert_array_equal(Expression(text).evaluate(columns.get), values)


def nested(pattern, times):
    return reduce(lambda text, _: pattern.format(text), range(times), "x")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("count()", "NAME=EXPRESSION"),
        ("x==1", "NAME=EXPRESSION"),
        ("a b=x", "NAME=EXPRESSION"),
        (3, "NAME=EXPRESSION"),
        (["a=x", "a=y"], "twice"),
        ("a=9 ** 9 ** 9", "names no column"),
        ("a=__import__('os').system('true')", "cannot use"),
        ("a=sum(lambda: 1)", "cannot use"),
        ("a=leading(Z)", r"leading\(VALUE, BY, CONDITION\)"),
        ("a=2 * histogram(Z, 0, 1, 2)", "whole definition"),
        ("a=histogram(Z, 1, 0, 2)", "LOW < HIGH"),
        ("a=histogram(Z, 0, z_max, 2)", "LOW < HIGH"),
        ("a=histogram(Z, 0, 1, 1e9)", "BINS"),
        ([f"a{k}=histogram(Z, 0, 1, 1500)" for k in range(2)], "2000 bins together"),
        ([f"a{k}=x" for k in range(101)], "up to 100"),
        ("a=" + "x+" * 10**6 + "x", "longer than 2000"),
        ("a=" + "-" * 201 + "x", "nested too deeply"),
        ("a=" + nested("(0 < {} < 1)", 60), "nested too deeply"),
        ("a=" + nested("({} in [1, 2])", 60), "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_definitions_that_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        parse_definitions(given)


def test_the_deepest_expression_has_a_value():
    assert Expression(nested("abs({})", 199)).evaluate({"x": np.array([-2])}.get) == [2]
