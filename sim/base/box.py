"""Periodic boundaries. Colliding nuclei have none: they pass `None`, which costs nothing."""

from impaqmd.jit import formula
from impaqmd.sim.base.lanes import Triple, rint


@formula
def nearest_image(dr: Triple, box: float | None) -> Triple:
    """The shortest separation in a periodic cube of side `box`."""
    if box is None:
        return dr
    return dr - box * rint(dr * (1 / box))
