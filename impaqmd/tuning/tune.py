"""`impaqmd.tune`: from data in classes to the posterior of the generator's settings."""

from contextlib import closing
from dataclasses import asdict
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from scipy.special import chdtrc
from threadpoolctl import threadpool_limits

from impaqmd.command import command
from impaqmd.progress import progress
from impaqmd.sim.detector.acceptance import PRESETS, Detector
from impaqmd.sim.setup.forces import Force
from impaqmd.tuning.design import Design
from impaqmd.tuning.emulator import Array
from impaqmd.tuning.options import TuneOptions
from impaqmd.tuning.posterior import Likelihood, whitening_of
from impaqmd.tuning.reactions import FittedMeans, MeasuredReaction
from impaqmd.tuning.result import Tuned

_DRAWS = 4000  # They give a posterior's mean and width to 3% of that width.
_PRIOR_VARIANCE = 1 / 12  # Of a parameter that is flat from 0 to 1.


@command(TuneOptions)
def tune(options: TuneOptions) -> Tuned:
    """The posterior of the generator's settings, given class means that are made as by `compare`.

    docs/guides/tuning.md has an example, and the method.

    Raises:
        InputError: The data or the options cannot be used.
        FitError: No settings within the ranges describe the data. The error's `result` shows the
            columns that fail, and is saved in any `output`, without a posterior.
    """
    reactions = [MeasuredReaction(options, k) for k in range(1 + len(options.also or ()) // 2)]
    design = Design(options, [reaction.beam for reaction in reactions])
    with threadpool_limits(1):  # The matrices are small, and the workers need the cores.
        _simulate(design, reactions, options)
        return _fit(design, reactions, options)


def _simulate(design: Design, reactions: list[MeasuredReaction], options: TuneOptions) -> None:
    """Put each simulation into its reaction's classes, as soon as it is there."""
    beside = options.output and Path(options.output).resolve().parent / "tune-design"
    count = len(design.points) * len(reactions)
    with (
        TemporaryDirectory() as passing,
        closing(design.files(Path(options.design or beside or passing))) as files,
        progress("Design", count, unit="simulations") as advance,
    ):
        try:
            for path, reaction in zip(files, cycle(reactions)):
                reaction.add(path)
                advance(1)
        except KeyboardInterrupt as stop:
            if options.design or beside:
                stop.add_note("the finished simulations are kept: repeat the command to continue")
            raise


def _fit(design: Design, reactions: list[MeasuredReaction], options: TuneOptions) -> Tuned:
    means, random = FittedMeans(reactions, options), np.random.default_rng(options.seed)
    low, high = np.transpose(list(design.ranges.values()))
    scaled = (design.points.to_numpy()[means.filled] - low) / (high - low)
    noise, of_b = means.covariances()
    likelihood = Likelihood(scaled, means.outputs, noise)
    others = means.measured.covariance() + means.systematic + of_b  # Than the emulator's errors.
    draws = likelihood.posterior(means.measured.value, others, _DRAWS, random)
    posterior = pd.DataFrame(low + draws * (high - low), columns=list(design.ranges))

    emulated = likelihood.emulator.predict(draws)
    table = means.table.assign(
        data=means.measured.value,
        data_statistical=means.measured.error,
        data_systematic=np.sqrt(means.systematic.diagonal()),
        model=emulated.mean(axis=0),
        model_posterior=emulated.std(axis=0),
        model_emulator=np.sqrt(likelihood.covariance.diagonal()),
        model_b=np.sqrt(of_b.diagonal()),
        design_low=means.outputs.min(axis=0),
        design_high=means.outputs.max(axis=0),
    )
    columns = {name: rows.index for name, rows in table.groupby("column", sort=False)}
    columns["all together"] = table.index
    agreement = _agreement(emulated - means.measured.value, others + likelihood.covariance, columns)
    narrowing = _narrowing(draws, emulated, others + likelihood.cautious, columns)
    ranks = likelihood.held_out_ranks(others, random)

    notes = [x for one in reactions for x in (*one.data.notes, *one.simulated[0].notes)]
    if len(means.left_out):
        names = ", ".join(means.left_out.column.unique())
        notes.append(f"Means that have too few events or never vary are left out, in {names}.")
    return Tuned(
        draws=posterior,
        ranges=design.ranges,
        varied=list(options.ranges()),
        means=table,
        agreement=agreement,
        narrowing=pd.DataFrame(narrowing, agreement.column, posterior.columns),
        ranks=pd.DataFrame(ranks, columns=posterior.columns),
        config=_config(reactions[0], options.physics() | posterior.mean().round(4).to_dict()),
        notes=list(dict.fromkeys(notes)),
    )


def _agreement(misses: Array, covariance: Array, columns: dict[str, Any]) -> pd.DataFrame:
    """The chi-square of each of the `columns` of means, at the draw that misses the data least."""
    best, rows = misses[np.square(misses @ whitening_of(covariance)).sum(axis=1).argmin()], []
    for name, at in columns.items():
        chi2 = np.square(best[at] @ whitening_of(covariance[np.ix_(at, at)])).sum()
        rows.append(
            {"column": name, "means": len(at), "chi2": chi2, "p_value": chdtrc(len(at), chi2)}
        )
    return pd.DataFrame(rows)


def _narrowing(draws: Array, emulated: Array, covariance: Array, columns: dict[str, Any]) -> Array:
    """`Tuned.narrowing`, for means that are linear in the parameters and a Gaussian prior."""
    slopes = np.linalg.lstsq(draws - draws.mean(axis=0), emulated - emulated.mean(axis=0))[0]
    white = [slopes[:, at] @ whitening_of(covariance[np.ix_(at, at)]) for at in columns.values()]
    precisions = [np.eye(len(x)) + _PRIOR_VARIANCE * x @ x.T for x in white]
    return 1 - np.sqrt(np.linalg.inv(precisions).diagonal(axis1=1, axis2=2))


def _config(reaction: MeasuredReaction, physics: dict[str, Any]) -> str:
    """The text of tuned.toml."""
    settings = {**reaction.beam, "events": 100_000, **physics, **reaction.recording}
    if isinstance(settings["force"], Force):
        settings["force"] = asdict(settings["force"])
    if settings["acceptance"] not in [None, *PRESETS]:
        settings["acceptance"] = Detector.load(settings["acceptance"]).as_dict()
    text = tomli_w.dumps({name: value for name, value in settings.items() if value is not None})
    return f"# The posterior's means, for impaqmd simulate --config.\n{text}"
