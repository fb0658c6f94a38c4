"""The guides that compare and unfold run as they stand, and show what they say."""

import numpy as np
import pandas as pd
import pytest

from support.manual import run_page
from support.reference import published


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_comparing_tells_the_true_force_and_unfolding_finds_the_true_curve():
    variables = run_page("docs/guides/comparing.md")
    assert variables["found"].agrees == {"jqmd": True, "stiff": False}
    curve = variables["curve"]
    events = pd.read_parquet("data.parquet").query("1 < b < 7")
    sharper = pd.read_csv("sharper/unfolded.csv").query("column == 'et_light'")
    for _, part in events.groupby(events.b // 2):
        low, high = (np.interp(part.b, curve.b, x).mean() for x in (curve.low, curve.high))
        assert low < part.et_light.mean() < high
        found = np.interp(part.b, sharper.b_fm, sharper["mean"]).mean()
        assert found == pytest.approx(part.et_light.mean(), rel=0.12)


def test_the_generator_has_a_fifth_more_hits_than_hira_measured():
    spectrum = pd.read_csv(published("hira-48Ca124Sn-140.csv"))
    # The page starts from the published table, of which this spectrum is the differences.
    table = {"*Multiplicity": spectrum.multiplicity, "bhat": spectrum.share[::-1].cumsum() ** 0.5}
    pd.DataFrame(table).to_csv("MB_ImpactParameter_48Ca_124Sn_140AMeV.dat", sep="\t", index=False)
    run_page("docs/guides/hira.md")
    found = pd.read_csv("comparison/compared.csv")
    np.testing.assert_allclose(found.b_mean_fm, [2.3, 3.5, 4.8, 6.2, 7.4], atol=0.15)
    assert found.ratio.between(1.1, 1.3).all()
    assert list(pd.read_csv("comparison/agreement.csv").verdict) == ["differs"]
