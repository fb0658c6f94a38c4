"""The physics settings of the transport: all that the generator needs beside a beam and a seed."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from impaqmd.checks import choice, within
from impaqmd.errors import InputError
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.forces import FORCES, Force

CROSS_SECTIONS = ("free", "reduced", "fu3fp1", "fu3fp1-q")
LONGEST_STEP = 5.0
"""In fm/c."""


@dataclass(frozen=True, kw_only=True)
class Physics:
    """How nucleons are moved, scattered and clustered, and whether fragments decay."""

    force: str | Force = "stiff"
    """Skyrme parameter set: stiff, iq1, iq2, iq3, sly4, skm*, siii, jqmd, or the
    momentum-dependent sm and hm."""
    cross_section: str | float | None = None
    """Nucleon-nucleon cross-section: free, reduced (by density), fu3fp1, fu3fp1-q, or a constant
    isotropic one in mb. Default: fu3fp1 with the stiff force, and reduced with the others."""
    precision: Literal["single", "double"] | None = None
    """Floating-point precision. Default: single, and double for perturbative runs."""
    clusters: Literal["coalescence", "mst", "iso-mst"] = "coalescence"
    """Fragment finder: nucleons are linked within one radius (mst), or within 2.8 fm for proton
    pairs and 3.8 fm for others (iso-mst). coalescence adds d, t, 3He and 4He to mst."""
    cluster_radius: float | None = None
    """Linking radius [fm]. Default: 3 for coalescence, and 3.5 for mst."""
    decay: Literal["statistical", "none"] | None = None
    """Whether hot fragments decay. Default: statistical, and none in Vlasov mode."""
    time: float | None = None
    """Time at which the transport ends and fragments are found [fm/c]. Default: by the size of
    the nuclei and their speed."""
    dt: float | None = None
    """Time step while the nuclei overlap [fm/c]. Default: by beam energy and force."""
    dt_growth: float | None = None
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
        return self.force if isinstance(self.force, Force) else FORCES[self.force]

    def resolved(self, beam: Beam) -> Self:
        """A checked copy, with every default that depends on other settings filled in."""
        force = (
            self.force if isinstance(self.force, Force) else choice("--force", self.force, FORCES)
        )
        parameters = replace(self, force=force).parameters
        cross_section = _given(self.cross_section, parameters.cross_section)
        if re.fullmatch(r"-?\d+\.?\d*", str(cross_section)):
            cross_section = within("--cross-section", float(cross_section), 0, 200, " mb")
        else:
            cross_section = choice("--cross-section", cross_section, CROSS_SECTIONS)
        init = choice("--init", self.init, ("standard", "perturbative"))
        usual = "double" if init == "perturbative" else "single"
        precision = choice("--precision", self.precision or usual, ("single", "double"))
        if init == "perturbative" and precision == "single":
            raise InputError("--init perturbative needs double precision: drop --precision single")
        clusters = choice("--clusters", self.clusters, ("coalescence", "mst", "iso-mst"))
        radius = None
        if clusters != "iso-mst":
            radius = _given(self.cluster_radius, 3.5 if clusters == "mst" else 3.0)
            radius = within("--cluster-radius", radius, 1, 10, " fm")
        elif self.cluster_radius is not None:
            raise InputError("iso-mst has its own radii: drop --cluster-radius or use mst")
        mode = choice("--mode", self.mode, ("full", "vlasov"))
        decay = _given(self.decay, "none" if mode == "vlasov" else "statistical")

        dt, growth = _default_step(beam, parameters)
        return replace(
            self,
            force=force,
            cross_section=cross_section,
            init=init,
            mode=mode,
            precision=precision,
            clusters=clusters,
            cluster_radius=radius,
            decay=choice("--decay", decay, ("statistical", "none")),
            time=within("--time", _given(self.time, _default_time(beam)), 1, 5000, " fm/c"),
            dt=within("--dt", _given(self.dt, dt), 0.05, LONGEST_STEP, " fm/c"),
            dt_growth=within("--dt-growth", _given(self.dt_growth, growth), 1, 4),
        )


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


def _default_time(beam: Beam) -> float:
    """The time to reach full overlap, the same to part, and the same for the hot zone to thin."""
    return round(10 + 3 * beam.start_distance / beam.speed)


def _default_step(beam: Beam, force: Force) -> tuple[float, float]:
    """The step and its growth.

    The late step is set by the conservation of energy. Narrow packets need a shorter one, and so do
    the faster nucleons of every force but the IQ sets, whose Fermi spheres are small. The early
    step must also resolve the passage of one packet through another.
    """
    variance = force.variance(beam.projectile.a, beam.target.a)
    passage = 2 * min(variance, 1) ** 2
    if force.step:
        late = min(force.step, 4 * variance, LONGEST_STEP)
        passage = 0.6 * late
    elif force.t_md:  # Its error grows with time, and counts for less beside a higher energy.
        late = min(2 * max(beam.energy / 100, 1) ** (1 / 3), 1.5 * variance)
    else:
        slow = force in (FORCES["iq1"], FORCES["iq2"], FORCES["iq3"])
        late = min(LONGEST_STEP if slow else 3.5, 3 * variance)
    dt = max(min(0.6 * late, passage * (120 / beam.energy) ** 0.5), 0.05)
    return round(dt, 2), round(min(max(late / dt, 1.0), 4.0), 2)
