"""The beam and the frame of events that we did not generate."""

import re
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from impaqmd.checks import choice
from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide
from impaqmd.sim.particle_files.block import AnyBeam, FrameName, Stated


def collision(
    stated: Stated, given: Mapping[str, Any]
) -> tuple[AnyBeam | None, FrameName | None, dict[str, Any]]:
    """The beam and frame, from the options and the file, which must not contradict each other."""
    own: dict[str, Any] = {"energy": stated.energy, "frame": stated.frame}
    if stated.nuclei:
        own |= {"projectile": Nuclide(*stated.nuclei[0]), "target": Nuclide(*stated.nuclei[1])}
    chosen: dict[str, Any] = {}
    for name, value in given.items():
        if value is not None and name in ("projectile", "target"):
            value = Nuclide.named(value)
        elif value is not None and name == "frame":
            value = choice("--frame", value, get_args(FrameName))
        chosen[name] = own.get(name) if value is None else value
        if own.get(name) is not None and chosen[name] != own[name]:
            close = name == "energy" and np.isclose(value, own[name], rtol=0.01)
            if name == "frame" and chosen["projectile"] and chosen["target"]:
                symmetric = chosen["projectile"].a == chosen["target"].a
                close = symmetric and {value, own[name]} == {"cm", "nn"}
            if not close:
                raise InputError(f"--{name} is {value}, but the file states {_shown(own[name])}")
    settings = {name: _shown(value) for name, value in chosen.items()}
    if missing := [name for name, value in chosen.items() if value is None]:
        if any(value is not None for value in given.values()):
            raise InputError(f"the file does not state its {missing[0]}: add --{missing[0]}")
        return None, None, settings
    beam = AnyBeam(chosen["projectile"], chosen["target"], float(chosen["energy"]))
    return beam, chosen["frame"], settings


def beam_of(settings: Mapping[str, Any]) -> AnyBeam | None:
    """The beam that an event table's settings name, if they name all of it."""
    *names, energy = (settings.get(key) for key in ("projectile", "target", "energy"))
    if not (all(names) and energy):
        return None
    projectile, target = map(_nuclide, names)
    return AnyBeam(projectile, target, energy)


def _nuclide(name: Any) -> Nuclide:
    """The inverse of `_shown`. A file may state any beam, such as a proton."""
    from periodictable import elements

    if match := re.fullmatch(r"Z = (-?\d+), A = (\d+)", name):
        return Nuclide(int(match[1]), int(match[2]))
    match = re.fullmatch(r"(\d+)([A-Za-z]+)", name)
    charges = {element.symbol: element.number for element in elements}
    if not match or match[2] not in charges:
        return Nuclide.named(name)
    return Nuclide(charges[match[2]], int(match[1]))


def _shown(value: Any) -> Any:
    if not isinstance(value, Nuclide):
        return value
    return str(value) if 0 < value.z <= 118 else f"Z = {value.z}, A = {value.a}"
