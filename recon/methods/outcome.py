from impaqmd.recon.methods.common import Outcome  # noqa: F401  # OLD
