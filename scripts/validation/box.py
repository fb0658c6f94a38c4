"""The box cascade: collisions per fm/c of 1280 nucleons in a 20 fm cube, at an isotropic 40 mb."""

import itertools

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import impaqmd
from impaqmd.constants import MASS, MB
from impaqmd.sim.studies.probes import Cascade
from validation import fermi_momentum, isotropic, kinetic, scaled

NUCLEONS, SIDE, SIGMA = 1280, 20.0, 40.0
DENSITY = NUCLEONS / SIDE**3


def measure(size: float) -> pd.DataFrame:
    rng, rows = np.random.default_rng(2), []
    for blocking, temperature in itertools.product((None, "wigner", "averaged"), (0, 5)):
        for dt in (0.5, 1.0, 2.0):
            firsts = [run(rng, temperature, blocking, dt, dt) for _ in range(scaled(1000, size))]
            first = np.array([cascade.collisions[0] for cascade in firsts])
            whole = [run(rng, temperature, blocking, dt, 80) for _ in range(scaled(20, size))]
            rows.append(
                {
                    "temperature": temperature,
                    "blocking": blocking or "none",
                    "dt": dt,
                    "first_step": first.mean(),
                    "first_step_error": first.std() / len(first) ** 0.5,
                    "unblocked_exact": exact_rate(rng, momenta(rng, temperature, 400_000)),
                    "late": np.mean([c.collisions[round(40 / dt) :] for c in whole]),
                    "late_unblocked_exact": exact_rate(rng, np.concatenate([c.p for c in whole])),
                }
            )
    return pd.DataFrame(rows)


def run(
    rng: np.random.Generator, temperature: float, blocking: str | None, dt: float, time: float
) -> Cascade:
    """`blocking` names the scheme. Each has the packets of the forces that use it."""
    r, p = SIDE * rng.random((NUCLEONS, 3)), momenta(rng, temperature, NUCLEONS)
    steps = round(time / dt)
    settings = {"side": SIDE, "cross_section": SIGMA, "dt": dt, "blocking": bool(blocking)}
    settings["force"] = impaqmd.FORCES["stiff"]
    if blocking == "averaged":
        force = impaqmd.FORCES["optical"]
        settings |= {"force": force, "variance": force.variance(112)}
    return impaqmd.box_cascade(
        r, p, NUCLEONS // 2, steps=steps, seed=rng.integers(2**31), **settings
    )


def momenta(rng: np.random.Generator, temperature: float, count: int) -> np.ndarray:
    """Drawn from the Fermi-Dirac distribution at the box's density."""
    fermi, grid = fermi_momentum(DENSITY), np.linspace(0, 600, 1201)
    if temperature == 0:
        return isotropic(rng, fermi * rng.random(count) ** (1 / 3))

    def filled(level: float) -> np.ndarray:
        states = expit((level - kinetic(grid[:, None])) / temperature) * 3 * grid**2 / fermi**3
        return np.r_[0, np.cumsum((states[1:] + states[:-1]) / 2 * np.diff(grid))]

    level = brentq(lambda level: filled(level)[-1] - 1, 0, 60)
    return isotropic(rng, np.interp(rng.random(count), filled(level), grid))


def exact_rate(rng: np.random.Generator, p: np.ndarray) -> float:
    """N rho sigma <v> / 2, with Moller's velocity."""
    a, b = (p / (kinetic(p) + MASS)[:, None])[rng.integers(len(p), size=(2, 400_000))]
    moller = np.sqrt(((a - b) ** 2).sum(axis=1) - (np.cross(a, b) ** 2).sum(axis=1))
    return (NUCLEONS - 1) * DENSITY * SIGMA * MB * moller.mean() / 2
