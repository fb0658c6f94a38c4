"""Fitting the generator to data. It needs both halves, and so stands above them."""
