"""The time steps of an event: short while the nuclei pass through each other, longer after."""

from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.forces import Force, saturation

SHORTEST_STEP = 0.05
"""In fm/c. Shorter steps would only take longer."""
LONGEST_STEP = 5.0
"""In fm/c. In this time a nucleon at the Fermi level crosses the width of a packet."""
MOST_GROWTH = 4.0
"""The most that the late steps can be over the early ones."""
_SLOW_NUCLEONS = 0.6
"""The Fermi share under which a force's nucleons are slow, as those of the IQ sets are at 0.44."""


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
        slow = saturation(force).fermi_share < _SLOW_NUCLEONS
        late = min(LONGEST_STEP if slow else 3.5, 3 * variance)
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
