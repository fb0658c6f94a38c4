"""Checks that data are sound, and that later data are like those of a fit."""
