"""The OSCAR formats: OSCAR2013 as SMASH writes it, OSC1997A and OSC1999A."""

import re
from collections.abc import Iterator
from functools import partial

from impaqmd.sim.particle_files.block import (
    GEV,
    STRAY_PARTICLE,
    Block,
    FrameName,
    Lines,
    ListedEvent,
    Stated,
    blocks,
    identified,
)

_EVENT = re.compile(r"#\s*event\s+(\S+)(?:\s+ensemble\s+(\S+))?\s+(in|out|end)\b(.*)")
_SYSTEM = re.compile(
    r"\(\s*(-?\d+),\s*(-?\d+)\)\s*\+\s*\(\s*(-?\d+),\s*(-?\d+)\)\s*([A-Za-z]+)(.*)"
)
_FRAMES: dict[str, FrameName] = {
    "lab": "lab",
    "tar": "lab",
    "nncm": "nn",
    "eqsp": "nn",
    "cm": "cm",
    "pro": "projectile",
    "proj": "projectile",
}
_TRACK = ("t", "x", "y", "z", "ncoll", "time_last_coll")
_OURS = re.compile(r"number (-?\d{1,18}) plane (\d+\.?\d*(?:e-\d+)?)$")
"""What our own writer adds to the line that opens an event."""
_CLUSTERS = {200: (1, 2), 201: (1, 3), 202: (2, 3), 203: (2, 4), 211: (1, 3), 213: (1, 4)}
_CLUSTERS |= {220: (0, 2), 221: (0, 2), 222: (0, 3)}
"""(Z, A) of UrQMD 4's light nuclei and hypernuclei. Its OSCAR files add 99000 to these types."""
_OWN_CODES = {
    99000 + sign * kind: sign * (10**9 + 10**4 * z + 10 * a)
    for kind, (z, a) in _CLUSTERS.items()
    for sign in (1, -1)
}


def read_2013(first: str, lines: Lines) -> Iterator[Block]:
    """The first line names the columns. The file does not state its beam."""
    words = first.lower().split()
    if words[1:2] != ["particle_lists"]:
        raise lines.error("this OSCAR file is not of the kind particle_lists")
    names = words[2:]
    wanted = ["mass", "px", "py", "pz", "pdg", *({"charge"} & set(names))]
    if missing := [name for name in wanted if name not in names]:
        raise lines.error(f"the header names no column {missing[0]}")
    track = [names.index(name) if name in names else None for name in _TRACK]
    return blocks(_events_2013(lines), lines, [names.index(name) for name in wanted], track)


def _events_2013(lines: Lines) -> Iterator[ListedEvent]:
    """An event's last list before its `end` line is its final state. Each ensemble is an event.

    SMASH 3.1 numbers ensembles as events, and opens them all before it ends any.
    """
    latest: dict[tuple[str, str], tuple[list[str], int]] = {}
    opening, ours = False, None
    for line in lines:
        if not line.lstrip().startswith("#"):
            raise lines.error(STRAY_PARTICLE)
        if not (match := _EVENT.match(line.strip())):
            continue
        key, words = (match[1], match[2]), match[4].split()
        if match[3] != "end":
            opening = match[3] == "in" and (opening or not latest)
            if latest and not opening and key not in latest and next(iter(latest))[0] != key[0]:
                raise lines.error(f"event {next(iter(latest))[0]} has no 'end' line")
            count = lines.numbers(words, 1, "a number of particles")[0]
            latest[key], ours = lines.particles(int(count)), _OURS.search(match[4])
            continue
        if key[1] is None:  # Some versions name the ensemble on the `out` line alone.
            key = next((other for other in latest if other[0] == key[0]), key)
        # SMASH writes only the `end` line of an event whose nuclei missed each other.
        collided = not re.search(r"scattering_projectile_target\s+no|empty\s+yes", match[4])
        if key not in latest and collided:
            raise lines.error(f"event {match[1]} ends, but has no list of particles")
        b = None
        if "impact" in words:
            b = lines.numbers(words[words.index("impact") + 1 :], 1, "an impact parameter")[0]
        event = ListedEvent(*latest.pop(key, ([], lines.number)), b, collided=collided)
        yield event._replace(number=int(ours[1]), plane=float(ours[2])) if ours else event
    if latest:
        raise lines.error("the file ends in the middle of an event")


def read_1997(first: str, lines: Lines) -> Iterator[Block]:
    """A particle is: number, PDG code, px, py, pz, E, mass, x, y, z, t."""
    if lines.next().split()[0].lower() != "final_id_p_x":
        raise lines.error("this OSC1997A file is not of the kind final_id_p_x")
    identify = partial(identified, lines.label, own=_OWN_CODES)
    return blocks(_events_1997(lines), lines, (6, 2, 3, 4, 1), (10, 7, 8, 9), identify, 7)


def _events_1997(lines: Lines) -> Iterator[ListedEvent]:
    stated = _stated(lines.next(), lines)
    for line in lines:
        words = line.split()
        if words[0].upper() == "OSC1997A":  # Files joined with cat.
            lines.next()
            stated = _stated(lines.next(), lines)
        elif len(words) > 4:
            raise lines.error(STRAY_PARTICLE)
        else:
            _, count, b = lines.numbers(words, 3, "an event's number, particle count and b")
            yield ListedEvent(*lines.particles(int(count)), b, stated)


def read_1999(first: str, lines: Lines) -> Iterator[Block]:
    """A particle is: number, PDG code, status, px, py, pz, E, mass, x, y, z, t."""
    identify = partial(identified, lines.label, own=_OWN_CODES)
    return blocks(_events_1999(lines), lines, (7, 3, 4, 5, 1), (11, 8, 9, 10), identify, 8)


def _events_1999(lines: Lines) -> Iterator[ListedEvent]:
    """A block's line starts with how many particles go in and come out.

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
            raise lines.error(STRAY_PARTICLE)
        going, coming = map(int, lines.numbers(words, 2, "the counts of a block"))
        if going or coming:
            listed, begun = lines.particles(going + coming), True
            if len(words) > 5 or (going and coming):
                interacted = True
            elif going:
                if final and words[2:3] != number:
                    raise lines.error("the event before has no line '0 0' at its end")
                final, number = listed, words[2:3]
            elif final:
                raise lines.error("the event before has no line '0 0' at its end")
            elif len(words) == 5:
                b = lines.numbers(words, 4, "an impact parameter")[3]
            continue
        if b is None and len(words) > 3:
            b = lines.numbers(words[-1:], 1, "an impact parameter")[0]
        if interacted and final is None:
            raise lines.error("this history has no final particles: give the particle lists")
        collided = interacted if history else final is not None
        yield ListedEvent(*(final or ([], lines.number)), b, stated, collided)
        b, final, begun, interacted = None, None, False, False
    if begun:
        raise lines.error("the file ends in the middle of an event")


def _stated(line: str, lines: Lines) -> Stated:
    """From `code version (A, Z)+(A, Z) frame energy test_particles`."""
    match = _SYSTEM.search(line)
    if not match:
        return Stated()
    ap, zp, at, zt = map(int, match.groups()[:4])
    energy, *rest = lines.numbers(match[6].split(), min(2, len(match[6].split())) or 1, "an energy")
    if rest and rest[0] > 1:
        raise lines.error(f"with {rest[0]:g} test particles a nucleon, these are not single events")
    nuclei = ((zp, ap), (zt, at)) if min(ap, at) > 0 else None
    return Stated(nuclei, energy * GEV if energy > 0 else None, _FRAMES.get(match[5].lower()))
