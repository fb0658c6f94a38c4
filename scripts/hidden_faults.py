"""Faults of a detector that can leave a smooth spectrum: which are refused, and what the rest do.

Usage: python scripts/hidden_faults.py

Each is put into generated events, which are then given as a plain, shuffled table. It takes about
a minute, once the samples of reconstruction_samples.py exist.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import impaqmd
from impaqmd.errors import FitError, InputError
from impaqmd.progress import progress
from reconstruction_samples import CLOSURE_RUNS, FIGURES, Run, tables

RUNS = CLOSURE_RUNS[2::4]
PERCENTILES = [10, 30, 50, 70]


def faults(events: pd.DataFrame) -> Iterator[tuple[str, float, pd.DataFrame]]:
    """The name and the size of each fault, and the events that it leaves, with an observable x."""
    random = np.random.default_rng(0)
    chance, b, count = random.random(len(events)), events.b, events.multiplicity
    yield "none", 0, events.assign(x=count)
    for factor in 1.2, 1.5, 2:
        kept = (count > count.median()) | (chance < 1 / factor)
        yield "prescale", factor, events.assign(x=count)[kept]
    for ratio in 1.1, 1.25, 1.5, 2:
        yield (
            "two gains",
            ratio,
            events.assign(x=events.pt_total * np.where(chance < 0.5, ratio, 1)),
        )
    for loss in 0.15, 0.3, 0.45:  # As through a beam hole: this share is lost at b = 0.
        kept = 1 - loss * np.exp(-((b / b.quantile(0.15)) ** 2))
        yield "turning back", loss, events.assign(x=events.pt_total * kept)
    for share in 0.05, 0.1, 0.2, 0.3:
        piled = chance < share
        x = count + piled * random.permutation(count)
        yield "pile-up", share, events.assign(x=x, b=b.mask(piled))


def measure(run: Run) -> Iterator[dict]:
    """A row for each fault: its worst class, against the true b of the single collisions."""
    events = next(tables(run))[1]
    known = {"projectile": run.projectile, "target": run.target, "energy": run.energy}
    known |= {"sigma": events.attrs["impaqmd"]["geometry"]["sigma"], "complete": True}
    for name, size, table in faults(events):
        row, x = {"run": str(run), "fault": name, "size": size}, table.x.to_numpy()
        try:
            result = impaqmd.reconstruct({"multiplicity": x}, percentiles=PERCENTILES, **known)
        except (FitError, InputError) as error:
            yield row | {"refused": True, "cause": str(error)}
            continue
        true = table.b.groupby(result.usable_classifier().label(x[:, None])).mean().loc[0:]
        found = result.table()
        held = true.between(found.b_mean_low, found.b_mean_high).all()
        error = (found.b_mean - true).abs().max()
        yield row | {"refused": False, "held": held, "error": error, "pile_up": result.pile_up}


def main() -> None:
    rows = []
    with progress("Faults", len(RUNS), unit="runs") as advance:
        for run in RUNS:
            rows += measure(run)
            advance(1)
    table = pd.DataFrame(rows)
    summary = table.groupby(["fault", "size"], sort=False).agg(
        spectra=("run", "size"),
        refused=("refused", "sum"),
        held=("held", lambda held: held.eq(True).sum()),
        median_error=("error", "median"),
        worst_error=("error", "max"),
    )
    summary.to_csv(FIGURES / "hidden_faults.csv", float_format="%.2f")
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main()
