"""The code of a run changes with whatever decides its events, and with nothing else."""

import pytest

from impaqmd import fingerprint as module
from impaqmd.files.run import differences

CHUNK = "impaqmd.sim.production.chunk"


@pytest.fixture
def edited(copy_of_package, monkeypatch, tmp_path):
    """The fingerprint of a module, after text is added to files of a copy of the package."""
    package = copy_of_package / "impaqmd"
    monkeypatch.setattr(module, "__file__", str(package / "fingerprint.py"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def forget():
        module.fingerprint.cache_clear()
        module._outline.cache_clear()

    def edited(name, additions):
        for path, text in additions.items():
            with (package / path).open("a") as source:
                source.write(f"\n{text}\n")
        forget()
        return module.fingerprint(name)

    yield edited
    forget()


@pytest.mark.parametrize(
    ("statement", "path"),
    [
        ("from . import factor", "sim/base/factor.py"),
        ("from ..factor import X", "sim/factor.py"),
        ("import impaqmd.sim.factor", "sim/factor.py"),
        ("from impaqmd import factor", "factor.py"),
        ("def f():\n    from impaqmd.sim import (\n        factor,\n    )", "sim/factor.py"),
        ("from impaqmd.sim.setup import X", "sim/setup/__init__.py"),
        ("", "sim/__init__.py"),
    ],
)
def test_every_form_of_import_is_followed(edited, statement, path):
    before = edited("impaqmd.sim.base.probe", {"sim/base/probe.py": statement, path: "X = 1"})
    assert edited("impaqmd.sim.base.probe", {path: "X = 2"}) != before


def test_the_compilers_flags_and_the_constants_decide_the_events(edited):
    changes = [{}, {"jit.py": 'FASTMATH = ("nsz",)'}, {"constants.py": "HBAR = 197.0"}]
    assert len({edited(CHUNK, change) for change in changes}) == 3


def test_words_versions_and_the_other_half_do_not(edited):
    before = edited(CHUNK, {"constants.py": "def f(x):\n    return x"})
    changes = {
        "constants.py": '    """A docstring."""  # and a comment',
        "version.py": '__version__ = "9.0"',
        "recon/reconstruct.py": "X = 1",
        "recon/__init__.py": "X = 1",
        "sim/base/lanes.py": "# Lanes.\n\n",
    }
    assert edited(CHUNK, changes) == before


def test_an_import_for_typing_alone_is_not_followed(edited):
    typing = "if TYPE_CHECKING:\n    from impaqmd import factor"
    before = edited("impaqmd.probe", {"probe.py": typing, "factor.py": "X = 1"})
    assert edited("impaqmd.probe", {"factor.py": "X = 2"}) == before


def test_tables_of_two_versions_are_of_one_run_if_their_code_is_the_same():
    one = {"code": "abc", "version": "0.3.0", "settings": {"seed": 1}}
    assert not differences(one, one | {"version": "0.4.0"})
    assert "the code is abc" in differences(one, one | {"code": "abd"})
    unknown = one | {"code": None}
    assert "the code is" in differences(unknown, unknown | {"version": "0.4.0"})
