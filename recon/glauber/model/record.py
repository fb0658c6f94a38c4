"""What a result keeps of the Glauber model, and whether a reconstruction uses that at all."""

from collections.abc import Sequence
from dataclasses import dataclass

from impaqmd.errors import InputError
from impaqmd.files.run import Metadata
from impaqmd.recon.base.options import Options
from impaqmd.recon.base.shapes import NuclearShapes
from impaqmd.recon.glauber.model.nuclei import LOWEST_ENERGY, TOO_SLOW, System, beam_energy
from impaqmd.recon.glauber.model.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class SourcesFit:
    """One form of the sources, fitted to the spectrum."""

    sources: str
    parameters: dict[str, Sequence[float]]
    """Each with its standard error. A source has the mean `mu`, and `fano` times that as variance.
    Where `fano` is above 1, `k` is that of the negative binomial."""
    anchor: float
    chi2_reduced: float | None
    accepted: bool
    preferred: bool


@dataclass(frozen=True, kw_only=True)
class GlauberFit:
    """The conventional fit."""

    forms: Sequence[SourcesFit]
    fitted_from: float
    """The lowest value of the observable in the fit."""
    anchor_errors: dict[str, float]
    """The anchor's relative standard errors, by their source."""
    efficiency: float
    """The recorded events, over those that a perfect trigger would have recorded."""
    empty: float
    """For a count: the share of all collisions in which it is 0."""


@dataclass(frozen=True, kw_only=True)
class Glauber:
    """The model behind a result's Npart and Ncoll."""

    system: System
    sigma: float
    """Its cross-section [mb]."""
    sigma_error: float
    """The standard error of that [mb]."""
    fit: GlauberFit | None = None


def system_of(options: Options, metadata: Metadata | None) -> tuple[System | None, list[str]]:
    """The nuclei that a reconstruction is told, if the model holds for them, and notes on that."""
    if options.projectile is None or options.target is None:
        return None, []
    own = (metadata or {}).get("settings") or {}
    names = [Shape.named(name).name for name in (options.projectile, options.target)]
    made = [own.get(name) or "" for name in ("projectile", "target")]
    if all(made) and sorted(made) != sorted(names):
        raise InputError(
            f"these events are {made[0]} + {made[1]}: correct --projectile and --target"
        )
    given = options.energy or (None if options.sqrt_s else own.get("energy"))
    energy = beam_energy(given, options.sqrt_s)
    if energy >= LOWEST_ENERGY or options.sigma_nn:
        system = System.of(names[0], names[1], energy, NuclearShapes(sigma_nn=options.sigma_nn))
        warning = f"Take Npart and Ncoll as geometry alone: {TOO_SLOW}."
        return system, [warning] * (energy < LOWEST_ENERGY)
    scaled = options.sigma or options.b_max or options.sigma_above or own.get("seed") is not None
    if scaled and options.method != "glauber":
        return None, [f"There is no Npart or Ncoll: {TOO_SLOW}. Add --sigma-nn MB to have them."]
    other = "use --method best" if scaled else "give the reaction cross-section with --sigma MB"
    raise InputError(
        f"{TOO_SLOW}: at {energy:g} MeV/u, {other}, or add --sigma-nn MB to use the model "
        "all the same"
    )
