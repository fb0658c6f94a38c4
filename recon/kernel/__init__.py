"""From b to the observables, with no data: the geometry, the blur and the kernel."""
