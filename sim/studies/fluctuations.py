"""Where the fluctuations at fixed b come from: the initial state, or the collisions.

This is section II of "Bayesian reconstruction of impact parameter distributions from two
observables for intermediate energy heavy ion collisions". It runs the four cases of {standard,
perturbative} initialisation and {full, Vlasov} mode.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from impaqmd import style
from impaqmd.command import command
from impaqmd.files.store import write_json
from impaqmd.options import seed_or_new
from impaqmd.report import Plot, Report, Section
from impaqmd.sim.options import FluctuationsOptions
from impaqmd.sim.production.chunk import generator_for
from impaqmd.sim.settings import Settings
from impaqmd.sim.simulate import simulate
from impaqmd.version import __version__

FORMAT = 1  # The version of study.json.
FOLLOWED = 101  # The most events whose distance in phase space is followed.
SNAPSHOTS = 41  # How often it is found: about once in each step of the transport.
OBSERVABLES = {"multiplicity": "$M$", "pt_total": r"$p_t^\mathrm{tot}$ [GeV/$c$]"}  # Axis labels.
_DASHES = {"standard": "-", "perturbative": "--"}  # By the kind of initialisation.
_MODES = {"full": "full", "vlasov": "Vlasov"}  # As they are written.
_TITLE = "{projectile} + {target} at {energy:g} MeV/u, b = {b:g} fm"


class Case(NamedTuple):
    init: str
    mode: str


CASES = [Case(init, mode) for init in _DASHES for mode in _MODES]


class Distances(NamedTuple):
    """D_1k of Eq. 2, between the first event and each of the next ones."""

    times: NDArray[np.float64]  # In fm/c.
    values: NDArray[np.float64]  # Shape (events, times).


@dataclass(frozen=True, repr=False)
class Fluctuations(Report):
    """The four cases of one collision. Index a case as in `events["standard", "vlasov"]`."""

    settings: dict[str, Any]
    """Those of the standard, full case, resolved."""
    events: dict[Case, pd.DataFrame]
    distances: dict[Case, Distances]

    def widths(self) -> pd.DataFrame:
        """Table 1: a row for each case, with the means and widths of M and of pt_total [GeV/c].

        `_error` is a standard error, and `_share` a squared width over that of the standard, full
        case. `distinct` counts the events that differ in some observable.
        """
        rows = []
        for case, events in self.events.items():
            row: dict[str, Any] = case._asdict()
            for name in OBSERVABLES:
                width, error = _width(events[name])
                usual, usual_error = _width(self.events[CASES[0]][name])
                ratio = width / (usual or np.nan)
                share_error = 2 * ratio * np.hypot(error, ratio * usual_error) / (usual or np.nan)
                row |= {
                    f"{name}_mean": events[name].astype(float).mean(),
                    f"{name}_width": width,
                    f"{name}_error": error,
                    f"{name}_share": ratio**2,
                    f"{name}_share_error": 0.0 if case == CASES[0] else share_error,
                }
            first, *_, last = self.distances[case].values.mean(axis=0)
            distinct = len(events.drop(columns="event").drop_duplicates())
            rows.append(row | {"d_start": first, "d_end": last, "distinct": distinct})
        return pd.DataFrame(rows)

    def histograms(self) -> pd.DataFrame:
        """The distributions over their peaks, with a row for each observable, case and bin."""
        tables, bins = [], int(np.clip(3 * self.settings["events"] ** 0.5, 45, 120))
        for name in OBSERVABLES:
            top = max(events[name].max() for events in self.events.values())
            edges = np.linspace(0, 1.05 * top + 0.01, bins + 1)
            if name == "multiplicity":  # Each bin holds the same number of whole values.
                step = -(-(top + 2) // bins)
                edges = np.arange(0, top + 2 * step + 1, step) - 0.5
            for case, events in self.events.items():
                counts = np.histogram(events[name], edges)[0]
                columns = {"low": edges[:-1], "high": edges[1:], "height": counts / counts.max()}
                tables.append(pd.DataFrame({"observable": name, **case._asdict(), **columns}))
        return pd.concat(tables, ignore_index=True)

    def growth(self) -> pd.DataFrame:
        """The median of D_1k and its central 68%, with a row for each case and time."""
        tables = []
        for case, (times, values) in self.distances.items():
            low, median, high = np.quantile(values, [0.16, 0.5, 0.84], axis=0)
            columns = {"time": times, "d_low": low, "d_median": median, "d_high": high}
            tables.append(pd.DataFrame(case._asdict() | columns))
        return pd.concat(tables, ignore_index=True)

    def plot(self, ax: style.Ax = None) -> Figure:
        """The paper's Fig. 1, in four panels. A further study in the same `ax` is drawn over it."""
        with style.panels(ax, 4) as (figure, panels):
            places = dict(zip(product(_MODES, OBSERVABLES), panels, strict=True))
            colour = style.colour(len(panels[0].patches) // len(_DASHES))
            groups = self.histograms().groupby(["mode", "observable", "init"], sort=False)
            for (mode, name, init), bins in groups:
                axes, edges = places[mode, name], [*bins.low, bins.high.max()]
                label = f"{self.settings['energy']:g} MeV/u, {init}"
                axes.stairs(bins.height, edges, color=colour, ls=_DASHES[init], lw=1.1, label=label)
                axes.set_title(f"{_MODES[mode]} mode", loc="left")
                axes.set(xlabel=OBSERVABLES[name], ylabel=r"$P / P_\mathrm{max}$")
            panels[-1].legend()
        return figure

    def plot_distances(self, ax: style.Ax = None) -> Figure:
        """The growth of D_1k with time. `ax` takes axes of your own."""
        with style.panels(ax) as (figure, (axes,)):
            for (init, mode), d in self.growth().groupby(["init", "mode"], sort=False):
                colour, label = style.colour(int(mode == "vlasov")), f"{init}, {_MODES[mode]}"
                axes.fill_between(d.time, d.d_low, d.d_high, color=colour, alpha=0.2, lw=0)
                axes.plot(d.time, d.d_median, _DASHES[init], color=colour, label=label)
            axes.set(xlabel="time [fm/$c$]", ylabel="phase-space distance $D_{1k}$", yscale="log")
            axes.set_title(_TITLE.format(**self.settings))
            axes.legend(loc="center right")
        return figure

    def heading(self) -> Section:
        return Section("Fluctuations")

    def summary(self) -> list[Section]:
        text = (_TITLE + ", seed {seed}").format(**self.settings)
        return [Section("", [text], self._table(), notes=self._conclusions())]

    def sections(self) -> list[Section]:
        setup = (
            _TITLE + ": {events:,} events of each case, with seed {seed}. Standard events start "
            "from new nuclei, and perturbative ones from the same nuclei moved by less than 1e-7. "
            "Vlasov mode has no collisions."
        ).format(**self.settings)
        caveat = (
            "The shares need not add up to 100%: each source alone already scatters events over "
            "the states that they can reach, and Vlasov events have other means. The perturbative "
            "cases rest on one pair of nuclei, so their means change with the seed."
        )
        distance = "The median and the central 68% of the events' distances from the first one."
        title = "Where the fluctuations come from"
        text, figure = [setup, *self._conclusions()], Plot("distributions", self.plot)
        growth = Plot("distances", self.plot_distances)
        return [
            Section(title, text, self._table(), figure, notes=[caveat]),
            Section("How events drift apart", [distance], figure=growth),
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        histograms = self.histograms()
        return {"widths": self.widths(), "distributions": histograms, "distances": self.growth()}

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        """Write the report into a folder, with the settings as study.json."""
        super().write(folder, sections=sections)
        stored = {"format": FORMAT, "kind": "fluctuations", "version": __version__}
        write_json(folder / FluctuationsOptions.main_file, stored | {"settings": self.settings})

    def _table(self) -> list[list[str]]:
        rows = [["case", "mean M", "width", "mean pt [GeV/c]", "width", "D at start", "at end"]]
        for row in self.widths().to_dict("records"):
            cells = [f"{row['init']}, {_MODES[row['mode']]}"]
            for name in OBSERVABLES:
                width, error = row[f"{name}_width"], row[f"{name}_error"]
                spread = f"{width:.2f} ± {error:.2f}" if width > 0.01 else f"{width:.1g}"
                cells += [f"{row[f'{name}_mean']:.2f}", spread]
            rows.append([*cells, f"{row['d_start']:.3g}", f"{row['d_end']:.3g}"])
        return rows

    def _conclusions(self) -> list[str]:
        widths = self.widths().set_index(["init", "mode"])

        def shares(*case: str) -> str:
            m, pt = (
                f"{100 * widths[f'{x}_share'][case]:.0f} ± {widths[f'{x}_share_error'][case]:.0%}"
                for x in OBSERVABLES
            )
            return f"{m} of the variance of M and {pt} of that of pt"

        return [
            f"Collisions alone (perturbative, full) give {shares('perturbative', 'full')}.",
            f"The initial state alone (standard, Vlasov) gives {shares('standard', 'vlasov')}.",
            f"With neither (perturbative, Vlasov), {widths['distinct'][CASES[-1]]:,} of "
            f"{self.settings['events']:,} events still differ from each other.",
        ]


@command(FluctuationsOptions)
def fluctuations(options: FluctuationsOptions) -> Fluctuations:
    """Run `events` events of each of the four cases, at one impact parameter.

    Example:
        >>> study = fluctuations(projectile="12C", target="12C", energy=120, b=2, events=5, seed=1)
        >>> len(study.widths())
        4
    """
    names = {field.name for field in fields(Settings)}
    shared = {name: value for name, value in vars(options).items() if name in names}
    usual = replace(Settings(**shared), seed=seed_or_new("--seed", options.seed))
    settings = usual.stored()
    followed = range(min(options.events, FOLLOWED))
    times = np.linspace(0, settings["time"], SNAPSHOTS)
    events, distances = {}, {}
    for case in CASES:
        chosen = replace(usual, **case._asdict())
        events[case] = simulate(chosen, workers=options.workers)
        generator = generator_for(chosen.stored())
        history = generator.history(followed, options.b, times)
        distances[case] = Distances(history.times, generator.distances(history))
    return Fluctuations(settings, events, distances)


def _width(column: pd.Series) -> tuple[float, float]:
    """The standard deviation and its standard error."""
    values = column.to_numpy(float)
    squares, width = (values - values.mean()) ** 2, values.std(ddof=1)
    return width, squares.std() / (2 * width * len(values) ** 0.5) if width else 0.0
