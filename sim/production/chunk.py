"""A chunk of the event table: b, then transport, then the detector and the observables.

It depends on the resolved settings and the numbers of its events alone, so any thread or machine
can make it. `CODE` is the fingerprint of this file and of all the physics that it imports.
"""

import json
import threading
import time
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.files.batches import to_batch
from impaqmd.files.run import FORMAT, Metadata
from impaqmd.fingerprint import fingerprint
from impaqmd.sim.base.fragments import decay_units
from impaqmd.sim.detector import observables
from impaqmd.sim.detector.acceptance import SEEN_UNITS, Detector, detect
from impaqmd.sim.events.generator import Generator
from impaqmd.sim.initial import geometry
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.forces import Force
from impaqmd.sim.setup.model import Model
from impaqmd.version import __version__

CODE = fingerprint(__name__)
_preparing = threading.Lock()


class Chunk(NamedTuple):
    """Events `first` up to `stop`, less those that missed the trigger."""

    first: int
    stop: int
    rows: pa.RecordBatch
    seconds: float
    """How long its worker took."""
    trials: int
    """How many impact parameters were tried."""


def make_chunk(settings: Mapping[str, Any], first: int, stop: int) -> Chunk:
    """Generate events `first` up to `stop` of the run with these resolved settings."""
    generator = generator_for(settings)
    start = time.perf_counter()
    real = np.float64 if settings["precision"] == "double" else np.float32
    detector = _detector(json.dumps(settings["acceptance"])) if settings["acceptance"] else None

    events = np.arange(first, stop, dtype=np.int64)
    made = generator.history(events, geometry.impact_parameters(settings, events))
    fragments, b = made.fragments, made.b
    seen = detect(
        fragments,
        generator.beam,
        detector,
        seed=settings["seed"],
        events=events,
        spectrum=settings["spectrum"],
        dtype=real,
    )

    columns: dict[str, NDArray[Any] | tuple] = {"event": events, "b": b.astype(real)}
    columns |= seen.columns
    if settings["fragments"]:
        px, py, pz = fragments.momentum.T.astype(real)
        lists = {"a": fragments.a, "z": fragments.z, "px": px, "py": py, "pz": pz}
        if settings["decay"] == "none":
            lists |= {"excitation": made.excitation.astype(real), "spin": made.spin.astype(real)}
        else:
            columns["photon_energy"] = made.photons.astype(real)
        columns |= {f"fragment_{name}": (fragments.offsets, x) for name, x in lists.items()}
    if settings["seen"]:
        columns |= seen.stored()
    rows = to_batch(columns, seen.fired)
    return Chunk(first, stop, rows, time.perf_counter() - start, int(made.trials.sum()))


def describe_run(settings: dict[str, Any]) -> Metadata:
    """The metadata of a whole run with these resolved settings, before its trials are known."""
    first, events = settings["first_event"], settings["events"]
    spread = _model(settings).parameters.spread
    units = {"event": "", "b": "fm", **observables.UNITS}
    if settings["fragments"]:
        units |= {f"fragment_p{axis}": "MeV/c" for axis in "xyz"}
        units |= decay_units(settings["decay"])
    if settings["seen"]:
        units |= SEEN_UNITS
    return {
        "format": FORMAT,
        "version": __version__,
        "code": CODE,
        "units": units,
        "settings": settings,
        "geometry": geometry.summary(settings, _beam(settings).widest_b(spread)),
        "ranges": [[first, first + events]],
        "rows": events,
        "rising": list(observables.RISING),
        "falling": list(observables.FALLING),
    }


def generator_for(settings: Mapping[str, Any]) -> Generator:
    """The generator of a run with these resolved settings, shared by its threads."""
    with _preparing:
        return _generator(_beam(settings), _model(settings), settings["seed"])


def _model(settings: Mapping[str, Any]) -> Model:
    model = {field.name: settings[field.name] for field in fields(Model)}
    if isinstance(model["force"], Mapping):
        model["force"] = Force(**model["force"])
    return Model(**model)


def _beam(settings: Mapping[str, Any]) -> Beam:
    return Beam.named(settings["projectile"], settings["target"], settings["energy"])


@lru_cache(maxsize=4)
def _generator(beam: Beam, model: Model, seed: int) -> Generator:
    return Generator(beam, model, seed)


@lru_cache(maxsize=4)
def _detector(description: str) -> Detector:
    return Detector.load(json.loads(description))
