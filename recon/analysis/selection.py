"""The b of those events of a class that pass a further selection, or have a value of a column.

The data show how their observables differ from the whole class's, and so part of the shift in b.
The rest is hidden: among events that look alike, the selection may still prefer some b. It is taken
from a simulation that passes the same selection. If the share p of the events that pass depended on
b alone, the shift would be width^2 d ln(p) / db, and the classes show how p changes with b. Where
that trend is not the simulation's, or there is none, a part of this term is added.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from impaqmd.files.names import listing
from impaqmd.recon.analysis.classes import FEWEST_EVENTS, ClassMeans, DataInClasses
from impaqmd.recon.analysis.estimate import Estimate, along_b
from impaqmd.recon.base.arrays import Array

_TREND_SHARE = 0.45  # The part that is added. It and the next three were set at 35 to 55 MeV/u.
_TREND_DOUBT = 0.25  # Its standard error.
_DOUBT = 0.25  # The relative standard error of the shown and the hidden shift.
_UNSEEN = 0.1  # The standard error of a hidden shift that nothing tells, in widths of the class.
_OTHER_SHARE = 0.2  # Data that fill a class otherwise by more were selected beforehand. By hand.


def selected_b(
    data: DataInClasses, simulations: Mapping[str, ClassMeans]
) -> tuple[dict[str, Estimate], list[str]]:
    """For each column, the mean b [fm] of the data that count in each class. Also some notes."""
    means, whole, width = data.means, data.doubts[0], np.sqrt(data.doubts[1].value)
    shares = np.array([item.fraction / (1 - item.pile_up) for item in data.classes])
    b, shifts = {column.name: whole for column in data.columns}, defaultdict[str, dict](dict)

    def trend(source: ClassMeans, row: int, of_all: Array | float = 1.0) -> Array:
        """width^2 d ln(p) / db, from a straight line through the neighbouring classes."""
        at = source.events[row] >= FEWEST_EVENTS
        distance = (whole.value[at] - whole.value[:, None]) / width[:, None]
        root = (1 + distance**2) ** -2.0
        line = np.linalg.pinv(np.stack([root, root * distance], axis=-1))[:, 1]
        slope = line * root @ np.log((source.weight[row] / of_all)[at])
        return width * slope * at * (at.sum() > 1)

    for name, row in ((name, means.first_row(name)) for name in b):
        if name not in data.measurement.selected and _fill_alike(means, row, shares):
            continue
        shown, own = np.nan_to_num(means.b[row] - whole.value), trend(means, row, shares)
        label = "the trained model" if data.trained else ""
        hidden, unexplained, unseen = 0 * width, own - shown, _UNSEEN * width
        if passing := [
            key for key, x in simulations.items() if np.any(x.hidden_b[row] ** 2 > 1e-9)
        ]:
            label = min(passing, key=lambda key: np.abs(own - trend(simulations[key], row)).sum())
            model = simulations[label]
            enough, unexplained = model.events[row] >= FEWEST_EVENTS, own - trend(model, row)
            scatter = width * np.sqrt(np.abs(1 - model.weight[row]) / model.events[row].clip(1))
            hidden, unseen = np.where(enough, [model.hidden_b[row], scatter], [hidden, unseen])
        doubts = [_TREND_DOUBT * unexplained, _DOUBT * shown, _DOUBT * hidden, unseen]
        errors = np.hstack(along_b(np.array(doubts), whole.value / data.b_max))
        shift = shown + hidden + (_TREND_SHARE * unexplained).clip(-width, width)
        b[name], shifts[label][name] = whole + Estimate(shift, {"selection": errors}), shift
    return b, [_note(label, moved) for label, moved in shifts.items()]


def _note(source: str, shifts: Mapping[str, Array]) -> str:
    text = (
        f"The events that count for {listing(shifts)} are selected within the classes, which moves "
        f"their b by up to {np.abs(list(shifts.values())).max():.2f} fm."
    )
    if source:
        return f"{text} That is found with {source}."
    return f"{text} That is rough, since no simulation or trained model passes the same selection."


def _fill_alike(means: ClassMeans, row: int, shares: Array) -> bool:
    """Whether the data fill the classes as those of the result did."""
    weights, shares = means.weight[row] / means.weight[row].sum(), shares / shares.sum()
    chance = 4 / np.sqrt(shares * means.events[row].sum())
    return bool(np.all(np.abs(weights / shares - 1) - chance < _OTHER_SHARE))
