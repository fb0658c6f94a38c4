"""Any report, read back from its folder, or written for a journal and for other programs."""
