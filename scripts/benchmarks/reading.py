"""Reading event tables and particle lists, beside the bare library calls beneath them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import uproot

import impaqmd
from benchmarks import Row, cpu_seconds, python_cost
from impaqmd.nuclide import Nuclide
from impaqmd.recon.path.gather import read
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.observables import COLUMNS, our_columns
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.setup.beam import Beam

EVENTS = 10_000_000
NAMES = ["ntracks", "et"]
_READ = """
import sys
from impaqmd.recon.path.gather import read
read(sys.argv[1], observables=["ntracks", "et"], select="abs(vz) < 3", repeats="keep")
"""


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [*_tables(Path(folder)), *_particle_lists(Path(folder)), _observables()]


def _tables(folder: Path) -> Iterator[tuple]:
    """Each file holds one part twenty times, so its repeats must be kept."""
    rng = np.random.default_rng(0)
    part = pd.DataFrame(
        {
            "ntracks": rng.integers(0, 400, EVENTS // 20, dtype=np.int32),
            "et": rng.gamma(2, 300, EVENTS // 20).round(2),
            "vz": rng.normal(0, 1, EVENTS // 20).round(3),
        }
    )
    pd.concat([part] * 20, ignore_index=True).to_parquet(folder / "e.parquet")
    with (folder / "e.csv").open("w") as file:
        file.writelines([",".join(part) + "\n", *[part.to_csv(header=False, index=False)] * 20])
    arrays = {name: column.to_numpy() for name, column in part.items()}
    with uproot.recreate(folder / "e.root", compression=uproot.ZSTD(1)) as file:
        tree = file.mktree("tree", {name: column.dtype for name, column in arrays.items()})
        ntuple = file.mkrntuple("ntuple", arrays)
        for k in range(20):
            tree.extend(arrays)
            if k:
                ntuple.extend(arrays)

    def from_root(name: str) -> Any:
        with uproot.open(folder / "e.root") as file:
            return file[name].arrays(NAMES, library="np")

    cases = {
        "Parquet": (
            "e.parquet",
            lambda: pq.read_table(folder / "e.parquet", columns=NAMES).to_pandas(),
        ),
        "CSV": ("e.csv", lambda: pd.read_csv(folder / "e.csv", usecols=NAMES)),
        "TTree": ("e.root:tree", lambda: from_root("tree")),
        "RNTuple": ("e.root:ntuple", lambda: from_root("ntuple")),
    }
    for kind, (name, bare) in cases.items():
        path = f"{folder}/{name}"
        ours = cpu_seconds(lambda path=path: read(path, observables=NAMES, repeats="keep"))
        yield f"read {kind}, 10 million events", ours, "s", ""
        yield f"read {kind}, over the bare library call", ours / cpu_seconds(bare), "x", "<= 2"
        peak = python_cost("-c", _READ, path).megabytes
        yield f"read {kind} with --select, peak memory", peak, "MB", "< 1000"


def _particle_lists(folder: Path) -> Iterator[tuple]:
    momenta = np.random.default_rng(1).normal(0, 0.1, (200, 3))
    lines = "".join(
        f"200 58.8666 -39.5262 75.3704 0.938 {np.sqrt(0.938**2 + x * x + y * y + z * z):.7f} "
        f"{x:.9f} {y:.9f} {z:.9f} {2112 + 100 * (k % 2)} {k} {k % 2}\n"
        for k, (x, y, z) in enumerate(momenta)
    )
    path = folder / "lists.oscar"
    with path.open("w") as file:
        file.write("#!OSCAR2013 particle_lists t x y z mass p0 px py pz pdg ID charge\n")
        for k in range(5000):
            file.write(f"# event {k} out 200\n{lines}# event {k} end 0 impact 1.0\n")
    beam = {"projectile": "112Sn", "target": "112Sn", "energy": 120, "frame": "cm"}
    ours = cpu_seconds(lambda: impaqmd.observe(path, **beam))
    yield "observe OSCAR2013, a million particles", ours, "s", ""
    yield (
        "observe OSCAR2013, over np.loadtxt",
        ours / cpu_seconds(lambda: np.loadtxt(path)),
        "x",
        "<= 2",
    )


def _observables() -> tuple:
    """Chunks of 64 events with 100 fragments each, as in a central Sn+Sn collision."""
    rng, tin = np.random.default_rng(2), Nuclide(50, 112)
    beam = Beam(tin, tin, 120)
    a, z = rng.integers([1, 0], [5, 3], (6400, 2), dtype=np.int16).T
    chunk = Particles.of_nuclei(np.arange(65) * 100, a, z, rng.normal(0, 200, (6400, 3)))
    seconds = cpu_seconds(
        lambda: [our_columns(ParticleTable(x, beam), COLUMNS, float) for x in [chunk] * 100]
    )
    return "observables of one event", seconds / 6400 * 1e6, "us", "< 20"
