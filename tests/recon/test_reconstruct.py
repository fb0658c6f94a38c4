"""The function takes all that the command takes, and keeps what a later command needs."""

import numpy as np
import pytest

import impaqmd
from support.known import WHOLE, column

ONE = WHOLE | {"observables": "n"}


def test_output_saves_the_result_and_is_not_stored_in_it(table, tmp_path):
    folder = tmp_path / "classes"
    result = impaqmd.reconstruct(table[:5000], **ONE, output=folder)
    stored = impaqmd.load(folder)
    np.testing.assert_allclose(column(stored, "b_mean"), column(result, "b_mean"))
    assert stored.options.keys() == ONE.keys() | {"method"}
    with pytest.raises(impaqmd.InputError, match="--overwrite"):
        impaqmd.reconstruct(table[:5000], **ONE, output=folder)


def test_a_rejected_fit_is_saved_so_that_it_can_be_looked_at(table, tmp_path):
    with pytest.raises(impaqmd.FitError, match="knee") as raised:
        impaqmd.reconstruct(table[:20_000], upper=200, **ONE, output=tmp_path / "refused")
    assert str(tmp_path / "refused" / "report.html") in raised.value.__notes__[0]
    assert "knee" in (tmp_path / "refused" / "report.html").read_text()


def test_marks_that_were_found_are_stored_for_later_commands(table):
    marked = table[:20_000].copy()
    marked.loc[::200, "n"] = -999
    result = impaqmd.reconstruct(marked, **ONE)
    assert list(result.options["marks"]) == ["n=-999"]
    assert (result.predict(marked)["class"][::200] == -1).all()
