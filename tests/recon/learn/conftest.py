import pytest

import impaqmd
from support import linear


@pytest.fixture
def run():
    """The settings of every event that these tests simulate."""
    return {"projectile": "12C", "target": "12C", "energy": 120, "time": 60, "seed": 1}


@pytest.fixture(scope="session")
def model():
    return impaqmd.train(linear.events(30_000, 1), model="lightgbm", features=linear.NAMES)


@pytest.fixture(scope="session")
def folder(model, tmp_path_factory):
    return model.save(tmp_path_factory.mktemp("trained") / "model")


@pytest.fixture(scope="session")
def fresh():
    return linear.events(6000, 2)
