"""Event samples for the scripts: made once, and kept in the git-ignored folder `samples/`."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import impaqmd
from impaqmd.files.read import read_run
from impaqmd.progress import note
from impaqmd.sim.production.chunk import CODE

ROOT = Path(__file__).resolve().parent.parent
FOLDER = Path(os.environ.get("IMPAQMD_SAMPLES") or ROOT / "samples")
TIN = {"projectile": "112Sn", "target": "112Sn"}
PAPERS = {"force": "iq2", "decay": "none", "clusters": "mst", "time": 200}
"""The physics of both papers: a spanning tree at a late time, and no decay."""
TIN_DISC = {"b_range": (0, 2.4 * 112 ** (1 / 3))}
"""What the Bayesian paper calls minimum bias: every event up to a sharp edge."""


def sample(*, workers: int | None = None, **settings: Any) -> Path:
    """The event table with these settings, which include a seed. A stopped one is continued."""
    stored = impaqmd.Settings(**settings).stored()
    digest = hashlib.sha256(json.dumps(stored, sort_keys=True).encode()).hexdigest()[:10]
    path = (
        FOLDER / f"{stored['projectile']}+{stored['target']}-{stored['energy']:g}-{digest}.parquet"
    )
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        note(f"Making {path.name}")
        impaqmd.simulate(output=path, workers=workers, **settings)
    elif read_run(path).code != CODE:
        note(f"Reusing {path.name} from another version of the generator: delete it to remake it")
    return path
