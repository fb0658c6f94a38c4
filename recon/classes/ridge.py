"""Classes that lie side by side, across the ridge of the spectrum.

A spectrum barely shows how the fluctuations across its ridge go with b. So the further a class lies
from the ridge, and the worse the kernel fits, the less is known of its b.
"""

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.classes.sorting import Singles, Sorting
from impaqmd.recon.fit.likelihood import KernelFit

_CORRELATION, _PER_RESIDUAL, _MOST_CORRELATION = 0.2, 2, 0.6
"""The 95% error of that correlation where the kernel fits exactly, its growth with the residual,
and its limit. By hand, with the closure study in view."""
_MOST_DOUBT = 0.45  # By hand, with the closure study's worst class known.


def doubts(found: Singles, members: Array, fit: KernelFit) -> Array:
    """How far each later observable may move each class's mean b, in units of its smearing."""
    shares = members[:-1] * found.share
    distances = shares @ found.cells.normal_scores() / shares.sum(axis=1, keepdims=True)
    return min(_CORRELATION + _PER_RESIDUAL * fit.residual(), _MOST_CORRELATION) * np.abs(distances)


def misleading(sorting: Sorting, fit: KernelFit) -> int | None:
    """The observable, if any, that parts classes whose b the fit cannot tell apart."""
    found = doubts(sorting.singles, sorting.members, fit)
    worst = found[np.linalg.norm(found, axis=1).argmax()]
    return 1 + int(worst.argmax()) if np.linalg.norm(worst) > _MOST_DOUBT else None
