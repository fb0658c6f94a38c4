"""Bins that are read with a repair that is noted, and bins that are refused with their cause."""

import numpy as np
import pytest

from impaqmd.errors import InputError
from impaqmd.recon.path.gather import read

HEPDATA = """
independent_variables:
- header: {name: ET, units: GeV}
  values: [{low: 0, high: 1}, {low: 1, high: 2}, {low: 2, high: 3}]
dependent_variables:
- header: {name: counts}
  values:
  - {value: 400, errors: [{symerror: 5%, label: stat}, {symerror: 90, label: sys}]}
  - {value: 100, errors: [{asymerror: {plus: 12, minus: -8}, label: stat}]}
  - {value: 25, errors: [{symerror: 5}]}
"""
YODA = "BEGIN YODA_HISTO1D_V2 /h\n---\nTotal Total 9 9\n0 1 5 5\n1 2 3 3\nEND YODA_HISTO1D_V2\n"
EDGES = "et_low (GeV),et_high (GeV),"


def read_text(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read(tmp_path / name)


def test_hepdata_errors_in_percent_and_with_two_sides(tmp_path):
    np.testing.assert_allclose(read_text(tmp_path, "t.yaml", HEPDATA).variances, [400, 100, 25])


def test_a_content_below_zero_within_its_error_and_a_bin_with_no_error(tmp_path):
    rows = "counts,error\n0,1,100,20\n1,2,50,0\n2,3,25,10\n3,4,-2,1\n"
    histogram = read_text(tmp_path, "t.csv", EDGES + rows)
    assert histogram.contents.tolist() == [100, 50, 25, 0]
    assert histogram.variances[1] == 4 * 50 and len(histogram.notes) == 2


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", EDGES + "counts\n0,1,9\n1,2,-4\n2,3,1\n", "negative content"),
        ("t.csv", EDGES + "counts\n0,1,0\n1,2,0\n2,3,0\n", "every bin holds 0"),
        ("t.csv", EDGES + "counts\n0,1.5,9\n1,2.5,4\n2,3.5,1\n", "overlap"),
        ("t.csv", EDGES + "counts\n0,1,9\n2,1.5,4\n3,4,1\n", "wrong order"),
        ("t.csv", EDGES + "yield\n0,1,9.1\n1,3,4.2\n3,7,1.3\n", "--contents density"),
        ("t.yaml", HEPDATA.replace("value: 25", "valu: 25"), "lacks the key 'value'"),
        ("t.yaml", HEPDATA.replace(", {low: 2, high: 3}", ""), "one bin for each"),
        ("t.yaml", HEPDATA + "}", "not valid YAML"),
        ("t.yoda", YODA, "do not add up"),
        ("t.yoda", YODA.partition("END")[0], "cut short"),
    ],
)
def test_what_cannot_be_a_histogram_is_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, name, text)
