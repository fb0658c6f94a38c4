"""What a model takes in: its features, and the events that it learns from or holds out."""
