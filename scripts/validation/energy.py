"""Conservation in minimum-bias events: the change of H [MeV/u], and the balance that closes it."""

import numpy as np
import pandas as pd

import impaqmd
from validation import scaled

CASES = [
    *[("112Sn", "112Sn", e, f, 1000) for f in ("optical", "stiff") for e in (50, 120, 400)],
    *[(name, name, energy, "optical", 2000) for name in ("12C", "40Ca") for energy in (50, 400)],
    ("40Ca", "40Ca", 20, "optical", 1000),
    *[("197Au", "197Au", energy, "optical", 300) for energy in (50, 400)],
    *[
        ("112Sn", "112Sn", 120, f, 300)
        for f in ("iq1", "iq2", "iq3", "sly4", "skm*", "siii", "jqmd")
    ],
    *[("132Sn", "124Sn", energy, f, 200) for f in ("sm", "hm") for energy in (50, 270)],
]


def measure(size: float) -> pd.DataFrame:
    rows = []
    for projectile, target, energy, force, events in CASES:
        beam, count = impaqmd.Beam.named(projectile, target, energy), scaled(events, size)
        generator = impaqmd.Generator(beam, impaqmd.Model(force=force), seed=3)
        history = generator.history(range(count), times=[0, generator.model.time])
        drift = np.diff(history.energy)[:, 0] / generator.nucleons
        rows.append(
            {
                "system": f"{projectile}+{target}",
                "energy": energy,
                "force": force,
                "dt": generator.model.dt,
                "dt_growth": generator.model.dt_growth,
                "events": count,
                "mean": drift.mean(),
                "95th_percentile": np.quantile(np.abs(drift), 0.95),
                "99th_percentile": np.quantile(np.abs(drift), 0.99),
                "balance_percent": 100 * np.quantile(np.abs(history.energy_scale - 1), 0.99),
                "momentum": np.linalg.norm(history.p[:, -1].sum(axis=1), axis=1).max(),
            }
        )
    return pd.DataFrame(rows)
