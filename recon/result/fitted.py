"""Nothing."""  # OLD: the whole file

from impaqmd.recon.result.percentiles import PercentileScale
from impaqmd.recon.result.sampling import reference_sample as of_sample  # noqa: F401


def ranking_of(result, sample, corrected):
    names = "classifier", "classes", "kernel", "normalisation"
    return PercentileScale(**{x: getattr(result, x) for x in names}).ranking(sample, corrected)
