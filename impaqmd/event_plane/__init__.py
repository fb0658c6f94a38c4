"""Directed and elliptic flow: from a sample's particles, by sums that stream, to its tables."""
