"""The tables of scripts/measured-data, whose README explains their columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from samples import ROOT

FOLDER = ROOT / "scripts" / "measured-data"
NO_LIMITS = {"x_lo": 0, "x_hi": 180, "e_lo": 0, "e_hi": np.inf}
"""What an empty cell stands for."""

POINTS = (
    pd.read_csv(FOLDER / "points.csv")
    .fillna(NO_LIMITS)
    .merge(pd.read_csv(FOLDER / "sets.csv"))
    .merge(pd.read_csv(FOLDER / "runs.csv"))
)
"""A row for each measured point, with the columns of its set and of its run."""


def with_more_sets(folder: Path) -> pd.DataFrame:
    """`POINTS`, and each other set that `folder` holds as one file with all its columns."""
    paths = [path for path in sorted(folder.glob("*.csv")) if path.stem not in set(POINTS["set"])]
    more = pd.concat(pd.read_csv(path).assign(set=path.stem) for path in paths).fillna(NO_LIMITS)
    reaction = more[["projectile", "target", "energy", "b_lo", "b_hi"]].to_numpy()
    more["run"] = [" ".join(map(str, row)) for row in reaction]
    more["observable"] = more["observable"].replace("dsdo", "angles")
    return pd.concat([POINTS, more], ignore_index=True)
