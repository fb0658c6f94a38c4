"""The physics settings of the transport: all that the generator needs beside a beam and a seed."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from impaqmd.errors import InputError
from impaqmd.options import Checked, Range, choice, within
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.forces import FORCES, Force, check_saturation, saturation

SHORTEST_STEP = 0.05  # In fm/c. Shorter steps would only take longer.
LONGEST_STEP = 5.0  # fm/c, in which a nucleon at the Fermi level crosses a packet's width.
MOST_GROWTH = 4.0  # The most that the late steps can be over the early ones.
_SLOW_NUCLEONS = 0.6  # The Fermi share under which nucleons are slow, as the IQ sets' at 0.44.
CROSS_SECTIONS = ("free", "reduced", "fu3fp1", "fu3fp1-q")
_LARGEST_FACTOR = 3.0  # A bare number up to this is more likely meant as a factor than as mb.
_CLUSTER_RADII = {"coalescence": 3.0, "mst": 3.5, "iso-mst": None}  # fm; 3.5 is usual in QMD.

ClusterFinder = Literal["coalescence", "mst", "iso-mst"]


def default_step(beam: Beam, force: Force) -> tuple[float, float]:
    """The early step [fm/c], and the factor by which it grows.

    The late step is set by the conservation of energy, which is harder for narrow packets and for
    fast nucleons. The early step must also resolve the passage of one packet through another.
    """
    variance = force.variance(beam.projectile.a, beam.target.a)
    passage = 2 * min(variance, 1) ** 2  # the early step at 120 MeV/u
    if force.t_md:  # Its error grows with time, and counts for less beside a higher energy.
        late = min(2 * max(beam.energy / 100, 1) ** (1 / 3), 1.5 * variance)
    elif force.step:
        late = min(force.step, 4 * variance, LONGEST_STEP)
        passage = 0.6 * late
    else:
        _, fermi_share = saturation(force)
        late = min(LONGEST_STEP if fermi_share < _SLOW_NUCLEONS else 3.5, 3 * variance)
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

    force: str | Force = "stiff"
    """Skyrme parameter set: stiff, iq1, iq2, iq3, sly4, skm*, siii, jqmd, or the
    momentum-dependent sm and hm."""
    cross_section: str | float | None = None
    """Nucleon-nucleon cross-section: free, reduced (by density), fu3fp1, fu3fp1-q, or a constant
    isotropic one, such as 40mb. Default: fu3fp1 with the stiff force, and reduced with the
    others."""
    precision: Literal["single", "double"] | None = None
    """Floating-point precision. Default: single, and double for perturbative runs."""
    clusters: ClusterFinder = "coalescence"
    """Fragment finder: nucleons are linked within one radius (mst), or within 2.8 fm for proton
    pairs and 3.8 fm for others (iso-mst). coalescence adds d, t, 3He and 4He to mst."""
    cluster_radius: Annotated[float | None, Range(1, 10, "fm")] = None
    """Linking radius [fm]. Default: 3 for coalescence, and 3.5 for mst."""
    decay: Literal["statistical", "none"] | None = None
    """Whether hot fragments decay. Default: statistical, and none in Vlasov mode."""
    time: Annotated[float | None, Range(1, 5000, "fm/c")] = None
    """Time at which the transport ends and fragments are found [fm/c]. Default: by the size of
    the nuclei and their speed."""
    dt: Annotated[float | None, Range(SHORTEST_STEP, LONGEST_STEP, "fm/c")] = None
    """Time step while the nuclei overlap [fm/c]. Default: by beam energy and force."""
    dt_growth: Annotated[float | None, Range(1, MOST_GROWTH)] = None
    """Factor by which the step grows once the nuclei have passed; 1 keeps it constant. Default: by
    beam energy and force."""


@dataclass(frozen=True, kw_only=True)
class Model(Physics):
    """The physics, and which sources of fluctuation are switched on."""

    init: Literal["standard", "perturbative"] = "standard"
    """New nuclei for every event, or the same two nuclei moved by less than 1e-7."""
    mode: Literal["full", "vlasov"] = "full"
    """With nucleon-nucleon collisions, or the mean field alone."""

    @property
    def parameters(self) -> Force:
        """The force's parameter set."""
        if isinstance(self.force, Force):
            return self.force
        return FORCES[choice("--force", self.force, FORCES)]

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
        check_saturation(force)
        if perturbative and self.precision == "single":
            raise InputError("--init perturbative needs double precision: drop --precision single")
        if self.clusters == "iso-mst" and self.cluster_radius is not None:
            raise InputError("iso-mst has its own radii: drop --cluster-radius or use mst")
        cross_section = force.cross_section if self.cross_section is None else self.cross_section
        dt, growth = default_step(beam, force)
        return replace(
            self,
            force=self.force.lower() if isinstance(self.force, str) else force,
            cross_section=_check_cross_section(cross_section),
            precision=self.precision or ("double" if perturbative else "single"),
            cluster_radius=self.cluster_radius or _CLUSTER_RADII[self.clusters],
            decay=self.decay or ("none" if self.mode == "vlasov" else "statistical"),
            # The time to reach full overlap, the same to part, and again for the hot zone to thin.
            time=self.time or round(10 + 3 * beam.start_distance / beam.speed),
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
