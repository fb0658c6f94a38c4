"""The ROOT trees of MCini and UniGen, and the flat tree that MCini's convert.C makes of one."""

import math
from collections.abc import Iterator
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.trees import open_root
from impaqmd.sim.particle_files.block import (
    GEV,
    Block,
    Stated,
    checked,
    identified,
    masses,
    stated_by,
    track_of,
)
from impaqmd.sim.particle_files.measured import TRACK, from_lists

_ROLES = ("b", "pdg", "px", "py", "pz", "e")
_LAYOUTS = (
    ("fB", *(f"fParticles.f{member}" for member in ("Pdg", "Px", "Py", "Pz", "E"))),
    ("bimp", "pdg", "momx", "momy", "momz", "ene"),
)
_OPTIONAL = {"decay": "fParticles.fDecay", "plane": "fPhi"}
_STORED = {"int": ">i", "float": ">f", "Double32_t": ">f", "double": ">d"}
_LENGTH = 2**30 - 1
"""The bits of an object's first word that count its bytes."""
_FASTEST = 30
"""Up to this Lorentz factor, single-precision momenta and energies give a mass within 0.02%."""


def branches(table: EventSource) -> dict[str, str]:
    """The branch for each quantity; none, if this is another kind of table."""
    for layout in _LAYOUTS:
        names = {role: _branch(table, name) for role, name in zip(_ROLES, layout, strict=True)}
        if all(names.values()):
            found = {role: _branch(table, name) for role, name in _OPTIONAL.items()}
            return names | {role: name for role, name in found.items() if name}
    return {}


def read_mcini(table: EventSource, tracked: bool) -> Iterator[Block]:
    """Each event's last time step, less the particles that have decayed. The units are GeV."""
    names, stated, final, row = branches(table), _stated(table), _last_steps(table), 0
    places = {role: _branch(table, f"fParticles.f{role[-1].upper()}") for role in TRACK[:4]}
    names |= places if tracked and all(places.values()) else {}
    for batch in table.batches(list(names.values())):
        offsets, values = from_lists(table, names, batch, row, ("e", "decay"))
        if values["b"].min(initial=0) < 0:
            raise InputError(f"{table.label} has an impact parameter below 0")
        a, z, pdg = identified(table.label, values["pdg"])
        momentum = GEV * np.column_stack([values[r] for r in ("px", "py", "pz")]).astype(float)
        energy = GEV * values["e"].astype(float)
        own = np.sqrt((energy**2 - np.square(momentum).sum(axis=1)).clip(0))
        listed = masses(a, z, values["pdg"])
        mass = np.where((energy < _FASTEST * own) | (listed == 0), own, listed)
        particles = checked(table.label, offsets, a, z, mass, momentum)
        particles = particles._replace(pdg=pdg, track=track_of(values, TRACK))
        kept = np.ones(len(batch), bool) if final is None else final[row : row + len(batch)]
        if "decay" in values:
            particles = particles.where(values["decay"] <= 0)
        plane = values["plane"][kept].astype(float) if "plane" in values else None
        yield Block(particles.of_events(kept), {"b": values["b"][kept]}, stated, plane=plane)
        row += len(batch)


def _branch(table: EventSource, name: str) -> str:
    """Split members may carry their object's name, as in `event.fB`."""
    found = (other for other in table.names if other in (name, f"event.{name}"))
    return next(found, "")


def _last_steps(table: EventSource) -> NDArray[np.bool_] | None:
    """An event with several output times has an entry for each. None stands for all entries."""
    names = [_branch(table, "fEventNr"), _branch(table, "fStepNr")]
    if not all(names):
        return None
    number, step = map(np.diff, table.whole(names).values())
    return np.r_[(number != 0) | (step <= 0), True]


def _stated(table: EventSource) -> Stated:
    """The object `run` has the nuclei, and their momenta per nucleon, which fix the frame."""
    with open_root(table.paths[0]) as file:
        if file.classnames(cycle=False).get("run") != "URun":
            return Stated()
        run = _members(file)
        if "fPTarg" not in run:
            return Stated()
        one, other = ((int(run[f"fZ{x}"]), int(run[f"fA{x}"])) for x in ("Proj", "Targ"))
        rapidities = [math.asinh(GEV * run[f"fP{x}"] / MASS) for x in ("Proj", "Targ")]
    return stated_by((one, other), *rapidities)


def _members(file: Any) -> dict[str, float]:
    """The numbers of `run`. uproot 5.7 cannot read it, as it skips integers before a Double32_t."""
    chunk, cursor = file.key("run").get_uncompressed_chunk_cursor()
    cursor.skip(6)  # Its length and version.
    members = {}
    for member in file.file.streamer_named("URun").elements:
        if member.name == "TNamed":
            cursor.skip(cursor.field(chunk, Struct(">I"), {}) & _LENGTH)
        elif member.typename == "TString":
            cursor.string(chunk, {})
        elif member.typename in _STORED:
            members[member.name] = cursor.field(chunk, Struct(_STORED[member.typename]), {})
        else:
            break
    return members
