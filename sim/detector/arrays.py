from impaqmd.sim.detector.acceptance import species as species  # OLD
