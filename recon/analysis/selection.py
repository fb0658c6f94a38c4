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
from impaqmd.recon.analysis.estimate import Estimate, along_b
from impaqmd.recon.analysis.means import FEWEST_EVENTS, Means
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.base.arrays import Array

_TREND_SHARE = 0.45  # The part that is added. It and the next four were set at 35 to 55 MeV/u.
_TREND_DOUBT = 0.25  # Its standard error.
_DOUBT = 0.25  # The relative standard error of the shown and the hidden shift.
_UNSEEN = 0.1  # The standard error of a hidden shift that nothing tells, in widths of the class.
_UNSEEN_IF_RARE = 0.25  # The same, for each factor of e by which fewer pass than in another class.
_FEWEST_TO_TELL = 5  # Events of a simulation in a class. They give its shift to half a width.
_OTHER_SHARE = 0.2  # Data that fill a class otherwise by more were selected beforehand. By hand.


def selected_b(
    data: Measurement, simulations: Mapping[str, Means]
) -> tuple[dict[str, Estimate], list[str]]:
    """For each column, the mean b [fm] of the data that count in each class. Also some notes."""
    b, shifts = {}, defaultdict[str, dict[str, Array]](dict)
    shares = np.array([item.fraction / (1 - item.pile_up) for item in data.classes])
    for column in data.columns:
        name, row = column.name, data.means.first_row(column)
        b[name] = data.means.doubts[0]
        if name in data.selected or not _fill_alike(data.means, row, shares):
            shift, source = _shift(data, simulations, row, shares)
            b[name], shifts[source][name] = b[name] + shift, shift.value
    return b, [_note(source, moved) for source, moved in shifts.items()]


def _shift(
    data: Measurement, simulations: Mapping[str, Means], row: int, shares: Array
) -> tuple[Estimate, str]:
    """That of one row in each class, and what tells its hidden part, if anything does."""
    whole, width = data.means.doubts[0].value, np.sqrt(data.means.doubts[1].value)

    def trend(means: Means, of_all: Array | float = 1.0) -> Array:
        """width^2 d ln(p) / db, from a straight line through the neighbouring classes."""
        at = means.weight[row] > 0
        distance = (whole[at] - whole[:, None]) / width[:, None]
        root = (1 + distance**2) ** -2.0 / np.sqrt(1 + FEWEST_EVENTS / means.events[row, at])
        line = np.linalg.pinv(np.stack([root, root * distance], axis=-1))[:, 1]
        slope = line * root @ np.log((means.weight[row] / of_all)[at])
        return width * slope * at * (at.sum() > 1)

    shown, of_data = np.nan_to_num(data.means.b[row] - whole), trend(data.means, shares)
    source = "the trained model" if data.trained else ""
    passing = (data.means.weight[row] / shares).clip(1e-300)
    rarity = np.log(passing.max() / passing).clip(max=5)  # A rare event may be far from typical.
    hidden, unexplained = 0 * width, of_data - shown
    unseen = width * np.hypot(_UNSEEN, _UNSEEN_IF_RARE * rarity)
    selected = {key: x for key, x in simulations.items() if np.any(x.hidden_b[row] ** 2 > 1e-9)}
    if selected:  # The one that loses events most as the data do.
        source = min(selected, key=lambda key: np.abs(of_data - trend(selected[key])).sum())
        model, events = selected[source], selected[source].events[row]
        scatter = width * np.sqrt(np.abs(1 - model.weight[row]) / events.clip(1))
        told = model.hidden_b[row], of_data - trend(model), scatter
        hidden, unexplained, unseen = np.where(
            events >= _FEWEST_TO_TELL, told, (hidden, unexplained, unseen)
        )
    doubts = np.array([_TREND_DOUBT * unexplained, _DOUBT * shown, _DOUBT * hidden, unseen])
    shift = shown + hidden + (_TREND_SHARE * unexplained).clip(-width, width)
    return Estimate(shift, {"selection": np.hstack([*along_b(doubts, whole / data.b_max)])}), source


def _note(source: str, shifts: Mapping[str, Array]) -> str:
    text = (
        f"The events that count for {listing(shifts)} are selected within the classes, which moves "
        f"their b by up to {np.abs(list(shifts.values())).max():.2f} fm."
    )
    if source:
        return f"{text} That is found with {source}."
    return f"{text} That is rough, since no simulation or trained model passes the same selection."


def _fill_alike(means: Means, row: int, shares: Array) -> bool:
    """Whether the data fill the classes as those of the result did."""
    weights, shares = means.weight[row] / means.weight[row].sum(), shares / shares.sum()
    chance = 4 / np.sqrt(shares * means.events[row].sum())
    return bool(np.all(np.abs(weights / shares - 1) - chance < _OTHER_SHARE))
