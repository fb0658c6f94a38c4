"""`impaqmd.particles`: each event's particles as an Awkward array of four-momenta."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.progress import note
from impaqmd.sim.particle_files.read import open_particles
from impaqmd.sim.particle_files.species import pdg_codes
from impaqmd.sim.settings import ParticleInput

if TYPE_CHECKING:
    import awkward as ak


@dataclass(frozen=True)
class ParticlesOptions(ParticleInput):
    """The options of `particles`."""

    data: Any
    """Events with stored fragments, as a DataFrame or in files; or what else `observe` reads."""
    _: KW_ONLY
    lab: bool = False
    """Give momenta in the laboratory, and not in the centre-of-mass frame."""
    seen: bool = False
    """Give the particles that the detector saw, which `seen=True` has stored."""


@command(ParticlesOptions)
def particles(options: ParticlesOptions) -> "ak.Array":
    """The particles of each event, with the momenta of the `vector` package.

    Returns:
        A list for each event, in the order of the table's rows. A particle has `A`, `Z` and `pdg`,
        and `px`, `py`, `pz` and `mass` in MeV, from which `vector` gives `pt`, `rapidity`, `theta`,
        `energy` and the rest. Our fragments have their measured masses.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 20, "seed": 1}
        >>> fragments = particles(impaqmd.simulate(**run, fragments=True))
        >>> alphas = fragments[(fragments.Z == 2) & (fragments.A == 4)]
        >>> str(alphas.pt.type)
        '20 * var * float64'
    """
    import awkward as ak

    try:
        from vector.backends.awkward import behavior
    except ImportError:
        raise InputError("particles needs vector: pip install 'impaqmd[vector]'") from None
    source = open_particles(options.data, options, seen=options.seen)
    rapidity = source.incoming_nuclei()[1] if options.lab else 0.0
    if source.beam is None:
        note(f"Without the beam, the momenta stay in the frame of {source.label}")
    counts, parts = [], []
    for batch in source.batches():
        listed = source.with_true_masses(batch.particles).boosted(rapidity)
        px, py, pz = listed.momentum.T
        # To vector, a field named z would be a coordinate.
        fields = {"A": listed.a, "Z": listed.z, "pdg": pdg_codes(listed), "mass": listed.mass}
        parts.append(fields | {"px": px, "py": py, "pz": pz})
        counts.append(listed.counts)
    if not parts:
        raise InputError(f"{source.label} holds no events")
    whole = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    records = ak.zip(whole, with_name="Momentum4D", behavior=behavior)
    return ak.unflatten(records, np.concatenate(counts))
