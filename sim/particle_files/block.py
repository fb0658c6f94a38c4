"""OLD."""

from impaqmd.sim.settings import FrameName as FrameName  # OLD
