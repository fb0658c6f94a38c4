"""What 100% is. A spectrum cannot show the events that it lacks, so the user or the file says."""

import math
from dataclasses import dataclass

from impaqmd.errors import InputError
from impaqmd.files.metadata import Metadata, event_count
from impaqmd.recon.base.options import Options, flag
from impaqmd.recon.read.data import Events, Histogram

MB_PER_FM2 = 10.0
_UNKNOWN_ANCHOR = 0.5
"""Stands in for the anchor when only the cross-section above the threshold is known. The b of a
class does not depend on it, since the prior 2 pi b db is the same for any total."""
_SCALES = {"b_max": (2, 50, "fm"), "sigma": (125, 8e4, "mb"), "sigma_above": (30, 8e4, "mb")}
_HOW = "--threshold X with --anchor SHARE or --sigma-above MB"


@dataclass(frozen=True, kw_only=True)
class Normalisation:
    """The disc of impact parameters that the events are a known part of."""

    statement: str
    """What 100% is, in words."""
    b_max: float | None
    """The disc's radius [fm]. Without it, b is given in units of b_max."""
    threshold: float | None
    anchor: float
    """The share of the disc that the threshold keeps: 1 for complete data."""
    hundred_percent: float = 1.0
    """The share of the disc that fractions refer to. It is below 1 if the disc is a stand-in."""
    sigma_error: float | None = None
    """Relative."""
    anchor_error: float | None = None
    """Relative."""
    generated: bool = False
    """Whether the disc is known from our own event table."""


def normalise(options: Options, data: Events | Histogram, kept: float) -> Normalisation:
    """Settle the 100% for data of which the threshold keeps the weight `kept`."""
    name, metadata = data.names[0], data.metadata or {}
    refuse_matched(metadata)
    b_max = _radius(options.sigma) if options.sigma else options.b_max
    anchor = 1.0 if options.complete else options.anchor
    if isinstance(data, Events) and (geometry := metadata.get("geometry")):
        _check_geometric(geometry, options)
        b_max = b_max or float(geometry["b_max"])
        if anchor is None and options.sigma_above is None:
            anchor = _own_anchor(metadata, options, len(data.values), kept)
    sigma = b_max and MB_PER_FM2 * math.pi * b_max**2
    error = options.sigma_error and options.sigma_error / (sigma or options.sigma_above or 1)
    if options.sigma_above is not None and sigma is None:
        if options.percentiles:
            raise InputError("--percentiles are shares of the whole cross-section: add --sigma MB")
        return Normalisation(
            statement=f"100% is the {options.sigma_above:g} mb that the threshold {name} = "
            f"{options.threshold:g} keeps, since the whole cross-section was not given.",
            b_max=_radius(options.sigma_above / _UNKNOWN_ANCHOR),
            threshold=options.threshold,
            anchor=_UNKNOWN_ANCHOR,
            hundred_percent=_UNKNOWN_ANCHOR,
            sigma_error=error,
        )
    if options.sigma_above is not None and sigma is not None:
        anchor = options.sigma_above / sigma
        if anchor > 1:
            raise InputError(f"--sigma-above exceeds the whole cross-section of {sigma:.0f} mb")
    if anchor is None:
        raise InputError(
            "a spectrum cannot tell how much of the cross-section its threshold keeps: "
            "add --anchor SHARE or --sigma-above MB"
            if options.threshold is not None
            else "a spectrum cannot tell whether peripheral events are missing: "
            f"add --complete if none are, or else {_HOW}"
        )
    statement = (
        f"100% is {sigma:.0f} mb (b_max = {b_max:.2f} fm)"
        if sigma
        else "100% is the whole reaction cross-section, which was not given: b is in units of b_max"
    )
    if options.threshold is None:
        statement += ". The data hold all of it."
    else:
        statement += f". The threshold {name} = {options.threshold:g} keeps {anchor:.2%} of it."
    return Normalisation(
        statement=statement,
        b_max=b_max,
        threshold=options.threshold,
        anchor=anchor,
        sigma_error=error,
        anchor_error=options.anchor_error and options.anchor_error / anchor,
        generated="geometry" in metadata,
    )


def check_reach(last: float, kept: float) -> None:
    """Refuse a `last` class that ends beyond the share of the cross-section that is `kept`."""
    if last > kept + 0.005:
        raise InputError(
            f"the threshold keeps {kept:.1%} of the cross-section: "
            f"--percentiles cannot go on to {100 * last:g}"
        )


def refuse_matched(metadata: Metadata | None) -> None:
    """Refuse events whose b was drawn from, or reweighted to, a class's distribution."""
    drawn = ((metadata or {}).get("geometry") or {}).get("weight") == "table"
    if drawn or "reweighted" in (metadata or {}):
        raise InputError(
            "these events follow a b table, as a class does already: cutting them again would "
            "narrow it twice. Compare all of them with the class's data"
        )


def check_scale(options: Options) -> None:
    """The default blur is in fm, so a cross-section in barns would not merely scale every b."""
    if options.blur is not None:
        return
    for name, (low, high, unit) in _SCALES.items():
        if (value := getattr(options, name)) is not None and not low <= value <= high:
            raise InputError(
                f"{flag(name)} {value:g} is no size of a nuclear collision: give it in {unit}, "
                f"from {low:g} to {high:g}"
            )


def _radius(sigma: float) -> float:
    return math.sqrt(sigma / MB_PER_FM2 / math.pi)


def _check_geometric(geometry: Metadata, options: Options) -> None:
    made_geometric = geometry["weight"] == "flat" and _weighted(options)
    if geometry["b_min"] > 0 or not (geometry["weight"] == "geometric" or made_geometric):
        raise InputError(
            f"these events have {geometry['weight']} b from {geometry['b_min']:g} fm, and the "
            "method needs geometric b from 0: simulate with --b-range 0 B --b-weight geometric"
        )


def _own_anchor(metadata: Metadata, options: Options, rows: int, kept: float) -> float:
    """The anchor that our own file implies."""
    generated = event_count(metadata["ranges"])
    if rows != metadata["rows"] or _weighted(options):
        change = (
            f"{rows:,} of its {metadata['rows']:,} rows" if not _weighted(options) else "weights"
        )
        raise InputError(
            f"this event table is used with {change}, so its b may not be geometric: "
            f"add --complete if it is, or else {_HOW}"
        )
    if options.threshold is None and rows < generated:
        raise InputError(
            f"the trigger kept {rows:,} of {generated:,} events: add --threshold X, "
            "a value of the first observable from which on it loses none"
        )
    return kept / generated


def _weighted(options: Options) -> bool:
    return (options.weights or "none").lower() != "none"
