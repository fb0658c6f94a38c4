"""M and pt against b in 112Sn+112Sn at 120 MeV/u, beside Geant4's QMD (see scripts/geant4-qmd)."""

import pandas as pd
from matplotlib.figure import Figure

import impaqmd
import peer
from impaqmd import style
from impaqmd.sim.studies.fluctuations_report import LABELS
from samples import FOLDER, TIN, sample
from validation import scaled

OURS = {
    "impaqmd, defaults": {},
    "impaqmd, jqmd and free": {"force": "jqmd", "cross_section": "free"},
}


def measure(size: float) -> pd.DataFrame:
    rows = []
    for b in range(1, 12, 2):
        tables = {
            name: pd.read_parquet(
                sample(**TIN, **physics, energy=120, b=b, events=scaled(400, size), seed=b)
            )
            for name, physics in OURS.items()
        }
        count = scaled(10, size)
        kept = FOLDER / f"geant4-b{b}-{count}.csv"
        if not kept.exists():
            peer.geant4(impaqmd.Beam.named(**TIN, energy=120), b, count, b)[0].to_csv(kept)
        for name, events in (tables | {"Geant4": pd.read_csv(kept)}).items():
            rows.append({"generator": name, "b": b, "events": len(events)})
            for column in LABELS:
                rows[-1] |= {column: events[column].mean(), f"{column}_error": events[column].sem()}
    return pd.DataFrame(rows)


def draw(table: pd.DataFrame) -> Figure:
    with style.styled(style.PAGE, 2.5) as figure:
        for axis, (column, label) in zip(figure.subplots(1, 2), LABELS.items(), strict=True):
            for k, (name, rows) in enumerate(table.groupby("generator", sort=False)):
                look = {"marker": style.MARKERS[k], "linestyle": "" if name == "Geant4" else "-"}
                axis.errorbar(rows["b"], rows[column], rows[f"{column}_error"], label=name, **look)
            axis.set(xlabel="$b$ [fm]", ylabel=f"mean {label}", ylim=0)
        axis.legend()
    return figure
