"""A typed view of a table's metadata."""  # OLD: the whole file

from types import SimpleNamespace
from typing import Any

from impaqmd.files.run import counting_error, event_count

BSampling = Any


class Run(SimpleNamespace):
    @classmethod
    def from_metadata(cls, metadata: Any) -> Any:
        stored = {"settings": {}, "units": {}, "falling": (), "ranges": (), "rows": 0}
        run = cls(**stored | {"geometry": None} | (metadata or {}))
        drawn = run.geometry or {}
        run.geometry = run.geometry and SimpleNamespace(**{"sigma": None} | drawn)
        run.generated, run.trials = event_count(run.ranges), drawn.get("trials", 0)
        run.sigma_error = counting_error(run.generated, run.trials) if run.trials else None
        run.is_matched = drawn.get("weight") == "table" or hasattr(run, "reweighted")
        for name in ("projectile", "target", "energy"):
            setattr(run, name, run.settings.get(name))
        return run
