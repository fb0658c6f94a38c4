"""The reconstruction, on events of a known kernel, and one fit beside plain NumPy with MIGRAD."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from iminuit import Minuit
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

import impaqmd
from benchmarks import Row, command_cost, cpu_seconds
from impaqmd.recon.fit.ensemble import first_model
from impaqmd.recon.fit.likelihood import Likelihood, descend, polish
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.read.data import Events
from impaqmd.recon.spectrum.measured import measure_spectrum
from impaqmd.recon.spectrum.window import Window

WHOLE = {"complete": True, "b_max": 12.0}
NAMES = ["n", "pt"]


def measure() -> list[Row]:
    events = _events(1_000_000)
    counts = np.bincount(events.n)
    histogram = (counts, np.arange(len(counts) + 1))
    result = impaqmd.reconstruct(events, observables=NAMES, **WHOLE)

    def seconds(data: Any, **options: Any) -> float:
        return cpu_seconds(lambda: impaqmd.reconstruct(data, **options, **WHOLE))

    million = "reconstruct a million events"
    return [
        ("reconstruct a histogram, one observable", seconds(histogram), "s", "< 0.5"),
        ("the same, rising", seconds((counts[::-1], histogram[1]), rising="x"), "s", "< 0.5"),
        (f"{million}, one observable", seconds(events, observables="n"), "s", "< 0.5"),
        (f"{million}, two observables", seconds(events, observables=NAMES), "s", "< 10"),
        (f"{million}, four observables", seconds(events, observables=list(events)), "s", ""),
        (
            "predict a million events, two observables",
            cpu_seconds(lambda: result.predict(events)),
            "s",
            "",
        ),
        *_single_fit(events),
        ("reconstruct ten million events, peak memory", _peak_memory(events), "MB", "< 1000"),
    ]


def _events(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    c = random.random(count)
    mean = 200 * np.exp(-2.6 * c + 0.8 * c**2 - 1.1 * c**3)
    n = np.rint(random.gamma(mean / 1.2, 1.2)).astype(np.int32)
    others = [
        (
            size * mean * np.exp(-0.4 * c)
            + 0.8 * size * (n - mean)
            + random.normal(0, size * mean**0.5)
        )
        for size in (0.3, 2.0, 11.0)
    ]
    return pd.DataFrame(dict(zip(["n", "pt", "et", "adc"], [n, *others], strict=True)))


def _single_fit(events: pd.DataFrame) -> list[tuple]:
    """The same two-observable model, cells and start, with derivatives left to MIGRAD."""
    sample = measure_spectrum(
        Events(names=tuple(NAMES), values=events[NAMES].to_numpy()), [False, False]
    )
    likelihood, guess = first_model(Window(sample, 0, sample.axes[0].size, 1.0), "gaussian")
    minuit = Minuit(_plain_cost(likelihood), likelihood.curves.nearest(guess))
    with threadpool_limits(1), np.errstate(all="ignore"):
        ours = cpu_seconds(lambda: polish(descend(likelihood, guess)))
        plain = cpu_seconds(minuit.migrad, repeats=1)
    excess = minuit.fval - polish(descend(likelihood, guess)).cost
    return [
        ("one fit of two observables, speed over NumPy with MIGRAD", plain / ours, "x", ">= 10"),
        ("the same, MIGRAD's chi-square less ours", excess, "", ""),
    ]


def _plain_cost(likelihood: Likelihood) -> Callable[[np.ndarray], float]:
    spectrum, weights = likelihood.spectrum, node_weights(likelihood.curves.count)
    edges, (level,) = spectrum.cells.edges[:, None], spectrum.cells.levels
    x, x_variance = level.centre[level.parent], level.spread[level.parent, 0]

    def cost(parameters: np.ndarray) -> float:
        mean_x, mean_y, log_xx, log_yy, slope = likelihood.curves.regressions(parameters)
        first = -np.diff(ndtr((edges - mean_x) / np.exp(log_xx / 2)), axis=0)[level.parent]
        centre, width = (
            mean_y + slope * (x - mean_x),
            np.sqrt(np.exp(log_yy) + slope**2 * x_variance),
        )
        second = ndtr((level.high[:, None] - centre) / width) - ndtr(
            (level.low[:, None] - centre) / width
        )
        expected = (first * second) @ weights * spectrum.contents.sum() + 1e-3
        return likelihood.cost(parameters, expected)

    return cost


def _peak_memory(events: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        pd.concat([events[NAMES]] * 10).to_parquet(path := Path(folder, "e.parquet"), index=False)
        words = [
            "reconstruct",
            path,
            "--observables",
            *NAMES,
            "--complete",
            "-o",
            Path(folder, "r"),
        ]
        return command_cost(*words).megabytes
