"""How the figures of `compare`, `unfold` and `flow` tell simulations apart."""

from typing import Any

from impaqmd.style import colour

_DASHES = "-", "--", ":", "-."  # They tell models apart in black and white.


def model_look(k: int, count: int) -> dict[str, Any]:
    """The line of the k-th of so many simulations."""
    return {"color": colour(k, count), "linestyle": _DASHES[k % len(_DASHES)]}
