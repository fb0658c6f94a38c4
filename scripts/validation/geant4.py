"""Remake the values of Geant4 that the checks `measured` and `decay` keep in figures/validation.

Usage: PYTHONPATH=scripts python -m validation.geant4 {measured,decay}

This builds Geant4 on first use, which needs Linux, micromamba and g++: see scripts/geant4-qmd.
"""

import argparse

import pandas as pd

import peer
from validation import decay
from validation.measured.models import store_geant4


def decay_yields(z: int, a: int, excitation: float, count: int) -> dict[str, float]:
    """Means for each of Geant4's decays, defined as in `decay.yields`."""
    f = peer.decays(z, a, excitation, count).fragments
    found = {
        name: (f.z == charge) & (f.a == mass) for name, (charge, mass) in decay.PARTICLES.items()
    }
    found["imf"] = f.z.between(3, 20) & (f.a < a / 2)
    found["fission"] = ((f.a > a / 5).groupby(f.event).sum() > 1) & (a > 100)
    return {name: chosen.sum() / count for name, chosen in found.items()}


def store_decays() -> None:
    """Run the cases that the stored table lists, and replace its yields."""
    cases = pd.read_csv(decay.GEANT4)[["z", "a", "excitation", "role", "decays"]]
    rows = [decay_yields(c.z, c.a, c.excitation, c.decays) for c in cases.itertuples()]
    cases.join(pd.DataFrame(rows)).to_csv(decay.GEANT4, index=False, float_format="%.5g")


if __name__ == "__main__":
    jobs = {"measured": store_geant4, "decay": store_decays}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=jobs)
    jobs[parser.parse_args().check]()
