from impaqmd.recon.result.prediction import posteriors as posteriors  # OLD
