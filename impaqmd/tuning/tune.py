"""`impaqmd.tune`: from data in classes to the posterior of the generator's settings."""

from contextlib import closing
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
from impaqmd.files.names import listing
from impaqmd.files.store import to_plain
from impaqmd.progress import progress
from impaqmd.tuning.design import Design
from impaqmd.tuning.emulator import Array
from impaqmd.tuning.options import TuneOptions
from impaqmd.tuning.posterior import MeansLikelihood, whitening_of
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
    reactions = [MeasuredReaction(options, k) for k in range(len(options.reactions()))]
    design = Design(options, [reaction.beam for reaction in reactions])
    kept = options.design or (options.output and Path(options.output).parent / "tune-design")
    with (
        threadpool_limits(1),  # The matrices are small, and the workers need the cores.
        TemporaryDirectory() as passing,
        closing(design.files(Path(kept or passing))) as files,
        progress("Design", len(design.points) * len(reactions), unit="simulations") as advance,
    ):
        try:
            for path, reaction in zip(files, cycle(reactions)):
                reaction.add(path)
                advance(1)
        except KeyboardInterrupt as stop:
            if kept:
                stop.add_note(f"{kept} keeps what is simulated: repeat the command to continue")
            raise
        return _fit(design, reactions, options)


def _fit(design: Design, reactions: list[MeasuredReaction], options: TuneOptions) -> Tuned:
    means, random = FittedMeans(reactions, options), np.random.default_rng(options.seed)
    low, high = np.transpose(list(design.ranges.values()))
    scaled = (design.points.to_numpy()[means.filled] - low) / (high - low)
    likelihood = MeansLikelihood(scaled, means.outputs, means.noise)
    errors = means.measured.covariance() + means.systematic + means.of_b  # But the emulator's.
    draws = likelihood.posterior(means.measured.value, errors, _DRAWS, random)
    posterior = pd.DataFrame(low + draws * (high - low), columns=list(design.ranges))

    emulated = likelihood.emulator.predict(draws)
    table = means.table.assign(
        data=means.measured.value,
        data_statistical=means.measured.error,
        data_systematic=np.sqrt(means.systematic.diagonal()),
        model=emulated.mean(axis=0),
        model_error=np.sqrt(emulated.var(axis=0) + np.diag(likelihood.covariance + means.of_b)),
        model_error_emulator=np.sqrt(likelihood.covariance.diagonal()),
        model_error_b=np.sqrt(means.of_b.diagonal()),
        design_low=means.outputs.min(axis=0),
        design_high=means.outputs.max(axis=0),
    )
    columns = {**table.groupby("column", sort=False).groups, "all together": table.index}
    misses, names = emulated - means.measured.value, posterior.columns
    narrowing = _narrowing(draws, emulated, errors + likelihood.cautious, columns)
    notes = [x for one in reactions for x in (*one.data.notes, *one.simulated[0].notes)]
    if places := listing((means.left_out.column + " at " + means.left_out.centrality).unique()):
        notes.append(f"Some means never vary, or need more --events, and are left out: {places}.")
    if lost := len(design.points) - len(means.filled):
        notes.append(f"{lost} design points leave a class empty, and are not used: raise --events.")
    return Tuned(
        draws=posterior,
        ranges=design.ranges,
        varied=list(options.ranges()),
        means=table,
        agreement=_agreement(misses, errors + likelihood.covariance, columns),
        narrowing=pd.DataFrame(narrowing, pd.Index(columns, name="column"), names),
        ranks=pd.DataFrame(likelihood.held_out_ranks(errors, random), columns=names),
        config=_config(reactions[0], options.physics() | posterior.mean().round(4).to_dict()),
        notes=list(dict.fromkeys(notes)),
    )


def _agreement(misses: Array, covariance: Array, columns: dict[str, Any]) -> pd.DataFrame:
    """The chi-square of each of the `columns` of means, at the draw that misses the data least."""
    best, rows = misses[np.square(misses @ whitening_of(covariance)).sum(axis=1).argmin()], []
    for name, at in columns.items():
        chi2 = np.square(best[at] @ whitening_of(covariance[np.ix_(at, at)])).sum()
        rows.append((name, len(at), chi2, chdtrc(len(at), chi2)))
    return pd.DataFrame(rows, columns=["column", "means", "chi2", "p_value"])


def _narrowing(draws: Array, emulated: Array, covariance: Array, columns: dict[str, Any]) -> Array:
    """`Tuned.narrowing`, for means that are linear in the parameters and a Gaussian prior."""
    slopes = np.linalg.lstsq(draws - draws.mean(axis=0), emulated - emulated.mean(axis=0))[0]
    white = [slopes[:, at] @ whitening_of(covariance[np.ix_(at, at)]) for at in columns.values()]
    precisions = [np.eye(len(x)) + _PRIOR_VARIANCE * x @ x.T for x in white]
    return 1 - np.sqrt(np.linalg.inv(precisions).diagonal(axis1=1, axis2=2))


def _config(reaction: MeasuredReaction, physics: dict[str, Any]) -> str:
    """The text of tuned.toml. A detector stands whole in it, and so does a force of one's own."""
    settings = {**reaction.beam, "events": 100_000, **physics, **reaction.analysis}
    settings["acceptance"] = reaction.detector and reaction.detector.as_dict()
    text = tomli_w.dumps({name: to_plain(x) for name, x in settings.items() if x is not None})
    return f"# The posterior's means, for impaqmd simulate --config.\n{text}"
