"""Isospin: neutrons for each proton in fast light particles, from central Sn+Sn (b up to 3 fm).

It counts the nucleons of all particles with A <= 4 at 70 to 110 degrees in the centre of mass, by
their kinetic energy there [MeV/u]. The double ratio is that of 124Sn+124Sn over 112Sn+112Sn's.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.constants import MASS
from validation import scaled

CASES = [(50, 30), (50, 110), (120, None)]
"""The beam energy [MeV/u] and the symmetry slope [MeV]. None is the default's."""
EDGES = (10, 20, 30, 45, 65, 90)


def measure(size: float) -> pd.DataFrame:
    tables = []
    for energy, slope in CASES:
        model = impaqmd.Model(symmetry_slope=slope)
        light, heavy = (ratios(x, energy, model, scaled(4000, size)) for x in ("112Sn", "124Sn"))
        table = {"energy": energy, "slope": round(model.parameters.matter.symmetry_slope)}
        table |= {"low": EDGES[:-1], "high": EDGES[1:], "112Sn": light[0], "124Sn": heavy[0]}
        double = heavy[0] / light[0]
        table |= {"double_ratio": double, "error": double * np.hypot(light[1], heavy[1])}
        tables.append(pd.DataFrame(table))
    return pd.concat(tables)


def ratios(tin: str, energy: float, model: impaqmd.Model, events: int) -> np.ndarray:
    """n/p in each bin of energy, and in a second row its relative error."""
    generator = impaqmd.Generator(impaqmd.Beam.named(tin, tin, energy), model, seed=7)
    made = generator.fragments(range(events), 3 * np.sqrt(np.linspace(0, 1, events)))
    p = np.linalg.norm(made.momentum, axis=1)
    sideways = (made.a <= 4) & (np.abs(made.momentum[:, 2]) < np.cos(np.radians(70)) * p)
    kinetic, bins = np.hypot(MASS, p / made.a) - MASS, []
    for low, high in pairwise(EDGES):
        chosen = sideways & (low <= kinetic) & (kinetic < high)
        n, z = (made.a - made.z)[chosen], made.z[chosen]
        bins.append([n.sum() / z.sum(), np.linalg.norm(n / n.sum() - z / z.sum())])
    return np.transpose(bins)
