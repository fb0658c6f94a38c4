"""The gains as a figure and as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from impaqmd.labels import Labels
from impaqmd.recon.correct.correction import Correction
from impaqmd.style import colour, panels

CAPTION = (
    "Each observable was divided by the product of these gains before the fit, and the classes' "
    "borders refer to the corrected values. Error bars are those of a run's own events."
)


def draw_gains(correction: Correction, names: Sequence[str], label: Labels) -> Figure:
    """A panel for each column, with the gain of each observable, and the bad runs as crosses."""
    with panels(None, len(correction.factors)) as (figure, axes):
        for panel, factor in zip(axes, correction.factors, strict=True):
            for k, name in enumerate(names):
                look: dict[str, Any] = {"color": colour(k), "label": label(name)}
                if factor.discrete:
                    errors = np.where(factor.errors[k] < 0.1, factor.errors[k], np.nan)
                    panel.errorbar(factor.points, factor.gains[k], errors, fmt="o", lw=0.6, **look)
                else:
                    panel.plot(factor.points, factor.gains[k], **look)
            if factor.bad:
                runs, gains = np.array([(run.value, run.gain) for run in factor.bad]).T
                panel.plot(runs, gains.clip(0.5, 1.5), "kx", ms=5, label="bad, and left out")
            panel.xaxis.set_major_locator(MaxNLocator(5, integer=factor.discrete))
            panel.set(xlabel=label(factor.column), ylabel="gain")
            panel.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return figure


def gain_rows(correction: Correction, names: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each run, and for each point of a continuous column. A bad run has no gains."""
    labels = [f"{kind}_{name}" for name in names for kind in ("gain", "error")]
    rows = []
    for factor in correction.factors:
        numbers = np.stack([factor.gains.T, factor.errors.T], 2).reshape(-1, len(labels)).tolist()
        lines = [(x, row, "") for x, row in zip(factor.points.tolist(), numbers, strict=True)]
        lines += [(run.value, [""] * len(labels), run.reason) for run in factor.bad]
        for x, row, reason in sorted(lines):
            start = {"column": factor.column, "value": int(x) if x.is_integer() else x}
            rows.append(start | dict(zip(labels, row, strict=True)) | {"bad": reason})
    return rows
