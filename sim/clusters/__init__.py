"""From nucleons to the fragments that leave the collision."""
