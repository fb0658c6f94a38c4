"""The default settings and Geant4's QMD against measured data (see scripts/measured-data).

The factor is exp <|ln(model / data)|>, and the bias exp <ln(model / data)>. For v2 they are the rms
and the mean of model - data. Geant4 has fewer events, and noise raises a factor, so `factor_few` is
ours from as few events as it has.
"""

import pandas as pd
from matplotlib.figure import Figure

from impaqmd import Model
from validation.measured import figure
from validation.measured.data import POINTS
from validation.measured.models import with_geant4, with_ours
from validation.measured.scoring import score


def measure(size: float) -> pd.DataFrame:
    """A row for each set. The single points, which `draw` needs, are in its `attrs`."""
    points = with_ours(with_geant4(POINTS), size, Model())
    rows = []
    for (name, role), part in points.groupby(["set", "role"], sort=False):
        events = part.drop_duplicates("run")[["events", "geant4_events"]].sum().astype(int)
        row = {"set": name, "role": role, "points": len(part), "events": events["events"]}
        row["factor"], row["bias"] = score(part["impaqmd"], part)
        if events["geant4_events"]:
            row["geant4_events"] = events["geant4_events"]
            row["geant4_factor"], row["geant4_bias"] = score(part["geant4"], part)
            row["factor_few"] = score(part["impaqmd_few"], part)[0]
        rows.append(row)
    table = pd.DataFrame(rows).astype({"geant4_events": "Int64"})
    table.attrs["points"] = points.to_dict("list")
    return table


def draw(table: pd.DataFrame) -> Figure:
    return figure.draw(pd.DataFrame(table.attrs["points"]))
