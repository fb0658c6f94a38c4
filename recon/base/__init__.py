"""What every step stands on: array types, the options, and stored JSON."""
