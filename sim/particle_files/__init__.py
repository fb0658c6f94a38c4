"""Lists of particles, from our own files, other codes and experiments, read a block at a time."""
