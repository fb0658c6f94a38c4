"""The Glauber model beside plain NumPy, and the command that fits it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import impaqmd
import plain_glauber
from benchmarks import Row, command_cost, cpu_seconds
from impaqmd.recon.base.options import NuclearShapes
from impaqmd.recon.glauber.model.nuclei import System

LEAD = {"projectile": "208Pb", "target": "208Pb", "sqrt_s": 2760, "sigma_nn": 64}


def measure() -> list[Row]:
    def ours() -> pd.DataFrame:
        return impaqmd.glauber(**LEAD, events=40_000, seed=1, workers=1)

    events, system = ours(), System.of("208Pb", "208Pb", 4e9, NuclearShapes(sigma_nn=64))
    trials = events.attrs["impaqmd"]["geometry"]["trials"]
    b = system.b_limit * np.sqrt(np.linspace(0, 1, 1000))
    seconds = cpu_seconds(ours, 2)
    plain = cpu_seconds(lambda: plain_glauber.trials(system, b, 1), 2) / len(b) * trials
    sources = np.tile(0.8 * events.n_part + 0.2 * events.n_coll, 25)
    with tempfile.TemporaryDirectory() as folder:
        data, drawn = Path(folder, "n.parquet"), np.random.default_rng(1).gamma(1.6 * sources, 18)
        pd.DataFrame({"amplitude": drawn}).to_parquet(data)
        words = ["reconstruct", data, "--method", "glauber", "--threshold", 500, "--overwrite"]
        words += [x for key, value in LEAD.items() for x in ("--" + key.replace("_", "-"), value)]
        words += ["--percentiles", 5, 10, 20, 40, 60, 80, "-o", Path(folder, "result")]
        first, later = (command_cost(*words, NUMBA_CACHE_DIR=folder) for _ in range(2))
    return [
        ("Glauber model, Pb+Pb events a second on one core", len(events) / seconds, "/s", ""),
        ("the same, speed over plain NumPy", plain / seconds, "x", ">= 20"),
        ("--method glauber on a million events, first use", first.seconds, "s", "< 15"),
        ("the same, compiled", later.seconds, "s", "< 15"),
        ("the same, peak memory", later.megabytes, "MB", ""),
    ]
