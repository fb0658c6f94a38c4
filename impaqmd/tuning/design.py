"""The simulations of a design, which are kept on disk and made only if they are missing.

Each is an event table with its fragments and no detector, so it serves any detector and any
columns. A reaction has a folder, named by a hash of all that decides its events. So designs never
get mixed up, and need no record of how far they have got.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.output import claim
from impaqmd.progress import note
from impaqmd.sim.production.checkpoint import run_like, write_chunks
from impaqmd.sim.production.chunk import CODE, describe_run
from impaqmd.sim.production.workers import chunks
from impaqmd.sim.settings import Settings
from impaqmd.sim.simulate import open_pool
from impaqmd.tuning.emulator import draw_design
from impaqmd.tuning.options import NUISANCE, TuneOptions

_SEED_DIGITS = 12  # Hexadecimal ones, of the hash that is a simulation's seed.


class Design:
    """The `points` within the `ranges`, for each of some `beams`."""

    def __init__(self, options: TuneOptions, beams: Sequence[Mapping[str, Any]]) -> None:
        self._options = options
        varied, events = options.ranges(), options.events
        physics = {name: x for name, x in options.physics().items() if name not in varied}
        recipes = [{**beam, **physics, "events": events, "fragments": True} for beam in beams]
        defaults = [Settings(**recipe, seed=options.seed).stored() for recipe in recipes]
        self.ranges = varied | {
            name: (round(value * (1 - NUISANCE[name]), 6), round(value * (1 + NUISANCE[name]), 6))
            for name in options.free_constants()
            if (value := defaults[0].get(name))  # A model has no use for some.
        }
        in_order = dict(sorted(self.ranges.items()))
        self.points = draw_design(in_order, options.points, options.seed)[list(self.ranges)]

        self._runs = []  # With their files. The reactions of one point follow each other.
        for k, point in enumerate(self.points.to_dict("records")):
            for recipe, stored in zip(recipes, defaults, strict=True):
                key = _hash(CODE, stored, in_order)
                name = "{projectile}+{target}-{energy:g}-".format(**stored) + key
                try:
                    settings = Settings(**recipe | point, seed=int(_hash(key, k), 16)).stored()
                except InputError as error:
                    raise InputError(f"--vary reaches a model that cannot run: {error}") from None
                self._runs.append((Path(name, f"point-{k:04d}.parquet"), describe_run(settings)))

    def files(self, folder: Path) -> Iterator[Path]:
        """Each simulation in turn, while the workers make the missing ones that follow."""
        runs = [(folder / name, run) for name, run in self._runs]
        missing = {path: run for path, run in runs if not run_like(path, run, extent=True)}
        if not missing:
            yield from (path for path, _ in runs)
            return
        plan = f"The design in {folder} lacked {len(missing)} of its {len(runs)} simulations"
        orders = [(run.settings, 0, run.generated) for run in missing.values()]
        with claim(next(iter(missing)).parent) as work, closing(open_pool(self._options)) as pool:
            made = chunks(pool, orders, lambda _: None)
            for k, (path, run) in enumerate(runs):
                if k == len(runs) // len(self.points):  # The data have passed their checks.
                    note(plan)
                if missing.pop(path, None):
                    held = [next(made)]
                    while held[-1].stop < run.generated:
                        held.append(next(made))
                    path.parent.mkdir(exist_ok=True)
                    write_chunks(work, path, run, held)
                yield path


def _hash(*items: object) -> str:
    return sha256(json.dumps(items, sort_keys=True).encode()).hexdigest()[:_SEED_DIGITS]
