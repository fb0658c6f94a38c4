"""Physical constants, in MeV and fm with c = 1."""

HBAR = 197.327  # Planck's constant over 2 pi [MeV fm].
E2 = 1.44  # The squared elementary charge [MeV fm].
MASS = 938.9  # The mass of a nucleon. A fragment's mass is A times this.
AMU = 931.494  # The atomic mass unit.
HYDROGEN_MASS = 1.0078250319 * AMU  # The mass of the hydrogen atom, with its electron (AME2020).
NEUTRON_MASS = 1.0086649159 * AMU  # The mass of the neutron (AME2020).
MB = 0.1  # One millibarn in fm^2.
