"""The OSCAR formats: OSCAR2013 as SMASH writes it, OSC1997A and OSC1999A."""

import re
from collections.abc import Iterator

from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import GEV
from impaqmd.sim.detector.species import nucleus_code
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import Layout, Lines, ListedEvent
from impaqmd.sim.settings import FrameName

_EVENT = re.compile(r"#\s*event\s+(\S+)(?:\s+ensemble\s+(\S+))?\s+(in|out|end)\b(.*)")
_MISSED = re.compile(r"scattering_projectile_target\s+no|empty\s+yes")
_NUCLEUS = r"\(\s*(-?\d+),\s*(-?\d+)\)"
_SYSTEM = re.compile(rf"{_NUCLEUS}\s*\+\s*{_NUCLEUS}\s*([A-Za-z]+)(.*)")
_FRAMES: dict[str, FrameName] = {"lab": "lab", "tar": "lab", "nncm": "nn", "eqsp": "nn", "cm": "cm"}
_FRAMES |= {"pro": "projectile", "proj": "projectile"}
_OUR_NAMES = {"x": "rx", "y": "ry", "z": "rz", "time_last_coll": "t_last"}  # For OSCAR2013.
_OURS = re.compile(r"number (-?\d{1,18}) plane (\d+\.?\d*(?:e-\d+)?)$")  # Our writer adds it.
_CLUSTERS = {200: (1, 2), 201: (1, 3), 202: (2, 3), 203: (2, 4), 211: (1, 3), 213: (1, 4)}
_CLUSTERS |= {220: (0, 2), 221: (0, 2), 222: (0, 3)}
"""(Z, A) of UrQMD 4's light nuclei and hypernuclei. Its OSCAR files add 99000 to these types."""
_OWN_CODES = {
    99000 + sign * kind: sign * nucleus_code(z, a)
    for kind, (z, a) in _CLUSTERS.items()
    for sign in (1, -1)
}
_LAYOUT_1997 = Layout("number pdg px py pz p0 mass rx ry rz t", _OWN_CODES)
_LAYOUT_1999 = Layout("number pdg flag px py pz p0 mass rx ry rz t", _OWN_CODES)


def events_2013(lines: Lines) -> Iterator[ListedEvent]:
    """An event's last list before its `end` line is its final state. Each ensemble is an event.

    SMASH 3.1 numbers ensembles as events, and opens them all before it ends any.
    """
    words = lines.first.lower().split()
    if words[1:2] != ["particle_lists"]:
        raise lines.error("this OSCAR file is not of the kind particle_lists")
    names = [_OUR_NAMES.get(name, name) for name in words[2:]]
    if missing := [name for name in ("mass", "px", "py", "pz", "pdg") if name not in names]:
        raise lines.error(f"the header names no column {missing[0]}")
    layout = Layout(" ".join(names))
    latest: dict[tuple[str, str], tuple[list[str], int]] = {}
    opening, ours = False, None
    for line in lines:
        if not line.lstrip().startswith("#"):
            raise lines.error(lines.STRAY_PARTICLE)
        if not (match := _EVENT.match(line.strip())):
            continue
        key, words = (match[1], match[2]), match[4].split()
        if match[3] != "end":
            opening = match[3] == "in" and (opening or not latest)
            if latest and not opening and key not in latest and next(iter(latest))[0] != key[0]:
                raise lines.error(f"event {next(iter(latest))[0]} has no 'end' line")
            count = lines.numbers(words, 1, "a number of particles")[0]
            latest[key], ours = lines.particles(count), _OURS.search(match[4])
            continue
        if key[1] is None:  # Some versions name the ensemble on the `out` line alone.
            key = next((other for other in latest if other[0] == key[0]), key)
        # Some versions write only the `end` line of an event whose nuclei missed each other.
        collided = key in latest and not _MISSED.search(match[4])
        b = None
        if "impact" in words:
            b = lines.numbers(words[words.index("impact") + 1 :], 1, "an impact parameter")[0]
        plane, number = (float(ours[2]), int(ours[1])) if ours else (0.0, lines.event)
        listed = latest.pop(key, ([], lines.number))
        yield ListedEvent(*listed, layout, b, collided=collided, plane=plane, number=number)
    if latest:
        raise lines.error(lines.CUT_SHORT)


def events_1997(lines: Lines) -> Iterator[ListedEvent]:
    """UrQMD's file 19 lists a particle where it scattered last, and at 0 if it never did."""
    if lines.next().split()[0].lower() != "final_id_p_x":
        raise lines.error("this OSC1997A file is not of the kind final_id_p_x")
    system = lines.next()
    stated, is_urqmd = _stated(system, lines), "urqmd" in system.lower()
    if is_urqmd and lines.tracked:
        raise lines.error(
            "UrQMD's file 19 has freeze-out points, and no position for a spectator: give "
            "--clusters its file 13 or 14"
        )
    for line in lines:
        words = line.split()
        if words[0].upper() == "OSC1997A":  # Files joined with cat.
            lines.next()
            stated = _stated(lines.next(), lines)
        elif len(words) > 4:
            raise lines.error(lines.STRAY_PARTICLE)
        else:
            _, count, b = lines.numbers(words, 3, "an event's number, particle count and b")
            particles, first = lines.particles(count)
            missed = is_urqmd and count == stated.nucleons and all(map(_is_at_origin, particles))
            yield ListedEvent(particles, first, _LAYOUT_1997, b, stated, collided=not missed)


def _is_at_origin(particle: str) -> bool:
    """Whether the x, y, z and t on a line of OSC1997A have no digit but 0 before an exponent."""
    return not any(re.match(r"[-+0.]*[1-9]", word) for word in particle.split()[7:11])


def events_1999(lines: Lines) -> Iterator[ListedEvent]:
    """Each event's last list. A block's line starts with how many particles go in and come out.

    The start is `0 n`, a list is `n 0`, and `0 0` ends the event. An interaction's line is longer.
    UrQMD has b on the line of the start, and SMASH last on that of the end.
    """
    stated, history, number = Stated(), False, list[str]()
    b, final, begun, interacted = None, None, False, False
    for line in lines:
        if (words := line.split())[0].startswith("#"):
            history |= "full_event_history" in line
            stated = _stated(line, lines) if _SYSTEM.search(line) else stated
            continue
        if len(words) > 11:
            raise lines.error(lines.STRAY_PARTICLE)
        going, coming = map(int, lines.numbers(words, 2, "the counts of a block"))
        if going or coming:
            listed, begun = lines.particles(going + coming), True
            if len(words) > 5 or (going and coming):
                interacted = True
            elif final and (coming or words[2:3] != number):
                raise lines.error("the event before has no line '0 0' at its end")
            elif going:
                final, number = listed, words[2:3]
            elif len(words) == 5:
                b = lines.numbers(words, 4, "an impact parameter")[3]
            continue
        if b is None and len(words) > 3:
            b = lines.numbers(words[-1:], 1, "an impact parameter")[0]
        if interacted and final is None:
            raise lines.error("this history has no final particles: give the particle lists")
        collided = interacted if history else final is not None
        yield ListedEvent(*(final or ([], lines.number)), _LAYOUT_1999, b, stated, collided)
        b, final, begun, interacted = None, None, False, False
    if begun:
        raise lines.error(lines.CUT_SHORT)


def _stated(line: str, lines: Lines) -> Stated:
    """From `code version (A, Z)+(A, Z) frame energy test_particles`."""
    if not (match := _SYSTEM.search(line)):
        return Stated()
    ap, zp, at, zt = map(int, match.groups()[:4])
    energy, *rest = lines.numbers(match[6].split(), min(2, len(match[6].split())) or 1, "an energy")
    if rest and rest[0] > 1:
        raise lines.error(f"with {rest[0]:g} test particles a nucleon, these are not single events")
    beam, target = (Nuclide(zp, ap), Nuclide(zt, at)) if min(ap, at) > 0 else (None, None)
    return Stated(beam, target, energy * GEV if energy > 0 else None, _FRAMES.get(match[5].lower()))
