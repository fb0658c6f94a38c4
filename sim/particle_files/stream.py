"""OLD."""

from collections import namedtuple

from impaqmd.sim.particle_files.source import BEAM_OPTIONS as BEAM_OPTIONS  # OLD
from impaqmd.sim.particle_files.source import Source as Source

Events = namedtuple("Events", "particles numbers columns")
