"""Which names of columns mean a weight, a run, an event number, a reaction plane or a reaction.

No other file reads a meaning into a column's name.
"""

import re
from collections.abc import Iterable
from typing import Literal

from impaqmd.files.names import word_of

Role = Literal["weight", "run", "event", "reaction_plane", "reacted", "row"]

_NUMBER = "(id|no|nr|num|number)"
_PATTERNS: dict[Role, str] = {
    "weight": "f?(event|evt|ev|mc|gen)?(weights?|wgt)",
    "run": f"[fi]?(run|period){_NUMBER}?",
    "event": f"[fi]?((event|evt){_NUMBER}?|ev{_NUMBER})",
    "reaction_plane": "f?(reactionplane(angle)?|psirp|phirp)",
    "reacted": "reacted",
    "row": rf"[fi]?(entry|index){_NUMBER}?|\d+",
}
"""Each role's names, with no capitals and no marks between words. ROOT's style puts f or i first.
A "row" only counts the rows, as does the unnamed index that pandas writes."""


def role_of(name: str) -> Role | None:
    """What a column of this name says about an event, or None if it may be a measurement."""
    word = word_of(name)
    return next((role for role, names in _PATTERNS.items() if re.fullmatch(names, word)), None)


def columns_for(role: Role, names: Iterable[str]) -> list[str]:
    """Those of a table's `names` that have this role."""
    return [name for name in names if role_of(name) == role]
