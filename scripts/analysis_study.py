"""`unfold` and `compare` against the truth, on generated events that stand in for data.

Usage: python scripts/analysis_study.py

The "data" are the runs of the closure study, through the example detector with its trigger. Each
run with other physics than the default is also made with another seed, and with the default.
The samples take about 6 minutes of one core, and are kept and reused. The rest takes a minute.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

import impaqmd
from impaqmd import style
from impaqmd.errors import FitError
from impaqmd.progress import progress
from impaqmd.recon.analysis.unfold import Unfolded
from impaqmd.sim.detector.observables import COLUMNS
from reconstruction_samples import CLOSURE_RUNS, Run, reconstruct, tables
from samples import ROOT, sample

DETECTOR = ROOT / "examples" / "detector.toml"
FIGURES = ROOT / "figures" / "analysis"
NAMES = [name for name in COLUMNS if name not in ("erat", "hits")]
"""`erat` has so long a tail that its true mean is not known to 5%."""
DRAWN = ["et_light", "z_bound", "erat_charged", "flow_vector"]
BINS = 8


def other_seed(run: Run, seed: int) -> pd.DataFrame:
    settings = run._asdict()
    settings["force"] = replace(impaqmd.FORCES[run.force], spread=settings.pop("spread"))
    path = sample(**settings, seed=seed, fragments=True, workers=1)
    return impaqmd.observe(path, acceptance=DETECTOR)


def score(unfolded: Unfolded, events: pd.DataFrame, end: float) -> Iterator[dict]:
    """Each curve beside the true mean of the same events, in even bins of b up to `end`."""
    events = events[
        (events.b < end) & (events.multiplicity >= unfolded.result.classifier.threshold)
    ]
    for k, part in events.groupby((events.b * BINS / end).astype(int)):
        for name, curve in unfolded.curves.items():
            mean, low, high = (
                np.interp(part.b, curve.b, x).mean() for x in (curve.mean, curve.low, curve.high)
            )
            true, noise = part[name].mean(), 1.96 * part[name].sem()
            side = high - mean if true > mean else mean - low
            yield {
                "column": name,
                "bin": k,
                "error": 100 * abs(mean / true - 1),
                "band": 50 * (high - low) / true,
                "inside": abs(true - mean) <= np.hypot(side, noise),
                "beyond_curve": (part.b > curve.b[-1] + 0.25).mean(),
            }


def summarise(points: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "points": len(points),
            "median_error": points.error.median(),
            "error_90": points.error.quantile(0.9),
            "within_5": 100 * (points.error < 5).mean(),
            "median_band": points.band.median(),
            "inside_band": 100 * points.inside.mean(),
            "beyond_curve": 100 * points.beyond_curve.mean(),
        }
    )


def study(run: Run, points: list[dict], verdicts: list[dict]) -> None:
    (_, whole), (_, events) = islice(tables(run, workers=1), 2)
    group, models = "default physics", {}
    if run.force != "stiff":
        group, default = "other physics", Run(*run[:4])
        models = {"same physics": other_seed(run, 8000), "default": other_seed(default, 8001)}
    for names in ("multiplicity",), ("multiplicity", "pt_total"):
        try:
            result = reconstruct(events, names)
        except FitError as error:
            print(f"{run}, on {names}: {error}")
            continue
        case = {"group": group, "run": str(run), "observables": len(names)}
        for response in [None, models["default"]] if models else [None]:
            unfolded = impaqmd.unfold(result, events, columns=NAMES, response=response)
            more = case | {"response": response is not None}
            points += [more | row for row in score(unfolded, events, whole.b.quantile(0.7))]
        if models:
            rows = impaqmd.compare(result, events, models, columns=NAMES).agreement()
            for label, part in rows.groupby("simulation"):
                differing = (part.verdict != "agrees").sum()
                worst = {"differing": differing, "largest_deviation": part.deviation.abs().max()}
                worst["least_p_value"] = part.p_value.min()
                verdicts.append(case | {"simulation": label} | worst)
        if run == CLOSURE_RUNS[-1] and len(names) == 1:
            drawn = {"the truth": events, "default physics": models["default"]}
            unfolded = impaqmd.unfold(result, events, columns=DRAWN, simulations=drawn)
            style.save(unfolded.plot(), FIGURES / "unfolded.png")
            compared = impaqmd.compare(result, events, models, columns="z_forward")
            style.save(compared.plot(), FIGURES / "compared.png")


def main() -> None:
    FIGURES.mkdir(parents=True, exist_ok=True)
    points, verdicts = [], []
    with progress("Studying", len(CLOSURE_RUNS), unit="runs") as advance:
        for run in CLOSURE_RUNS:
            study(run, points, verdicts)
            advance(1)
    table = pd.DataFrame(points)
    other = table[table.group == "other physics"]
    written = {
        "unfolding": table.groupby(["group", "response"]).apply(summarise),
        "unfolding_by_b": other.groupby(["response", "bin"]).apply(summarise),
        "unfolding_by_column": other.groupby(["response", "column"]).apply(summarise),
        "comparing": pd.DataFrame(verdicts).set_index(["simulation", "run"]).sort_index(),
    }
    for name, rows in written.items():
        rows.to_csv(FIGURES / f"{name}.csv", float_format="%.4g")
        print(rows.round(1).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
