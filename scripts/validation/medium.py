"""Momentum dependence and FU3FP1: 132Sn+124Sn at 270 MeV/u, with b flat up to 2 fm.

The paper's values are Table 2 of "Application of machine learning in the determination of impact
parameter in the 132Sn+124Sn system".
"""

import pandas as pd

import impaqmd
from learning.observables import PAPER, QUANTITIES
from samples import PAPERS, sample
from validation import scaled

MODES = {
    ("sm", "free"): "SM-F",
    ("sm", "fu3fp1"): "SM-I",
    ("sm", "fu3fp1-q"): "SM-I",
    ("hm", "free"): "HM-F",
    ("hm", "fu3fp1"): "HM-I",
}


def measure(size: float) -> pd.DataFrame:
    collision = {"projectile": "132Sn", "target": "124Sn", "energy": 270}
    collision |= {"b_range": (0, 2), "b_weight": "flat", "fragments": True, "seed": 6}
    rows = []
    for (force, cross_section), mode in MODES.items():
        physics = {"force": force, "cross_section": cross_section, "clusters": "iso-mst"}
        flow = impaqmd.flow(sample(**collision, **PAPERS | physics, events=scaled(1000, size)))
        for name, paper in zip(QUANTITIES, PAPER[mode], strict=True):
            value, error = getattr(flow, name)
            rows.append(physics | {"quantity": name, "ours": value, "error": error, "paper": paper})
    return pd.DataFrame(rows)
