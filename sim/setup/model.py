"""The physics settings of the transport: all that the generator needs beside a beam and a seed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from impaqmd.errors import InputError
from impaqmd.options import Checked, Range, build, choice, within
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.forces import FORCES, Force, NuclearMatter

SHORTEST_STEP = 0.05  # In fm/c. Shorter steps would only take longer.
LONGEST_STEP = 5.0  # fm/c, in which a nucleon at the Fermi level crosses a packet's width.
MOST_GROWTH = 4.0  # The most that the late steps can be over the early ones.
_SLOW_NUCLEONS = 0.6  # The Fermi share under which nucleons are slow, as the IQ sets' at 0.44.
_STRONG_DEPENDENCE = 86.0  # The c_md + |md_iso| [MeV] beyond which the step shortens in proportion.
_LONG_REACTION = 50.0  # The energy [MeV/u] under which a drift of H has long to grow, and shows.
CROSS_SECTIONS = ("fitted", "free", "reduced", "fu3fp1", "fu3fp1-q")
_LARGEST_FACTOR = 3.0  # A bare number up to this is more likely meant as a factor than as mb.
_TREE_RADIUS = 3.5  # The linking radius of a plain spanning tree [fm], as is usual in QMD.

ClusterFinder = Literal["coalescence", "mst", "iso-mst"]


def default_step(beam: Beam, force: Force) -> tuple[float, float]:
    """The early step [fm/c], and the factor by which it grows.

    The late step is set by the conservation of energy, which is harder for narrow packets and for
    fast nucleons. The early step must also resolve the passage of one packet through another.
    """
    variance = force.variance(beam.projectile.a, beam.target.a)
    passage = 2 * min(variance, 1) ** 2  # the early step at 120 MeV/u
    if force.step:
        late = min(force.step, 4 * variance, LONGEST_STEP)
        late /= max((abs(force.c_md) + abs(force.md_iso)) / _STRONG_DEPENDENCE, 1)
        passage = 0.6 * late
    else:
        _, fermi_share = force.binding_state
        late = min(LONGEST_STEP if fermi_share < _SLOW_NUCLEONS else 3.5, 3 * variance)
    if force.is_momentum_dependent:
        late *= min(beam.energy / _LONG_REACTION, 1) ** 0.5
    dt = max(min(0.6 * late, passage * (120 / beam.energy) ** 0.5), SHORTEST_STEP)
    return round(dt, 2), round(min(max(late / dt, 1.0), MOST_GROWTH), 2)


def time_steps(beam: Beam, *, time: float, dt: float, growth: float) -> list[float]:
    """Steps [fm/c] that add up to `time`.

    The step is `dt` until the nuclei would have reached each other's centres, and then grows
    evenly, over as long again, to `growth` times that.
    """
    steps, now = [], 0.0
    while now < time * (1 - 1e-9):
        late = min(max(now / beam.overlap_time - 1, 0.0), 1.0)
        steps.append(min(dt * (1 + (growth - 1) * late), LONGEST_STEP))
        now += steps[-1]
    return [step * (time / now) for step in steps]


@dataclass(frozen=True, kw_only=True)
class Physics(Checked):
    """How nucleons are moved, scattered and clustered, and whether fragments decay."""

    force: str | Force = "optical"
    """Skyrme force: optical, sm or hm, which depend on momentum, or stiff (the fastest), iq1, iq2,
    iq3, sly4, skm*, siii or jqmd. Each brings its own defaults for the physics that follows."""
    incompressibility: Annotated[float | None, Range(180, 450, "MeV")] = None
    """K of symmetric nuclear matter [MeV]. This and the next four change the force, and keep its
    saturation and its other properties."""
    symmetry_energy: Annotated[float | None, Range(20, 45, "MeV")] = None
    """The symmetry energy at saturation [MeV]."""
    symmetry_slope: Annotated[float | None, Range(10, 150, "MeV")] = None
    """L, three times its derivative by the logarithm of the density [MeV]."""
    effective_mass: Annotated[float | None, Range(0.6, 1)] = None
    """m*/m of a nucleon at the Fermi level."""
    mass_splitting: Annotated[float | None, Range(-0.5, 0.5)] = None
    """(m*_n - m*_p) / m, over the matter's asymmetry (N - Z) / A."""
    width_factor: Annotated[float, Range(0.7, 1.5)] = 1.0
    """Multiplies the width of the nucleons' packets."""
    cross_section: str | float | None = None
    """Nucleon-nucleon cross-section: fitted, free, reduced (by density), fu3fp1, fu3fp1-q, or a
    constant isotropic one, such as 40mb. Default: fitted with optical, fu3fp1 with stiff, and
    reduced with the other forces."""
    medium_factor: Annotated[float, Range(0, 3)] = 1.0
    """Multiplies that cross-section."""
    precision: Literal["single", "double"] | None = None
    """Floating-point precision. Default: single, and double for perturbative runs."""
    clusters: ClusterFinder = "coalescence"
    """Fragment finder: nucleons are linked within one radius (mst), or within 2.8 fm for proton
    pairs and 3.8 fm for others (iso-mst). coalescence adds d, t, 3He and 4He to mst."""
    cluster_radius: Annotated[float | None, Range(1, 10, "fm")] = None
    """Linking radius [fm]. Default: the force's for coalescence, and 3.5 for mst."""
    formation_density: Annotated[float | None, Range(0, 0.8)] = None
    """With coalescence, light clusters form in the transport where a scattered nucleon's density
    falls through this share of saturation. With 0 they form only at the hand-over."""
    formation_radius: Annotated[float | None, Range(1, 6, "fm")] = None
    """The farthest that such a nucleon reaches for a partner [fm]."""
    formation_momentum: Annotated[float | None, Range(50, 400, "MeV/c")] = None
    """The most by which their momenta differ [MeV/c]."""
    coalescence_momentum: Annotated[float | None, Range(0, 400, "MeV/c")] = None
    """The same for a deuteron that forms at the hand-over [MeV/c]."""
    spectator_heat: Annotated[float | None, Range(0, 5, "MeV/u")] = None
    """The excitation up to which a fragment takes back unscattered nucleons [MeV/u]."""
    fused_heat: Annotated[float | None, Range(0, 12, "MeV/u")] = None
    """The excitation up to which fused matter takes back any slow nucleon [MeV/u]."""
    decay: Literal["statistical", "none"] | None = None
    """Whether hot fragments decay. Default: statistical, and none in Vlasov mode."""
    pairing: Annotated[float | None, Range(0, 36, "MeV")] = None
    """The pairing shift of the decay's level densities, times the root of A [MeV]."""
    hand_over: Annotated[float | None, Range(2, 10)] = None
    """When the transport ends and fragments are found: after 10 fm/c, and this many times the time
    that the nuclei take to reach full overlap."""
    time: Annotated[float | None, Range(1, 5000, "fm/c")] = None
    """The time of the hand-over itself [fm/c], in place of that rule."""
    dt: Annotated[float | None, Range(SHORTEST_STEP, LONGEST_STEP, "fm/c")] = None
    """Time step while the nuclei overlap [fm/c]. Default: by beam energy and force."""
    dt_growth: Annotated[float | None, Range(1, MOST_GROWTH)] = None
    """Factor by which the step grows once the nuclei have passed; 1 keeps it constant. Default: by
    beam energy and force."""


_PROPERTIES = [field.name for field in fields(NuclearMatter) if hasattr(Physics, field.name)]
_FITTED = [field.name for field in fields(Force) if hasattr(Physics, field.name)]
"""The settings whose default is the force's field of the same name."""


@lru_cache(4096)  # It takes 70 ms, and a design of simulations asks for each point often.
def _with_matter(force: Force, **wanted: float) -> Force:
    force.check_saturation()
    return force.with_matter(**wanted) if wanted else force


@dataclass(frozen=True, kw_only=True)
class Model(Physics):
    """The physics, and which sources of fluctuation are switched on."""

    init: Literal["standard", "perturbative"] = "standard"
    """New nuclei for every event, or the same two nuclei moved by less than 1e-7."""
    mode: Literal["full", "vlasov"] = "full"
    """With nucleon-nucleon collisions, or the mean field alone."""

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """The model among the settings of a run, in which a force may be a table of parameters."""
        values = {x.name: settings[x.name] for x in fields(cls) if x.name in settings}
        if isinstance(values.get("force"), Mapping):
            values["force"] = build(Force, values["force"], "force parameter")
        return cls(**values)

    @property
    def parameters(self) -> Force:
        """The force, with the nuclear matter, the packets and the constants that were asked for."""
        force = self.force
        if not isinstance(force, Force):
            force = FORCES[choice("--force", force, FORCES)]
        force = _with_matter(force, **self._given(_PROPERTIES))
        widths = {x: self.width_factor * getattr(force, x) for x in ("width", "width_slope")}
        return replace(force, **self._given(_FITTED), **widths)

    def _given(self, names: list[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def constant_cross_section(self) -> float | None:
        """In mb, or None if the cross-section is one of those with a name."""
        return _millibarns(self.cross_section)

    @property
    def field_excites(self) -> bool:
        """Whether nuclei that pass each other can react by the mean field alone.

        Our collisions were tuned to measured reaction cross-sections, and so stand for all that
        excites grazing nuclei. That is not so in Vlasov mode, or with a constant cross-section.
        """
        return self.mode == "vlasov" or self.constant_cross_section is not None

    def widest_b(self, beam: Beam) -> float:
        """The b [fm] beyond which hardly a reaction lies, for a resolved model."""
        return beam.widest_b(math.inf if self.field_excites else self.parameters.spread)

    def resolved(self, beam: Beam) -> Self:
        """A checked copy, with every default that depends on other settings filled in."""
        force, perturbative = self.parameters, self.init == "perturbative"
        if perturbative and self.precision == "single":
            raise InputError("--init perturbative needs double precision: drop --precision single")
        if self.clusters == "iso-mst" and self.cluster_radius is not None:
            raise InputError("iso-mst has its own radii: drop --cluster-radius or use mst")
        fitted = {name: getattr(force, name) for name in _FITTED}
        fitted["cross_section"] = _check_cross_section(force.cross_section)
        if self.clusters != "coalescence" and self.cluster_radius is None:
            fitted["cluster_radius"] = _TREE_RADIUS if self.clusters == "mst" else None
        dt, growth = default_step(beam, force)
        return replace(
            self,
            **fitted,
            force=self.force.lower() if isinstance(self.force, str) else self.force,
            precision=self.precision or ("double" if perturbative else "single"),
            decay=self.decay or ("none" if self.mode == "vlasov" else "statistical"),
            time=self.time or round(10 + force.hand_over * beam.overlap_time),
            dt=self.dt or dt,
            dt_growth=self.dt_growth or growth,
        )


def _millibarns(cross_section: str | float | None) -> float | None:
    try:
        return float(str(cross_section).lower().removesuffix("mb"))
    except ValueError:
        return None


def _check_cross_section(given: str | float) -> str | float:
    """A name, or a number of mb. One that looks like a factor needs its unit, and keeps it."""
    if (sigma := _millibarns(given)) is None:
        return choice("--cross-section", given, CROSS_SECTIONS)
    if not 0 < sigma <= _LARGEST_FACTOR:
        return within("--cross-section", sigma, 0, 200, " mb")
    if not str(given).lower().endswith("mb"):
        raise InputError(
            f"--cross-section is a name or a constant in mb, and no factor: if you mean "
            f"{sigma:g} mb, write --cross-section {sigma:g}mb"
        )
    return f"{sigma}mb"
