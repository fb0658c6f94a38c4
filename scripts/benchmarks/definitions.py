"""What five definitions add to `observe`, and what the same sums take in Awkward."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

import impaqmd
from benchmarks import Row, command_cost, copies, ratio
from impaqmd.constants import MASS
from impaqmd.expressions import parse_definitions
from impaqmd.sim.base.particles import EventBatch
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.particle_files.read import open_particles

BEAM: dict[str, Any] = {"projectile": "58Ni", "target": "64Ni", "energy": 52}
EVENTS = 20_000
DEFINE = [
    "nz=leading(N / Z, Z, y0 > 0 and resolved)",
    "zf=sum(Z, y0 > 0)",
    "e_alpha=mean(ekin, Z == 2 and A == 4)",
    "wide=count(theta_lab > 14 and Z >= 3)",
    "charges=histogram(Z, 0.5, 30.5, 30, y0 > 0)",
]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        stored = Path(name, "true.parquet")
        impaqmd.simulate(**BEAM, events=EVENTS, seed=1, fragments=True, output=stored)
        return compare(stored)


def compare(stored: Path) -> list[Row]:
    """From a table of these nuclei with its fragments."""
    seen = impaqmd.observe(stored, acceptance="indra-fazia", seen=True)
    tree, output = stored.with_name("tree.root"), stored.with_name("out.parquet")
    write_measured(impaqmd.particles(seen, seen=True, lab=True), tree)
    observe = partial(impaqmd.observe, output=output, overwrite=True)
    cases = {
        "a measured tree": partial(observe, tree, **BEAM, frame="lab", unit="MeV"),
        "fragments through indra-fazia": partial(observe, stored, acceptance="indra-fazia"),
        "bare fragments": partial(observe, stored),
    }
    rows = [
        (f"five definitions, over none: {x}", ratio(partial(run, define=DEFINE), run), "x", "< 1.1")
        for x, run in cases.items()
    ]

    source, particles = open_particles(stored), impaqmd.particles(stored)
    batches, beam = list(source.batches()), source.beam
    arrays = ak.zip({name: particles[name] for name in ("A", "Z", "px", "py", "pz")})
    ours, theirs = partial(with_definitions, batches, beam), partial(with_awkward, arrays, beam)
    for column, same in zip(zip(*ours(), strict=True), theirs(), strict=True):
        np.testing.assert_allclose(np.concatenate(column), same)
    rows.append(("five definitions, over the same in Awkward", ratio(ours, theirs), "x", "< 0.5"))

    million = copies(stored, 10**6 // EVENTS)
    cost = command_cost("observe", *million, "--define", *DEFINE, "-o", output, "--overwrite")
    rows.append(("observe a million events with five definitions", cost.seconds, "s", "< 30"))
    return [*rows, ("its memory", cost.megabytes, "MB", "< 1000")]


def write_measured(seen: ak.Array, path: Path) -> None:
    """A tree such as an experiment has."""
    reals = {"ekin": seen.energy - seen.mass, "theta": seen.theta, "phi": seen.phi}
    lists = {name: ak.values_astype(values, np.float32) for name, values in reals.items()}
    with uproot.recreate(path) as file:
        columns = lists | {"Z": seen.Z, "A": seen.A}
        file.mktree("events", {x: values.type.content for x, values in columns.items()})
        file["events"].extend(columns)


def with_definitions(batches: list[EventBatch], beam: Any) -> list[list[Any]]:
    definitions = parse_definitions(DEFINE)
    tables = (ParticleTable(batch.particles, beam) for batch in batches)
    return [[table.per_event(x.expression) for x in definitions] for table in tables]


def with_awkward(p: ak.Array, beam: Any) -> list[Any]:
    mass, pt2 = MASS * p.A, p.px**2 + p.py**2
    energy = np.sqrt(mass**2 + pt2 + p.pz**2)
    pz_lab = np.cosh(beam.cm_rapidity) * p.pz + np.sinh(beam.cm_rapidity) * energy
    z, a = p.Z[p.pz > 0], p.A[p.pz > 0]
    largest = ak.argmax(z, axis=1, keepdims=True)
    cells = ak.flatten((ak.local_index(z, axis=0) * 30 + z - 1)[(z >= 1) & (z <= 30)])
    with np.errstate(all="ignore"):
        columns = [
            ak.firsts((a[largest] - z[largest]) / z[largest]),
            ak.sum(z, axis=1),
            ak.mean((energy - mass)[(p.Z == 2) & (p.A == 4)], axis=1),
            ak.sum((np.arctan2(np.sqrt(pt2), pz_lab) > np.radians(14)) & (p.Z >= 3), axis=1),
        ]
    charges = np.bincount(ak.to_numpy(cells), minlength=30 * len(p)).reshape(-1, 30)
    return [*(ak.to_numpy(ak.fill_none(column, np.nan)) for column in columns), charges]
