"""Studies of the generator itself, which stand on all the rest."""
