"""Table 2: flow, stopping and yields of each parameter set, for b up to 2 fm."""

from collections.abc import Iterator

import pandas as pd

import impaqmd
from learning.study import Study
from learning_samples import MST

QUANTITIES = ("v1_slope", "v2", "proton_yield", "vartl", "multiplicity")
PAPER = {
    "SM-F": (0.14, -0.0046, 44.98, 0.94, 87.60),
    "SM-I": (0.11, -0.0024, 43.97, 0.91, 86.35),
    "SM-I(MST)": (0.097, -0.0043, 36.95, 0.92, 81.84),
    "HM-F": (0.19, -0.0077, 50.07, 0.97, 90.51),
    "HM-I": (0.15, -0.0043, 49.14, 0.89, 89.24),
}
_COLUMNS = ["event", *(f"fragment_{name}" for name in ("a", "z", "px", "py", "pz"))]


def make(study: Study) -> Iterator[tuple]:
    rows = []
    for mode in study.tests:
        sample = study.samples.test(mode) if mode == MST else study.samples.training(mode)
        central = pd.read_parquet(sample, columns=_COLUMNS, filters=[("b", "<=", 2)])
        flow = impaqmd.flow(central)
        for name, paper in zip(QUANTITIES, PAPER[mode], strict=True):
            value, error = getattr(flow, name)
            rows.append(
                {"mode": mode, "quantity": name, "ours": value, "error": error, "paper": paper}
            )
    yield "table2", pd.DataFrame(rows)
