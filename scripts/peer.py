"""Geant4's QMD reaction and its de-excitation, run through the driver in geant4-qmd/."""

import io
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import impaqmd

DRIVER = Path(__file__).parent / "geant4-qmd" / "run"


class Output(NamedTuple):
    """What a run of Geant4 gives."""

    fragments: pd.DataFrame
    """The event, z, a and laboratory px, py and pz [MeV/c] of each nucleon or nucleus."""
    seconds: float
    """CPU time for an event."""
    sigma: float
    """Geant4's reaction cross-section [mb], which is a formula and not a result of the events."""


def reactions(beam: impaqmd.Beam, events: int, seed: int = 1) -> Output:
    """Reactions of minimum bias, with their de-excitation."""
    one, other = beam.projectile, beam.target
    return _run("reaction", events, seed, one.z, one.a, other.z, other.a, beam.energy)


def decays(z: int, a: int, excitation: float, events: int, seed: int = 1) -> Output:
    """Decays of a nucleus at rest, with this excitation [MeV] and no spin."""
    return _run("decay", events, seed, z, a, excitation)


def _run(*words: object) -> Output:
    done = subprocess.run([DRIVER, *map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"Geant4 did not run: {done.stderr.strip()}")
    return Output(pd.read_csv(io.StringIO(done.stdout)), **json.loads(done.stderr.splitlines()[-1]))
