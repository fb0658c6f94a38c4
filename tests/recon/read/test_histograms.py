import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st

from impaqmd.errors import InputError
from impaqmd.recon.path.gather import read
from impaqmd.recon.read.reader import open_events
from support.histograms import COUNTS, EDGES, check, formats, rows, yoda
from support.reference import published

WIDTHS = np.diff(EDGES)
SAMPLE = np.random.default_rng(2).negative_binomial(3, 0.1, 50_000)


def write(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return tmp_path / name


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 400), st.integers(1, 10**7)), min_size=3, max_size=12))
def test_every_text_format_gives_back_its_histogram(tmp_path_factory, bins):
    widths, counts = np.array(bins, float).T
    edges = np.r_[0, np.cumsum(widths)] / 8
    for name, content in formats(edges, counts).items():
        check(read(write(tmp_path_factory.getbasetemp(), name, content)), edges, counts, counts)


def test_leaving_an_observable_out_is_reading_without_it():
    columns = np.random.default_rng(1).gamma(3, size=(500, 3))
    data = np.histogramdd(columns, (4, 5, 6))
    found, right = read(data, truth="z").without(0), read(data, observables="y", truth="z")
    assert found.names == right.names
    np.testing.assert_array_equal(found.variances, np.histogram(columns[:, 1], 5)[0])
    np.testing.assert_array_equal(found.truth[1], right.truth[1])


def test_uneven_bins_are_settled_by_their_sum_or_name_or_else_refused():
    def table(**column):
        return pd.DataFrame({"low": EDGES[:-1], "high": EDGES[1:], **column})

    shares = COUNTS / COUNTS.sum()
    check(read(table(y=shares)), contents=shares, variances=None)
    check(read(table(y=shares / WIDTHS)), contents=shares, variances=None)
    check(read(table(y=shares / WIDTHS), events=COUNTS.sum()))
    check(read(table(y=COUNTS / WIDTHS)))
    check(read(table(**{"dN/dE": shares / WIDTHS * 7})), contents=7 * shares, variances=None)
    with pytest.raises(InputError, match="--contents density"):
        read(table(y=shares * 7))
    found = read(table(y=7 * shares / WIDTHS, error=0.1 / WIDTHS), contents="density")
    check(found, contents=7 * shares, variances=np.full(5, 0.01))


def test_a_density_needs_only_its_centres_and_edges_need_no_header(tmp_path):
    found = read({"e": [1, 2.5, 5, 9], "dN/dE": [4.0, 3, 2, 1]})
    check(found, [0.25, 1.75, 3.75, 7, 11], [6, 6, 6.5, 4], None)
    check(read(write(tmp_path, "h.dat", rows(EDGES[:-1], EDGES[1:], COUNTS))))


def test_whole_numbers_that_are_not_counts_have_no_errors():
    assert read({"m": [1, 2, 3], "share (%)": [50, 30, 20]}).variances is None
    assert read(hist.Hist.new.Reg(9, 0, 99).Double().fill(SAMPLE, weight=2)).variances is None


def test_tiny_values_are_not_counts_of_zero():
    found = read({"e": [0.25, 0.75, 1.25], "yield": [3e-9, 2e-9, 1e-9]})
    check(found, [0, 0.5, 1, 1.5], [3e-9, 2e-9, 1e-9], None)


@pytest.mark.parametrize("axis", [(256, 0, 256), (256, -0.5, 255.5), (750, 0, 300), (600, 0, 300)])
def test_counts_give_the_same_bins_however_they_were_booked(axis):
    found = read(hist.Hist.new.Reg(*axis).Double().fill(SAMPLE))
    assert found.integer == (True,)
    counts = np.bincount(SAMPLE, minlength=len(found.contents))
    check(found, np.arange(len(counts) + 1) - 0.5, counts, counts)


def test_a_value_that_rounding_put_in_the_bin_below_leaves_no_hole():
    counts = np.bincount(SAMPLE)
    counts[54:56] = counts[54:56].sum(), 0
    found = read((counts, np.arange(len(counts) + 1)))
    np.testing.assert_array_equal(found.contents, np.histogram(SAMPLE, found.edges[0])[0])


def test_bins_that_hold_one_or_two_integers_get_their_true_edges():
    found = read(np.histogram(SAMPLE, 170, (0, 300)))
    np.testing.assert_array_equal(found.contents, np.histogram(SAMPLE, found.edges[0])[0])
    assert found.integer == (True,)


def test_continuous_values_stay_continuous():
    values = SAMPLE + np.random.default_rng(3).random(len(SAMPLE))
    for bins in (170, 150, 750):
        assert read(np.histogram(values, bins, (0, 300))).integer == (False,)
    assert read(hist.Hist.new.Reg(300, 0, 300, label="E [GeV]").Double().fill(values)).integer == (
        False,
    )


@pytest.mark.parametrize(
    "content",
    [
        "M,Counts\n5,90\n6,40\n7,0\n8,9\n>=9,7\n",
        "counts,M\n90,5\n40,6\n0,7\n9,8\n7,9 and above\n",
        "M;entries\n9+;7\n5;90\n8;9\n6;40\n",
        "low high n\n5 6 90\n6 7 40\n7 8 0\n8 9 9\n9 inf 7\n",
        "bin,M,counts,var\n1,5.5,90,90\n2,6.5,40,40\n3,7.5,0,0\n4,8.5,9,9\n5,>=9.5,7,7\n",
    ],
)
def test_tables_of_integers_with_an_overflow(tmp_path, content):
    counts = [90, 40, 0, 9, 7]
    found = read(write(tmp_path, "m.csv", content))
    check(found, [4.5, 5.5, 6.5, 7.5, 8.5, np.inf], counts, counts)


def test_value_counts_is_a_histogram():
    found = read(pd.Series(SAMPLE, name="m").value_counts())
    np.testing.assert_array_equal(found.contents, np.bincount(SAMPLE))


def test_a_table_of_two_axes():
    x, y = SAMPLE // 8, SAMPLE[::-1] // 8
    table = pd.DataFrame({"x": x, "y": y}).value_counts().reset_index()
    right = np.histogram2d(x, y, np.arange(x.max() + 2))[0]
    np.testing.assert_array_equal(read(table).contents, right)
    np.testing.assert_array_equal(read(table, observables=["y", "x"]).contents, right.T)
    np.testing.assert_array_equal(read(table, observables="x").contents, right.sum(axis=1))
    with pytest.raises(InputError, match="--contents"):
        read(table.sort_values(["x", "y"]).rename(columns={"count": "n"}), observables="x")


def test_a_table_that_could_be_either_must_be_told(tmp_path):
    path = write(tmp_path, "t.dat", rows(range(5, 10), COUNTS))
    with pytest.raises(InputError, match="--contents counts"):
        read(path)
    check(read(path, contents="counts", observables="m"), [4.5, 5.5, 6.5, 7.5, 8.5, np.inf])
    assert read(path, contents="events", observables=["1", "2"]).values.shape == (5, 2)
    path = write(
        tmp_path, "t.csv", "m,data,mixed\n" + rows(range(5, 10), COUNTS, COUNTS[::-1], between=",")
    )
    with pytest.raises(InputError, match="FILE:COLUMN"):
        read(path, contents="counts")
    np.testing.assert_array_equal(read(f"{path}:Mixed").contents, COUNTS[::-1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("m,counts\n1,5\n2,-4\n3,1\n", "negative content"),
        ("m,counts\n1,5\nn/a,4\n3,1\n", "'n/a' in row 2"),
        ("m,counts\ninf,5\n2,4\n3,1\n4,1\n", "not numbers"),
        ("m,counts\n1,0\n2,0\n3,0\n", "every bin holds 0"),
        ("m,counts\n" + rows([*range(20)] * 2, range(40), between=","), "--contents events"),
        ("e,counts\n0.5,90\n1.5,80\n3,70\n5,60\n8,50\n", "unevenly spaced"),
        ("low,high,counts\n0,2,90\n2,4,80\n6.5,8,70\n", "no bin from 4 to 6.5"),
        ("low,high,counts\n0,2,90\n1,4,80\n4,8,70\n", "overlap"),
    ],
)
def test_bad_tables_of_bins(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path, "t.csv", content))


def test_weights_and_flows_survive_root_and_files_add_up(tmp_path):
    booked = hist.Hist.new.Var(EDGES, label="E [GeV]").Weight()
    booked.fill([-1, 1, 1, 7, 30], weight=[0.5, 2, 3, 1.5, 4])
    for name in "ab":
        with uproot.recreate(tmp_path / f"{name}.root") as file:
            file["qa/et"] = booked
    edges = np.r_[-np.inf, EDGES, np.inf]
    sums, squares = np.array([[0.5, 5, 0, 1.5, 0, 0, 4], [0.25, 13, 0, 2.25, 0, 0, 16]])
    check(read(booked), edges, sums, squares)
    both = read([tmp_path / "a.root", f"{tmp_path}/b.root:et"], contents="counts")
    check(both, edges, 2 * sums, 2 * squares)
    with pytest.raises(InputError, match="needs a list of events"):
        read(booked, select="E > 1")
    with pytest.raises(InputError, match="is a histogram"):
        open_events(booked)


def test_a_scaled_histogram_has_no_errors_and_a_profile_is_refused():
    shares = COUNTS / COUNTS.sum()
    booked = hist.Hist.new.Var(EDGES).Double()
    booked[:] = shares
    check(read(booked), contents=shares, variances=None)
    with pytest.raises(InputError, match="profile"):
        read(hist.Hist.new.Var(EDGES).Mean())


def test_a_float_bin_that_stopped_counting_is_restored():
    write = uproot.writing.identify
    axis = write.to_TAxis("xaxis", "", 3, 0.0, 1.5)

    def booked(*values):
        data = np.array([0, *values, 0], np.float32)
        return write.to_TH1x("h", "", data, 2e7 + 12, 0, 0, 0, 0, np.zeros(0), axis)

    assert list(read(booked(2**24, 9, 3)).contents) == [2e7, 9, 3]
    with pytest.raises(InputError, match="TH1D"):
        read(booked(2**24, 2**24, 3))


def test_yoda_with_two_axes_or_an_axis_of_integers(tmp_path):
    grid = np.pad(np.arange(1, 7).reshape(2, 3), 1)
    body = "Edges(A1): [0, 2, 4]\nEdges(A2): [0, 3, 6, 9]\n" + rows(*[grid.T.ravel()] * 2)
    counted = "Edges(A1): [5, 6, 7]\n0 0\n9 9\n4 4\n2 2\n"
    content = yoda("HISTO2D_V3", body) + yoda("BINNEDHISTO<I>_V3", counted, "/A/m")
    path = write(tmp_path, "a.yoda", content)
    np.testing.assert_array_equal(read(f"{path}:/A/et").contents, grid[1:-1, 1:-1])
    check(read(f"{path}:m"), [4.5, 5.5, 6.5, 7.5], [9, 4, 2], [9, 4, 2])
    with pytest.raises(InputError, match="holds /A/et, /A/m"):
        read(path)


@pytest.mark.parametrize(("name", "truth"), [("hMult", "hB_Mult"), ("hB_Mult", "b")])
def test_urqmd_sample(name, truth):
    found = read(published(f"cbm-urqmd-auau-12agev.root:{name}"), truth=truth)
    assert (found.contents.sum(), found.contents[363:].sum()) == (2e6, 19808)
    edges, known = found.truth
    mean = np.average((edges[1:] + edges[:-1]) / 2, weights=known[363:].sum(axis=0))
    assert mean == pytest.approx(1.425, abs=5e-4)


def test_b_is_never_taken_as_an_observable():
    with pytest.raises(InputError, match="--truth b"):
        read(published("cbm-urqmd-auau-12agev.root:hB_Mult"))


def test_atlas_is_a_density_with_its_published_cuts():
    found = read(published("atlas-pbpb-sumet.yoda"))
    cuts = np.interp([0.95, 0.9, 0.8, 0.6], np.cumsum(found.contents), found.edges[0][1:])
    np.testing.assert_allclose(cuts, [2934, 2429, 1677, 740], atol=1)
    assert found.variances is None


def test_other_published_spectra():
    assert read(published("alice-pbpb-v0m.yoda")).contents[0] == pytest.approx(0.7685643)
    assert read(published("phenix-auau-ntracks.yaml:Data")).contents.sum() == 149887
    hira = read(published("hira-48Ca64Ni-140.csv"))
    assert (hira.edges[0][0], hira.edges[0][-1], hira.variances) == (4.5, np.inf, None)
