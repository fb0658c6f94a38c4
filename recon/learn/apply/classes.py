"""Centrality classes from calibrated estimates, each with its P(b | class)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.output import PathLike, new_folder
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.classes.classifier import kmeans
from impaqmd.recon.kernel.geometry import POINTS, Distribution
from impaqmd.recon.learn.apply.calibration import Calibration
from impaqmd.recon.learn.apply.noise import with_resolution
from impaqmd.recon.learn.inputs.held_out import HeldOut
from impaqmd.recon.learn.inputs.records import Sorted
from impaqmd.recon.spectrum.normalisation import check_reach
from impaqmd.report import Report, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_FEWEST = 10
"""Held-out events that a class's distribution is drawn from. By hand."""
_NOISE_ERROR = 1.3
"""The factor by which the data's resolution in b may differ from what calibration finds, at 95%.
Set on 40Ca+40Ca at 120 MeV/u, between four pairs of a force and a cross-section."""


@dataclass(frozen=True, eq=False, repr=False)
class Classes(Sorted, Report):
    """Classes of the events that `predict` was given, most central first."""

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The distribution of b in each class.

        Args:
            ax: Matplotlib axes to draw into. Default: those of a new figure.
        """
        from impaqmd.recon.learn.show.figures import classes

        return classes(self, ax)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write classes.csv, a b table for each class, a figure and report.html."""
        with new_folder(folder, overwrite=overwrite) as draft:
            self.write(draft)
        return Path(folder)

    def write(self, folder: Path) -> None:
        """As `save`, into a folder that the caller has made and looks after."""
        from impaqmd.recon.learn.show.report import write_classes

        write_classes(self, folder)

    def summary(self) -> Sequence[Section]:
        """Each class's mean b and width, with their bands."""
        from impaqmd.recon.learn.show.report import classes_section

        return [classes_section(self)]


def borders(
    calibration: Calibration, count: int | None, percentiles: Sequence[float] | None
) -> Array:
    """The model's own estimates at which each class but the last ends.

    Classes end at `percentiles` of the whole cross-section, or else there are `count` by K-means.
    """
    target, data = calibration.target, calibration.data
    start, end = target.percentiles
    if percentiles:
        check_reach(percentiles[-1] / 100, end / 100)
        wanted = np.array([(x - start) / (end - start) for x in percentiles if x > start])
        wanted = wanted[wanted < 1 - 1e-4]
    else:
        wanted = _by_kmeans(calibration, count or 1)
    # Events with the same estimate stay together.
    return data.values[np.abs(data.through - wanted[:, None]).argmin(axis=1)]


def describe(calibration: Calibration, ends: Array) -> Classes:
    """The classes whose `borders` are `ends`, from the reference events of the same ranks."""
    target, data = calibration.target, calibration.data
    start, end = target.percentiles
    ranks = np.r_[0, data.through[np.searchsorted(data.values, ends)], 1]
    reference, distributions = calibration.reference, []
    labels = np.searchsorted(calibration.within(ranks[1:-1]), reference.ranks)
    for k, share in enumerate(np.diff(ranks)):
        if share <= 0 or np.count_nonzero(labels == k) < _FEWEST:
            raise InputError(
                f"class {k} holds too few events to tell its b: ask for fewer, or wider, classes, "
                "or train on more events"
            )
        b, density = _density(calibration, labels == k)
        distributions.append(Distribution(b, density, float(share * (end - start) / 100)))
    centre = np.array([[item.mean, item.std] for item in distributions]).T
    terms = _band_terms(calibration, ranks, centre)
    statement = (
        f"Calibrated to {target.label}, from {len(reference.b):,} held-out events. The 95% bands "
        f"hold: {', '.join(terms).replace('_', '-')}."
    )
    return Classes(
        start + (end - start) * ranks, distributions, Band(centre, **terms).ends(0), statement
    )


def _band_terms(calibration: Calibration, ranks: Array, centre: Array) -> dict[str, Array]:
    """Each term, of shape (2: down and up, 2: mean and width, classes)."""

    def moments(events: HeldOut, ranks: Array) -> Array:
        """The mean and the width of b in each class, and its effective number of events."""
        labels = np.searchsorted(calibration.within(ranks[1:-1]), events.ranks)
        factors = 1, events.b, events.b**2, events.weight
        total, *sums = (np.bincount(labels, events.weight * x, len(ranks) - 1) for x in factors)
        mean, square, weight = np.array(sums) / (total + 1e-300)
        return np.array([mean, np.sqrt(np.abs(square - mean**2)), total / (weight + 1e-300)])

    reference = calibration.reference
    *usual, count = moments(reference, ranks)
    error = np.sqrt(ranks.clip(0, 1) * np.abs(1 - ranks) / calibration.events)
    moved = moments(reference, ranks + error)[:2] - usual
    statistics = Z95 * np.hypot(moved, centre[1] / np.sqrt([count, 2 * count]))
    noisier = np.abs(moments(with_resolution(reference, _NOISE_ERROR), ranks)[:2] - usual)
    terms = {"statistics": np.array([statistics] * 2), "fluctuations": np.array([noisier] * 2)}
    if result := calibration.target.result:
        # The errors of its normalisation scale every b alike.
        last = result.classes[-1]
        for name, sizes in last.band_terms["b_mean"].items():
            if name.startswith(("cross_section", "anchor", "sigma")):
                terms[name] = np.multiply.outer(np.abs(sizes) / last.b_mean, centre)
    return terms


def _by_kmeans(calibration: Calibration, count: int) -> Array:
    """The ranks in the data at which K-means on the estimates puts its borders."""
    reference, (first, last) = calibration.reference, calibration.target.covered
    if len(calibration.ranks.values) < count:
        raise InputError(
            f"the model gives only {len(calibration.ranks.values)} different estimates, too few "
            f"for {count} classes: ask for fewer --classes"
        )
    ends = calibration.ranks.value(np.array([0.005, 0.995]))
    starts = np.interp((np.arange(count) + 0.5) / count, [0, 1], ends)[:, None]
    centres = np.sort(kmeans(reference.estimate[:, None], reference.weight, starts)[0][:, 0])
    return first + (last - first) * calibration.ranks.rank((centres[1:] + centres[:-1]) / 2)


def _density(calibration: Calibration, member: Array) -> tuple[Array, Array]:
    """The b of some reference events, smoothed without changing its width.

    Each event is spread in proportion to the prior, so that its zeros and edges stay sharp.
    """
    reference, prior = calibration.reference, calibration.target.prior
    b, weight = reference.b[member], reference.weight[member] / reference.weight[member].sum()
    grid = np.linspace(*calibration.b_range, POINTS)
    shape = np.ones(POINTS) if prior is None else np.interp(grid, *prior, left=0, right=0)
    mean = weight @ b
    spread = np.sqrt(weight @ (b - mean) ** 2)
    reach = max(0.7 * spread * (weight @ weight) ** 0.2, grid[1] - grid[0])
    b = mean + (b - mean) * np.sqrt(max(1 - (reach / max(spread, reach)) ** 2, 0))
    half = (grid[1] - grid[0]) / 2
    counts = np.histogram(b, np.append(grid - half, grid[-1] + half), weights=weight)[0]
    spreading = shape[:, None] * np.exp(-(((grid[:, None] - grid) / reach) ** 2) / 2)
    density = spreading @ (counts / (spreading.sum(axis=0) + 1e-300))
    return grid, density / np.trapezoid(density, grid)
