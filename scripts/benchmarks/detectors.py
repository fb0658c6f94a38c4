"""What each preset detector adds to the time of a Sn+Sn run."""

from functools import partial

import impaqmd
from benchmarks import Row, ratio
from impaqmd.sim.detector.acceptance import PRESETS

RUN = {"projectile": "112Sn", "target": "112Sn", "energy": 120, "events": 2000, "seed": 1}


def measure() -> list[Row]:
    run = partial(impaqmd.simulate, **RUN, workers=1)
    run(acceptance="indra", events=1)
    ratios = {name: ratio(partial(run, acceptance=name), run, 5) for name in PRESETS}
    return [
        (f"Sn+Sn through {name}, over no detector", x, "x", "< 1.1") for name, x in ratios.items()
    ]
