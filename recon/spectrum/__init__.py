"""From the data to the spectrum that is fitted: its cells, direction and normalisation."""
