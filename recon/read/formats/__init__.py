"""A reader for each form that histograms come in."""
