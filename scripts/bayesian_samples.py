"""The samples of "Bayesian reconstruction of impact parameter distributions from two observables
for intermediate energy heavy ion collisions". Run this file to make them ahead of the analysis.
"""

from pathlib import Path

from samples import PAPERS, TIN, TIN_DISC, sample

ENERGIES = (120, 50)
FIXED_B = range(12)
PARTS = 5


def minimum_bias(energy: int, events: int = 1_000_000, parts: int = PARTS) -> list[Path]:
    """The first `parts` fifths of a minimum-bias sample, as ranges of one run."""
    size, run = events // PARTS, TIN | TIN_DISC | PAPERS
    return [
        sample(**run, energy=energy, events=size, first_event=k * size, seed=2024_000 + energy)
        for k in range(parts)
    ]


def fixed_b(energy: int, b: int, events: int = 60_000) -> Path:
    """Events at one impact parameter [fm]."""
    return sample(**TIN | PAPERS, energy=energy, events=events, b=b, seed=100 * energy + b)


if __name__ == "__main__":
    for parts in (1, PARTS):
        for energy in ENERGIES:
            minimum_bias(energy, parts=parts)
    for energy in ENERGIES:
        for b in FIXED_B:
            fixed_b(energy, b)
