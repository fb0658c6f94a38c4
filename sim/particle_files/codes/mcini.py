"""The ROOT trees of MCini and UniGen, and the flat tree that MCini's convert.C makes of one."""

import math
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.table import Table
from impaqmd.files.trees import open_root
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import GEV, TRACK, EventBatch, Particles
from impaqmd.sim.detector.species import identify, tabulated_masses
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import FileBatches
from impaqmd.sim.particle_files.measured import Names, rows_as_events

_ROLES = ("b", "pdg", "px", "py", "pz", "e")
_LAYOUTS = (
    ("fB", *(f"fParticles.f{member}" for member in ("Pdg", "Px", "Py", "Pz", "E"))),
    ("bimp", "pdg", "momx", "momy", "momz", "ene"),
)
_OPTIONAL = {"decay": "fParticles.fDecay", "plane": "fPhi"}
_FORMATS = {"int": ">i", "float": ">f", "Double32_t": ">f", "double": ">d"}
_LENGTH = 2**30 - 1  # The bits of an object's first word that count its bytes.
_FASTEST = 30  # Up to this Lorentz factor, single-precision p and E give a mass within 0.02%.


def branches(table: Table) -> dict[str, str]:
    """The branch for each quantity; none, if this is another kind of table."""
    for layout in _LAYOUTS:
        wanted = dict(zip(_ROLES, layout, strict=True)) | _OPTIONAL
        names = {role: name for role in wanted if (name := _branch(table, wanted[role]))}
        if set(_ROLES) <= set(names):
            return names
    return {}


def read_mcini(table: Table, tracked: bool) -> FileBatches:
    """Each event's last time step, less the particles that have decayed. The units are GeV."""
    names, stated, is_final = branches(table), _stated(table), _last_steps(table)
    places = {role: _branch(table, f"fParticles.f{role[-1].upper()}") for role in TRACK[:4]}
    if tracked and all(places.values()):
        names |= places
    of_event: Names = {role: names.pop(role) for role in ("b", "plane") if role in names}
    for offsets, values, columns in rows_as_events(table, names, of_event, {}):
        b, numbers = columns["b"].astype(float), columns["event"]
        if b.min(initial=0) < 0:
            raise InputError(f"event {numbers[b.argmin()]} of {table.label} has a b below 0")
        values |= identify(values["pdg"])
        px, py, pz, energy = (GEV * values[name].astype(float) for name in ("px", "py", "pz", "e"))
        own = np.sqrt((energy**2 - (px**2 + py**2 + pz**2)).clip(0))
        tabulated = tabulated_masses(values["a"], values["z"], values["pdg"])
        mass = np.where((energy < _FASTEST * own) | (tabulated == 0), own, tabulated)
        values |= {"px": px, "py": py, "pz": pz, "mass": mass}
        particles = Particles.of_columns(offsets, values)
        if "decay" in values:
            particles = particles.where(values["decay"] <= 0)
        plane = columns.get("plane", 0 * b).astype(float)
        batch = EventBatch.of(particles, numbers, {"b": b})._replace(plane=plane)
        yield stated, batch if is_final is None else batch.where(is_final[numbers])


def _branch(table: Table, name: str) -> str:
    """Split members may carry their object's name, as in `event.fB`."""
    return next((other for other in table.names if other in (name, f"event.{name}")), "")


def _last_steps(table: Table) -> NDArray[np.bool_] | None:
    """An event with several output times has an entry for each. None stands for all entries."""
    names = [_branch(table, "fEventNr"), _branch(table, "fStepNr")]
    if not all(names):
        return None
    number, step = map(np.diff, table.whole(names).values())
    return np.r_[(number != 0) | (step <= 0), True]


def _stated(table: Table) -> Stated:
    """The object `run` has the nuclei, and their momenta per nucleon, which fix the frame."""
    with open_root(table.paths[0]) as file:
        run = _members(file) if file.classnames(cycle=False).get("run") == "URun" else {}
    if "fPTarg" not in run:
        return Stated()
    nuclei = [Nuclide(int(run[f"fZ{x}"]), int(run[f"fA{x}"])) for x in ("Proj", "Targ")]
    rapidities = [math.asinh(GEV * run[f"fP{x}"] / MASS) for x in ("Proj", "Targ")]
    return Stated.by_rapidities(nuclei[0], nuclei[1], *rapidities)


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
        elif member.typename in _FORMATS:
            members[member.name] = cursor.field(chunk, Struct(_FORMATS[member.typename]), {})
        else:
            break
    return members
