import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import InputError


def events(b, seed):
    """A known kernel: Poisson multiplicities that fall with b."""
    mean = 60 * np.exp(-((b / 5.5) ** 2)) + 1
    return pd.DataFrame({"b": b, "m": np.random.default_rng(seed).poisson(mean)})


def geometric(count, seed):
    return events(10 * np.sqrt(np.random.default_rng(seed).random(count)), seed + 1)


OPTIONS = {"observables": ["m"], "complete": True, "percentiles": [5, 30], "edge": 0}


@pytest.fixture(scope="module")
def result():
    return impaqmd.reconstruct(geometric(30_000, 1), b_max=10, **OPTIONS)


@pytest.mark.parametrize("k", [0, 1, 2])
def test_any_prior_gives_the_class_distribution(result, k):
    flat = events(np.random.default_rng(3).uniform(0, 12, 20_000), 4)
    for simulation in (flat, geometric(40_000, 5), flat[(flat.m > 20) | (flat.index % 3 == 0)]):
        found = impaqmd.reweight(simulation, result, k)
        assert list(found.b) == list(simulation.b) and found.weight.sum() == pytest.approx(1)
        mean = found.weight @ found.b
        # A cell is at most 0.2 fm wide, and most are ten times narrower.
        assert mean == pytest.approx(result.classes[k].b_mean, abs=0.01)
        width = np.sqrt(found.weight @ (found.b - mean) ** 2)
        assert width == pytest.approx(result.classes[k].b_std, abs=0.01)


def test_a_simulations_own_weights_become_part_of_the_new_ones(result):
    simulation = geometric(30_000, 5)
    simulation["tag"] = np.arange(len(simulation)) % 2
    simulation["weight"] = 1 + 2 * simulation.tag
    weighted = impaqmd.reweight(simulation, result, 1)
    assert weighted.weight @ weighted.b == pytest.approx(result.classes[1].b_mean, abs=0.01)
    assert weighted.weight @ weighted.tag == pytest.approx(0.75, abs=0.01)
    once = impaqmd.reweight(simulation, result, 1, weights="none")
    assert once.weight @ once.tag == pytest.approx(0.5, abs=0.015)


def test_command_marks_its_output_so_that_it_is_not_cut_again(result, tmp_path):
    result.save(tmp_path / "result")
    geometric(20_000, 7).to_csv(tmp_path / "model.csv", index=False)
    output = tmp_path / "central.parquet"
    main(["reweight", tmp_path / "model.csv", tmp_path / "result", "--class", "0", "-o", output])
    found = pd.read_parquet(output)
    assert found.weight @ found.b == pytest.approx(result.classes[0].b_mean, abs=0.02)
    with pytest.raises(InputError, match="cutting them again"):
        impaqmd.predict(tmp_path / "result", output)
    with pytest.raises(InputError, match="weights already"):
        impaqmd.reweight(output, result, 1)


@pytest.mark.parametrize(
    "b",
    [
        np.full(5000, 2.0),
        np.arange(5000) % 4 * 3,
        np.linspace(0, 2, 5000),
        np.linspace(0, 10, 30),
    ],
)
def test_a_simulation_that_cannot_match_is_refused(result, b):
    with pytest.raises(InputError, match="does not fill"):
        impaqmd.reweight(events(np.array(b, float), 0), result, 0)


def test_a_class_must_exist_and_be_in_fm(result):
    for k in (-1, 3):
        with pytest.raises(InputError, match=r"--class must be .*from 0 to"):
            impaqmd.reweight(geometric(100, 0), result, k)
    with pytest.raises(InputError, match="--sigma"):
        impaqmd.reweight(geometric(100, 0), impaqmd.reconstruct(geometric(30_000, 1), **OPTIONS), 0)
