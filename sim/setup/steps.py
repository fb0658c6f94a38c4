"""The time steps of an event: short while the nuclei pass through each other, longer after."""

import numpy as np
from numpy.typing import NDArray

from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import LONGEST_STEP, Model


def time_steps(beam: Beam, model: Model) -> NDArray[np.float64]:
    """Steps [fm/c] that add up to the final time, for a resolved model.

    The step is `dt` until the nuclei would have passed each other, and then grows evenly, over as
    long again, to `dt_growth` times that.
    """
    assert model.time and model.dt and model.dt_growth
    passed = beam.start_distance / beam.speed
    steps, now = [], 0.0
    while now < model.time * (1 - 1e-9):
        late = min(max(now / passed - 1, 0.0), 1.0)
        steps.append(min(model.dt * (1 + (model.dt_growth - 1) * late), LONGEST_STEP))
        now += steps[-1]
    return np.array(steps) * (model.time / now)
