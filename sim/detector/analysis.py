"""The user's own columns, and the conditions on particles and on events."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of, conditions_of, parse_definitions
from impaqmd.files.names import listing, matches
from impaqmd.sim.detector.observables import COLUMNS, SPECTRA
from impaqmd.sim.detector.quantities import NEED_BEAM, QUANTITIES
from impaqmd.sim.setup.beam import Beam

TRUE_NAMES = ("fragment_",)  # How the names begin that `--fragments` adds.
SEEN_NAMES = ("seen_", "reaction_plane")  # Likewise for `--seen`.
_TAKEN = (*SPECTRA, "photon_energy", "nfragment", "nseen")  # The last two count lists in ROOT.


@dataclass
class Analysis:
    """The options `--define`, `--select-particles` and `--select`."""

    define: Mapping[str, str] | Sequence[str] | None = None
    select_particles: str | None = None
    select: str | None = None

    def __post_init__(self) -> None:
        self.definitions = parse_definitions(self.define)  # Each may use those before it.
        self.particle_cuts = conditions_of(self.select_particles, "--select-particles")
        self.event_cuts = conditions_of(self.select)
        self.names = {name for x, _ in self._in_order([]) for name in x.names + x.particle_names}
        self.ours = [x for name in self.names for x in matches(name, COLUMNS)]  # Those named.

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """From a run's settings, or from the fields of a command's options."""
        return cls(*(settings.get(field.name) for field in fields(cls)))

    def settings(self) -> dict[str, Any]:
        """As a run stores it."""
        return {
            "define": [definition.text for definition in self.definitions] or None,
            "select_particles": self.select_particles if self.particle_cuts else None,
            "select": self.select if self.event_cuts else None,
        }

    def then(self, later: "Analysis") -> "Analysis":
        """With further conditions, and with definitions that join or replace these."""
        define = {x.name: x.text for x in (*self.definitions, *later.definitions)}
        particle_cuts = {x.term: x for x in self.particle_cuts + later.particle_cuts}.values()
        event_cuts = {x.term: x for x in self.event_cuts + later.event_cuts}.values()
        return Analysis(list(define.values()), all_of(particle_cuts), all_of(event_cuts))

    def repeatable(self, columns: Sequence[str], beam: Beam | None) -> "Analysis":
        """What can be done again with stored particles, which have lost a table's own columns.

        The conditions on those columns were met before storing, and so were those on the events.
        """
        defined = {definition.name for definition in self.definitions}
        define, columns = [], [name for name in columns if name not in defined]
        cuts = [x for x in self.particle_cuts if not _why_unknown(x, columns, (), beam)]
        for definition in self.definitions:
            if not _why_unknown(definition.expression, columns, (), beam):
                define.append(definition.text)
                columns.append(definition.name)
        return Analysis(define, all_of(cuts))

    def needed_names(self) -> tuple[list[str], list[str]]:
        """Those that a table itself must give: for each event, and for each particle."""
        of_events, of_particles = list[str](), list[str]()
        for expression, made in self._in_order([x for x in COLUMNS if x != "hits"]):
            of_events += [x for x in expression.names if x not in made]
            of_particles += [x for x in expression.particle_names if x not in (*made, *QUANTITIES)]
        return of_events, list(dict.fromkeys(of_particles))

    def cuts_on(
        self, columns: Sequence[str], own: Sequence[str], beam: Beam | None
    ) -> list[Expression]:
        """Its conditions on the particles' `own` columns, and on the events' `columns` alone."""
        cuts = [x for x in self.particle_cuts if set(own) & {*x.particle_names}]
        hidden = {*QUANTITIES, *COLUMNS, *(x.name for x in self.definitions)}
        cuts += [x for x in self.event_cuts if not (x.needs_particles or hidden & {*x.names})]
        return [x for x in cuts if not _why_unknown(x, columns, own, beam)]

    def check(
        self, given: Sequence[str], made: Sequence[str], own: Collection[str], beam: Beam | None
    ) -> None:
        """Refuse a name that is not known, or a definition whose name is taken.

        The source has the events' columns `given` and the particles' `own`. We add those `made`.
        """
        for name, _, _ in self.definitions:
            if name in (*given, *made, *_TAKEN) or name.startswith(TRUE_NAMES + SEEN_NAMES):
                raise InputError(f"--define {name} would clash with a column: choose another name")
        for expression, earlier in self._in_order(made):
            if cause := _why_unknown(expression, [*given, *earlier], own, beam):
                raise InputError(f"{expression.option} {cause}")

    def _in_order(self, made: Sequence[str]) -> Iterator[tuple[Expression, list[str]]]:
        """Each expression, with the columns that are made before it is evaluated."""
        yield from ((condition, []) for condition in self.particle_cuts)
        earlier = list(made)
        for definition in self.definitions:
            yield definition.expression, earlier
            earlier = [*earlier, definition.name]
        yield from ((condition, earlier) for condition in self.event_cuts)


def _why_unknown(
    expression: Expression, columns: Sequence[str], own: Collection[str], beam: Beam | None
) -> str | None:
    """Why it has no value in events with these `columns`, whose particles have their `own`."""
    for name in expression.particle_names:
        if name in NEED_BEAM and beam is None:
            return f"needs the beam for {name}: add --projectile, --target, --energy and --frame"
        if name not in (*QUANTITIES, *own, *columns):  # Exactly, as E and e may be two things.
            return f"knows no {name!r}: a particle has {listing(QUANTITIES)} and a table's own"
    for name in expression.names:
        if name in QUANTITIES and not matches(name, columns):
            return f"needs one value for each event: put {name} within sum(), mean() or leading()"
        if not matches(name, columns):
            return f"knows no column {name!r}: an event has {listing(columns)}"
    return None
