"""Nothing."""  # OLD: the whole file

from impaqmd.recon.classes.bands import misleading_observable as misleading  # noqa: F401
