"""`compare` and `unfold` against the truth, on generated events that stand in for data.

Usage: python scripts/analysis_study.py [isospin] [reactions]

isospin: the projectile's residue in 58Ni+58Ni and 58Ni+64Ni, with 100,000 events of each.
reactions: 22 columns of three other reactions, each with a force of its own.

The models have the data's physics with another seed, or the force `stiff`. The samples take about
6 minutes of one core, and are kept and reused. The rest takes a minute.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import impaqmd
from impaqmd import style
from impaqmd.errors import FitError
from impaqmd.recon.analysis.unfold import Unfolded
from impaqmd.sim.detector.observables import COLUMNS
from samples import ROOT, sample

FIGURES = ROOT / "figures" / "analysis"
THRESHOLD = 3  # Of the multiplicity.
BINS = 8  # Of b, in which a curve is set against the truth.
RESIDUE = "y0 > 0 and Z >= 5 and resolved"
SELECTIONS = "residues > 0", "z_max >= 15", "n_imf >= 1", "z_bound > 20"
NICKEL = {
    "projectile": "58Ni",
    "energy": 52,
    "acceptance": "indra-fazia",
    "define": [
        f"nz=leading(N / Z, Z, {RESIDUE})",
        f"residues=count({RESIDUE})",
        "charge=histogram(Z, 0.5, 28.5, 28)",
    ],
    "workers": 1,
}
REACTIONS = (  # The nuclei, the energy, the force, its surface's spread and the cross-section.
    ("40Ar", "45Sc", 45, "sly4", 1.3, "reduced"),
    ("28Si", "58Ni", 95, "jqmd", 1.7, "reduced"),
    ("40Ca", "48Ti", 250, "siii", 1.4, "free"),
)
WEAK = {  # Columns that change little with b, compared with their scatter between events.
    "nz": "leading(N / Z, Z, y0 > 0 and resolved)",
    "nz_light": "mean(N / Z, resolved and Z < 3)",
    "pt_hydrogen": "mean(pt, Z == 1)",
    "n_carbon": "count(Z == 6)",
}
NAMES = [name for name in COLUMNS if name not in ("erat", "hits")] + list(WEAK)
"""`erat` has so long a tail that its true mean is not known to 5%."""


def write(name: str, table: pd.DataFrame) -> None:
    table.to_csv(FIGURES / f"{name}.csv", float_format="%.4g")
    print(name, table.round(4).to_string(), sep="\n", end="\n\n")


def isospin() -> None:
    def events(target: str, force: str, count: int, seed: int) -> pd.DataFrame:
        path = sample(**NICKEL, target=target, force=force, events=count, seed=seed)
        return impaqmd.read_events(path)

    data = {
        "58Ni": events("58Ni", "sly4", 100_000, 11),
        "64Ni": events("64Ni", "sly4", 100_000, 12),
    }
    options = {"observables": "multiplicity", "threshold": THRESHOLD}
    results = {
        target: impaqmd.reconstruct(table, **options, percentiles=[10, 20, 35, 50])
        for target, table in data.items()
    }
    models = {
        "sly4": events("64Ni", "sly4", 60_000, 13),
        "stiff": events("64Ni", "stiff", 60_000, 14),
    }
    result, truth = results["64Ni"], data["64Ni"]
    blind = truth.drop(columns="b")

    features = [name for name in NAMES if name not in WEAK] + ["residues"]
    trained = impaqmd.train(models["stiff"], model="lightgbm", features=features, seed=1)
    errors = {}
    for source, fitted, simulations, calibrate in [
        ("a simulation of other physics", result, {"stiff": models["stiff"]}, {}),
        ("a simulation of the same physics", result, {"sly4": models["sly4"]}, {}),
        ("a model trained on other physics", trained, {}, {"calibrate": result}),
        ("neither", result, {}, {}),
    ]:
        label = impaqmd.predict(fitted, blind, **calibrate)["class"]
        for select in SELECTIONS:
            true = truth.b[truth.eval(select) & (label >= 0)].groupby(label).mean()
            options = {"columns": "multiplicity", "select": select} | calibrate
            b = impaqmd.compare(fitted, blind, simulations, **options).b["multiplicity"]
            errors[select, source] = b.value - true
            errors[select, f"{source}, in standard errors"] = (b.value - true) / b.error
            if source == "neither":
                errors[select, "the whole class's b"] = result.table().b_mean - true
    write("selected_b", pd.DataFrame(errors).T.sort_index())

    columns = ["nz", "charge", "et_light", "z_bound", "multiplicity"]
    options = {"columns": columns, "select": "residues > 0"}
    compared = impaqmd.compare(result, blind, models, **options)
    by_model = impaqmd.compare(trained, blind, models, **options, calibrate=result)
    rankings = {"reconstruction": compared.ranking(), "trained on stiff": by_model.ranking()}
    write("selected_ranking", pd.concat(rankings).droplevel(1))
    compared.set_style(label={"z_bound": r"$Z_\mathrm{bound}$", "charge": "$Z$"})
    style.save(compared.plot("z_bound"), FIGURES / "compared.png")
    style.save(compared.plot("charge"), FIGURES / "charges.png")

    b, rows = np.array([4.0, 5, 6, 7]), {}
    for function in impaqmd.compare, impaqmd.unfold:
        poor, rich = (
            function(results[x], data[x].drop(columns="b"), columns="nz").means("nz", b)
            for x in data
        )
        difference = rich - poor
        rows |= {
            function.__name__: difference.value,
            f"its error ({function.__name__})": difference.error,
        }
    poor, rich = (x.nz[x.multiplicity >= THRESHOLD].groupby(x.b.round()) for x in data.values())
    rows |= {"true": rich.mean() - poor.mean(), "its error": np.hypot(rich.sem(), poor.sem())}
    write("isospin", pd.DataFrame(rows, pd.Index(b, name="b_fm")))


def score(unfolded: Unfolded, events: pd.DataFrame) -> Iterator[dict]:
    """Each curve beside the true mean of the same events, in even bins up to 70% centrality."""
    end = events.b.quantile(0.7)
    events = events[(events.b < end) & (events.multiplicity >= THRESHOLD)]
    for name, curve in unfolded.curves.items():
        for k, part in events.dropna(subset=name).groupby((events.b * BINS / end).astype(int)):
            mean, low, high = (
                np.interp(part.b, curve.b, x).mean() for x in (curve.mean, curve.low, curve.high)
            )
            true, noise = part[name].mean(), 1.96 * part[name].sem()
            side = high - mean if true > mean else mean - low
            if true:
                row = {"column": name, "bin": k, "error": 100 * abs(mean / true - 1)}
                row["band"] = 50 * (high - low) / true
                yield row | {"inside": abs(true - mean) <= np.hypot(side, noise)}


def summarise(points: pd.DataFrame) -> pd.Series:
    errors = {"median_error": points.error.median(), "error_90": points.error.quantile(0.9)}
    bands = {"median_band": points.band.median(), "inside_band": 100 * points.inside.mean()}
    return pd.Series({"points": len(points)} | errors | bands)


def observed(reaction: tuple, events: int, seed: int, **other: object) -> pd.DataFrame:
    projectile, target, energy, force, spread, cross_section = reaction
    physics = {
        "force": replace(impaqmd.FORCES[force], spread=spread),
        "cross_section": cross_section,
    }
    beam = {"projectile": projectile, "target": target, "energy": energy}
    path = sample(**beam, **other or physics, events=events, seed=seed, fragments=True, workers=1)
    return impaqmd.observe(path, acceptance="indra", define=WEAK)


def reactions() -> None:
    points, rankings = [], []
    for reaction in REACTIONS:
        events, name = observed(reaction, 20_000, 7999), "{}+{} {}".format(*reaction)
        models = {
            "right": observed(reaction, 10_000, 8000),
            "stiff": observed(reaction, 10_000, 8001, force="stiff"),
        }
        for observables in ["multiplicity"], ["multiplicity", "pt_total"]:
            try:
                result = impaqmd.reconstruct(events, observables=observables, threshold=THRESHOLD)
            except FitError as error:
                print(f"{name}, on {observables}: {error}")
                continue
            for response in None, models["stiff"]:
                unfolded = impaqmd.unfold(result, events, columns=NAMES, response=response)
                points += [{"response": response is not None} | x for x in score(unfolded, events)]
            ranking = impaqmd.compare(result, events, models, columns=NAMES).ranking()
            rankings.append(ranking.assign(reaction=name, observables=len(observables)))
            if reaction == REACTIONS[1] and len(observables) == 1:
                drawn = {"the truth": events, "another force": models["stiff"]}
                columns = ["et_light", "z_forward", "erat_charged", "pt_hydrogen"]
                unfolded = impaqmd.unfold(result, events, columns=columns, simulations=drawn)
                style.save(unfolded.plot(), FIGURES / "unfolded.png")
    table = pd.DataFrame(points)
    write("unfolding", table.groupby("response").apply(summarise))
    write("unfolding_by_b", table.groupby(["response", "bin"]).apply(summarise))
    write("unfolding_by_column", table.groupby(["response", "column"]).apply(summarise))
    write("comparing", pd.concat(rankings).set_index(["simulation", "reaction"]).sort_index())


if __name__ == "__main__":
    FIGURES.mkdir(parents=True, exist_ok=True)
    for study in isospin, reactions:
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
