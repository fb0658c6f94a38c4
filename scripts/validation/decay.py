"""The decay alone: mean yields of a nucleus at rest without spin, beside those of Geant4 11.4.1.

Geant4's are kept in figures/validation/decay_geant4.csv. They come from G4ExcitationHandler, with
the evaporation channels fEvaporation and the Fermi break-up bModelAN. Hotter sources have no peer.
"""

import time

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from impaqmd import style
from impaqmd.sim.clusters.decay.chain import decay_all
from samples import ROOT
from validation import scaled

GEANT4 = ROOT / "figures" / "validation" / "decay_geant4.csv"
PARTICLES = {"n": (0, 1), "p": (1, 1), "d": (1, 2), "t": (1, 3), "he3": (2, 3), "alpha": (2, 4)}
COMPARED = {"n": "neutrons", "p": "protons", "alpha": "alpha particles"}
SOURCES = ((48, 120), (75, 180))
"""Z and A, roughly, of a gold spectator at its peak of fragments and of a central Xe+Sn source."""
TINY = 0.1
"""Under this yield a ratio says little."""


def yields(z: int, a: int, excitation: float, count: int) -> dict[str, float]:
    """Means for each decay. An IMF has Z from 3 to 20 and under half of the mass."""
    started = time.process_time()
    products, parent, _ = decay_all(z, a, np.full(count, float(excitation)))
    row = {"cpu_us": 1e6 * (time.process_time() - started) / count}
    for name, (charge, mass) in PARTICLES.items():
        row[name] = ((products.z == charge) & (products.a == mass)).sum() / count
    row["imf"] = ((products.z >= 3) & (products.z <= 20) & (products.a < a / 2)).sum() / count
    row["fission"] = (np.bincount(parent, products.a > a / 5) > 1).mean() if a > 100 else 0.0
    row["z_3_up"] = (products.z >= 3).sum() / count
    row["z_max"] = pd.Series(products.z).groupby(parent).max().mean()
    return row


def measure(size: float) -> pd.DataFrame:
    decay_all(6, 12, 0.0)  # compile before timing
    peer = pd.read_csv(GEANT4).drop(columns="decays").set_index(["z", "a", "excitation", "role"])
    hot = [(z, a, e * a, "hot") for z, a in SOURCES for e in (2, 3, 3.5, *range(4, 11), 12, 15)]
    rows = []
    for case in [*peer.index, *hot]:
        theirs = peer.loc[case].add_suffix("_geant4").to_dict() if case in peer.index else {}
        ours = yields(*case[:3], scaled(10_000 if theirs else 2000, size))
        rows.append(dict(zip(peer.index.names, case, strict=True)) | ours | theirs)
    return pd.DataFrame(rows)


def draw(table: pd.DataFrame) -> Figure:
    table = table.assign(heat=table["excitation"] / table["a"])
    with style.styled(style.PAGE, 4.6) as figure:
        top, bottom = (
            part.subplots(1, n) for part, n in zip(figure.subfigures(2), (3, 2), strict=True)
        )
        for axis, (name, title) in zip(top, COMPARED.items(), strict=True):
            axis.axhspan(0.75, 1.25, color=style.GREY, alpha=0.15, linewidth=0)
            for (heat, role), rows in table[table[f"{name}_geant4"] > TINY].groupby(
                ["heat", "role"]
            ):
                colour, tuned = style.colour(int(heat) - 1), role == "tuned"
                look = {"color": colour, "markerfacecolor": "none" if tuned else colour}
                label = None if tuned else f"{heat:g} MeV/u"
                ratio = rows[name] / rows[f"{name}_geant4"]
                axis.plot(rows["a"], ratio, style.MARKERS[int(heat) - 1], label=label, **look)
            axis.set(xlabel="$A$", title=title, yscale="log", ylim=(0.4, 6.5))
            axis.set_yticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
            axis.set_yticks([], minor=True)
        top[0].set_ylabel("yield over Geant4's")
        top[0].legend(title="open: tuned on; full: held out", title_fontsize=7)
        labels = {"z_3_up": r"fragments with $Z \geq 3$", "z_max": "largest $Z$"}
        for axis, (name, label) in zip(bottom, labels.items(), strict=True):
            for (z, a), rows in table[table["role"] == "hot"].groupby(["z", "a"]):
                axis.plot(rows["heat"], rows[name], "o-", label=f"$Z$ = {z}, $A$ = {a}")
            axis.set(xlabel="excitation [MeV/u]", ylabel=f"mean {label}", ylim=0)
        axis.legend()
    return figure
