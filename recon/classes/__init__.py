"""Centrality classes, and the distribution of b in each."""
