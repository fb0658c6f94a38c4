"""The code of a run changes with whatever decides its events, and with nothing else."""

import ast
import re
from dataclasses import replace

import pytest

from impaqmd import fingerprint as module
from impaqmd.files.run import Run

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


IMPORTS = """
from impaqmd.options import choice
from impaqmd.errors import InputError
from impaqmd.progress import note as say
from impaqmd.report import Section
"""
MESSAGES = [
    "def f(x):\n    raise InputError(f'WORD {x}')",
    "def f(x):\n    raise OverflowError('WORD') from None",
    "def f(x):\n    say('WORD' + str(x))",
    "class A:\n    def __repr__(self):\n        return 'WORD'",
    "class A:\n    def summary(self) -> list[Section]:\n        return [self.row('WORD')]",
]
PHYSICS = [
    "LEVELS = {(3, 6): '0:3 WORD 3.563:1'}",
    "def f(x):\n    if x == 'WORD':\n        raise InputError('no')",
    "def f(x):\n    return choice('--x', x or 'WORD', ())",
    "def f(x):\n    name = 'WORD'\n    say(name)\n    return x[name]",
    "def f(x):\n    drawn = x.pop('WORD')\n    say(drawn)",
    "def f(x):\n    global name\n    name = 'WORD'\n    say(name)",
    "DEFAULT = 'WORD'\ndef f(x):\n    say(DEFAULT)",
    "_DEFAULT = 'WORD'\ndef f(x):\n    say(_DEFAULT)\ndef g():\n    return _DEFAULT",
    "def _key(x):\n    return 'WORD'\ndef f(x):\n    say(_key(x))\n    return _key(x)",
    "def note(x):\n    return x\nX = note('WORD')",
    "class A:\n    def __str__(self):\n        return 'WORD'",
    "def summary(x):\n    return {'weight': 'WORD'}",
]


@pytest.mark.parametrize("code", MESSAGES + PHYSICS)
def test_a_string_counts_unless_it_is_only_shown(code):
    def digest(word):
        tree = module._Silencer().visit(ast.parse(IMPORTS + code.replace("WORD", word)))
        return module._essence(tree, [])

    assert (digest("one") == digest("another one")) == (code in MESSAGES)


def test_rewording_every_refusal_of_the_generator_leaves_its_fingerprint(edited, copy_of_package):
    before, changed = edited(CHUNK, {}), 0
    for path in (copy_of_package / "impaqmd").rglob("*.py"):
        text, count = re.subn(r'(Error\(\s*f?")', r"\1Sorry, ", path.read_text())
        path.write_text(text)
        changed += count
    assert changed > 100 and edited(CHUNK, {}) == before


def test_an_import_for_typing_alone_is_not_followed(edited):
    typing = "if TYPE_CHECKING:\n    from impaqmd import factor"
    before = edited("impaqmd.probe", {"probe.py": typing, "factor.py": "X = 1"})
    assert edited("impaqmd.probe", {"factor.py": "X = 2"}) == before


def test_tables_of_two_versions_are_of_one_run_if_their_code_is_the_same():
    one = Run(code="abc", version="0.3.0", settings={"seed": 1})
    assert not one.differences(replace(one, version="0.4.0"))
    assert "the code is abc" in one.differences(replace(one, code="abd"))
    unknown = replace(one, code=None)
    assert "the code is" in unknown.differences(replace(unknown, version="0.4.0"))
