"""The simulations of a design, which are kept on disk and made only if they are missing.

Each is an event table with its fragments and no detector, so it serves any detector and any
columns. A reaction has a folder, named by a hash of all that decides its events. So designs never
get mixed up, and need no record of how far they have got. A simulation's seed follows only the
user's seed, the reaction and the point, so that another release draws the same random numbers.
"""

import json
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.output import claim
from impaqmd.files.run import Run
from impaqmd.sim.production.checkpoint import write_chunks
from impaqmd.sim.production.chunk import CODE, describe_run
from impaqmd.sim.production.workers import chunks
from impaqmd.sim.settings import Settings
from impaqmd.sim.simulate import open_pool
from impaqmd.tuning.emulator import draw_design
from impaqmd.tuning.options import NUISANCE, TuneOptions


class Design:
    """The `points` within the `ranges`, for each of some `beams`."""

    def __init__(self, options: TuneOptions, beams: Sequence[Mapping[str, Any]]) -> None:
        self._options, varied = options, options.ranges()
        shared = {name: x for name, x in options.physics().items() if name not in varied}
        shared |= {"events": options.events, "fragments": True}
        recipes = [{**beam, **shared} for beam in beams]
        defaults = [Settings(**recipe, seed=options.seed).stored() for recipe in recipes]
        self.ranges = varied | {
            name: (round(value * (1 - NUISANCE[name]), 6), round(value * (1 + NUISANCE[name]), 6))
            for name in options.free_constants()
            if (value := defaults[0][name])  # A model has no use for some.
        }
        in_order = dict(sorted(self.ranges.items()))
        self.points = draw_design(in_order, options.points, options.seed)[list(self.ranges)]

        self._settings = {}  # By their files. The reactions of one point follow each other.
        for k, point in enumerate(self.points.to_dict("records")):
            for recipe, stored in zip(recipes, defaults, strict=True):
                reaction = "{projectile}+{target}-{energy:g}".format(**stored)
                name = f"{reaction}-{_hash(CODE, stored, in_order)}"
                settings = recipe | point | {"seed": int(_hash(options.seed, reaction, k), 16)}
                self._settings[Path(name, f"point-{k:04d}.parquet")] = settings

    def files(self, folder: Path) -> Generator[Path, None, None]:
        """Each simulation in turn, while the workers make the missing ones that follow."""
        every = {folder / name: settings for name, settings in self._settings.items()}
        missing = {path: _run_of(x) for path, x in every.items() if not path.exists()}
        if not missing:
            yield from every
            return
        orders = [(run.settings, 0, run.generated) for run in missing.values()]
        with claim(next(iter(missing)).parent) as work, closing(open_pool(self._options)) as pool:
            made = chunks(pool, orders, lambda _: None)
            for path in every:
                if run := missing.get(path):
                    held = [next(made)]
                    while held[-1].stop < run.generated:
                        held.append(next(made))
                    path.parent.mkdir(exist_ok=True)
                    write_chunks(work, path, run, held)
                yield path


def _run_of(settings: dict[str, Any]) -> Run:
    try:
        return describe_run(Settings(**settings).stored())
    except InputError as error:
        raise InputError(f"--vary reaches a model that cannot run: {error}") from None


def _hash(*items: object) -> str:
    """Twelve hexadecimal digits, which can also be a seed."""
    return sha256(json.dumps(items, sort_keys=True).encode()).hexdigest()[:12]
