"""What a detector sees of the particles, and the columns that are made from that."""
