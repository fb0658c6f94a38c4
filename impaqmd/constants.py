"""Physical constants, in MeV and fm with c = 1."""

HBAR = 197.327
E2 = 1.44
"""The squared elementary charge."""
MASS = 938.9
"""The mass of a nucleon. A fragment's mass is A times this."""
AMU = 931.494
MB = 0.1
"""One millibarn in fm^2."""
