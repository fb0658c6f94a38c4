"""Every example in a docstring runs, in an empty folder, and gives what it shows."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import impaqmd

PACKAGE = Path(impaqmd.__file__).parent
# `sim` and `recon` are links, which a search does not enter from above.
FILES = {path for top in ("", "sim", "recon") for path in (PACKAGE / top).rglob("*.py")}
MODULES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in FILES
    if re.search(r"^ *>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
)


def test_both_halves_are_searched():
    assert {"impaqmd.files.read", "impaqmd.sim.simulate", "impaqmd.recon.predict"} <= set(MODULES)


@pytest.mark.parametrize("name", MODULES)
def test_examples(name, tmp_path_factory, monkeypatch):
    given = {"impaqmd": impaqmd, "np": np, "pd": pd}
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    docstrings = doctest.DocTestFinder().find(import_module(name), extraglobs=given)
    examples = [docstring for docstring in docstrings if docstring.examples]
    for docstring in examples:
        monkeypatch.chdir(tmp_path_factory.mktemp("example"))
        runner.run(docstring)
    assert examples and not runner.failures
