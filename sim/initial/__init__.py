"""How an event starts: its impact parameter, two ground states, and their Coulomb orbit."""
