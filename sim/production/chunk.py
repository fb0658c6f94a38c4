"""A chunk of the event table: b, then transport, then the detector and the observables.

It depends on the resolved settings and the numbers of its events alone, so any thread or machine
can make it. `CODE` is the fingerprint of this file and of all the physics that it imports.
"""

import json
import threading
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from impaqmd.files.run import BSampling, Run
from impaqmd.fingerprint import fingerprint
from impaqmd.sim.base.particles import EventBatch
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.apparatus import Apparatus, table_rows, with_units
from impaqmd.sim.events.generator import Generator
from impaqmd.sim.initial import geometry
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import Model

CODE = fingerprint(__name__)
_preparing = threading.Lock()
_generator = lru_cache(maxsize=4)(Generator)


class Chunk(NamedTuple):
    """Events `first` up to `stop`, less those that missed the trigger."""

    first: int
    stop: int
    rows: pa.RecordBatch
    seconds: float  # How long its worker took.
    trials: int  # How many impact parameters were tried.


def make_chunk(settings: Mapping[str, Any], first: int, stop: int) -> Chunk:
    """Generate events `first` up to `stop` of the run with these resolved settings."""
    generator = generator_for(settings)
    start = time.perf_counter()
    apparatus = _apparatus(json.dumps(settings))

    events = np.arange(first, stop, dtype=np.int64)
    history = generator.history(events, geometry.impact_parameters(settings, events))
    particles = history.fragments
    columns = {"event": events, "b": history.b.astype(apparatus.dtype), "reacted": history.reacted}
    if settings["decay"] == "none":
        particles = particles._replace(excitation=history.excitation, spin=history.spin)
    else:
        columns["photon_energy"] = history.photons.astype(apparatus.dtype)
    rows = table_rows(EventBatch.of(particles, events, columns), apparatus)
    return Chunk(first, stop, rows, time.perf_counter() - start, int(history.trials.sum()))


def describe_run(settings: dict[str, Any]) -> Run:
    """The whole run with these resolved settings, before its trials are known."""
    first, events = settings["first_event"], settings["events"]
    widest_b = Model.from_settings(settings).widest_b(_beam(settings))
    sampling = BSampling(**geometry.summary(settings, widest_b))
    ranges = [[first, first + events]]
    run = Run(code=CODE, settings=settings, geometry=sampling, ranges=ranges, rows=events)
    return with_units(run)


def generator_for(settings: Mapping[str, Any]) -> Generator:
    """The generator of a run with these resolved settings, shared by its threads."""
    with _preparing:
        return _generator(_beam(settings), Model.from_settings(settings), settings["seed"])


def _beam(settings: Mapping[str, Any]) -> Beam:
    return Beam.named(settings["projectile"], settings["target"], settings["energy"])


@lru_cache(maxsize=4)
def _apparatus(settings_as_json: str) -> Apparatus:
    settings = json.loads(settings_as_json)
    detector = settings["acceptance"] and Detector.load(settings["acceptance"])
    dtype = np.float64 if settings["precision"] == "double" else np.float32
    own = {name: settings[name] for name in ("seed", "spectrum", "fragments", "seen")}
    return Apparatus(_beam(settings), detector, dtype=dtype, analysis=Analysis.of(settings), **own)
