"""Nothing."""  # OLD: the whole file

from impaqmd.files.run import Run
from impaqmd.recon.result.percentiles import PercentileScale
from impaqmd.recon.result.sampling import reference_sample


def of_sample(sample, metadata):
    return reference_sample(sample, Run.from_metadata(metadata))


def ranking_of(result, sample, corrected):
    names = "classifier", "classes", "kernel", "normalisation"
    return PercentileScale(**{x: getattr(result, x) for x in names}).ranking(sample, corrected)
