from impaqmd.recon.methods.common import count_notes, pile_up_notes  # noqa: F401  # OLD
