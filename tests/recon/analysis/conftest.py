import pytest

import impaqmd
from support.collisions import SHARP, collisions


@pytest.fixture(scope="package")
def data():
    return collisions(40_000, 1).drop(columns="b")


@pytest.fixture(scope="package")
def result(data):
    return impaqmd.reconstruct(
        data, observables="n", complete=True, percentiles=[5, 20, 40, 70], **SHARP
    )


@pytest.fixture
def files(result, data, tmp_path, monkeypatch):
    """A folder with the result, the data and a right simulation."""
    monkeypatch.chdir(tmp_path)
    result.save("result")
    data[:8000].to_csv("data.csv", index=False)
    collisions(8000, 2).to_parquet("model.parquet")
    return tmp_path
