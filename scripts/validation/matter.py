"""Saturation: the kernels' energy of uniform matter in a box, beside the force's own formula."""

import numpy as np
import pandas as pd

import impaqmd
from validation import fermi_momentum, isotropic, kinetic, scaled

NUCLEONS = 480
DENSITIES = np.linspace(0.07, 0.21, 15)
VARIANCE = 1.5
"""Small enough that packets do not reach across half of the densest box."""


def measure(size: float) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    draws = [
        (rng.random((NUCLEONS, 3)), isotropic(rng, rng.random(NUCLEONS) ** (1 / 3)))
        for _ in range(scaled(60, size))
    ]
    spheres = np.concatenate([p for _, p in draws])
    rows = []
    for name, force in impaqmd.FORCES.items():
        kernel, formula = [], force.energy_per_nucleon(DENSITIES)
        for density in DENSITIES:
            side, fermi = (NUCLEONS / density) ** (1 / 3), fermi_momentum(density)
            motion = kinetic(fermi * spheres).mean()
            potentials = [
                impaqmd.matter_potential(side * r, fermi * p, side, force, VARIANCE)
                for r, p in draws
            ]
            kernel.append(motion + np.mean(potentials) / NUCLEONS)
        row = {"force": name}
        for source, energies in (("kernel", kernel), ("formula", formula)):
            keys = (f"density_{source}", f"energy_{source}", f"k_{source}")
            row |= dict(zip(keys, saturation(energies), strict=True))
        rows.append(row)
    return pd.DataFrame(rows)


def saturation(energies: list[float]) -> tuple[float, float, float]:
    """The density, E/A and incompressibility at the minimum."""
    curve = np.polynomial.Polynomial.fit(DENSITIES, energies, 4)
    grid = np.linspace(DENSITIES[0], DENSITIES[-1], 1401)
    density = grid[curve(grid).argmin()]
    return density, curve(density), 9 * density**2 * curve.deriv(2)(density)
