"""`impaqmd.particles`: each event's particles as an Awkward array of four-momenta."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.progress import note
from impaqmd.sim.particle_files.block import FrameName, codes_of
from impaqmd.sim.particle_files.listed import incoming, with_true_masses
from impaqmd.sim.particle_files.source import open_particles

if TYPE_CHECKING:
    import awkward as ak


def particles(
    data: Any,
    *,
    lab: bool = False,
    seen: bool = False,
    projectile: str | None = None,
    target: str | None = None,
    energy: float | None = None,
    frame: FrameName | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    unit: str | None = None,
) -> "ak.Array":
    """The particles of each event, with the momenta of the `vector` package.

    Args:
        data: Events with stored fragments, as a DataFrame or in files; or anything else that
            `observe` reads.
        lab: Give momenta in the laboratory, and not in the centre-of-mass frame.
        seen: Give the particles that the detector saw, which `seen=True` has stored.
        projectile: The beam nucleus, where another code's file does not state it.
        target: The target nucleus, likewise.
        energy: The beam's kinetic energy [MeV/u], likewise.
        frame: The frame of that file's momenta, likewise: lab, cm, nn or projectile.
        columns: A table's own names for our columns, as for `observe`.
        unit: The unit of a table's momenta, as for `observe`.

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
    given: dict[str, Any] = {"projectile": projectile, "target": target, "energy": energy}
    source = open_particles(data, **given, frame=frame, columns=columns, unit=unit, seen=seen)
    rapidity = incoming(source).rapidity if lab else 0.0
    if source.beam is None:
        note(f"Without the beam, the momenta stay in the frame of {source.label}")
    parts = []
    for events in with_true_masses(source, ["event"]):
        found = events.particles.boosted(rapidity) if lab else events.particles
        # To vector, a field named z would be a coordinate.
        fields = {"A": found.a, "Z": found.z, "pdg": codes_of(found), "mass": found.mass}
        fields |= dict(zip(("px", "py", "pz"), found.momentum.T, strict=True))
        parts.append((np.diff(found.offsets), fields))
    if not parts:
        raise InputError(f"{source.label} holds no events")
    whole = {name: np.concatenate([x.pop(name) for _, x in parts]) for name in list(fields)}
    records = ak.zip(whole, with_name="Momentum4D", behavior=behavior)
    return ak.unflatten(records, np.concatenate([counts for counts, _ in parts]))
