import numpy as np
import pandas as pd
import pytest

import impaqmd
from support import linear


@pytest.mark.parametrize("kind", ["lightgbm", "ann"])
def test_shap_values_are_those_of_the_linear_truth(kind, model, fresh):
    if kind == "ann":
        model = impaqmd.train(linear.events(9000, 3), model=kind, features=linear.NAMES, rounds=15)
    found = impaqmd.explain(model, fresh, truth="b", events=400)
    chosen = fresh.iloc[found.contributions.index]
    assert found.estimate.clip(*model.limits_) == pytest.approx(model.predict(chosen), abs=0.01)
    assert found.base == pytest.approx(4, abs=0.05)
    assert set(found.importance.index[:2]) == {"et", "n"} and found.importance.index[3] == "junk"
    assert found.importance.mean_abs_shap["junk"] < 0.05 * found.importance.mean_abs_shap.max()
    assert np.corrcoef(found.contributions.et, chosen.et)[0, 1] < -0.97
    spread = linear.B_MAX / 12**0.5
    assert found.pearson.b["z"] == pytest.approx(spread / np.hypot(spread, 1.2), abs=0.01)


def test_a_spectrum_is_explained_by_blocks():
    random = np.random.default_rng(1)
    b, images = random.uniform(0, 7, 600), random.poisson(1, (600, 10, 10))
    images[:, 2, 7] = random.poisson(20 * b)
    table = pd.DataFrame({"b": b, "map": list(images.reshape(600, -1))})
    found = impaqmd.explain(impaqmd.train(table, model="lightgbm", features="map"), table)
    assert len(found.importance) == 25 and found.importance.index[0] == "map[2:4,6:8]"
