import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from impaqmd.errors import InputError
from impaqmd.files import text
from impaqmd.files.btable import read_b_table
from impaqmd.files.text import TextTable, text_table

RIGHT = {"m": [12, 40, 7], "pt": [3.25, 10.125, 0.5]}
CLEAN = "m,pt\n12,3.25\n40,10.125\n7,0.5\n"


def read(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    source = text_table(path)
    return source.whole(source.names)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip(),
        "Run \xb5 12\n".encode("latin-1") + CLEAN.encode(),
        "\ufeffRun 12, Sn+Sn\r\n# by; me\r\n\r\nm;pt\r\n12;3,25\r\n# gap\r\n40;10,125\r\n;\r\n7;,5",
        "Title,\n,\nm,pt\n12,3.25\n   \n40,10.125\n7,0.5\n,\n,\n",
        "Run,12\nDate,2024-01-31\n" + CLEAN,
        'm,pt\n12,"3,25"\n40,"10,125"\n7,"0,5"\n',
        '"m","pt",\n"12","3.25",\n"40","1.0125E+01",\n"7","0.5",\n',
        "m, pt\n-,[GeV/c]\n12, 3.25\n40, 10.125 # the best\n7, 0.5\n",
        CLEAN.replace("\n", "\ncounts,cm\n", 1),
        "# made by numpy\n# m pt\n  12   3.25\n  40\t10.125\n\n   7   0.5  \n",
        "m,pt,,,\n12,3.25,,,\n40,10.125,,,\n7,0.5,,,\n",
        "m,pt\n12,3.25\n40,10.125\n7,0.5,,,\n",
        "m pt\n12 3,25\n40 10,125\n7 0,5\n",
        "m\tpt\n12\t3,25\n40\t10,125\n7\t0,5\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == RIGHT


def test_compressed_file_with_an_odd_name(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "a [1]*.csv.gz") == RIGHT


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows of numbers"),
        ("m,pt\n", "no rows of numbers"),
        (b"\x7fELF\x02\x00\xff" * 50, "not a text table"),
        ("m,m\n1,2\n", "two columns named 'm'"),
        ("m,pt\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("m,pt\n1,2,,5\n3,4\n6,7\n", "line 2 has 4 cells"),
        ("m,pt\n0,2,5,\n1,4\n2,7\n", "line 2 has 3 cells"),
        ("m,pt\n1,2\n3,4\n6\n9,1\n", "'pt' is empty or NaN in row 3"),
        ("Title\n\nm,pt\n1,2\n3,4\n6,7,,,8\n", "line 6 has 5 cells"),
        ("m pt b\n1 2 3\n4 5\n6 7 8\n", "line 3 has 2 cells"),
        ("m,pt\n#N/A,2\n3,4\n5,6\n", "'#N/A' in row 1"),
        ("m,pt\n1,2\n#DIV/0!,4\n5,6\n", "'#DIV/0!' in row 2"),
        ("m\nn/a\n3\n4\n", "'n/a' in row 1"),
        ("m,pt\nNA,NA\n1,2\n3,4\n", "'NA' in row 1"),
        ("m,pt\n1,2\n3,inf\n", "'inf' in row 2"),
        ("m,pt\n1,2\n3,4\npt,m\n5,6\n", "'pt' in row 3"),
        ("m,pt\n1,2\n3,4\nOverflow,6\n", "'Overflow' in row 3"),
        ('m,pt\n1,2\n3,"4\n5,6\n', "stray quote"),
        ('m,pt,note\n1,2,a\n3,4,"b\n5,6,c\n7,8,d"\n9,1,e\n', "stray quote"),
        ("pt\n3,25\n10,125\n1,5\n", "decimal commas"),
        ("m;n\n5;1,234\n6;987\n", "thousands"),
        ("m;n\n5;1.234\n6;987\n", "thousands"),
        ("m;pt\n1.250;3,5\n6;9,25\n", "'1.250 among decimal commas' in row 1"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_b_table_may_have_remarks_beside_it(tmp_path):
    (tmp_path / "b.csv").write_text("b (fm);density;remark\n0;0;\n1,5;2;checked\n")
    assert read_b_table(tmp_path / "b.csv") == {"b_fm": [0, 1.5], "density": [0, 2]}


def test_a_header_of_counts_below_a_title_is_no_row_of_units(tmp_path):
    assert read(tmp_path, "Run,May\nhits,counts\n5,90\n") == {"hits": [5], "counts": [90]}


def test_a_title_is_reported(tmp_path):
    (tmp_path / "t.csv").write_text("Run of May\n" + CLEAN)
    assert "line 1 " in TextTable(tmp_path / "t.csv").notes[0]


def test_rows_and_their_numbers_run_on_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 1000)
    rows = "".join(f"{k};{k},5\n" for k in range(2000))
    assert read(tmp_path, "m;pt\n" + rows)["pt"] == list(np.arange(2000) + 0.5)
    with pytest.raises(InputError, match="'x' in row 2001"):
        read(tmp_path, "m;pt\n" + rows + "1;x\n")
    with pytest.raises(InputError, match="line 2002 has 3 cells"):
        read(tmp_path, "m;pt\n" + rows + "1;2;3\n")
    with pytest.raises(InputError, match="line 2002 has 4 cells"):  # It is the first of a chunk.
        read(tmp_path, "m;pt\n" + rows + "1;2;;3\n")


def test_a_row_is_checked_in_the_columns_that_are_not_wanted(tmp_path):
    (tmp_path / "t.txt").write_text("m tag pt\n1 a 2\n3 b 4\n5 6\n7 d 8\n")
    with pytest.raises(InputError, match="line 4 has 2 cells"):
        list(TextTable(tmp_path / "t.txt").batches(["m"]))


def test_decimal_commas_that_start_late(tmp_path):
    assert read(tmp_path, "m;pt\n" + "1;0\n" * 1500 + "2;0,5\n")["pt"][-1] == 0.5


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(-999, 10**6), st.integers(-(10**6), 10**6)), min_size=1),
    style=st.sampled_from(
        [(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), ("  ", ".")]
    ),
    title=st.sampled_from(["", "Spectrum\n", "Run 7; Sn, Sn\n\n", "# note, 1\n"]),
    filler=st.sampled_from(["", "\n", " \n", "# 1,2\n"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_style_gives_the_same_numbers(tmp_path_factory, rows, style, title, filler, end):
    between, mark = style
    body = "".join(f"{m}{between}{f'{x / 100:.2f}'.replace('.', mark)}\n{filler}" for m, x in rows)
    content = f"{title}m{between}pt\n{body}".replace("\n", end)
    found = read(tmp_path_factory.getbasetemp(), content)
    assert found == {"m": [m for m, _ in rows], "pt": [x / 100 for _, x in rows]}
