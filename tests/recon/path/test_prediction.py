"""Each event's b from `predict`, against Bayes' theorem written out in double precision."""

import numpy as np
import pytest

import impaqmd
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.result.prediction import posteriors
from support import known


@pytest.mark.parametrize("level", [0.1, 0.68, 0.99])
@pytest.mark.parametrize("names", [["n"], ["n", "pt"]])
def test_the_quick_search_finds_the_quantiles_of_the_whole_table(table, result, names, level):
    if names == ["n"]:
        result = impaqmd.reconstruct(table[:20_000], observables=names, **known.WHOLE)
    events = table[:12_000].copy()
    events.loc[::50, "pt"] *= 1.4  # These lie far from their neighbours in n.
    found = result.predict(events, level=level, unchecked=True)
    geometry = geometries(result.normalisation.b_max, result.blur, result.edge)[0]
    p = np.concatenate(list(posteriors(result, events[names].to_numpy(float)))).astype(float)
    below = p @ geometry.node_cumulatives(p.shape[1])
    np.testing.assert_allclose(found.b_mean, np.trapezoid(1 - below, geometry.b), atol=1e-4)
    for name, share in ("b_low", (1 - level) / 2), ("b_high", (1 + level) / 2):
        right = [np.interp(share, row[::4], geometry.b[::4]) for row in below]
        np.testing.assert_allclose(found[name], right, atol=2e-3)
