"""The order of the tests, a light collision system, and ways to run the command."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import impaqmd
from impaqmd.cli import main

CARBON = {"projectile": "12C", "target": "12C", "energy": 120, "time": 60, "seed": 7}


@pytest.fixture(scope="session")
def carbon():
    """Settings whose events take microseconds. The kernels are compiled by the time it is given."""
    impaqmd.simulate(**CARBON, events=1)
    return dict(CARBON)


@pytest.fixture(scope="session")
def words(carbon):
    """The `simulate` command line for these settings, with changes; None leaves an option out."""

    def words(**changes):
        options = {name: x for name, x in (carbon | changes).items() if x is not None}
        return ["simulate", *(f"--{name.replace('_', '-')}={x}" for name, x in options.items())]

    return words


@pytest.fixture(scope="module")
def launch():
    """Start `python ARGUMENTS`. Whatever is still running is killed after the file's tests."""
    started = []

    def launch(*arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        environment = os.environ | {name: str(x) for name, x in (env or {}).items()}
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, env=environment, **options))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def wait_for():
    """Wait until a condition holds."""

    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait_for


@pytest.fixture
def copy_of_package(tmp_path):
    """A folder for PYTHONPATH that holds a copy of impaqmd, free to be changed."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(impaqmd.__file__).parent, tmp_path / "copy" / "impaqmd", ignore=ignore)
    return tmp_path / "copy"


SLOWEST = [
    "tests/recon/learn/test_reproduction.py",
    "tests/recon/learn/test_estimators.py",
    "tests/recon/fit/test_reproduction.py",
    "tests/docs/test_manual.py",
    "tests/recon/fit/test_closure.py",
    "tests/sim/production/test_simulate.py",
    "tests/sim/production/test_interruptions.py",
    "tests/sim/studies/test_fluctuations.py",
]


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no core waits for one at the end."""
    place = {name: k - len(SLOWEST) for k, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: place.get(item.nodeid.partition("::")[0], 0))


@pytest.fixture
def refusal(capsys):
    """Run a command that must fail in one line, and give that line."""

    def refusal(*argv):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(argv)
        assert stop.value.code in (1, 2)
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith("impaqmd: error: ")
        return line

    return refusal
