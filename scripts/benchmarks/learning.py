"""Trained models, beside the bare library calls beneath them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import impaqmd
from benchmarks import Row, clock_seconds, command_cost, cpu_seconds
from samples import sample

EVENTS = 50_000
CALCIUM = {"projectile": "40Ca", "target": "40Ca", "energy": 120, "b_weight": "flat", "seed": 1}


def measure() -> list[Row]:
    events = impaqmd.read_events(sample(**CALCIUM, events=EVENTS, spectrum=True))
    best = clock_seconds(lambda: impaqmd.train(events))
    with tempfile.TemporaryDirectory() as name:
        return [
            (f"best trains on {EVENTS:,} events, by the clock", best, "s", "< 300"),
            *_trees(Path(name, "seven"), events, None, 1_000_000),
            *_trees(Path(name, "spectrum"), events, ["spectrum"], 100_000),
            _convolution(),
        ]


def _trees(folder: Path, events: pd.DataFrame, features: Any, count: int) -> Iterator[Row]:
    model = impaqmd.train(events, model="lightgbm", features=features)
    model.save(folder / "model")
    names, data = list(model.features_.names), folder / "data.parquet"
    pd.concat([events[names]] * (count // EVENTS), ignore_index=True).to_parquet(data)
    trees = lightgbm.Booster(model_file=folder / "model" / "trees.txt")

    def bare() -> None:
        table = pd.read_parquet(data)
        x = np.stack(table.spectrum) if features else table.to_numpy()
        pd.DataFrame({"b": trees.predict(x.astype(np.float32))}).to_parquet(folder / "bare.parquet")

    case, per_million = (
        f"LightGBM on {'the spectrum' if features else 'seven features'}",
        1e6 / count,
    )
    most = "< 15" if features else "< 1"
    output = {"output": folder / "b", "overwrite": True}
    ours = clock_seconds(lambda: impaqmd.predict(folder / "model", data, **output))
    yield f"{case}: trees", trees.num_trees(), "", ""
    yield f"{case}: a million events, with intervals, by the clock", ours * per_million, "s", most
    yield f"{case}: over bare pandas and LightGBM", ours / clock_seconds(bare), "x", "<= 1"
    words = ["predict", folder / "model", data, "-o", folder / "b", "--overwrite"]
    for label, more in (("", []), (", calibrated", ["--calibrate", "training"])):
        cost = command_cost(*words, *more)
        yield f"{case}: {count:,} events as a command{label}", cost.seconds, "s", ""
        yield f"{case}: the same, peak memory", cost.megabytes, "MB", "< 1000"


def _convolution() -> Row:
    """The gradient of the CNN's second layer, which is most of its work."""
    import jax

    from impaqmd.recon.learn.convolution import BATCH, convolve

    def direct(x: jax.Array, filters: jax.Array) -> jax.Array:
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, filters, (1, 1), "VALID", dimension_numbers=layout)

    random, seconds = np.random.default_rng(0), []
    filters = random.random((5, 5, 64, 64), np.float32)
    for layer, shape in ((direct, (BATCH, 26, 26, 64)), (convolve, (26, 26, BATCH, 64))):
        gradient = jax.jit(jax.grad(lambda x, w, layer=layer: (layer(x, w) ** 2).sum(), (0, 1)))
        x = random.random(shape, np.float32)
        seconds.append(cpu_seconds(lambda f=gradient, x=x: jax.block_until_ready(f(x, filters))))
    return "the CNN's convolution, speed over JAX's own", seconds[0] / seconds[1], "x", ">= 2"
