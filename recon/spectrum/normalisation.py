"""What 100% is. A spectrum cannot show the events that it lacks, so the user or the file says."""

import math
from dataclasses import dataclass
from typing import Protocol

from impaqmd.constants import MB
from impaqmd.errors import InputError
from impaqmd.expressions import conditions_of
from impaqmd.files.names import matches
from impaqmd.files.run import Run
from impaqmd.options import flag
from impaqmd.recon.base.options import Options
from impaqmd.recon.base.statistics import is_count
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.window import Window

_UNKNOWN_ANCHOR = 0.5  # Stands in where no b depends on it: 2 pi b db is the same for any total.
_AGREEMENT = 0.02  # Between an option's cross-section and a file's: 1% in b. By hand.
_HOW = "--threshold X with --anchor SHARE, --recorded SHARE or --sigma-above MB"


class ModelCrossSection(Protocol):
    """The total cross section of the Glauber model, and its standard error [mb]."""

    @property
    def sigma(self) -> float: ...
    @property
    def sigma_error(self) -> float: ...


@dataclass(frozen=True, kw_only=True)
class Normalisation:
    """The disc of impact parameters that the events are a known part of."""

    statement: str  # What 100% is, in words.
    b_max: float | None  # The disc's radius [fm]. Without it, b is given in units of b_max.
    threshold: float | None
    anchor: float  # The share of the disc that the threshold keeps: 1 for complete data.
    hundred_percent: float = 1.0  # The share of the disc that fractions refer to.
    sigma_error: float | None = None  # Relative, of the cross-section that b depends on.
    anchor_error: float | None = None  # Relative.
    generated: bool = False  # Whether the disc is known from our own event table.
    measured: bool = True  # Whether the classes' cross-sections are given, and not Glauber's.

    @property
    def sigma(self) -> float:
        """The disc's area [mb], or 0 if it has no scale."""
        return disc_area(self.b_max or 0)


def normalise(
    options: Options, data: Events | Histogram, window: Window, model: ModelCrossSection | None
) -> Normalisation:
    """Settle the 100%: from the options, from our own table, or else from the Glauber `model`."""
    check_minimum_bias(options, data)
    run, spectrum = data.run, window.sample.spectrum
    kept = float(spectrum[: window.stop].sum())
    b_max = disc_radius(options.sigma) if options.sigma else options.b_max
    anchor = 1.0 if options.complete else options.anchor
    if options.recorded:
        anchor = options.recorded * kept / float(spectrum.sum())
    if isinstance(data, Events) and run.geometry:
        b_max, anchor = _own_disc(data, options, kept, b_max, anchor)
    if b_max:
        model = None
    elif model:
        b_max = disc_radius(model.sigma)
    sigma = disc_area(b_max) if b_max else None
    threshold = f"threshold {data.names[0]} = {options.threshold or 0:g}"

    # Every b goes as the square root of the cross-section that the threshold keeps.
    if above := options.sigma_above:
        error = _relative(options.sigma_above_error, above)
        if sigma is None or model:  # Then --sigma-error can mean only this cross-section.
            error = error or _relative(options.sigma_error, above)
        if sigma is None and options.percentiles:
            raise InputError("--percentiles are shares of the whole cross-section: add --sigma MB")
        if sigma is None:
            return Normalisation(
                statement=f"100% is the {above:g} mb that the {threshold} keeps, since the whole "
                "cross-section was not given.",
                b_max=disc_radius(above / _UNKNOWN_ANCHOR),
                threshold=options.threshold,
                anchor=_UNKNOWN_ANCHOR,
                hundred_percent=_UNKNOWN_ANCHOR,
                sigma_error=error,
            )
        if (anchor := above / sigma) > 1:
            raise InputError(f"--sigma-above exceeds the whole cross-section of {sigma:.0f} mb")
    else:
        error = _relative(model.sigma_error if model else options.sigma_error, sigma)

    if anchor is None and options.threshold is None:
        raise InputError(
            "a spectrum cannot tell whether peripheral events are missing: "
            f"add --complete if none are, or else {_HOW}"
        )
    if anchor is None:
        fit = "--method glauber" if options.projectile else "--method glauber and the nuclei"
        raise InputError(
            "a spectrum cannot tell how much of the cross-section its threshold keeps: "
            f"add --anchor SHARE, --recorded SHARE or --sigma-above MB, or fit it with {fit}"
        )
    part = "data hold all" if options.threshold is None else f"{threshold} keeps {anchor:.2%}"
    share_error = options.recorded_error if options.recorded else options.anchor_error
    return Normalisation(
        statement=f"{_disc_statement(sigma, model)}. The {part} of it.",
        b_max=b_max,
        threshold=options.threshold,
        anchor=anchor,
        sigma_error=run.sigma_error if error is None else error,
        anchor_error=_relative(share_error, options.recorded or options.anchor),
        generated=run.geometry is not None,
        measured=model is None or options.sigma_above is not None,
    )


def fitted_normalisation(
    options: Options, name: str, model: ModelCrossSection, share: float, error: float
) -> Normalisation:
    """From the `share` of Glauber's cross-section that a fit finds above the threshold."""
    given = disc_area(options.b_max) if options.b_max else options.sigma
    sigma = given or model.sigma
    anchor = min(share * model.sigma / sigma, 1)
    return Normalisation(
        statement=f"{_disc_statement(sigma, None if given else model)}. By the Glauber fit, the "
        f"threshold {name} = {options.threshold:g} keeps {anchor:.1%} +- {anchor * error:.1%} "
        f"(standard error) of it, which is {anchor * sigma:.0f} mb.",
        b_max=disc_radius(sigma),
        threshold=options.threshold,
        anchor=anchor,
        sigma_error=model.sigma_error / model.sigma,
        anchor_error=error,
        measured=False,
    )


def disc_radius(sigma: float) -> float:
    """The radius [fm] of a disc with this cross-section [mb]."""
    return math.sqrt(sigma * MB / math.pi)


def disc_area(radius: float) -> float:
    """The cross-section [mb] of a disc with this radius [fm]."""
    return math.pi * radius**2 / MB


def _disc_statement(sigma: float | None, model: ModelCrossSection | None) -> str:
    """What 100% is, in words, for a cross-section [mb] that may be the Glauber `model`'s."""
    if not sigma:
        whole = "the whole reaction cross-section, which was not given"
        return f"100% is {whole}: b is in units of b_max"
    size = f"{sigma:.0f} mb (b_max = {disc_radius(sigma):.2f} fm)"
    if model:
        size += f", from the Glauber model, with a standard error of {model.sigma_error:.0f} mb"
    return f"Centrality is a share of all reactions: 100% is {size}"


def check_reach(last: float, kept: float) -> None:
    """Refuse a `last` class that ends beyond the share of the cross-section that is `kept`."""
    if last > kept + 0.005:
        cause = f"the threshold keeps {kept:.1%} of the cross-section"
        raise InputError(f"{cause}: --percentiles cannot go on to {100 * last:g}")


def refuse_matched(run: Run) -> None:
    """Refuse events whose b was drawn from, or reweighted to, a class's distribution."""
    if run.is_matched:
        raise InputError(
            "these events follow a b table, as a class does already: cutting them again would "
            "narrow it twice. Compare all of them with the class's data"
        )


def check_minimum_bias(options: Options, data: Events | Histogram) -> None:
    """Refuse a table of ours whose b is not geometric, or whose run the options contradict."""
    run, name = data.run, data.names[0]
    refuse_matched(run)
    if not isinstance(data, Events) or (geometry := run.geometry) is None:
        return
    made_geometric = geometry.weight == "flat" and data.weights is not None
    if geometry.b_min > 0 or not (geometry.weight == "geometric" or made_geometric):
        raise InputError(
            f"these events have {geometry.weight} b from {geometry.b_min:g} fm, and the "
            "method needs geometric b from 0: simulate with --b-range 0 B --b-weight geometric"
        )
    energy = run.energy
    if energy and not math.isclose(energy, options.energy or energy, rel_tol=_AGREEMENT):
        raise InputError(f"these events were made at {energy:g} MeV/u: leave out --energy")
    trigger = (run.settings.get("acceptance") or {}).get("trigger") or {}
    least = trigger.get(name)
    if least and name in run.falling and (threshold := options.threshold) is not None:
        threshold = math.ceil(threshold) if is_count(data.values[:, 0]) else threshold
        if threshold < least:
            raise InputError(f"the trigger needs {name} = {least:g}: raise --threshold to that")


def _relative(error: float | None, value: float | None) -> float | None:
    return None if error is None or not value else error / value


def _own_disc(
    data: Events, options: Options, kept: float, b_max: float | None, anchor: float | None
) -> tuple[float, float | None]:
    """The radius and the anchor for our own table, of which the threshold keeps the weight `kept`.

    The `b_max` and `anchor` of the options may add to what the table says, but not contradict it.
    """
    run, weighted = data.run, data.weights is not None
    assert run.geometry is not None and run.geometry.b_max is not None
    own_radius, generated = run.geometry.b_max, run.generated
    if data.missed and run.rows == generated:  # The 100% is then the reactions alone.
        if weighted and not b_max:
            raise InputError("these weighted events hold misses too: give the reactions' --sigma")
        if not weighted:
            own_radius *= math.sqrt(1 - data.missed / generated)
            generated -= data.missed
    radius = float(b_max or own_radius)
    own_sigma, sigma = disc_area(own_radius), disc_area(radius)
    rows = len(data.values) + data.missed
    preselected = run.settings.get("select") if run.rows < run.generated else None
    untouched = rows == run.rows and not (weighted or preselected)
    if not untouched and not options.has_anchor:
        total = run.generated if preselected else run.rows
        change = "weights" if weighted else f"{rows:,} of its {total:,} rows"
        raise InputError(
            f"this event table is used with {change}, so its b may not be geometric: "
            f"add --complete if it is, or else {_HOW}"
        )
    allowed_loss = _AGREEMENT if options.complete else 0
    has_trigger = (run.settings.get("acceptance") or {}).get("trigger") or not preselected
    if options.threshold is None and has_trigger and run.rows < run.generated * (1 - allowed_loss):
        instead = ", in place of --complete" if options.complete else ""
        raise InputError(
            f"the trigger kept {run.rows:,} of {run.generated:,} events: add --threshold X, "
            f"a value of the first observable from which on it loses none{instead}"
        )
    # Reactions may fill less than a disc that was chosen by hand, and a selection less than all.
    least = 1 - _AGREEMENT if untouched and run.geometry.sigma else 0
    if not least <= sigma / own_sigma <= 1 + _AGREEMENT:
        raise InputError(
            f"these events fill {own_sigma:.0f} mb (b_max = {own_radius:.2f} fm), and not "
            f"{sigma:.0f} mb: leave out {'--sigma' if options.sigma else '--b-max'}"
        )

    counted = own_sigma * kept / generated
    if options.threshold is not None and not options.has_anchor and counted <= sigma:
        return radius, kept / generated * (own_sigma / sigma)
    claimed = options.sigma_above or (anchor or 1) * sigma
    off = abs(claimed / max(counted, 1e-9) - 1) - 3 / math.sqrt(max(kept, 1))
    # If rows were selected by what happened in them, their share is known too.
    conditions = conditions_of(options.select) + conditions_of(preselected)
    selecting = [name for condition in conditions for name in condition.names]
    outcomes = [name for name in (*run.units, "b", *data.defined) if name != "event"]
    by_outcome = not weighted and any(matches(name, outcomes) for name in selecting)
    if off > _AGREEMENT and (untouched or by_outcome):
        names = ("complete", "anchor", "recorded", "sigma_above", "sigma", "b_max")
        given = " and ".join(flag(name) for name in names if getattr(options, name))
        advice = "the table needs no such option" if untouched else f"correct that, or give {_HOW}"
        raise InputError(
            f"by this table's own geometry the events in use are {counted:.0f} mb, and by {given} "
            f"{claimed:.0f} mb: {advice}"
        )
    return radius, anchor if options.has_anchor else 1.0
