"""How nucleons move: the mean field, and collisions with Pauli blocking."""
