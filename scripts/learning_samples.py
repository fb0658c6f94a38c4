"""The samples of "Application of machine learning in the determination of impact parameter in the
132Sn+124Sn system". Run this file to make them ahead of the analysis.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import impaqmd
from samples import PAPERS, TIN, sample

REACTION = {"projectile": "132Sn", "target": "124Sn", "energy": 270}
STORED = {"spectrum": True, "fragments": True}
MODES = {
    "SM-F": {"force": "sm", "cross_section": "free", "clusters": "iso-mst", "seed": 2701},
    "SM-I": {"force": "sm", "cross_section": "fu3fp1", "clusters": "iso-mst", "seed": 2702},
    "HM-F": {"force": "hm", "cross_section": "free", "clusters": "iso-mst", "seed": 2703},
    "HM-I": {"force": "hm", "cross_section": "fu3fp1", "clusters": "iso-mst", "seed": 2704},
}
MST = "SM-I(MST)"
PHYSICS = MODES | {MST: MODES["SM-I"] | {"clusters": "mst", "cluster_radius": 4.8}}
FLAT = {"b_range": (0, 7), "b_weight": "flat"}
FIGURE_3_B = (0, 0.5, 3, 5, 7)
FIGURE_7_B = (1, 7)
TRIGGERED = ("SM-I", "HM-F")
"""The two sets that differ most also get events as an experiment would have them."""
GEOMETRIC_B = 9.0
"""No event beyond it [fm] passes the trigger, so none is made."""


@dataclass(frozen=True)
class Samples:
    """The number of events in each sample. No two of one physics share an event's number."""

    training_events: int = 20_000
    test_events: int = 4000
    fixed_events: int = 1000
    geometric_events: int = 6000
    minimum_bias_events: int = 10_000
    modes: tuple[str, ...] = tuple(MODES)
    changes: dict[str, Any] = field(default_factory=dict)
    """To every sample's settings."""

    def _made(self, mode: str, first: int, events: int, **settings: Any) -> Path:
        settings |= {"first_event": first, "events": events}
        return sample(**REACTION | PAPERS | STORED | PHYSICS[mode] | settings | self.changes)

    def training(self, mode: str) -> Path:
        return self._made(mode, 0, self.training_events, **FLAT)

    def test(self, mode: str) -> Path:
        """The MST set holds the events of the SM-I one, clustered otherwise."""
        return self._made(mode, 100_000, self.test_events, **FLAT)

    def fixed_b(self, b: float) -> Path:
        events = self.fixed_events if b in FIGURE_3_B else 5
        return self._made("SM-I", 200_000 + round(20_000 * b), events, b=b)

    def geometric(self, mode: str) -> Path:
        return self._made(mode, 400_000, self.geometric_events, b_range=(0, GEOMETRIC_B))

    def minimum_bias(self, part: int) -> Path:
        """112Sn+112Sn at 120 MeV/u, on which the methods of both papers are compared.

        Part 0 is for training, 1 is the test, and 2 has another force and cross-section.
        """
        settings = {"energy": 120, "events": self.minimum_bias_events, "seed": 2705 + part}
        if part == 2:
            settings |= {
                "force": "skm*",
                "cross_section": "free",
                "events": settings["events"] // 2,
            }
        run = TIN | PAPERS | STORED | settings | self.changes
        edge = impaqmd.Beam.named(run["projectile"], run["target"], run["energy"]).b_max
        return sample(**run, b_range=(0, edge))


QUICK = Samples(
    training_events=800,
    test_events=250,
    fixed_events=40,
    geometric_events=2600,
    minimum_bias_events=2000,
    modes=TRIGGERED,
    changes={"projectile": "58Ni", "target": "58Ni", "time": 70},
)

if __name__ == "__main__":
    samples = Samples()
    for mode in MODES:
        samples.training(mode)
    for mode in PHYSICS:
        samples.test(mode)
    for mode in TRIGGERED:
        samples.geometric(mode)
    for b in FIGURE_3_B + FIGURE_7_B:
        samples.fixed_b(b)
    for part in range(3):
        samples.minimum_bias(part)
