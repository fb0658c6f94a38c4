"""Convergence: the defaults against steps four times smaller, and a hand-over 1.5 times later."""

import itertools

import numpy as np
import pandas as pd

import impaqmd
from validation import scaled

CASES = [("112Sn", "optical", energy, 1000) for energy in (50, 120, 400)]
CASES += [("12C", "optical", 95, 20_000), ("40Ca", "optical", 120, 4000)]
CASES += [("112Sn", "stiff", 120, 1000), ("112Sn", "sm", 270, 1000)]
OBSERVABLES = ("multiplicity", "pt_total")


def measure(size: float) -> pd.DataFrame:
    rows = []
    for (name, force, energy, events), share in itertools.product(CASES, (0.2, 0.6)):
        b = round(share * impaqmd.Beam.named(name, name, energy).b_max, 1)
        case = {"projectile": name, "target": name, "force": force, "energy": energy, "b": b}
        settings = case | {"events": scaled(events, size), "seed": 41}
        stored, usual = impaqmd.Settings(**settings).stored(), impaqmd.simulate(**settings)
        changes = {"step": {"dt": stored["dt"] / 4}, "time": {"time": 1.5 * stored["time"]}}
        rows.append(case | {"dt": stored["dt"], "time": stored["time"]})
        rows[-1] |= {column: usual[column].mean() for column in OBSERVABLES}
        for change, options in changes.items():
            other = impaqmd.simulate(**settings | options)
            for column in OBSERVABLES:
                error = np.hypot(usual[column].sem(), other[column].sem())
                per_cent = 100 / other[column].mean()
                rows[-1][f"{column}_{change}"] = usual[column].mean() * per_cent - 100
                rows[-1][f"{column}_{change}_error"] = error * per_cent
    return pd.DataFrame(rows)
