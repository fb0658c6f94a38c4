"""Published files, which lie outside the project."""

import pytest

from support.places import ROOT

FOLDER = ROOT.parent / "shared" / "reference-data"


def published(name):
    if not (FOLDER / name.partition(":")[0]).exists():
        pytest.skip(f"the published file {name} is not in ../shared/reference-data")
    return f"{FOLDER}/{name}"
