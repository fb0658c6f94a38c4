"""The settings of the path and of a fit, each declared once with its unit, range and meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Annotated, Any, Literal

from impaqmd.errors import InputError
from impaqmd.options import Checked, Definitions, FolderOutput, Range, Tables, flag

Contents = Literal["events", "counts", "density"]


@dataclass(frozen=True, kw_only=True)
class StepOptions(Checked):
    """The way from a table to its events. A result stores it, and later commands repeat it."""

    define: Definitions = None
    """Further columns, as NAME=EXPRESSION, such as "Mtot=hits". A table that has the name keeps its
    own column. A result's own definitions hold too."""
    select: str | None = None
    """A condition that events must meet, such as "trigger == 1 and abs(vz) < 2". A result's own
    conditions on other columns hold too, and none lifts them."""
    weights: str | None = None
    """The column of event weights, or none to count every event once. Default: a result's own."""
    marks: Sequence[str] | None = None
    """Values that stand for no measurement, as COLUMN=VALUE or =none. Default: the plain ones."""
    repeats: Literal["drop", "keep"] | None = None
    """What to do with rows that repeat an event. Default: drop them, or ask if that is in doubt."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.define is not None:
            from impaqmd.expressions import parse_definitions  # It loads NumPy.

            object.__setattr__(self, "define", [x.text for x in parse_definitions(self.define)])


@dataclass(frozen=True, kw_only=True)
class NuclearShapes(Checked):
    sigma_nn: Annotated[float | None, Range(5, 500, "mb")] = None
    """The cross-section of two nucleons in the Glauber model [mb]. Default: from the energy."""
    radius: Annotated[Sequence[float] | None, Range(2, 10, "fm")] = None
    """Woods-Saxon radius [fm]: one for both nuclei, or one for each. Default: as measured."""
    diffuseness: Annotated[Sequence[float] | None, Range(0.1, 1, "fm")] = None
    """Woods-Saxon diffuseness [fm], likewise."""
    beta2: Annotated[Sequence[float] | None, Range(-0.6, 0.6)] = None
    """Quadrupole deformation, likewise."""
    beta4: Annotated[Sequence[float] | None, Range(-0.3, 0.3)] = None
    """Hexadecapole deformation, likewise."""
    hard_core: Annotated[float | None, Range(0, 1, "fm")] = None
    """The least distance between two nucleons of a nucleus [fm]. Default: 0.4."""


DEFAULT_CLASSES = 5
MOST_CLASSES = 100
MOST_OBSERVABLES = 4
_LOWEST_ENERGY = 15  # [MeV/u]. Slower nuclei hardly break up: a lower number was meant in GeV/u.
_NUCLEAR_SIZES = {"b_max": (2, 50, "fm"), "sigma": (125, 8e4, "mb"), "sigma_above": (30, 8e4, "mb")}
_ANCHORS = ("anchor", "sigma_above", "recorded")
_ALTERNATIVES = (("b_max", "sigma"), ("complete", "threshold"), _ANCHORS, ("energy", "sqrt_s"))
_NEEDS = {  # Options that mean nothing without one of some others.
    **dict.fromkeys(_ANCHORS, ("threshold",)),
    **{field.name: ("projectile",) for field in fields(NuclearShapes)},
    "projectile": ("target",),
    "target": ("projectile",),
    **{f"{name}_error": (name,) for name in _ANCHORS},
    "sigma_error": ("sigma", "sigma_above", "b_max"),
}

Family = Literal["gaussian", "gamma", "discrete"]
Positive = Annotated[float | None, Range(0, 1e13, positive=True)]
NotNegative = Annotated[float | None, Range(0, 1e13)]
Share = Annotated[float | None, Range(0, 1, "(a share, not a percentage)", positive=True)]


@dataclass(frozen=True, kw_only=True)
class ClassOptions(Checked):
    """What the classes are made of, and where they end."""

    observables: Sequence[str] | None = None
    """One to four columns or axes. Cuts, threshold and upper limit act on the first. Default: the
    only one, or multiplicity and pt_total in our own event tables."""
    rising: Sequence[str] | None = None
    """Observables that rise with b, such as forward energy. All others fall."""
    falling: Sequence[str] | None = None
    """Observables that fall with b, where their spectrum or a detector leaves that in doubt."""
    classes: Annotated[int | None, Range(1, MOST_CLASSES)] = None
    """Sort events into this many classes by K-means. Default: 5."""
    percentiles: Annotated[Sequence[float] | None, Range(0, 100)] = None
    """Or end classes at these percentages of the whole cross-section, such as 5 10 20."""
    cuts: Sequence[float] | None = None
    """Or end classes at these values of the first observable, most central first."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_alternatives(self, ("classes", "percentiles", "cuts"))
        if len(self.percentiles or self.cuts or ()) > MOST_CLASSES:
            raise InputError(f"there can be at most {MOST_CLASSES} classes")
        if any(low >= high for low, high in pairwise(self.percentiles or ())):
            raise InputError("--percentiles must rise, as in 5 10 20")


@dataclass(frozen=True, kw_only=True)
class Options(StepOptions, NuclearShapes, ClassOptions):
    """All that decides a reconstruction, besides its data."""

    sigma: Positive = None
    """The whole reaction cross-section [mb]."""
    b_max: Positive = None
    """In its place, for a simulation that was cut in b: the b up to which it was drawn [fm]."""
    sigma_error: NotNegative = None
    """The standard error of sigma [mb]. With sigma-above, b does not depend on it."""
    complete: bool = False
    """The data hold all of that: no trigger lost peripheral events."""
    threshold: float | None = None
    """No event is lost at this value of the first observable or on its central side."""
    anchor: Share = None
    """The share of all reactions that the threshold keeps, from 0 to 1."""
    anchor_error: NotNegative = None
    """The standard error of the anchor."""
    recorded: Share = None
    """In place of an anchor: the trigger's overall efficiency, on both sides of the threshold."""
    recorded_error: NotNegative = None
    """The standard error of that share."""
    sigma_above: Positive = None
    """In place of an anchor: the cross-section that the threshold keeps [mb]."""
    sigma_above_error: NotNegative = None
    """The standard error of sigma-above [mb]."""
    upper: float | None = None
    """Leave out events on the central side of this value of the first observable."""
    method: Literal["best", "paper", "glauber"] = "best"
    """Ours; the procedure of the Bayesian paper with none of our additions; or the conventional
    Glauber fit, which finds the anchor from the nuclei and a threshold, and is checked by ours."""
    kernel: Family | None = None
    """The shape of the first observable's fluctuations. Default: all that fit the data."""
    degrees: Annotated[tuple[int, int] | None, Range(0, 8)] = None
    """Degrees of the polynomials for the mean and the covariance. Default: all that fit."""
    blur: NotNegative = None
    """The width by which nucleon positions blur b [fm]. Default: measured with our generator."""
    edge: NotNegative = None
    """The width over which reactions fade out [fm]. Default: likewise, or 0 with b-max."""
    energy: Positive = None
    """Beam kinetic energy on a target at rest [MeV/u]. It narrows the bands."""
    sqrt_s: Positive = None
    """In its place, the energy of a pair of nucleons in their own frame [GeV]."""
    projectile: str | None = None
    """The beam nucleus, such as 197Au. With the target and the energy, a Glauber model gives the
    cross-section and the edge, and each class its Npart, Ncoll, overlap and eccentricities."""
    target: str | None = None
    """The other nucleus."""
    truth: str | None = None
    """A column or axis of known b [fm], to score the result. The fit never sees it."""
    contents: Contents | None = None
    """What the rows or bins hold, where the file does not settle it."""
    events: float | None = None
    """The number of events behind a histogram of shares or densities."""
    correct_for: Sequence[str] | None = None
    """Columns to correct the detector's gain for, such as run and vz. Bad runs are left out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.degrees and self.degrees[0] == 0:
            raise InputError("--degrees takes two numbers, the first at least 1, such as 3 2")
        if self.energy and self.energy < _LOWEST_ENERGY:
            meant = f"for {self.energy:g} GeV/u, give {1000 * self.energy:g}"
            raise InputError(f"--energy is in MeV/u, from {_LOWEST_ENERGY} on: {meant}")
        given = self.given()
        # The default blur is in fm, so a cross-section in barns would not merely scale every b.
        has_default_blur = self.blur is None and self.method != "paper"
        for name, (low, high, unit) in _NUCLEAR_SIZES.items():
            if has_default_blur and name in given and not low <= given[name] <= high:
                wrong = f"{flag(name)} {given[name]:g} is no size of a nuclear collision"
                raise InputError(f"{wrong}: give it in {unit}, from {low:g} to {high:g}")
        for names in _ALTERNATIVES:
            _check_alternatives(self, names)
        for name, needed in _NEEDS.items():
            if name in given and given.keys().isdisjoint(needed):
                raise InputError(f"{flag(name)} needs {flag(needed[0])}")
        if self.method == "paper" and (self.blur or self.kernel not in (None, "gaussian")):
            raise InputError("--method paper has a Gaussian kernel and no blur: use --method best")
        if self.method != "glauber":
            return
        if self.projectile is None:
            raise InputError("--method glauber needs the nuclei: add --projectile and --target")
        if self.threshold is None and not self.complete:
            raise InputError(
                "a Glauber fit needs --threshold X, a value of the observable from which on the "
                "trigger loses no events, or else --complete"
            )
        if self.sigma_error is not None and not self.has_anchor:
            raise InputError(
                "with a fitted anchor, b does not depend on --sigma: leave out its error"
            )
        if len(self.observables or ()) > 1:
            raise InputError("a Glauber fit takes one observable: name only that")

    def given(self) -> dict[str, Any]:
        """The options that have a value, as a result stores them."""
        return _given(self, [field.name for field in fields(Options)])

    @property
    def has_anchor(self) -> bool:
        """Whether the user has said which part of the cross-section the data hold."""
        return bool(self.complete or self.anchor or self.recorded or self.sigma_above)


@dataclass(frozen=True)
class ReconstructOptions(Options, FolderOutput):
    r"""Sort events into centrality classes, and reconstruct each class's distribution of b.

    For data that we did not generate, say what 100% is: --complete, or
    --threshold with --anchor, --recorded or --sigma-above. Give --sigma for
    results in fm, or else the nuclei and their energy, which also give Npart
    and Ncoll. With the nuclei, --method glauber fits the anchor.

    Example:
      impaqmd reconstruct run.root:hMult --threshold 32 --anchor 0.6 --sigma 6750 \
        --percentiles 5 10 20 40 -o centrality
      impaqmd reconstruct run.root:hMult --threshold 32 --method glauber \
        --projectile 197Au --target 197Au --sqrt-s 200 -o glauber
      impaqmd reconstruct run*.root --observables ntracks --correct-for run vz \
        --complete --sigma 6750 -o corrected
    """

    main_file = "result.json"
    data: Tables
    """Event tables or histograms: FILE, or FILE:OBJECT for one inside a file. In Python, also a
    DataFrame, arrays or a histogram."""


def _given(options: Checked, names: Sequence[str]) -> dict[str, Any]:
    values = {name: getattr(options, name) for name in names}
    return {name: x for name, x in values.items() if x is not None and x is not False}


def _check_alternatives(options: Checked, names: Sequence[str]) -> None:
    if len(given := list(map(flag, _given(options, names)))) > 1:
        raise InputError(f"give {given[0]} or {given[1]}, not both")
