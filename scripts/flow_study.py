"""Does the event plane give the true plane's flow? The table of docs/guides/flow.md.

Usage: python scripts/flow_study.py

The collisions are mid-peripheral. No constant of the analysis was set on these samples.
"""

from typing import Any

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.sim.detector.apparatus import Apparatus, observe_batch
from impaqmd.sim.particle_files.read import open_particles
from samples import ROOT, sample

HOLES = {
    "name": "holes",
    "arrays": [
        {"theta": [2, 25], "phi": [30, 360], "efficiency": 0.9},
        {"theta": [25, 150], "phi": [-130, 170], "efficiency": 0.8},
    ],
}
"""A detector that lacks 30 degrees of azimuth in front, and 60 on the other side behind."""
PLANES = {
    "event": None,
    "heaviest fragment": "psi=leading(phi, Z, y0 > 0)",
    "weights of Z": "psi=atan2(sum(Z * sign(y0) * sin(phi)), sum(Z * sign(y0) * cos(phi)))",
}
CASES: list[tuple[str, str, float, str, tuple[float, float], int, Any, list[str]]] = [
    ("58Ni", "64Ni", 52, "skm*", (5, 7.5), 15_000, "indra-fazia", list(PLANES)),
    ("129Xe", "119Sn", 39, "sly4", (5, 9), 5000, "indra", ["event"]),
    ("58Ni", "208Pb", 300, "jqmd", (3, 7), 5000, HOLES, ["event"]),
    ("197Au", "197Au", 400, "siii", (4, 9), 4000, HOLES, ["event"]),
    ("112Sn", "112Sn", 400, "stiff", (3, 7), 8000, "microball", ["event"]),
]
"""Projectile, target, energy, force, range of b, events, detector and planes."""


def shuffled(events: Any, detector: Any) -> pd.DataFrame:
    """What the detector saw, as a measured table in which particles have swapped their azimuths.

    Each takes that of another at about its polar angle, so that the detector's holes remain.
    """
    source, parts = open_particles(events), []
    assert source.beam is not None
    apparatus = Apparatus(source.beam, impaqmd.Detector.load(detector), seed=1)
    for batch in source.batches():
        seen = observe_batch(batch, apparatus, ours=())
        lab = seen.particles.boosted(source.beam.cm_rapidity)
        px, py, pz = lab.momentum.T
        columns = {
            "event": batch.numbers[lab.event],
            "Z": lab.z,
            "A": lab.a,
            "ekin": lab.energy - lab.mass,
        }
        angles = {"theta (rad)": np.arctan2(np.hypot(px, py), pz), "phi (rad)": np.arctan2(py, px)}
        parts.append(pd.DataFrame(columns | angles))
    table = pd.concat(parts, ignore_index=True)
    rings = table["phi (rad)"].groupby(np.degrees(table["theta (rad)"]) // 1)
    return table.assign(**{"phi (rad)": rings.transform(np.random.default_rng(1).permutation)})


def pulls(flow: Any, kind: str) -> dict[str, float]:
    """The root mean square over all bins of a column's distance from the truth, over its error."""
    bins, rms = pd.concat([flow.rapidity, flow.pt]), {}
    for n in (1, 2):
        right = 0 if kind else bins[f"v{n}_true"] * np.sign(flow.table().resolution_1_true[0]) ** n
        pull = (bins[f"v{n}{kind}"] - right) / bins[f"v{n}{kind}_error"]
        rms[f"v{n}{kind}_pull"] = (pull**2).mean() ** 0.5
    return rms


def v1_ratio(flow: Any) -> float:
    """The factor from the true plane's v1 to the measured one, fitted to all bins in y0."""
    bins = flow.rapidity
    return abs(np.average(bins.v1 / bins.v1_true, weights=bins.particles * bins.v1_true**2))


def main() -> None:
    rows = []
    for projectile, target, energy, force, b_range, count, detector, planes in CASES:
        run = {"projectile": projectile, "target": target, "energy": energy}
        made = {"force": force, "b_range": b_range, "events": count, "seed": 17}
        events = sample(**run, **made, fragments=True, workers=1)
        null = impaqmd.flow(shuffled(events, detector), **run, frame="lab", unit="MeV")
        for plane in planes:
            about = {"define": PLANES[plane], "plane": "psi" if PLANES[plane] else "event"}
            flow = impaqmd.flow(events, acceptance=detector, **about)
            row = run | {"force": force, "detector": impaqmd.Detector.load(detector).name}
            names = ["events", "resolution_1", "resolution_1_error", "resolution_1_true"]
            names += [f"{x}{y}" for x in ("v1_slope", "v2") for y in ("", "_error", "_true")]
            row |= {"plane": plane, **flow.table()[names].iloc[0], "v1_ratio": v1_ratio(flow)}
            row |= pulls(flow, "") | pulls(flow, "_shuffled") | pulls(null, "_raw")
            rows.append(row | {"resolved_when_shuffled": null.planes.resolved.any()})
    table = pd.DataFrame(rows)
    table.to_csv(ROOT / "figures" / "flow.csv", index=False, float_format="%.3g")
    print(table.T.to_string())


if __name__ == "__main__":
    main()
