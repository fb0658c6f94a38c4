"""How often calibrated 68% intervals hold the true b, when the data have other physics.

For each reaction, a model of each of four choices of force and cross-section meets the events of
the other three, and is told their overall distribution of b. It takes about five minutes on one
core, and writes figures/learning/coverage.csv.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

import impaqmd
from learning.study import Study, events
from learning_samples import Samples
from samples import ROOT, sample

EVENTS, SET_CONSTANTS = 20_000, 4
"""The events of each sample, and how many of the reactions, from the first on, set constants."""
REACTIONS = [
    ("40Ca", "40Ca", 120, 7, "none", "stiff stiff/free skm*/free iq2"),
    ("58Ni", "40Ca", 250, 8, None, "stiff skm*/free iq2 sly4/fu3fp1"),
    ("36Ar", "27Al", 60, None, None, "stiff skm*/free iq3 siii"),
    ("16O", "64Zn", 150, 8, None, "stiff stiff/free iq1/free skm*"),
    ("36Ar", "27Al", 85, 6.5, "none", "stiff skm*/free iq2 sly4/fu3fp1"),
    ("32S", "32S", 350, None, None, "stiff stiff/free iq3 skm*"),
    ("40Ar", "45Sc", 100, 7.5, None, "stiff siii/free iq2 skm*"),
]
"""The beam, the end of a flat b [fm] (or else minimum bias), the decay, and the physics."""


def rows(study: Study, place: int) -> Iterator[dict[str, Any]]:
    projectile, target, energy, end, decay, choices = REACTIONS[place]
    run = {"projectile": projectile, "target": target, "energy": energy, "decay": decay}
    run |= {"events": EVENTS} | ({"b_range": (0, end), "b_weight": "flat"} if end else {})
    files = {}
    for k, physics in enumerate(choices.split()):
        force, _, cross_section = physics.partition("/")
        seed = 650 + 10 * place + k
        files[physics] = sample(**run, force=force, cross_section=cross_section or None, seed=seed)
    for training, test in permutations(files, 2):
        data = events(files[test])
        blind, prior = data.drop(columns="b"), "training"
        blind.attrs = {}  # Measured events do not state their physics.
        if not end:
            counts, edges = np.histogram(data.b, 40)
            prior = {"b_fm": np.r_[0, (edges[1:] + edges[:-1]) / 2], "density": np.r_[0, counts]}
        for name in ("best", "LightGBMb"):
            model = study.trained(name, files[training])
            if (data.b > model.b_range_[1]).mean() > 0.02:
                continue  # Its own nuclei are so much smaller that it has not seen such b.
            options = {"calibrate": prior, "percentiles": (20, 40, 60, 80), "unchecked": False}
            try:
                found = impaqmd.predict(model, blind, **options)
            except impaqmd.InputError:  # Physics that differs enough looks like a selection.
                options["unchecked"] = True
                found = impaqmd.predict(model, blind, **options)
            held = 100 * data.b.between(found.b_low, found.b_high)
            row = {
                "reaction": f"{projectile}+{target} at {energy}",
                "set_constants": place < SET_CONSTANTS,
                "model": name,
                "training": training,
                "test": test,
                "refused": options["unchecked"],
                "covered_68": held.mean(),
                "central_fifth": held[found["class"] == 0].mean(),
                "peripheral_fifth": held[found["class"] == 4].mean(),
            }
            if name == "best":
                row |= bands(impaqmd.classify(model, blind, **options).table(), data.b, found)
            yield row


def bands(classes: pd.DataFrame, b: pd.Series, found: pd.DataFrame) -> dict[str, float]:
    """How many of the classes' true means and widths lie in their 95% bands [%]."""
    true = b.groupby(found["class"]).agg(["mean", "std"]).loc[classes["class"]]
    inside = [true[x].between(classes[f"b_{x}_low"], classes[f"b_{x}_high"]) for x in true]
    half = (classes.b_mean_high - classes.b_mean_low).median() / 2
    return {"in_bands": 100 * np.mean(inside), "band_of_mean": half}


if __name__ == "__main__":
    study = Study(Samples(), epochs=0)
    table = pd.DataFrame(row for place in range(len(REACTIONS)) for row in rows(study, place))
    table.to_csv(ROOT / "figures" / "learning" / "coverage.csv", index=False, float_format="%.3g")
    print(table.groupby(["model", "reaction"], sort=False).covered_68.agg(["min", "max"]).round(1))
