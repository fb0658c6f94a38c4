"""The samples of "Bayesian reconstruction of impact parameter distributions from two observables
for intermediate energy heavy ion collisions". Run this file to make them ahead of the analysis.
"""

from pathlib import Path

from samples import PAPERS, TIN, TIN_DISC, sample

ENERGIES = (120, 50)
EVENTS, FIXED_EVENTS = 50_000, 3000
"""Of minimum bias, and at each b. Both are a twentieth of the paper's, so that some fits pass."""
FIXED_B = {"iq2": range(12), "sly4": (1, 3, 5, 7, 9, 10, 11)}
"""The values [fm] for each force. The second only shows how the kernel's shape depends on it."""


def minimum_bias(energy: int, events: int = EVENTS) -> Path:
    return sample(**TIN | TIN_DISC | PAPERS, energy=energy, events=events, seed=2024_000 + energy)


def fixed_b(energy: int, force: str, events: int = FIXED_EVENTS) -> list[Path]:
    run = TIN | PAPERS | {"force": force, "energy": energy, "events": events}
    return [sample(**run, b=b, seed=100 * energy + b) for b in FIXED_B[force]]


if __name__ == "__main__":
    for energy in ENERGIES:
        minimum_bias(energy)
    for energy in ENERGIES:
        for force in FIXED_B:
            fixed_b(energy, force)
