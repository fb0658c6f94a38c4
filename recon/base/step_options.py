"""What a user can say about the way from a table to its events. Every command takes these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from impaqmd.options import Checked

Contents = Literal["events", "counts", "density"]


@dataclass(frozen=True, kw_only=True)
class StepOptions(Checked):
    """A result stores these options, and later commands repeat them."""

    select: str | None = None
    """A condition that events must meet, such as "trigger == 1 and abs(vz) < 2". A result's own
    conditions on other columns hold too, and none lifts them."""
    weights: str | None = None
    """The column of event weights, or none to count every event once. Default: a result's own."""
    marks: Sequence[str] | None = None
    """Values that stand for no measurement, as COLUMN=VALUE. COLUMN=none says that all values of a
    column are real. Default: those that the data plainly show."""
    repeats: Literal["drop", "keep"] | None = None
    """What to do with rows that repeat an event. Default: drop them, or ask if that is in doubt."""
