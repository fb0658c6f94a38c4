"""The measured reactions of a fit, and the one list of means that they and the design give."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from impaqmd.errors import InputError
from impaqmd.expressions import all_of, parse_definitions
from impaqmd.files.run import FOREIGN
from impaqmd.recon.analysis.estimate import Estimate
from impaqmd.recon.analysis.folding import fold
from impaqmd.recon.analysis.means import Means
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.analysis.options import CompareOptions
from impaqmd.recon.path.options import CalibrationOptions
from impaqmd.recon.read.reader import open_events
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.observe import observe
from impaqmd.sim.setup.beam import Beam
from impaqmd.tuning.emulator import Array
from impaqmd.tuning.options import TuneOptions

_MOST_MEANS = 600  # A design cannot tell the correlations of its errors in many more.
_USABLE = 0.8  # A mean is fitted if this share of the design's points has enough events for it.


class MeasuredReaction:
    """The data of the `k`-th reaction of a fit, and how its simulations are made like them."""

    def __init__(self, options: TuneOptions, k: int) -> None:
        given = [options.result, options.data, *(options.also or ())]
        self._options, (self._result, self._data) = options, given[2 * k : 2 * k + 2]
        stated = FOREIGN.settings
        with suppress(InputError):  # It may be a histogram. Any fault is named when it is read.
            stated = open_events(self._data).run.settings
        self.beam = {}
        for name in ("projectile", "target", "energy"):
            values = getattr(options, name) or [stated.get(name)]
            if len(values) not in (1, len(given) // 2) or None in values:
                raise InputError(f"give --{name}, once for all reactions or once for each")
            self.beam[name] = values[k % len(values)]
        self.name = "{projectile}+{target} at {energy:g} MeV/u".format(**self.beam)
        self.recording = {"acceptance": options.acceptance or stated.get("acceptance")}
        self.recording |= _analysis(
            Analysis.of(stated), options, Beam.named(**self.beam)
        ).settings()
        self.data: Measurement
        self.simulated: list[Means] = []

    def add(self, simulation: Path) -> None:
        """Take in a point of the design. The first one also settles which columns there are."""
        with redirect_stderr(io.StringIO()):  # Its notes would come again for every point.
            events = observe(simulation, **self.recording)
        if not self.simulated:
            names = [field.name for field in fields(CalibrationOptions)] + ["columns", "contents"]
            shared = {name: getattr(self._options, name) for name in names}
            self.data = Measurement(CompareOptions(self._result, self._data, [events], **shared))
            for name in filter(None, [*self._options.ratios, *self._options.systematic_errors()]):
                self.data.means.column(name)  # A misspelt one is refused before the long work.
            if self.data.means.mean.size > _MOST_MEANS:
                raise InputError(f"a fit takes {_MOST_MEANS} class means: name fewer --columns")
        self.simulated.append(fold(self.data, events, "the model"))

    def rows(self) -> pd.DataFrame:
        """What each of its flattened means is of. A histogram's `bin` is given by its centre."""
        rows = [
            (self.name, x.name, x.unit, centre, k, item.name, item.b_mean)
            for x in self.data.columns
            for centre in ((x.edges[1:] + x.edges[:-1]) / 2 if x.is_histogram else [np.nan])
            for k, item in enumerate(self.data.classes)
        ]
        names = ["reaction", "column", "unit", "bin", "class", "centrality", "b_mean_fm"]
        return pd.DataFrame(rows, columns=names).assign(denominator=-1)


class FittedMeans:
    """Every mean or ratio that enters the fit: a row of the `table`, in the data and the design."""

    def __init__(self, reactions: Sequence[MeasuredReaction], options: TuneOptions) -> None:
        self._reactions = reactions
        table = _with_ratios(reactions, options.ratios)
        self._places = table.index.to_numpy(), table.pop("denominator").to_numpy()
        points = range(len(reactions[0].simulated))
        outputs = np.array([self._values([_judged(x, k) for x in reactions]) for k in points])
        kept = np.isfinite(outputs).mean(axis=0) >= _USABLE
        kept[kept] = np.nanmax(outputs[:, kept], axis=0) > np.nanmin(outputs[:, kept], axis=0)
        self._places = self._places[0][kept], self._places[1][kept]
        self.table, self.left_out = table[kept].reset_index(drop=True), table[~kept]
        self.measured = self._estimate([x.data.means for x in reactions])
        outputs = np.array([self._values([x.simulated[k].mean for x in reactions]) for k in points])
        self.filled = np.isfinite(outputs).all(axis=1)  # Which points have all of them.
        self.outputs = outputs[self.filled]
        if not kept.any() or self.filled.mean() < _USABLE:
            raise InputError("the design does not fill the classes: raise --events")

        named, columns = reactions[0].data.means.column, self.table.column
        shares = {x and named(x).name: share for x, share in options.systematic_errors().items()}
        usual = pd.Series(shares.get("", 0) * (self._places[1] < 0))
        sizes = columns.map(shares).astype(float).fillna(usual).to_numpy() * self.measured.value
        same = columns.to_numpy()[:, None] == columns.to_numpy()
        alike = options.correlation * same + (1 - options.correlation) * np.eye(len(same))
        self.systematic = np.outer(sizes, sizes) * alike
        """The covariance that the user has stated."""

    def covariances(self) -> tuple[Array, Array]:
        """That of one point's statistics, and that from the classes' b, near the data."""
        distance = np.square((self.outputs - self.measured.value) / self.outputs.std(axis=0))
        nearest = np.flatnonzero(self.filled)[np.argsort(distance.sum(axis=1))][
            : len(distance) // 4
        ]
        near = [self._estimate([x.simulated[k] for x in self._reactions]) for k in nearest]
        noise = sum(x.covariance("statistical") for x in near) / len(near)
        return noise, sum(x.covariance("systematic") for x in near) / len(near)

    def _values(self, means: Sequence[Array]) -> Array:
        return self._divided(np.concatenate([*map(np.ravel, means), [1]]))

    def _estimate(self, means: Sequence[Means]) -> Estimate:
        return self._divided(Estimate.joined([*(x.estimate() for x in means), Estimate([1], {})]))

    def _divided(self, flat: Any) -> Any:
        """From all reactions' means and a final 1, which divides all that is no ratio."""
        with np.errstate(all="ignore"):
            return flat[self._places[0]] / flat[self._places[1]]


def _analysis(stated: Analysis, options: TuneOptions, beam: Beam) -> Analysis:
    """As much of the data's as a simulation has the columns for, and then the user's own."""
    repeated = stated.repeatable(list(COLUMNS), beam)
    columns = {*COLUMNS, *(x.name for x in repeated.definitions)}
    select = all_of(x for x in stated.event_cuts if columns.issuperset(x.names))
    define = [x.text for x in parse_definitions(options.define) if x.expression.needs_particles]
    return repeated.then(Analysis(define, options.select_particles, select))


def _judged(reaction: MeasuredReaction, point: int) -> Array:
    """A point's means, with NaN in place of those that `compare` would not judge."""
    model = reaction.simulated[point]
    return np.where(reaction.data.means.judged_against(model), model.mean, np.nan)


def _with_ratios(reactions: Sequence[MeasuredReaction], names: Sequence[str]) -> pd.DataFrame:
    """The rows of all reactions, indexed by their places, with the place of each denominator."""
    first, *others = tables = [reaction.rows() for reaction in reactions]
    ratios = [reactions[0].data.means.column(name).name for name in names]
    below, keys = first[first.column.isin(ratios)], ["column", "bin", "class"]
    for table in others:
        above = table.column.isin(ratios)
        if not table[above][keys].reset_index(drop=True).equals(below[keys].reset_index(drop=True)):
            raise InputError("--ratios needs the same columns and as many classes in each reaction")
        table.loc[above, "denominator"] = below.index
        table.loc[above, "reaction"] += f" over {reactions[0].name}"
        table.loc[above, "unit"] = ""
    return pd.concat(tables, ignore_index=True).drop(below.index)
