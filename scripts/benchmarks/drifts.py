"""Corrections for drifts, and predict from a result beside the same sums in plain NumPy."""

import numpy as np
import pandas as pd

import impaqmd
from benchmarks import Row, cpu_seconds
from impaqmd.recon.result.prediction import posteriors
from impaqmd.recon.result.result import Result

OPTIONS = {"complete": True, "b_max": 12.0, "observables": ["n", "pt"]}
EVENTS = 1_000_000


def measure() -> list[Row]:
    random = np.random.default_rng(0)
    mean = 200 * np.exp(-3 * random.random(EVENTS))
    run, vz = np.sort(random.integers(20, size=EVENTS)), random.normal(0, 5, EVENTS)
    gain = (1.05 - run / 190) * (1 - 0.0003 * vz**2)
    steady = pd.DataFrame({"n": random.poisson(mean), "pt": random.gamma(mean, 0.3)})
    drifting = steady.assign(n=random.poisson(gain * mean), run=run, vz=vz)

    def correct() -> Result:
        return impaqmd.reconstruct(drifting, correct_for=["run", "vz"], **OPTIONS)

    def predicting(data: pd.DataFrame, result: Result) -> float:
        return cpu_seconds(lambda: result.predict(data))

    result = impaqmd.reconstruct(steady, **OPTIONS)
    one = impaqmd.reconstruct(steady, **OPTIONS | {"observables": "n"})
    ranked = impaqmd.reconstruct(steady, percentiles=[5, 10, 20, 40], **OPTIONS)
    fit, two = (
        cpu_seconds(lambda: impaqmd.reconstruct(steady, **OPTIONS), 1),
        predicting(steady, result),
    )
    plain = 10 * cpu_seconds(lambda: _plain_intervals(result, steady[: EVENTS // 10]), 1)
    return [
        ("reconstruct with two corrections, over none", cpu_seconds(correct, 1) / fit, "x", ""),
        ("predict a million events, one observable", predicting(steady, one), "s", "< 0.2"),
        ("the same, two observables", two, "s", "< 0.2"),
        ("the same, speed over intervals from whole tables", plain / two, "x", ""),
        ("the same, classes by percentiles", predicting(steady, ranked), "s", ""),
        ("the same, with two corrections", predicting(drifting, correct()), "s", ""),
    ]


def _plain_intervals(result: Result, events: pd.DataFrame) -> None:
    below = result.geometry.node_cumulatives(len(result.kernel.mean))[:, ::4].astype(np.float32)
    for p in posteriors(result, events.to_numpy(float)):
        cumulative = p @ below
        for share in 0.16, 0.84:
            np.argmax(cumulative >= share, axis=1)
