"""The stored correction: how it is applied, as the exported C++ header does too, and shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.random import Generator

from impaqmd.labels import Labels
from impaqmd.recon.base.arrays import Array
from impaqmd.report import Plot, Printable, Section

GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: the increment of SplitMix64.
_MOST_LISTED = 20  # Bad runs in a summary.
_CAPTION = (
    "Each observable was divided by the product of these gains before the fit, and the classes' "
    "borders refer to the corrected values. Error bars are those of a run's own events."
)


@dataclass(frozen=True)
class BadRun:
    """A value of a discrete column whose events are left out."""

    value: float
    events: int
    gain: float  # Of the first observable.
    reason: str


@dataclass(frozen=True, eq=False)
class Factor:
    """How the gain of each observable depends on one column."""

    column: str
    discrete: bool
    points: Array
    """Rising values of the column. A discrete one must equal one of them, and a continuous one lie
    between the first and the last."""
    gains: Array  # Shape (observables, points). A continuous column's are interpolated linearly.
    errors: Array  # Their standard errors, from each point's own events, and at most 1.
    bad: Sequence[BadRun] = ()  # These are not among the `points`.

    def at(self, column: Array) -> Array:
        """The gains of shape (observables, events), with NaN where they are not known."""
        if not self.discrete:
            return np.array([np.interp(column, self.points, x, np.nan, np.nan) for x in self.gains])
        place = np.searchsorted(self.points[:-1], column)
        return np.where(self.points[place] == column, self.gains[:, place], np.nan)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Correction(Printable):
    """Each observable is divided by its gain, which is the product of the `factors`."""

    factors: Sequence[Factor]
    steps: Sequence[float]
    """The spacing of each observable's values: 1 for a count, and 0 if it is continuous."""
    dithered: bool
    """Whether a count is spread over its step by `uniforms`. If not, its middle is taken."""

    @property
    def columns(self) -> list[str]:
        return [factor.column for factor in self.factors]

    def gains(self, conditions: Array) -> Array:
        """Of shape (events, observables), for `conditions` of shape (events, columns)."""
        return reduce(np.multiply, map(Factor.at, self.factors, conditions.T)).T

    def apply(self, values: Array, conditions: Array, random: Generator | None = None) -> Array:
        """The corrected values, of shape (events, observables). An unknown run gets NaN.

        A count stays one: it is spread over its step, divided, and rounded. For a fit, counts
        that are not `dithered` are spread at `random`.
        """
        if self.dithered:
            u = uniforms(values, conditions)
        else:
            u = random.random(values.shape) if random else np.full(values.shape, 0.5)
        gains, corrected = self.gains(conditions), np.empty(values.shape)
        for k, step in enumerate(self.steps):
            x, gain = values[:, k].astype(float), gains[:, k]
            scaled = (x / step + u[:, k] - 0.5) / gain if step else x / gain
            corrected[:, k] = step * np.floor(scaled + 0.5) if step else scaled
        return corrected

    def summary(self) -> list[Section]:
        table = [["column", "kind", "values", "gain of the first observable"]]
        for factor in self.factors:
            kind = f"{len(factor.points)} good values" if factor.discrete else "continuous"
            digits = 15 if factor.discrete else 6
            span = f"{factor.points[0]:.{digits}g} to {factor.points[-1]:.{digits}g}"
            gains = f"{factor.gains[0].min():.3f} to {factor.gains[0].max():.3f}"
            table.append([factor.column, kind, span, gains])
        bad = [
            f"Bad: {factor.column} {run.value:.15g}, with {run.events:,} events. {run.reason}"
            for factor in self.factors
            for run in factor.bad
        ]
        if len(bad) > _MOST_LISTED:
            bad[_MOST_LISTED:] = [f"There are {len(bad) - _MOST_LISTED} more."]
        return [Section("Corrections", table=table, notes=bad)]

    def section(self, names: Sequence[str], label: Labels) -> Section:
        """Its part of a report. The observables have these `names`."""
        figure = Plot("corrections", partial(self._draw, names, label))
        return replace(self.summary()[0], text=[_CAPTION], figure=figure)

    def _draw(self, names: Sequence[str], label: Labels) -> Any:
        from impaqmd.style import colour, panels

        with panels(None, len(self.factors)) as (figure, axes):
            for panel, factor in zip(axes, self.factors, strict=True):
                for k, name in enumerate(names):
                    look: dict[str, Any] = {"color": colour(k), "label": label(name)}
                    if factor.discrete:
                        bar = np.where(factor.errors[k] < 0.1, factor.errors[k], np.nan)
                        panel.errorbar(factor.points, factor.gains[k], bar, fmt="o", lw=0.6, **look)
                    else:
                        panel.plot(factor.points, factor.gains[k], **look)
                if factor.bad:
                    runs, gains = np.array([(run.value, run.gain) for run in factor.bad]).T
                    panel.plot(runs, gains.clip(0.5, 1.5), "kx", ms=5, label="bad, and left out")
                panel.locator_params("x", nbins=5, integer=factor.discrete)
                panel.set(xlabel=label(factor.column), ylabel="gain")
                panel.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
        return figure

    def rows(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        """One for each run, and for each point of a continuous column. A bad run has no gains."""
        labels = [f"{kind}_{name}" for name in names for kind in ("gain", "error")]
        for factor in self.factors:
            table = np.stack([factor.gains.T, factor.errors.T], 2).reshape(-1, len(labels)).tolist()
            lines = [(x, row, "") for x, row in zip(factor.points.tolist(), table, strict=True)]
            lines += [(run.value, [""] * len(labels), run.reason) for run in factor.bad]
            for x, row, reason in sorted(lines):
                start = {"column": factor.column, "value": int(x) if x.is_integer() else x}
                yield start | dict(zip(labels, row, strict=True)) | {"bad": reason}


def uniforms(values: Array, conditions: Array) -> Array:
    """A number from 0 to 1 for each of the `values`, which depends on its own event alone.

    The event's observables and then its conditions are rounded to single precision, so that it does
    not matter how a file stores them, and their bits seed SplitMix64 (Steele, Lea and Flood).
    """
    state = np.zeros(len(values), np.uint64)
    with np.errstate(over="ignore"):
        for column in (*values.T, *conditions.T):
            bits = (column.astype(np.float32) + np.float32(0)).view(np.uint32)  # -0 becomes 0.
            state = mixed(state + bits + GOLDEN)
    draws = [mixed(state + (k + 1) * GOLDEN % 2**64) for k in range(values.shape[1])]
    return (np.array(draws).T >> 11) * 2.0**-53


def mixed(bits: Array) -> Array:
    """The last step of SplitMix64, after which each of the 64 bits depends on all."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)
