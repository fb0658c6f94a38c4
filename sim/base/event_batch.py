from impaqmd.sim.base.particles import EventBatch as EventBatch  # OLD
