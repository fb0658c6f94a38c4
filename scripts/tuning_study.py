"""How far `impaqmd tune` can be trusted, for docs/guides/tuning.md.

Usage: python scripts/tuning_study.py [coverage] [symmetry] [foreign] [hira=FOLDER]

`coverage` fits mock data of settings that are drawn from the prior, `symmetry` those of two
reactions, and `foreign` data of another force. `hira` fits measured spectra: FOLDER has them as
hira-48Ca64Ni-140.csv and hira-48Ca124Sn-140.csv, made as docs/guides/hira.md shows. Events and
designs are kept in `samples/`. All parts together take about 30 minutes on one core.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import impaqmd
from impaqmd import style
from impaqmd.command import RejectedFit
from impaqmd.tuning.design import Design
from impaqmd.tuning.options import TuneOptions
from samples import FOLDER, ROOT, sample

RICH = {"projectile": "48Ca", "target": "64Ni", "energy": 140}
POOR = {"projectile": "40Ca", "target": "58Ni", "energy": 140}
VARY = {"incompressibility": (200, 380), "medium_factor": (0.5, 1.5), "symmetry_slope": (20, 120)}
SHARED = {"force": "optical", "vary": VARY, "design": FOLDER / "design"}
COLUMNS = ["multiplicity", "et_light", "z_max", "n_imf", "n_dthe", "erat_charged", "sphericity"]
ISOSPIN = {
    "excess": "sum(Z - N, resolved)",
    "pt_excess": "sum((Z - N) * pt / A, resolved and Z < 3)",
    "fast_excess": "sum(Z - N, resolved and Z < 3 and ekin > 30 * A)",
    "fast_protons": "count(Z == 1 and A == 1 and ekin > 30)",
}
NEUTRONS = {
    "fast_protons": ISOSPIN["fast_protons"],
    "fast_neutrons": "count(Z == 0 and ekin > 30)",
    "fast_excess": "sum(N - Z, Z < 3 and ekin > 30 * A)",
    "slow_excess": "sum(N - Z, Z < 3 and ekin < 20 * A)",
    "pt_excess": "sum((N - Z) * pt / A, Z < 3)",
}
SYSTEMATIC, CORRELATION = 0.03, 0.5
MOCKS, EVENTS = 20, 15_000
HIRA = {"64Ni": 1528, "124Sn": 2037}  # The cross-sections [mb] for five hits or more.
FIGURES = ROOT / "figures" / "tuning"


def drawn_settings(count: int, seed: int) -> pd.DataFrame:
    """Truths from the prior, with the model's own constants among them."""
    ranges = Design(TuneOptions("result", "data", **SHARED), [RICH]).ranges
    low, high = np.transpose([*ranges.values()])
    draws = np.random.default_rng(seed).uniform(low, high, (count, len(ranges)))
    return pd.DataFrame(draws.round(4), columns=list(ranges))


def experiment(
    beam: dict[str, Any], seed: int, acceptance: str | None = "indra", **settings: Any
) -> tuple[Any, pd.DataFrame]:
    """Events without their b or its scale, and their classes above a threshold.

    The cross-section above that threshold is mismeasured by 2%.
    """
    path = sample(**beam, **{"force": "optical"} | settings, seed=seed, acceptance=acceptance)
    events = impaqmd.read_events(path).drop(columns="b")
    sigma = events.attrs["impaqmd"].pop("geometry")["sigma"] * (events.multiplicity >= 5).mean()
    sigma *= np.random.default_rng(seed).normal(1, 0.02)
    scale = {"threshold": 5, "sigma_above": sigma, "sigma_above_error": 0.02 * sigma}
    return impaqmd.reconstruct(events, observables="multiplicity", classes=4, **scale), events


def mismeasured(result: Any, events: pd.DataFrame, seed: int) -> list[str]:
    """Add a copy of each column with the systematic errors that the fit is told of; their names."""
    random, labels = np.random.default_rng([seed, 1]), impaqmd.predict(result, events)["class"]
    for name in COLUMNS:
        errors = np.sqrt(1 - CORRELATION) * random.normal(size=len(result.classes))
        errors += np.sqrt(CORRELATION) * random.normal()
        events[f"measured_{name}"] = events[name] * (1 + SYSTEMATIC * errors[labels])
    return [f"measured_{name}={name}" for name in COLUMNS]


def outcome(tuned: Any, truth: pd.Series) -> pd.DataFrame:
    table = tuned.table().assign(truth=truth, rank=(tuned.draws < truth).mean())
    whole = tuned.agreement.iloc[-1]
    return table.assign(usable=tuned.is_usable(), chi2_per_mean=whole.chi2 / whole.means)


def fitted(*inputs: Any, **options: Any) -> Any:
    """The result of `tune`, even if that refuses it."""
    try:
        return impaqmd.tune(*inputs, **SHARED | options)
    except RejectedFit as error:
        return error.result


def summarise(name: str, outcomes: list[pd.DataFrame]) -> None:
    rows = pd.concat(outcomes, keys=range(len(outcomes)), names=["mock"]).reset_index()
    kept = ["mock", "parameter", "truth", "mean", "std", "rank", "verdict", "usable"]
    rows[kept].to_csv(FIGURES / f"{name}.csv", index=False, float_format="%.4g")
    for level in (68, 95):
        rows[f"in_{level}"] = abs(rows["rank"] - 0.5) <= level / 200
    rows["relative_miss"] = (rows["mean"] / rows.truth - 1) ** 2
    rows["relative_std"] = rows["std"] / rows.truth
    shown = ["in_68", "in_95", "held_out_68", "held_out_95", "std", "relative_std", "relative_miss"]
    shown += ["width_over_prior", "usable", "chi2_per_mean"]
    means = rows.groupby("parameter", sort=False)[shown].mean()
    means.loc["the three"], means.loc["all"] = means.loc[list(VARY)].mean(), means.mean()
    print(name, means.assign(relative_miss=np.sqrt(means.relative_miss)).round(3).to_string())


def coverage() -> None:
    outcomes = []
    for k, truth in drawn_settings(MOCKS, 1).iterrows():
        result, events = experiment(RICH, 100 + k, events=EVENTS, **truth)
        columns, real = mismeasured(result, events, k), [f"measured_{x}=none" for x in COLUMNS]
        tuned = fitted(result, events, columns=columns, marks=real, systematic=SYSTEMATIC)
        outcomes.append(outcome(tuned, truth))
    summarise("coverage", outcomes)


def symmetry() -> None:
    """With the charged particles that INDRA sees, and with all particles, neutrons included."""
    cases = ("indra", ISOSPIN, [*ISOSPIN]), (None, NEUTRONS, ["fast_protons", "fast_neutrons"])
    for acceptance, define, ratios in cases:
        outcomes, columns = [], {"columns": [*COLUMNS, *define], "ratios": ratios}
        for k, truth in drawn_settings(5, 2).iterrows():
            settings = {"events": 30_000, "define": define, **truth}
            poor = experiment(POOR | {"energy": 56}, 200 + k, acceptance, **settings)
            rich = experiment(RICH | {"energy": 56}, 250 + k, acceptance, **settings)
            tuned = fitted(*poor, also=rich, systematic=SYSTEMATIC, **columns)
            outcomes.append(outcome(tuned, truth))
        summarise(f"symmetry_{acceptance or 'neutrons'}", outcomes)


def foreign() -> None:
    result, events = experiment(RICH, 300, events=EVENTS, force="iq2")
    print("iq2:", fitted(result, events, columns=COLUMNS, systematic=SYSTEMATIC).status)


def hira(folder: str) -> None:
    design = {"vary": {"incompressibility": (200, 380), "medium_factor": (0.3, 1.7)}, "points": 48}
    errors = {"systematic": 0.05, "correlation": 0.8}
    with style.panels(None, 4) as (figure, every):
        for (target, sigma), axes in zip(HIRA.items(), np.reshape(every, (2, 2)), strict=True):
            spectrum = pd.read_csv(Path(folder, f"hira-48Ca{target}-140.csv"))
            spectrum = spectrum.set_axis(["hits", "share"], axis=1)
            scale = {"threshold": 5, "sigma_above": sigma, "sigma_above_error": 0.04 * sigma}
            result = impaqmd.reconstruct(spectrum, energy=140, cuts=[14, 11, 8], **scale)
            beam = RICH | {"target": target, "acceptance": "microball", "events": 1200}
            tuned = fitted(result, spectrum, **beam, **design, **errors)
            print(tuned, tuned.table().round(2).to_string(), sep="\n")
            tuned.set_style(label={"medium_factor": "factor on the cross-section"})
            tuned.plot_means(ax=axes[0])
            tuned.plot("medium_factor", ax=axes[1])
    style.save(figure, FIGURES / "hira.png")


if __name__ == "__main__":
    FIGURES.mkdir(parents=True, exist_ok=True)
    for word in sys.argv[1:] or ["coverage", "symmetry", "foreign"]:
        part, *argument = word.split("=", 1)
        {x.__name__: x for x in (coverage, symmetry, foreign, hira)}[part](*argument)
