"""The default method against true b, on systems that did not set the blur.

Usage: python scripts/closure_study.py

The samples take about 3 minutes of one core, and are kept and reused. The fits take 2 minutes.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from impaqmd import style
from impaqmd.errors import FitError, InputError
from impaqmd.progress import progress
from impaqmd.recon.kernel.blur import measured_blur
from reconstruction_samples import (
    ALONE,
    CLOSURE_RUNS,
    FIGURES,
    HITS,
    PAIRS,
    TRIPLES,
    Run,
    reconstruct,
    tables,
    traits_of,
    with_blur,
)

UNTOLD = {"no_nuclei": {"symmetry": None}, "no_energy": {"symmetry": None, "energy": None}}
"""The blur and the core of a user who leaves these out."""


def measure(run: Run) -> Iterator[dict]:
    """A row for each class of a run, with and without a detector, on 1 to 3 observables."""
    for detector, events in tables(run):
        for names in HITS if detector == "microball" else (*ALONE, *PAIRS, *TRIPLES):
            case = run.row() | {"detector": detector, "observables": " ".join(names)}
            try:
                result = reconstruct(events, names)
            except (FitError, InputError) as error:
                yield case | {"status": str(error)}
                continue
            table = result.table().filter(regex="^(class|b_mean|b_std|true)")
            table[["unblurred_b_mean", "unblurred_b_std"]] = with_blur(result, 0)
            for name, unknown in UNTOLD.items():
                blur = measured_blur(traits_of(result, run)._replace(**unknown))
                table[f"{name}_b_mean"] = with_blur(result, blur.value, blur.cores[0])[:, 0]
            case |= {"status": result.status, "left_out": len(names) - len(result.observables)}
            each = result.predict(events).assign(b=events.b.to_numpy()).dropna()
            case["interval_holds"] = each.b.between(each.b_low, each.b_high).mean()
            table["events_b_mean"] = each.groupby("class").b_mean.mean()
            yield from (case | row for row in table.to_dict("records"))


def summarise(classes: pd.DataFrame) -> dict[str, float]:
    """The figures that docs/methods/reconstruction.md quotes."""
    fits = classes.groupby(["run", "detector", "observables"]).status.first()
    found = classes[classes.status == "converged"]
    row = {"fits": len(fits), "converged": (fits == "converged").sum()}
    row["with_one_left_out"] = (found[found["class"] == 0].left_out > 0).sum()
    errors = {
        "mean_error": found.b_mean - found.true_b_mean,
        "width_error": found.b_std / found.true_b_std - 1,
        "unblurred_width_error": found.unblurred_b_std / found.true_b_std - 1,
    }
    errors |= {f"{x}_mean_error": found[f"{x}_b_mean"] - found.true_b_mean for x in UNTOLD}
    errors["events_mean_error"] = found.events_b_mean - found.b_mean
    for share in 0.05, 0.5, 0.95:
        row[f"interval_holds_{share:.0%}"] = found.interval_holds.quantile(share)
    errors["central_mean_error"] = errors["mean_error"][found["class"] == 0]
    for name, error in errors.items():
        row |= {f"{name}_median": error.abs().median(), f"{name}_95": error.abs().quantile(0.95)}
    central = found[found["class"] == 0]
    row["central_bias"] = errors["central_mean_error"].mean()
    row["central_covered"] = central.eval("b_mean_low <= true_b_mean <= b_mean_high").mean()
    row["central_half_band"] = ((central.b_mean_high - central.b_mean_low) / 2).median()
    for name in ("b_mean", "b_std"):
        low, high = found[f"{name}_low"], found[f"{name}_high"]
        row[f"{name}_covered"] = found[f"true_{name}"].between(low, high).mean()
        row[f"{name}_half_band"] = ((high - low) / 2).median()
    return row


def draw(classes: pd.DataFrame) -> Figure:
    found = classes[classes.status == "converged"]
    with style.styled(style.PAGE, 2.4) as figure:
        widths, means, pulls = figure.subplots(1, 3)
        for prefix, label in (("", "default"), ("unblurred_", "no blur")):
            error = 100 * (found[f"{prefix}b_std"] / found.true_b_std - 1)
            widths.hist(error.clip(-60, 60), np.arange(-60, 61, 4), histtype="step", label=label)
        widths.set(xlabel="error in the width [%]", ylabel="classes")
        widths.legend()
        for marker, (detector, rows) in zip("so^", found.groupby("detector"), strict=True):
            error = rows.b_mean - rows.true_b_mean
            means.plot(rows.true_b_mean, error, marker, ms=1.8, alpha=0.6, label=detector)
        means.set(xlabel="true mean $b$ [fm]", ylabel="error in the mean [fm]")
        means.legend(title="detector", title_fontsize=7)
        for name, label in (("b_mean", "mean"), ("b_std", "width")):
            off = found[f"true_{name}"] - found[name]
            side = (found[f"{name}_high"].where(off > 0, found[f"{name}_low"]) - found[name]).abs()
            pulls.hist(
                (off / side).clip(-2, 2), np.linspace(-2, 2, 25), histtype="step", label=label
            )
        pulls.axvspan(-1, 1, color=style.GREY, alpha=0.12, linewidth=0)
        pulls.set(xlabel="(truth - result) / band", ylabel="classes")
        pulls.legend()
    return figure


def main() -> None:
    rows = []
    with progress("Closure", len(CLOSURE_RUNS), unit="runs") as advance:
        for run in CLOSURE_RUNS:
            rows += measure(run)
            advance(1)
    classes = pd.DataFrame(rows)
    counts = classes.observables.str.split().str.len()
    groups = {"all": classes}
    groups |= {f"{count} observable(s)": part for count, part in classes.groupby(counts)}
    groups |= {f"detector: {name}": part for name, part in classes.groupby("detector")}
    slow = classes.energy < 70
    groups |= {"below 70 MeV/u": classes[slow], "above 70 MeV/u": classes[~slow]}
    groups |= {f"below, decay {name}": part for name, part in classes[slow].groupby("decay")}
    summary = pd.DataFrame({name: summarise(part) for name, part in groups.items()})
    FIGURES.mkdir(parents=True, exist_ok=True)
    classes.to_csv(FIGURES / "closure.csv", index=False, float_format="%.4g")
    summary.to_csv(FIGURES / "closure_summary.csv", float_format="%.3g")
    style.save(draw(classes), FIGURES / "closure.png")
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
