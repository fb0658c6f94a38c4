"""How often each rule of `reconstruct` refuses sound spectra, and how often faulty ones.

Usage: python scripts/guard_study.py

But for that of Ne+Y, none of these spectra set a limit. Each is given as a plain list to the whole
of `reconstruct`, and a refusal counts for the first rule that gives one. It takes about five
minutes, once the samples of reconstruction_samples.py exist.
"""

import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import impaqmd
from hidden_faults import RUNS
from impaqmd.errors import FitError, InputError
from impaqmd.progress import progress
from reconstruction_samples import tables
from samples import ROOT

FIGURES = ROOT / "figures" / "guards"
SEED = 20_272
B_MAX = 11.0  # [fm]
SIZES = (2_000, 6_000, 20_000, 100_000, 500_000)
LARGE_SIZES = (2_000_000, 10_000_000)
FAULTY_SIZES = (20_000, 200_000)
RULES = {
    "drift": "changes, as with a gain",
    "marks": "far from all its other values|no measurement",
    "mirrored": "events crowd",
    "empty events": "as if they were empty",
    "sudden end": "ends abruptly at",
    "step": "has a step",
    "two peaks": "has two peaks",
    "second knee": "has a second knee",
    "too few bins": "too few bins",
    "coarse bins": "ends abruptly, or",
    "no knee": "has no knee, where",
    "heavy pile-up": "pile-up.* hides it",
    "false tail": "not that of pile-up",
    "central selection": "central selection",
    "misfit": "no fit describes",
    "no direction": "keeps its direction",
}
"""Each rule, and the words by which its refusal is known."""

Random = np.random.Generator
Given = tuple[Any, dict[str, Any]]
"""The data, and the options that differ from those of a complete sample."""


def glauber_like(b: np.ndarray, random: Random) -> np.ndarray:
    """Tracks of a heavy system: a negative binomial for each of a fluctuating number of sources."""
    overlap = 1 / (1 + np.exp((b - 5.2) / 1.55))
    sources = 1 + random.binomial(int(random.uniform(150, 390)), 0.95 * overlap)
    return random.negative_binomial(1.5 * sources, 1.5 / (1.5 + random.uniform(0.6, 3)))


def few_channels(b: np.ndarray, random: Random) -> np.ndarray:
    """Hits of an array, which are narrower than Poisson."""
    return 1 + random.binomial(int(random.uniform(40, 110)), 0.6 * np.exp(-((b / 6.8) ** 2.4)))


def poisson_count(b: np.ndarray, random: Random) -> np.ndarray:
    """A count that falls as a power of the overlap of two spheres."""
    overlap = (1 - (b / 14) ** 2).clip(0) ** random.uniform(2.5, 3.5)
    return random.poisson(2 + random.uniform(50, 600) * overlap)


def toy(source: Callable, events: int, random: Random) -> np.ndarray:
    """A count whose b is geometric, and is blurred by the positions of the nucleons."""
    b = B_MAX * np.sqrt(random.random(events))
    return source(np.hypot(*random.normal([b, 0 * b], 0.4)), random)


def signal(n: np.ndarray, random: Random, scatter: float = 0.5) -> np.ndarray:
    """The sum of n signals, each 1 on average and with this relative `scatter`."""
    return random.gamma(n / scatter**2, scatter**2)


def by_runs(n: np.ndarray, random: Random) -> Given:
    """Each run's efficiency is divided out, which leaves several interleaved combs."""
    run = np.arange(len(n)) * 6 // len(n)
    efficiency = random.uniform(0.8, 0.95, 6)[run]
    return {"x": random.binomial(n, efficiency) / efficiency, "run": run}, {}


def digitised(n: np.ndarray, random: Random) -> Given:
    """An ADC with a pedestal and noise, whose channels differ in width by 10%."""
    x = signal(n, random) * random.uniform(300, 3000) / np.quantile(n, 0.99)
    channels = np.cumsum(random.normal(1, 0.1, 8192))
    return {"x": np.searchsorted(channels, random.normal(x + 25, 2))}, {}


def binned(n: np.ndarray, random: Random) -> Given:
    x = signal(n, random)
    return np.histogram(x, np.linspace(0, x.max() * 1.01, random.integers(25, 60))), {}


def triggered(n: np.ndarray, random: Random) -> Given:
    threshold = np.quantile(n, random.uniform(0.2, 0.45), method="nearest")
    options = {"complete": False, "threshold": threshold, "anchor": np.mean(n >= threshold)}
    return {"x": n[random.random(len(n)) < (n / threshold) ** 2]}, options


def streams(n: np.ndarray, random: Random) -> Given:
    """The central trigger's events come first, and then the rest, with their prescale."""
    central = n > np.quantile(n, random.uniform(0.4, 0.9))
    rest = n[~central][::3]
    weight = np.repeat([1, 3], [central.sum(), len(rest)])
    return {"x": np.append(n[central], rest), "prescale": weight}, {"weights": "prescale"}


def piled(n: np.ndarray, random: Random, share: float) -> np.ndarray:
    return n + random.permutation(n) * (random.random(len(n)) < share)


def saturating(n: np.ndarray, random: Random) -> np.ndarray:
    return -np.expm1(-0.5 * signal(n, random) / np.quantile(n, 0.99))


def kept(n: np.ndarray, random: Random, low: np.ndarray, chance: float) -> np.ndarray:
    return n[~low | (random.random(len(n)) < chance)]


def mixed(n: np.ndarray, random: Random, others: np.ndarray) -> np.ndarray:
    return random.permutation(np.append(n, others))


def plain(effect: Callable[[np.ndarray, Random], np.ndarray]) -> Callable[..., Given]:
    return lambda n, random: ({"x": effect(n, random)}, {})


SOUND = {
    "count": plain(lambda n, r: n),
    "over an efficiency, rounded": plain(lambda n, r: np.rint(n / r.uniform(0.7, 0.98))),
    "times a gain, truncated": plain(lambda n, r: np.floor(n * r.uniform(0.75, 0.98))),
    "odd and even": plain(lambda n, r: n + n % 2 * (r.random(len(n)) < r.uniform(0.05, 0.3))),
    "single-particle peaks": plain(lambda n, r: signal(n, r, r.uniform(0.08, 0.3))),
    "two decimals": plain(lambda n, r: (signal(n, r) * r.uniform(0.05, 0.3)).round(2)),
    "calibrated channels": plain(lambda n, r: 0.137 * np.floor(7 * signal(n, r)) + 0.21),
    "saturating": plain(saturating),
    "some pile-up": plain(lambda n, r: piled(n, r, r.uniform(0.002, 0.05))),
    "corrected run by run": by_runs,
    "uneven channels": digitised,
    "wide bins": binned,
    "trigger": triggered,
    "trigger streams": streams,
}
FAULTY = {
    "prescale of 1.5": plain(lambda n, r: kept(n, r, n < np.median(n), 1 / 1.5)),
    "prescale of 4": plain(lambda n, r: kept(n, r, n < np.quantile(n, 0.75), 1 / 4)),
    "two gains": plain(lambda n, r: signal(n, r) * r.choice([1, 1.8], len(n))),
    "change of gain": plain(lambda n, r: signal(n, r) * np.linspace(0.8, 1.2, len(n))),
    "cut": plain(lambda n, r: n[n < np.quantile(n, 0.95)]),
    "overflow": plain(lambda n, r: np.minimum(n, np.quantile(n, 0.97).round())),
    "empty events": plain(lambda n, r: mixed(n, r, np.zeros(len(n) // 3))),
    "false peak": plain(lambda n, r: mixed(n, r, r.normal(0.5, 0.03, len(n) // 6) * n.max())),
    "heavy pile-up": plain(lambda n, r: piled(n, r, 0.35)),
    "tail of high values": plain(lambda n, r: n * np.where(r.random(len(n)) < 0.05, 1.6, 1)),
    "central selection": plain(lambda n, r: n[signal(n, r, 1) > np.quantile(n, 0.85)]),
    "mirrored": plain(lambda n, r: n.max() - n),
    "wide fluctuations": plain(lambda n, r: n * r.lognormal(0, 0.7, len(n))),
    "coarse bins": lambda n, r: (np.histogram(signal(n, r), 6), {}),
}


class Case(NamedTuple):
    sound: bool
    effect: str
    source: str
    counts: np.ndarray


def cases(random: Random) -> Iterator[Case]:
    sources = glauber_like, few_channels, poisson_count
    for sound, effects, sizes in (True, SOUND, SIZES), (False, FAULTY, FAULTY_SIZES):
        for effect, source, size in product(effects, sources, sizes):
            size = max(size, 5000) if "trigger" in effect else size  # Some 2,000 are then left.
            yield Case(sound, effect, source.__name__, toy(source, size, random))
    for k, (size, effect) in enumerate(product(LARGE_SIZES, SOUND)):
        source = sources[k % len(sources)]
        yield Case(True, effect, source.__name__, toy(source, size, random))
    for run in RUNS:
        counts = next(tables(run))[1].multiplicity.to_numpy(int)
        for effect in *SOUND, *FAULTY:
            yield Case(effect in SOUND, effect, str(run), counts)


def refusal(case: Case, random: Random) -> str:
    """Why the case is refused, or an empty string."""
    data, options = (SOUND | FAULTY)[case.effect](case.counts, random)
    options = {"complete": True, "b_max": B_MAX, "edge": 0, "percentiles": [10, 30]} | options
    try:
        impaqmd.reconstruct(data, observables="x" if isinstance(data, dict) else None, **options)
    except (FitError, InputError) as error:
        return str(error)
    return ""


def main() -> None:
    random, rows = np.random.default_rng(SEED), []
    with progress("Spectra", None, unit="spectra") as advance:
        for case in cases(random):
            cause = refusal(case, random)
            rules = (rule for rule, words in RULES.items() if re.search(words, cause))
            rule = next(rules, cause[:60])
            rows.append([case.sound, case.effect, case.source, len(case.counts), rule])
            advance(1)
    table = pd.DataFrame(rows, columns=["sound", "effect", "source", "events", "rule"])
    FIGURES.mkdir(exist_ok=True)
    table.to_csv(FIGURES / "guard_study.csv", index=False)
    table["refused"] = table.rule != ""
    by_rule = pd.crosstab(table.rule, table.sound.map({True: "wrongly", False: "rightly"}))
    print(by_rule.reindex(by_rule.index.union(RULES).drop(""), fill_value=0).to_string(), "\n")
    for key in ["sound", "effect"], "sound":
        print(table.groupby(key).refused.agg(spectra="size", refused="sum").to_string(), "\n")


if __name__ == "__main__":
    main()
