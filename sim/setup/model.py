"""The physics settings of the transport: all that the generator needs beside a beam and a seed."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

from impaqmd.checks import choice, within
from impaqmd.errors import InputError
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.forces import FORCES, Force

CROSS_SECTIONS = ("free", "reduced", "fu3fp1", "fu3fp1-q")
LONGEST_STEP = 5.0
"""In fm/c."""


@dataclass(frozen=True, kw_only=True)
class Physics:
    """How nucleons are moved, scattered and clustered."""

    force: str | Force = "iq2"
    """Skyrme parameter set: iq1, iq2, iq3, sly4, skm*, siii, jqmd, or the momentum-dependent
    sm and hm."""
    cross_section: str | float = "reduced"
    """Nucleon-nucleon cross-section: free, reduced (by density), fu3fp1, fu3fp1-q, or a constant
    isotropic one in mb."""
    precision: Literal["single", "double"] | None = None
    """Floating-point precision. Default: single, and double for perturbative runs."""
    clusters: Literal["mst", "iso-mst"] = "mst"
    """Fragment finder: one linking radius, or 2.8 fm for proton pairs and 3.8 fm for others."""
    cluster_radius: float | None = None
    """Linking radius of mst [fm]. Default: 3.5."""
    time: float = 200.0
    """Time at which fragments are found [fm/c]."""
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
        force, cross_section = self.force, self.cross_section
        if not isinstance(force, Force):
            force = choice("--force", force, FORCES)
        if re.fullmatch(r"-?\d+\.?\d*", str(cross_section)):
            cross_section = within("--cross-section", float(cross_section), 0, 200, " mb")
        else:
            cross_section = choice("--cross-section", cross_section, CROSS_SECTIONS)
        init = choice("--init", self.init, ("standard", "perturbative"))
        usual = "double" if init == "perturbative" else "single"
        precision = choice("--precision", self.precision or usual, ("single", "double"))
        if init == "perturbative" and precision == "single":
            raise InputError("--init perturbative needs double precision: drop --precision single")
        clusters, radius = choice("--clusters", self.clusters, ("mst", "iso-mst")), None
        if clusters == "mst":
            radius = 3.5 if self.cluster_radius is None else self.cluster_radius
            radius = within("--cluster-radius", radius, 1, 10, " fm")
        elif self.cluster_radius is not None:
            raise InputError("iso-mst has its own radii: drop --cluster-radius or use mst")

        dt, growth = _default_step(beam, replace(self, force=force).parameters)
        return replace(
            self,
            force=force,
            cross_section=cross_section,
            init=init,
            mode=choice("--mode", self.mode, ("full", "vlasov")),
            precision=precision,
            clusters=clusters,
            cluster_radius=radius,
            time=within("--time", self.time, 1, 5000, " fm/c"),
            dt=within("--dt", dt if self.dt is None else self.dt, 0.05, LONGEST_STEP, " fm/c"),
            dt_growth=within(
                "--dt-growth", growth if self.dt_growth is None else self.dt_growth, 1, 4
            ),
        )


def _default_step(beam: Beam, force: Force) -> tuple[float, float]:
    """The step and its growth.

    The late step is set by the conservation of energy. Narrow packets need a shorter one, and so do
    the faster nucleons of every force but the IQ sets, whose Fermi spheres are small. The early
    step must also resolve the passage of one packet through another.
    """
    slow = force in (FORCES["iq1"], FORCES["iq2"], FORCES["iq3"])
    late = 2.0 if force.t_md else LONGEST_STEP if slow else 3.5
    variance = force.variance(beam.projectile.a, beam.target.a)
    late = min(late, 3 * variance)
    passage = 2 * (120 / beam.energy) ** 0.5 * min(variance, 1) ** 2
    dt = max(min(0.6 * late, passage), 0.05)
    return round(dt, 2), round(min(max(late / dt, 1.0), 4.0), 2)
