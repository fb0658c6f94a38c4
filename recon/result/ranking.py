"""Nothing."""  # OLD: the whole file

from impaqmd.recon.result.percentiles import Ranking  # noqa: F401
