"""Users' histograms and event tables, in the formats in which they save them."""
