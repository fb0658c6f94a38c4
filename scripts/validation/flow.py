"""Flow: the slope of <px/A> at midrapidity in Au+Au at b = 7 fm, beside the TMEP codes [MeV/c]."""

from dataclasses import replace

import pandas as pd

import impaqmd
from samples import PAPERS, sample
from validation import scaled

TMEP = {100: (51, 11), 400: (143, 19)}
"""Mean and spread of 18 codes: Xu et al., Phys. Rev. C 93, 044609."""
FORCE = replace(impaqmd.FORCES["jqmd"], alpha=-209.2, beta=156.4, gamma=1.35, c_s=36, rho0=0.16)
"""With the wide packets and the Pauli blocking of the usual QMD codes."""
INPUTS = {
    "TMEP, L = 2 fm^2": PAPERS | {"force": FORCE, "cross_section": 40},
    "TMEP, L = 1.08 fm^2": PAPERS | {"force": replace(FORCE, width=1.04), "cross_section": 40},
    "our defaults": {},
}


def measure(size: float) -> pd.DataFrame:
    rows = []
    for energy, (mean, spread) in TMEP.items():
        gold = {"projectile": "197Au", "target": "197Au", "energy": energy, "b": 7}
        for name, physics in INPUTS.items():
            physics = physics | {"time": 140}
            events = sample(**gold, **physics, events=scaled(1000, size), seed=5, fragments=True)
            slope, error = impaqmd.flow(events).px_slope
            row = {"energy": energy, "input": name, "slope": slope, "error": error}
            rows.append(row | {"tmep": mean, "tmep_spread": spread})
    return pd.DataFrame(rows)
