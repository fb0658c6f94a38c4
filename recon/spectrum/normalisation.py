"""What 100% is. A spectrum cannot show the events that it lacks, so the user or the file says."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from impaqmd.errors import InputError
from impaqmd.files.run import Metadata, counting_error, event_count
from impaqmd.recon.base.options import Options, flag
from impaqmd.recon.read.data import Events, Histogram

MB_PER_FM2 = 10.0
_UNKNOWN_ANCHOR = 0.5
"""Stands in for the anchor when only the cross-section above the threshold is known. The b of a
class does not depend on it, since the prior 2 pi b db is the same for any total."""
_SCALES = {"b_max": (2, 50, "fm"), "sigma": (125, 8e4, "mb"), "sigma_above": (30, 8e4, "mb")}
_AGREE = 0.02
"""An option agrees with a file if their cross-sections differ by less: 1% in b. By hand."""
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
    """Relative, of the cross-section that b depends on."""
    anchor_error: float | None = None
    """Relative."""
    generated: bool = False
    """Whether the disc is known from our own event table."""
    measured: bool = True
    """Whether the classes' cross-sections follow from what was given, and not from Glauber's."""

    @property
    def sigma(self) -> float:
        """The disc's area [mb], or 0 if it has no scale."""
        return _area(self.b_max or 0)


class Modelled(NamedTuple):
    """The Glauber model's cross-section [mb], and its relative error."""

    sigma: float
    error: float


def normalise(
    options: Options, data: Events | Histogram, kept: float, model: Modelled | None = None
) -> Normalisation:
    """Settle the 100% for data of which the threshold keeps the weight `kept`."""
    name, metadata = data.names[0], data.metadata or {}
    refuse_matched(metadata)
    b_max = _radius(options.sigma) if options.sigma else options.b_max
    anchor = 1.0 if options.complete else options.anchor
    if isinstance(data, Events) and (geometry := metadata.get("geometry")):
        _check_geometric(geometry, options)
        _check_settings(metadata, options, name)
        b_max, anchor = _own_disc(metadata, options, len(data.values), kept, b_max, anchor)
    sigma = b_max and _area(b_max)
    error = _relative_error(options, sigma)
    if model := None if sigma else model:
        sigma, b_max = model.sigma, _radius(model.sigma)
        error = error if options.sigma_above else model.error
    if error is None and (trials := (metadata.get("geometry") or {}).get("trials")):
        # Our own cross-section is a count of the trials that reacted.
        error = counting_error(event_count(metadata["ranges"]), trials)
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
        fit = "--method glauber" if options.projectile else "--method glauber and the nuclei"
        raise InputError(
            "a spectrum cannot tell how much of the cross-section its threshold keeps: "
            f"add --anchor SHARE or --sigma-above MB, or fit it with {fit}"
            if options.threshold is not None
            else "a spectrum cannot tell whether peripheral events are missing: "
            f"add --complete if none are, or else {_HOW}"
        )
    statement = _disc(sigma, model)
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
        generated=bool(metadata.get("geometry")),
        measured=model is None or options.sigma_above is not None,
    )


def fitted_normalisation(
    options: Options, name: str, model: Modelled, share: float, error: float
) -> Normalisation:
    """From the `share` of Glauber's cross-section that a fit finds above the threshold."""
    given = options.sigma or (options.b_max and _area(options.b_max))
    sigma = given or model.sigma
    anchor = min(share * model.sigma / sigma, 1)
    return Normalisation(
        statement=f"{_disc(sigma, None if given else model)}. By the Glauber fit, the threshold "
        f"{name} = {options.threshold:g} keeps {anchor:.1%} +- {anchor * error:.1%} of it, which "
        f"is {anchor * sigma:.0f} mb.",
        b_max=_radius(sigma),
        threshold=options.threshold,
        anchor=anchor,
        sigma_error=model.error,
        anchor_error=error,
        measured=False,
    )


def check_fittable(options: Options) -> None:
    """Refuse the options that a Glauber fit lacks, or that it would have to pass over."""
    check_scale(options)
    if options.projectile is None:
        raise InputError(
            "--method glauber needs the nuclei: add --projectile and --target, with --energy "
            "MEV_PER_U or --sqrt-s GEV"
        )
    if options.threshold is None:
        raise InputError(
            "--method glauber needs --threshold X, a value of the observable from which on the "
            "trigger loses no events" + ", in place of --complete" * options.complete
        )
    for name in ("anchor", "sigma_above", "sigma_error"):
        if getattr(options, name) is not None:
            raise InputError(f"--method glauber fits the anchor itself: leave out {flag(name)}")
    if len(options.observables or ()) > 1:
        raise InputError("--method glauber fits one observable: name only that")


def check_minimum_bias(options: Options, data: Events | Histogram) -> None:
    """Refuse an event table of ours that a Glauber fit would take for what it is not."""
    metadata = data.metadata or {}
    refuse_matched(metadata)
    if geometry := metadata.get("geometry"):
        _check_geometric(geometry, options)
        _check_settings(metadata, options, data.names[0])


def _disc(sigma: float | None, model: Modelled | None) -> str:
    if not sigma:
        return (
            "100% is the whole reaction cross-section, which was not given: b is in units of b_max"
        )
    size = f"{sigma:.0f} +- {sigma * model.error:.0f}" if model else f"{sigma:.0f}"
    origin = ", from the Glauber model" if model else ""
    radius = f"b_max = {_radius(sigma):.2f} fm"
    return f"Centrality is a share of all reactions: 100% is {size} mb ({radius}){origin}"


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


def _area(radius: float) -> float:
    return MB_PER_FM2 * math.pi * radius**2


def _relative_error(options: Options, sigma: float | None) -> float | None:
    """Every b goes as the square root of the cross-section that the threshold keeps."""
    if options.sigma_above is None:
        return options.sigma_error and options.sigma_error / (sigma or 1)
    error = options.sigma_above_error
    if error is None and sigma is None:  # There is only one cross-section that it can mean.
        error = options.sigma_error
    return error and error / options.sigma_above


def _check_geometric(geometry: Metadata, options: Options) -> None:
    made_geometric = geometry["weight"] == "flat" and _weighted(options)
    if geometry["b_min"] > 0 or not (geometry["weight"] == "geometric" or made_geometric):
        raise InputError(
            f"these events have {geometry['weight']} b from {geometry['b_min']:g} fm, and the "
            "method needs geometric b from 0: simulate with --b-range 0 B --b-weight geometric"
        )


def _check_settings(metadata: Metadata, options: Options, name: str) -> None:
    """Refuse an energy or a threshold that our own file's beam or trigger rules out."""
    settings = metadata.get("settings") or {}
    energy = settings.get("energy")
    if energy and options.energy and not math.isclose(energy, options.energy, rel_tol=_AGREE):
        raise InputError(f"these events were made at {energy:g} MeV/u: leave out --energy")
    least = ((settings.get("acceptance") or {}).get("trigger") or {}).get(name)
    if least and name in metadata.get("falling", ()) and options.threshold is not None:
        counted = name in ("multiplicity", "hits")
        lowest = math.ceil(options.threshold) if counted else options.threshold
        if lowest < least:
            raise InputError(f"the trigger needs {name} = {least:g}: raise --threshold to that")


def _own_disc(
    metadata: Metadata,
    options: Options,
    rows: int,
    kept: float,
    b_max: float | None,
    anchor: float | None,
) -> tuple[float, float | None]:
    """The radius and the anchor for our own file. Options may add to it, but not contradict it."""
    geometry, generated = metadata["geometry"], event_count(metadata["ranges"])
    disc, radius = _area(geometry["b_max"]), float(b_max or geometry["b_max"])
    whole = rows == metadata["rows"] and not _weighted(options)
    claimed = options.sigma_above or (anchor and anchor * _area(radius))
    if not whole and claimed is None:
        change = "weights" if _weighted(options) else f"{rows:,} of its {metadata['rows']:,} rows"
        raise InputError(
            f"this event table is used with {change}, so its b may not be geometric: "
            f"add --complete if it is, or else {_HOW}"
        )
    if options.threshold is None and metadata["rows"] < generated * (1 - _AGREE * options.complete):
        raise InputError(
            f"the trigger kept {metadata['rows']:,} of {generated:,} events: add --threshold X, "
            "a value of the first observable from which on it loses none"
            + ", in place of --complete"
            * options.complete
        )
    # Reactions may fill less than a disc that was chosen by hand, and a selection less than all.
    least = 1 - _AGREE if whole and "sigma" in geometry else 0
    if not least <= _area(radius) / disc <= 1 + _AGREE:
        raise InputError(
            f"these events fill {disc:.0f} mb (b_max = {geometry['b_max']:.2f} fm), and not "
            f"{_area(radius):.0f} mb: leave out {'--sigma' if options.sigma else '--b-max'}"
        )
    # Rows that were selected by what happened in them are all there are of their kind.
    selected = set(re.findall(r"\w+", options.select or "")) & {*metadata.get("units", ()), "b"}
    known = disc * kept / generated
    if claimed is None and options.threshold is not None and known <= _area(radius):
        return radius, kept / generated * (disc / _area(radius))
    claimed = claimed or _area(radius)
    off = abs(claimed / max(known, 1e-9) - 1) - 3 / math.sqrt(max(kept, 1))
    if (whole or (selected - {"event"} and not _weighted(options))) and off > _AGREE:
        names = ("complete", "anchor", "sigma_above", "sigma", "b_max")
        given = " and ".join(flag(name) for name in names if getattr(options, name))
        advice = "the table needs no such option" if whole else f"correct that, or give {_HOW}"
        raise InputError(
            f"by this table's own geometry the events in use are {known:.0f} mb, and by {given} "
            f"{claimed:.0f} mb: {advice}"
        )
    return radius, anchor if anchor or options.sigma_above else 1.0


def _weighted(options: Options) -> bool:
    return (options.weights or "none").lower() != "none"
