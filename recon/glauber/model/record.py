"""What a result keeps of the Glauber model, and whether a reconstruction uses that at all."""

from collections.abc import Sequence
from dataclasses import dataclass

from impaqmd.errors import InputError
from impaqmd.files.run import Run
from impaqmd.nuclide import Nuclide
from impaqmd.recon.base.options import Options
from impaqmd.recon.glauber.model.nuclei import LOWEST_ENERGY, TOO_SLOW, System, beam_energy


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
    fitted_from: float  # The lowest value of the observable in the fit.
    anchor_errors: dict[str, float]  # Relative standard errors, by their source.
    efficiency: float  # The recorded events, over those that a perfect trigger would have recorded.
    empty: float  # For a count: the share of all collisions in which it is 0.


@dataclass(frozen=True, kw_only=True)
class Glauber:
    """The model behind a result's Npart and Ncoll."""

    system: System
    sigma: float  # mb
    sigma_error: float  # mb, one standard error.
    fit: GlauberFit | None = None


def system_of(options: Options, run: Run) -> tuple[System | None, list[str]]:
    """The nuclei that a reconstruction is told, if the model holds for them, and notes on that."""
    if options.projectile is None or options.target is None:
        return None, []
    names = sorted(str(Nuclide.named(name)) for name in (options.projectile, options.target))
    if run.projectile and run.target and sorted([run.projectile, run.target]) != names:
        raise InputError(
            f"these events are {run.projectile} + {run.target}: correct --projectile and --target"
        )
    energy = beam_energy(options.energy or (None if options.sqrt_s else run.energy), options.sqrt_s)
    if energy >= LOWEST_ENERGY or options.sigma_nn:
        system = System.of(options.projectile, options.target, energy, options)
        return system, system.warnings
    has_scale = options.sigma or options.b_max or options.sigma_above or run.geometry
    if has_scale and options.method != "glauber":
        return None, [f"There is no Npart or Ncoll: {TOO_SLOW}. Add --sigma-nn MB to have them."]
    other = "use --method best" if has_scale else "give the reaction cross-section with --sigma MB"
    raise InputError(
        f"{TOO_SLOW}: at {energy:g} MeV/u, {other}, or add --sigma-nn MB to use the model "
        "all the same"
    )
