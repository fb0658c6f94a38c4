import pytest

import impaqmd
from support import known


@pytest.fixture
def run():
    """The settings of every event that these tests simulate. This system did not set the blur."""
    return {"projectile": "28Si", "target": "28Si", "energy": 200, "seed": 1}


@pytest.fixture(scope="session")
def table():
    """Integer n, as a detector counts it."""
    events = known.events()
    return events.assign(n=events.n.round().astype(int))


@pytest.fixture(scope="session")
def result(table):
    return impaqmd.reconstruct(table, observables=["n", "pt"], **known.WHOLE)


@pytest.fixture(scope="session")
def folder(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("result") / "classes")
