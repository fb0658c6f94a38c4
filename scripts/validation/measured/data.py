"""The tables of scripts/measured-data, whose README explains their columns."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from samples import ROOT

FOLDER = ROOT / "scripts" / "measured-data"
NO_LIMITS = {"x_lo": 0, "x_hi": 180, "e_lo": 0, "e_hi": np.inf}
"""What an empty cell stands for."""


def _read_points() -> pd.DataFrame:
    """Our sets, and the others in the folder IMPAQMD_MORE_SETS, each one file with all columns."""
    points = pd.read_csv(FOLDER / "points.csv").fillna(NO_LIMITS)
    points = points.merge(pd.read_csv(FOLDER / "sets.csv")).merge(pd.read_csv(FOLDER / "runs.csv"))
    if not (folder := os.environ.get("IMPAQMD_MORE_SETS")):
        return points
    paths = [x for x in sorted(Path(folder).glob("*.csv")) if x.stem not in set(points["set"])]
    more = pd.concat(pd.read_csv(path).assign(set=path.stem) for path in paths).fillna(NO_LIMITS)
    reaction = more[["projectile", "target", "energy", "b_lo", "b_hi"]].to_numpy()
    more["run"] = [" ".join(map(str, row)) for row in reaction]
    more["observable"] = more["observable"].replace("dsdo", "angles")
    more["role"] = np.where(more["observable"] == "v2", "held out", "set on")
    return pd.concat([points, more], ignore_index=True)


POINTS = _read_points()
"""A row for each measured point, with the columns of its set and of its run."""
