from impaqmd.recon.methods.common import anchored  # noqa: F401  # OLD
