"""Compiled code is reused just when it is the right code."""

import numba
import pytest

from impaqmd.jit import entry
from impaqmd.sim.base.system import allocate
from impaqmd.sim.setup.forces import FORCES
from impaqmd.sim.transport.skyrme import coefficients, potential_energy

SCRIPT = """
import numpy as np
from impaqmd.sim.probe import scaled
print(*(scaled(kind(1.5)) for kind in (getattr(np, name) for name in {})))
"""
PROBE = """
from impaqmd.jit import entry
from impaqmd.sim import (
    setup,
    factor,
)

@entry
def scaled(x):
    return factor.FACTOR * x
"""


@pytest.fixture
def job(launch, copy_of_package, tmp_path):
    """Start a process that calls a kernel whose constant lies in another file."""
    (copy_of_package / "impaqmd" / "sim" / "probe.py").write_text(PROBE)
    (copy_of_package / "impaqmd" / "sim" / "factor.py").write_text("FACTOR = 2")

    def job(*kinds, **env):
        script = SCRIPT.format(kinds or ("float64", "int64"))
        env = {"PYTHONPATH": copy_of_package, "NUMBA_CACHE_DIR": tmp_path / "cache"} | env
        return launch("-B", "-c", script, env=env, cwd=tmp_path)

    return job


def outcome(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.strip(), "Compiling" in err


def test_jobs_that_start_together_leave_a_sound_cache_that_knows_its_limits(
    job, copy_of_package, tmp_path
):
    installed = set(copy_of_package.rglob("*"))
    racing = [job("float64"), job("int64"), job("int64", "float64")]
    assert [outcome(process)[0] for process in racing] == ["3.0", "2", "2 3.0"]
    assert outcome(job()) == ("3.0 2", False)
    assert set(copy_of_package.rglob("*")) == installed

    other_cpu = job("int64", NUMBA_CPU_NAME="generic")
    assert outcome(other_cpu) == ("2", True)
    assert outcome(job("int64", NUMBA_LOOP_VECTORIZE=0)) == ("2", True)

    (copy_of_package / "impaqmd" / "sim" / "factor.py").write_text("FACTOR = 4")
    assert outcome(job("int64")) == ("4", True)

    for path in (tmp_path / "cache" / "impaqmd").iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    assert outcome(job("int64")) == ("4", True)


def test_a_cache_that_cannot_be_written_only_costs_time(job, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    out, err = job("int64").communicate()
    assert (out, "set NUMBA_CACHE_DIR" in err) == ("2\n", True)


def test_an_entry_runs_its_own_copies_of_kernels_whatever_was_compiled_before():
    """A weak symbol would bind to an earlier copy, which rounds differently from a cached one."""

    def twice(system, field):
        return potential_energy(system, field, None) + potential_energy(system, field, None)

    weak, arguments = [], (allocate(False, 1)[0], coefficients(FORCES["sm"], 2.0))
    for compiled in (numba.njit(twice), entry(twice)):
        compiled.compile(tuple(map(numba.typeof, arguments)))  # The first is unsafe to run.
        lines = compiled.inspect_llvm(compiled.signatures[0]).splitlines()
        weak.append(
            any("define linkonce_odr" in line and "potential_energy" in line for line in lines)
        )
    assert weak == [True, False]
