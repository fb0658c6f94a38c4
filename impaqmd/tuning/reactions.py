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
from impaqmd.files.run import FOREIGN, Run
from impaqmd.recon.analysis.estimate import Estimate
from impaqmd.recon.analysis.folding import fold
from impaqmd.recon.analysis.means import Means
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.analysis.options import CompareOptions
from impaqmd.recon.path.options import CalibrationOptions
from impaqmd.recon.read.reader import open_events
from impaqmd.sim.detector.acceptance import Detector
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
        self._options, self._inputs, stated = options, options.reactions()[k], FOREIGN.settings
        with suppress(InputError):  # It may be a histogram. Any fault is named when it is read.
            stated = open_events(self._inputs[1]).run.settings
        self.beam = {}
        for name in ("projectile", "target", "energy"):
            values = getattr(options, name) or [stated.get(name)]
            if len(values) not in (1, len(options.reactions())) or None in values:
                raise InputError(f"give --{name}, once for all reactions or once for each")
            self.beam[name] = values[k % len(values)]
        self.name = "{projectile}+{target} at {energy:g} MeV/u".format(**self.beam)
        acceptance = options.acceptance or stated.get("acceptance")
        self.detector = Detector.load(acceptance) if acceptance else None
        # As much of the data's analysis as a simulation has the columns for, and then the user's.
        define = [x.text for x in parse_definitions(options.define) if x.expression.needs_particles]
        repeated = Analysis.of(stated).repeatable(list(COLUMNS), Beam.named(**self.beam))
        self.analysis = repeated.then(Analysis(define, options.select_particles)).settings()
        self.simulated: list[Means] = []

    def add(self, simulation: Path) -> None:
        """Take in a point of the design. The first one also settles which columns there are."""
        if not self.simulated:
            self._read_data(self._observed(simulation))
        self.simulated.append(fold(self.data, self._observed(simulation), "the model"))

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

    def _observed(self, simulation: Path) -> Any:
        with redirect_stderr(io.StringIO()):  # Its notes would come again for every point.
            return observe(simulation, acceptance=self.detector, **self.analysis)

    def _read_data(self, events: pd.DataFrame) -> None:
        names = [field.name for field in fields(CalibrationOptions)] + ["columns", "contents"]
        shared = {name: getattr(self._options, name) for name in names}
        self.data = data = Measurement(CompareOptions(*self._inputs, [events], **shared))
        for name in filter(None, [*self._options.ratios, *self._options.systematic_errors()]):
            data.means.column(name)  # A misspelt one is refused before the long work.
        if data.means.mean.size > _MOST_MEANS:
            raise InputError(f"a fit takes {_MOST_MEANS} class means: name fewer --columns")
        if data.result and data.result.seen:  # Its events may have been selected as they were made.
            cuts = Analysis.of(Run.from_metadata(data.result.seen.origin).settings).event_cuts
            self.analysis["select"] = all_of(x for x in cuts if {*x.names} <= {*events.columns})


class FittedMeans:
    """Every mean or ratio that enters the fit: a row of the `table`, in the data and the design."""

    def __init__(self, reactions: Sequence[MeasuredReaction], options: TuneOptions) -> None:
        table = _with_ratios(reactions, options.ratios)
        data = [x.data.means for x in reactions]
        points = list(zip(*(x.simulated for x in reactions), strict=True))
        judged = np.array([_fitted(table, [*map(_judged, data, point)]) for point in points])
        kept = np.isfinite(judged).mean(axis=0) >= _USABLE
        kept[kept] = np.nanmax(judged[:, kept], axis=0) > np.nanmin(judged[:, kept], axis=0)
        table, self.left_out = table[kept], table[~kept]
        outputs = np.array([_fitted(table, [x.mean for x in point]) for point in points])
        self.filled = np.flatnonzero(np.isfinite(outputs).all(axis=1))  # The points that have all.
        if table.empty or len(self.filled) < _USABLE * len(points):
            raise InputError("the design does not fill the classes: raise --events")
        self.table = table.drop(columns="denominator").reset_index(drop=True)
        self.measured = _fitted(table, [x.estimate() for x in data])
        self.outputs = outputs = outputs[self.filled]

        distance = np.square((outputs - self.measured.value) / outputs.std(axis=0)).sum(axis=1)
        nearest = self.filled[np.argsort(distance)[: len(distance) // 4]]
        near = [_fitted(table, [x.estimate() for x in points[k]]) for k in nearest]
        self.noise = np.mean([x.covariance("statistical") for x in near], axis=0)
        """The covariance of one point's statistics, near the data."""
        self.of_b = np.mean([x.covariance("systematic") for x in near], axis=0)
        """That from the classes' b."""

        shares = {x and data[0].column(x).name: y for x, y in options.systematic_errors().items()}
        usual = shares.get("", 0) * (table.denominator < 0)
        sizes = table.column.map(shares).astype(float).fillna(usual) * self.measured.value
        same = np.equal.outer(*[table.column.to_numpy()] * 2)
        alike = options.correlation * same + (1 - options.correlation) * np.eye(len(same))
        self.systematic = np.outer(sizes, sizes) * alike
        """That which the user has stated."""


def _fitted(table: pd.DataFrame, means: list[Any]) -> Any:
    """The rows of a `table`, from each reaction's `means` as an array or an `Estimate`."""
    if isinstance(means[0], Estimate):  # A final 1 divides all that is no ratio.
        flat: Any = Estimate.joined([*means, Estimate(np.ones(1), {})])
    else:
        flat = np.concatenate([*map(np.ravel, means), [1]])
    with np.errstate(all="ignore"):
        return flat[table.index.to_numpy()] / flat[table.denominator.to_numpy()]


def _judged(data: Means, model: Means) -> Array:
    """A point's means, with NaN in place of those that `compare` would not judge."""
    return np.where(data.judged_against(model), model.mean, np.nan)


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
