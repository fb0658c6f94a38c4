"""The beam and the physics settings, checked and resolved before any event is made."""
