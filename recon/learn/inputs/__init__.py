"""What a model takes in: features, held-out events, and the range that it was trained on."""
