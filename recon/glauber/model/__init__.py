"""The Monte Carlo Glauber model of two nuclei."""
