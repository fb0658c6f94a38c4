"""Ground states: the bare transport of two nuclei at b = 40 fm, with nothing given back."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import fcluster, linkage

import impaqmd
from impaqmd import style
from impaqmd.constants import MASS
from samples import PAPERS
from validation import kinetic, scaled

CHARGE_RADII = {"40Ca": 3.478, "112Sn": 4.595, "132Sn": 4.709, "197Au": 5.437}
"""Angeli and Marinova, At. Data Nucl. Data Tables 99, 69 [fm]."""
PROTON_SIZE2 = 0.64
TIMES = range(0, 201, 10)
RADIUS_EVENTS = 100
LINK = 3.5


def measure(size: float) -> pd.DataFrame:
    cases = [(force, "112Sn") for force in impaqmd.FORCES]
    cases += [("optical", name) for name in CHARGE_RADII if name != "112Sn"]
    return pd.DataFrame([follow(force, name, size) for force, name in cases])


def follow(force: str, name: str, size: float) -> dict:
    beam, parameters = impaqmd.Beam.named(name, name, 120), impaqmd.FORCES[force]
    nuclide = beam.projectile
    events = scaled(100 if parameters.is_momentum_dependent else 400, size)
    generator = impaqmd.Generator(beam, impaqmd.Model(**PAPERS | {"force": force}), seed=40)
    history = generator.history(range(events), 40, TIMES)
    variance = parameters.variance(nuclide.a)

    # The projectile at the start, taken back to rest along its direction of flight.
    members = np.r_[: nuclide.z, 2 * nuclide.z : nuclide.z + nuclide.a]
    binding = []
    for r, p in zip(history.r[:20, 0, members], history.p[:20, 0, members], strict=True):
        flight = p.mean(axis=0)
        gamma = np.sqrt(1 + flight @ flight / MASS**2)
        p = p - flight
        p -= np.outer(p @ flight, flight) * (1 - 1 / gamma) / (flight @ flight)
        potential = impaqmd.mean_field(r, p, nuclide.z, parameters, variance).potential
        binding.append(-(potential + kinetic(p).sum()) / nuclide.a)

    states = history.r[:RADIUS_EVENTS, :, members]
    squares = [[bound_proton_square(r, nuclide.z) for r in event] for event in states]
    radius = np.sqrt(np.mean(squares, axis=0) + 3 * variance)

    fragments = history.fragments
    charged = np.add.reduceat(fragments.z > 0, fragments.offsets[:-1])
    lost = nuclide.a - np.sort(fragments.a)[-2 * events :].mean()
    return {
        "force": force,
        "nucleus": name,
        "binding": np.mean(binding),
        "binding_measured": nuclide.binding_energy / nuclide.a,
        "radius_measured": (CHARGE_RADII[name] ** 2 - PROTON_SIZE2) ** 0.5,
        "radius_start": radius[0],
        "radius_mean": radius.mean(),
        "radius_least": radius.min(),
        "radius_most": radius.max(),
        "multiplicity": charged.mean(),
        "multiplicity_error": charged.std() / events**0.5,
        "nucleons_lost": lost,
        "lifetime": history.times[-1] / lost if lost else np.inf,
        "d_1k": generator.distances(history)[:, 0].mean(),
    }


def bound_proton_square(r: np.ndarray, protons: int) -> float:
    """The mean square radius of the protons' centroids in the largest connected group."""
    groups = fcluster(linkage(r), LINK, "distance")
    bound = groups == np.bincount(groups).argmax()
    return ((r[:protons][bound[:protons]] - r[bound].mean(axis=0)) ** 2).sum(axis=1).mean()


def draw(table: pd.DataFrame) -> Figure:
    tin = table[table["nucleus"] == "112Sn"]
    with style.styled(style.PAGE, 2.3) as figure:
        left, right = figure.subplots(1, 2)
        left.bar(tin["force"], tin["multiplicity"] - 2, bottom=2, yerr=tin["multiplicity_error"])
        left.set_ylabel("$M$ at $b$ = 40 fm (ideal: 2)")
        spread = [tin["radius_mean"] - tin["radius_least"], tin["radius_most"] - tin["radius_mean"]]
        right.errorbar(tin["force"], tin["radius_mean"], spread, fmt="o", label="mean and range")
        measured = tin["radius_measured"].iloc[0]
        right.axhspan(0.95 * measured, 1.05 * measured, color="0.9", label="measured ± 5%")
        right.set_ylabel(r"proton radius of $^{112}$Sn [fm]")
        right.legend(loc="lower right")
        for axis in (left, right):
            axis.tick_params("x", rotation=45)
    return figure
