"""The OSCAR formats: OSCAR2013 as SMASH writes it, and OSC1997A."""

import re
from collections.abc import Iterator

from impaqmd.sim.lists.block import GEV, Block, FrameName, Lines, ListedEvent, Stated, blocks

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


def read_2013(first: str, lines: Lines) -> Iterator[Block]:
    """The first line names the columns. The file does not state its beam."""
    words = first.lower().split()
    if words[1:2] != ["particle_lists"]:
        raise lines.error("this OSCAR file is not of the kind particle_lists")
    names = words[2:]
    wanted = ["mass", "px", "py", "pz", "pdg", *({"charge"} & set(names))]
    if missing := [name for name in wanted if name not in names]:
        raise lines.error(f"the header names no column {missing[0]}")
    return blocks(_events_2013(lines), lines.label, [names.index(name) for name in wanted])


def _events_2013(lines: Lines) -> Iterator[ListedEvent]:
    """An event's last list before its `end` line is its final state. Each ensemble is an event."""
    latest: dict[tuple[str, str], tuple[list[str], int]] = {}
    for line in lines:
        if not line.lstrip().startswith("#"):
            raise lines.error("a particle stands outside any event, whose count must be wrong")
        if not (match := _EVENT.match(line.strip())):
            continue
        key, words = (match[1], match[2]), match[4].split()
        if match[3] != "end":
            if any(event != match[1] for event, _ in latest):
                raise lines.error(f"event {next(iter(latest))[0]} has no 'end' line")
            count = lines.numbers(words, 1, "a number of particles")[0]
            latest[key] = lines.particles(int(count))
            continue
        if key[1] is None:  # Some versions name the ensemble on the `out` line alone.
            key = next((other for other in latest if other[0] == key[0]), key)
        # SMASH writes only the `end` line of an event whose nuclei missed each other.
        if key not in latest and "yes" in words:
            raise lines.error(f"event {match[1]} ends, but has no list of particles")
        b = None
        if "impact" in words:
            b = lines.numbers(words[words.index("impact") + 1 :], 1, "an impact parameter")[0]
        yield ListedEvent(*latest.pop(key, ([], lines.number)), b)
    if latest:
        raise lines.error("the file ends in the middle of an event")


def read_1997(first: str, lines: Lines) -> Iterator[Block]:
    """A particle is: number, PDG code, px, py, pz, E, mass, x, y, z, t."""
    if lines.next().split()[0].lower() != "final_id_p_x":
        raise lines.error("this OSC1997A file is not of the kind final_id_p_x")
    return blocks(_events_1997(lines), lines.label, (6, 2, 3, 4, 1), last=7)


def _events_1997(lines: Lines) -> Iterator[ListedEvent]:
    stated = _stated_1997(lines)
    for line in lines:
        words = line.split()
        if words[0].upper() == "OSC1997A":  # Files joined with cat.
            lines.next()
            stated = _stated_1997(lines)
        elif len(words) > 4:
            raise lines.error("a particle stands outside any event, whose count must be wrong")
        else:
            _, count, b = lines.numbers(words, 3, "an event's number, particle count and b")
            yield ListedEvent(*lines.particles(int(count)), b, stated)


def _stated_1997(lines: Lines) -> Stated:
    """From `code version (A, Z)+(A, Z) frame energy test_particles`."""
    match = _SYSTEM.search(lines.next())
    if not match:
        return Stated()
    ap, zp, at, zt = map(int, match.groups()[:4])
    energy, *rest = lines.numbers(match[6].split(), min(2, len(match[6].split())) or 1, "an energy")
    if rest and rest[0] > 1:
        raise lines.error(f"with {rest[0]:g} test particles a nucleon, these are not single events")
    nuclei = ((zp, ap), (zt, at)) if min(ap, at) > 0 else None
    return Stated(nuclei, energy * GEV if energy > 0 else None, _FRAMES.get(match[5].lower()))
