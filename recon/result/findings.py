"""Nothing."""  # OLD: the whole file

from impaqmd.recon.result.result import Result as Findings  # noqa: F401
