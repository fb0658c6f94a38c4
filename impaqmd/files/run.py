"""A run: what an event table says about itself. docs/reference/formats.md lists the items."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from impaqmd.constants import MB
from impaqmd.errors import InputError, refuse_newer, refusing
from impaqmd.version import __version__

FORMAT = 1
KEY = "impaqmd"

_PANDAS_KEY = "PANDAS_ATTRS"  # The Parquet key under which pandas stores `DataFrame.attrs`.
_EXTENT = ("events", "first_event")  # The settings in which the files of one run differ.
_ALWAYS_STORED = ("version", "settings", "geometry", "ranges", "rows")  # Even if they are empty.
_BEAM = ("projectile", "target", "energy")
_PHYSICS = ["force", "cross_section", "mode", "time", "clusters", "cluster_radius", "decay"]
_PHYSICS += ["incompressibility", "effective_mass", "medium_factor", "width_factor", "fused_heat"]
_PHYSICS += ["symmetry_energy", "symmetry_slope", "mass_splitting"]
"""The settings of our generator that move the observables at a given b."""
_FULL_SPHERE = {"theta": [0, 180], "phi": [0, 360]}
_IDEAL_ARRAY = _FULL_SPHERE | {"charge": [1, 200], "thresholds": {}, "efficiency": 1}
_LONGEST_PHRASE = 80  # Characters. Longer values, such as a whole b table, are not quoted.
_MOST_DIFFERENCES = 4  # More than these would not fit a message of one line.


@dataclass(frozen=True, kw_only=True)
class BSampling:
    """How a generator drew b. Minimum bias draws it on a disc until the nuclei react."""

    weight: str  # geometric, flat, fixed or table
    b_min: float  # fm
    b_max: float | None = None  # fm. In minimum bias, the radius of a disc of area `sigma`.
    b_limit: float | None = None  # fm: that of the disc. Only minimum bias has it and the next two.
    sigma: float | None = None  # mb: the reaction cross-section that the trials give.
    trials: int | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """The origin of a table's events. A table that we did not write has the run `FOREIGN`."""

    version: str | None = __version__  # Of the impaqmd that wrote it.
    code: str | None = None  # A fingerprint of the source code that decides the events.
    command: str | None = None  # `glauber` for events of the Glauber model.
    settings: Mapping[str, Any] = field(default_factory=dict)
    geometry: BSampling | None = None  # None for events that we did not generate.
    ranges: Sequence[Sequence[int]] = ()  # The generated events' numbers, as pairs [first, stop).
    rows: int = 0  # How many events were written. A table with another count has been edited.
    units: Mapping[str, str] = field(default_factory=dict)  # By column.
    rising: Sequence[str] = ()  # The columns whose mean rises with b.
    falling: Sequence[str] = ()  # The columns whose mean falls with b.
    edges: Mapping[str, Sequence[float]] = field(default_factory=dict)  # Of histograms, by column.
    reweighted: Mapping[str, Any] | None = None  # The `class` matched, and `effective_events`.
    unread: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Stored items that are empty, or that a user or another release added. They are passed on."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any] | None) -> "Run":
        if metadata is None:
            return FOREIGN
        items = _own_items(cls, metadata)
        unread = {key: deepcopy(value) for key, value in metadata.items() if not items.get(key)}
        items["ranges"] = [[int(first), int(stop)] for first, stop in items.get("ranges", ())]
        items["rows"] = int(items.get("rows", 0))
        if "geometry" in items:
            items["geometry"] = BSampling(**_own_items(BSampling, items["geometry"]))
        items.setdefault("version", "unknown")
        return cls(**items, unread=unread)

    def to_metadata(self) -> dict[str, Any]:
        """The dictionary that a file's footer and a DataFrame's `attrs` hold."""
        items = asdict(self)
        items["geometry"] = self.geometry and _own_items(BSampling, items["geometry"])
        items |= {name: list(items[name]) for name in ("ranges", "rising", "falling")}
        unread = items.pop("unread")
        in_use = {key: value for key, value in items.items() if value or key in _ALWAYS_STORED}
        return unread | {"format": FORMAT} | in_use

    @property
    def is_ours(self) -> bool:
        """Whether impaqmd wrote the table, if only from another program's events."""
        return self.version is not None

    @property
    def projectile(self) -> str | None:
        return self.settings.get("projectile")

    @property
    def target(self) -> str | None:
        return self.settings.get("target")

    @property
    def energy(self) -> float | None:
        """The beam's kinetic energy in the laboratory [MeV/u]."""
        return self.settings.get("energy")

    @property
    def detector(self) -> list[dict[str, Any]] | None:
        """The detector's arrays: none if it sees everything, and None if it is not known."""
        acceptance = self.settings.get("acceptance")
        if not acceptance:
            return [] if self.geometry else None
        arrays = [{key: x[key] for key in x if key != "name"} for x in acceptance["arrays"]]
        return [] if _IDEAL_ARRAY in arrays else arrays

    @property
    def generated(self) -> int:
        """How many events we generated, before any trigger. It is 0 for other people's events."""
        return sum(stop - first for first, stop in self.ranges)

    @property
    def trials(self) -> int:
        """How many impact parameters were drawn for a run of minimum bias; 0 for any other."""
        return (self.geometry.trials or 0) if self.geometry else 0

    @property
    def sigma_error(self) -> float | None:
        """The relative standard error of the cross-section, for a run of minimum bias."""
        return counting_error(self.generated, self.trials) if self.trials else None

    @property
    def is_matched(self) -> bool:
        """Whether b was drawn from a table, or weighted to follow a class."""
        drawn_from_table = self.geometry is not None and self.geometry.weight == "table"
        return drawn_from_table or self.reweighted is not None

    def with_events(self, ranges: Sequence[Sequence[int]], rows: int, trials: int) -> Self:
        """Other events of the same run. Minimum bias takes its cross-section from the `trials`."""
        run = replace(self, ranges=[list(span) for span in ranges], rows=rows)
        if ranges and "events" in self.settings:
            extent = {"first_event": ranges[0][0], "events": run.generated}
            run = replace(run, settings={**self.settings, **extent})
        if self.geometry and self.geometry.b_limit is not None:
            b_max = self.geometry.b_limit * math.sqrt(run.generated / trials)
            sigma = math.pi * b_max**2 / MB
            geometry = replace(self.geometry, b_max=b_max, sigma=sigma, trials=trials)
            run = replace(run, geometry=geometry)
        return run

    def differences(self, other: "Run", *, extent: bool = True) -> str:
        """In words, why two tables are not of one run or, with `extent`, of the same events."""
        ignored = dict.fromkeys(() if extent else _EXTENT)
        phrases = list(_unequal({**self.settings, **ignored}, {**other.settings, **ignored}))
        # The version counts only where no fingerprint was stored.
        if (self.code or self.version) != (other.code or other.version):
            codes = (f"{run.code} ({run.version})" for run in (self, other))
            phrases.append(f"the code is {' against '.join(codes)}")
        phrases = phrases or list(_unequal(self._common_items(), other._common_items()))
        return "; ".join(phrases[:_MOST_DIFFERENCES])

    def other_conditions(self, other: "Run", *, physics: bool = True) -> str:
        """In words, how the beam, detector or `physics` of `other` differs, where both state it."""
        for name in (*_BEAM, *_PHYSICS) if physics else _BEAM:
            ours, theirs = self.settings.get(name), other.settings.get(name)
            if ours and theirs and ours != theirs:
                phrase = f"its {name} is {theirs}, not {ours}"
                return phrase if len(phrase) < _LONGEST_PHRASE else f"its {name} is another"
        if None not in (self.detector, other.detector) and self.detector != other.detector:
            return "it was seen through another detector"
        return ""

    def _common_items(self) -> dict[str, Any]:
        """The metadata, less what each part of a run has of its own, such as its cross-section."""
        items = replace(self, version=None, settings={}, ranges=(), rows=0).to_metadata()
        if self.geometry and self.geometry.b_limit is not None:
            items["geometry"] = {"b_limit": self.geometry.b_limit}
        return items


FOREIGN = Run(version=None)


def counting_error(events: int, trials: int) -> float:
    """The relative standard error of a cross-section that counts `events` among `trials`."""
    return max(1 / events - 1 / trials, 0) ** 0.5


def join_runs(runs: Mapping[str, Run]) -> Run:
    first_path, first = next(iter(runs.items()))
    for path, run in runs.items():
        if run.is_ours != first.is_ours:
            raise InputError(f"only one of {first_path} and {path} is an event table of impaqmd")
        if differences := first.differences(run, extent=False):
            raise InputError(f"{first_path} and {path} are not of one run: {differences}")
    if not first.is_ours:
        return FOREIGN
    ranges, end, previous = list[list[int]](), -1, ""
    spans = sorted((start, stop, x) for x, run in runs.items() for start, stop in run.ranges)
    for start, stop, path in spans:
        if start < end:
            both = f"{previous} and {path} both hold events {start} to {min(stop, end) - 1}"
            raise InputError(f"{both}: give each job its own --first-event")
        ranges.append([ranges.pop()[0] if start == end else start, stop])  # Neighbours join.
        end, previous = stop, path
    rows, trials = sum(x.rows for x in runs.values()), sum(x.trials for x in runs.values())
    return first.with_events(ranges, rows, trials)


def to_footer(run: Run) -> dict[str, str]:
    """The run as the keys of a Parquet file, under our own name and under that of pandas."""
    metadata = run.to_metadata()
    return {KEY: json.dumps(metadata), _PANDAS_KEY: json.dumps({KEY: metadata})}


def from_footer(keys: Mapping[Any, Any], where: object) -> Run:
    """The run among the keys of a file, or in a DataFrame's `attrs`."""
    with refusing(f"{where} has damaged impaqmd metadata", with_cause=False):
        metadata = keys.get(KEY)
        if KEY.encode() in keys:
            metadata = json.loads(keys[KEY.encode()])
        elif _PANDAS_KEY.encode() in keys:
            metadata = json.loads(keys[_PANDAS_KEY.encode()]).get(KEY)
        if metadata is not None:
            refuse_newer(where, metadata["format"], FORMAT)
        _check_types(run := Run.from_metadata(metadata))
        return run


def _check_types(run: Run) -> None:
    """Raise unless every item that the commands read has the type that we write."""
    settings, geometry = run.settings, run.geometry
    words = [*run.units.values(), *run.rising, *run.falling, run.projectile or "", run.target or ""]
    numbers: list[Any] = [run.energy or 0]
    if geometry is not None:
        words += [geometry.weight, settings["projectile"], settings["target"]]
        numbers += [geometry.b_min, geometry.b_max, settings["energy"], settings["seed"]]
        if geometry.b_limit is not None:
            numbers += [geometry.b_limit, geometry.sigma, geometry.trials]
        if run.generated < 1 or (geometry.b_limit is not None and run.trials < 1):
            raise ValueError("a run has events, and each reaction took a trial")
    if acceptance := settings.get("acceptance"):
        words.append(acceptance["name"])
        numbers += [array["efficiency"] for array in acceptance["arrays"]]
    if not all(isinstance(word, str) for word in words) or not all(map(math.isfinite, numbers)):
        raise TypeError("a word or a number is none")


def _own_items(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of the stored values that are fields of the dataclass `kind`, and are set."""
    names = (item.name for item in fields(kind) if item.compare)
    return {name: deepcopy(stored[name]) for name in names if stored.get(name) is not None}


def _unequal(ours: Any, theirs: Any, *keys: str) -> Iterator[str]:
    """A phrase for each item in which nested dictionaries differ, such as `force.alpha`."""
    if ours != theirs and isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from _unequal(ours.get(key), theirs.get(key), *keys, str(key))
    elif ours != theirs:
        values = " against ".join("unset" if x is None else str(x) for x in (ours, theirs))
        yield ".".join(keys) + (f" is {values}" if len(values) < _LONGEST_PHRASE else " differs")
