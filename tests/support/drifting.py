"""A detector whose gain drifts, made from events of a steady one."""

import numpy as np

from support import known

FIRST, BAD = 1001, (1007, 1015)


def events(count=200_000, *, runs=20, drift=0.1, vertex=0.08, bad=True, seed=0, **kernel):
    """The known events, with a run and a vertex, and `steady` as the n that they would have had.

    One bad run has lost a third of its channels, and the other is noisy.
    """
    table, random = known.events(count, seed=seed, **kernel), np.random.default_rng(seed + 100)
    run = np.sort(random.integers(runs, size=count))
    vz = random.normal(0, 5, count).clip(-15, 15).astype(np.float32) + random.random(count) / 10
    gain = (1 + drift * (0.5 - run / (runs - 1))) * (1 + vertex * (vz / 30 - (vz / 15) ** 2))
    table = table.assign(run=run + FIRST, vz=vz, gain=gain, steady=table.n.round())
    table["n"] *= gain
    table["pt"] *= gain**0.5
    if bad:
        table.loc[table.run == BAD[0], ["n", "pt"]] *= 0.67
        noisy = table.run == BAD[1]
        table.loc[noisy, "n"] += random.exponential(15, noisy.sum())
    return table.assign(n=table.n.round().astype(int))
