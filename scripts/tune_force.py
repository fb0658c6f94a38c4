"""Fit the constants of the force `optical` to measured data, all together.

Usage: python scripts/tune_force.py DESIGN.csv [--points N]

It runs the generator with few events at each point of a design, and adds the results to DESIGN.csv,
so that it can be stopped and continued. A point takes about 10 CPU-seconds. It then prints the
constants at which an emulator of the design is nearest to the data, and the force that has them.
The fit also took sets that the project may not hold: see scripts/measured-data/README.md.
"""

import argparse
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from impaqmd import FORCES, Beam, Generator, Model
from impaqmd.tuning.emulator import Emulator, draw_design
from validation.measured.data import POINTS
from validation.measured.models import with_ours
from validation.measured.scoring import LEAST_V1, score

RANGES = {
    "incompressibility": (250, 315),
    "effective_mass": (0.73, 0.84),
    "width": (0.88, 0.94),
    "spread": (1.35, 1.85),
    "medium_floor": (0.25, 0.75),
    "medium_momentum": (420, 620),
    "breakup_momentum": (420, 620),
    "formation_density": (0.28, 0.48),
    "formation_radius": (2.6, 3.3),
    "formation_momentum": (155, 215),
    "coalescence_momentum": (150, 200),
    "cluster_radius": (2.9, 3.4),
    "spectator_heat": (1.7, 3.1),
    "fused_heat": (6.3, 8.5),
    "pairing": (16, 24),
    "hand_over": (2.45, 3.05),
}
LEAST = {"effective_mass": 0.8, "width": 0.9, "cluster_radius": 3.1}
"""Lower values need shorter time steps, or leave more energy for the balance to correct."""
WEIGHTS = {"protons_sandoval": 2.5, "hits_ca_ni_hira": 2.5}
"""These two sets pull against most others, and would otherwise be given up."""
SYMMETRY = {"symmetry_energy": 31, "symmetry_slope": 70, "mass_splitting": 0}
"""The sets hardly depend on these, so they have usual values."""
SHARE = 0.06
"""Of each run's full number of events, at one design point."""
XENON = {"fragments": (6.5, 1.5), "largest": (17, 8), "balance": (1, 0.03)}
"""What `central_xenon` should give, and the miss that costs as much as 10% in one set. The first
two are roughly INDRA's. The last keeps the fit from living on a leak of energy."""
V2_SCALE = 0.1
"""A difference in v2 that counts as a factor e does in another set."""
SMOOTHING = 0.04
"""Logarithms under this count as squares, so that the distance has no kinks."""
PRIOR = 0.02
"""The cost of a constant at the edge of its range, which settles those that the data leave free."""


def model_at(constants: pd.Series) -> Model:
    """The force `optical` with these constants."""
    settings = constants[constants.index.isin([field.name for field in fields(Model)])]
    force = replace(FORCES["optical"], **constants.drop(settings.index))
    return Model(force=force, **settings, **SYMMETRY)


def central_xenon(model: Model, seed: int) -> dict[str, float]:
    """The fragments of central Xe+Sn at 50 MeV/u, and the factor that balances its energy."""
    events = 48
    generator = Generator(Beam.named("129Xe", "119Sn", 50), model, seed)
    history = generator.history(range(events), 3 * np.sqrt(np.linspace(0, 1, events)))
    z, starts = history.fragments.z, history.fragments.offsets[:-1]
    return {
        "fragments": np.sum((z >= 3) & (z <= 20)) / events,
        "largest": np.maximum.reduceat(z, starts).mean(),
        "balance": history.energy_scale.mean(),
    }


def run_design(path: Path, points: pd.DataFrame, count: int) -> pd.DataFrame:
    """A row for each design point: its constants, `central_xenon`, and each measured point."""
    done = len(pd.read_csv(path)) if path.exists() else 0
    for k, constants in draw_design(RANGES, count, seed=1)[done:].iterrows():
        model = model_at(constants)
        values = with_ours(points, SHARE, model, seed=1000 + k)["impaqmd"]
        row = pd.concat([constants, pd.Series(central_xenon(model, 1000 + k)), values])
        row.to_frame().T.to_csv(path, mode="a", header=not path.exists(), index=False)
    return pd.read_csv(path)


class Fit:
    """The emulator of a design, and how far its values are from the data."""

    def __init__(self, results: pd.DataFrame, points: pd.DataFrame) -> None:
        self.points, design = points, results[list(RANGES)]
        self.xenon = Emulator(RANGES, design, results[list(XENON)])
        # Not their logarithms: many values are of a few counts, whose mean logarithm is too low.
        self.emulator = Emulator(RANGES, design, results[points.index.astype(str)])

    def values(self, constants: np.ndarray) -> np.ndarray:
        """The model's value of each measured point."""
        kind, data = self.points["observable"].to_numpy(), self.points["value"].to_numpy()
        least = np.select([kind == "v2", kind == "v1"], [-1, LEAST_V1], data / 20)
        return np.maximum(self.emulator.predict([constants])[0], least)

    def distance(self, constants: np.ndarray) -> float:
        """The sum over the sets of the logarithm of their factors, and the other costs."""
        model, data = self.values(constants), self.points["value"].to_numpy()
        is_v2 = self.points["observable"].to_numpy() == "v2"
        misses = np.where(is_v2, (model - data) / V2_SCALE, np.log(abs(model / data)))
        sets = pd.Series(np.hypot(misses, SMOOTHING)).groupby(self.points["set"].to_numpy()).mean()
        wanted, tolerance = np.transpose(list(XENON.values()))
        xenon = 0.1 * np.sum(((self.xenon.predict([constants])[0] - wanted) / tolerance) ** 2)
        low, high = np.transpose(list(RANGES.values()))
        edges = np.sum(((2 * constants - low - high) / (high - low)) ** 2)
        return (
            sets.mul(pd.Series(WEIGHTS).reindex(sets.index, fill_value=1)).sum()
            + xenon
            + PRIOR * edges
        )

    def best(self) -> pd.Series:
        """The constants with the least distance."""
        low, high = np.transpose(list(RANGES.values()))
        least = [LEAST.get(name, lowest) for name, (lowest, _) in RANGES.items()]
        start, bounds = np.full(len(low), 0.7), [(x, 1) for x in (least - low) / (high - low)]
        shares = minimize(lambda x: self.distance(low + x * (high - low)), start, bounds=bounds).x
        return pd.Series(low + shares * (high - low), list(RANGES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("design", type=Path)
    parser.add_argument("--points", type=int, default=96)
    options = parser.parse_args()
    points = POINTS[POINTS["role"] == "set on"]
    fit = Fit(run_design(options.design, points, options.points), points)
    best = fit.best()
    print(best.to_string(float_format="{:.3g}".format), model_at(best).parameters, sep="\n")
    for name, rows in points.assign(model=fit.values(best.to_numpy())).groupby("set"):
        print("{:28}{:7.3f}{:7.3f}".format(name, *score(rows["model"], rows)))


if __name__ == "__main__":
    main()
