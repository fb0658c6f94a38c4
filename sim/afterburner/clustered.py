"""Another code's events, whose nucleons go through our clusters and decay.

All other particles pass through as they are, and so do nuclei that the code has made itself. The
momenta are not rescaled to the beam's energy, as those of our own events are by about 0.5%.

Each code has its own ground states, to which our force gives an excitation of up to a few MeV/u.
Nuclei that came through the collision whole are all but cold, so they show how much that is, and
it is taken from every fragment.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.checks import within
from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.batches import to_arrow
from impaqmd.progress import note
from impaqmd.sim.afterburner import nucleons as afterburner
from impaqmd.sim.afterburner.equal_time import at_one_time
from impaqmd.sim.base import system
from impaqmd.sim.base.fragments import Fragments, decay_units
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.clusters import final_state, primaries
from impaqmd.sim.clusters.decay import chain as decay
from impaqmd.sim.clusters.masses import MAX_N, MAX_Z
from impaqmd.sim.particle_files.block import codes_of, with_masses
from impaqmd.sim.particle_files.external import Foreign
from impaqmd.sim.particle_files.stream import BEAM_OPTIONS, Events, Source
from impaqmd.sim.setup.model import Model
from impaqmd.sim.transport import skyrme

HIGHEST_ENERGY = 2000
"""In MeV/u. Our force is not covariant, and would take a faster nucleus for a compressed one."""
MOST_NUCLEONS = 480
_FARTHEST = system.FAR / 3
_SAMPLE, _WHOLE = 1000, 0.97
"""How many events are searched for whole nuclei, and the share of its nucleons that one keeps."""
_WARM, _SCATTER = 0.5, 12.0
"""The excitation [MeV/u] that such nuclei may truly have, and how much that of one nucleon
scatters [MeV] in a nucleus that was drawn at random."""
_SETTINGS = ("clusters", "cluster_radius", "decay", "force")


class Clustered(Source):
    """The events of `source`, which must have been opened `tracked`.

    `options` are those of `observe` with the names in `_SETTINGS`, and `excitation_offset`.
    """

    def __init__(self, source: Source, options: Mapping[str, Any], seed: int) -> None:
        self._source, self.label, self.beam = source, source.label, source.beam
        if not isinstance(source, Foreign):
            raise InputError(
                f"{self.label} was written by impaqmd, and has no positions: leave out --clusters"
            )
        if (beam := source.beam) is None:
            raise InputError(f"--clusters needs the beam: add {BEAM_OPTIONS}")
        if beam.energy > HIGHEST_ENERGY:
            raise InputError(
                f"--clusters works up to {HIGHEST_ENERGY} MeV/u, and {self.label} has "
                f"{beam.energy:g}: leave it out"
            )
        model = Model(**{k: options[k] for k in _SETTINGS if options[k] is not None}).resolved(beam)
        force, rules = model.parameters, final_state.rules(beam, model)
        unscaled = np.array([rules])[0]
        unscaled["balanced"] = False
        self._passage = beam.b_max / beam.speed
        self._setup = afterburner.Setup(
            field=skyrme.coefficients(force, force.variance(beam.projectile.a, beam.target.a)),
            rules=rules,
            unscaled=unscaled,
            tables=decay.tables(),
            systems=system.allocate(False, 2),
            found=primaries.allocate(False),
            decay=decay.workspace(),
            rapidities=(-beam.cm_rapidity, beam.projectile_rapidity),
            offset=0.0,
            seed=seed,
        )
        self._events = source.events(source.names)
        sample = self._sample()
        offset = options["excitation_offset"]
        if offset is None:
            offset = self._offset(sample, (beam.target.a, beam.projectile.a))
        offset = within("--excitation-offset", offset, -30, 30, " MeV/u")
        self._setup = self._setup._replace(offset=offset)

        units = decay_units(model.decay)
        settings = {name: asdict(model)[name] for name in _SETTINGS} | {"excitation_offset": offset}
        self.names = [*source.names, *units]
        self.metadata = source.metadata | {
            "settings": source.settings | settings,
            "units": source.metadata["units"] | units,
        }

    def events(self, names: Sequence[str] = ("event",)) -> Iterator[Events]:
        for particles, numbers, columns in self._events:
            out = self._run(particles, numbers)
            count, (a, z, momentum) = out.ends[-1], out.rows.products
            made = Fragments(np.r_[0, out.ends], a[:count], z[:count], momentum.T[:count])
            others = particles.where(particles.a != 1)
            final, order = _together(Particles.of(made), with_masses(others, MASS * others.a))
            columns = columns.append_column("photon_energy", to_arrow(out.photons))
            for name in ("excitation", "spin"):
                values = np.r_[getattr(out.rows, name)[:count], np.zeros(len(others.a))][order]
                columns = columns.append_column(
                    f"fragment_{name}", to_arrow((final.offsets, values))
                )
            yield Events(final, numbers, columns.select(names))

    def _sample(self) -> list[Events]:
        """The first events, which are checked here, and left to be read again."""
        sample = list[Events]()
        while sum(len(events.numbers) for events in sample) < _SAMPLE:
            if (events := next(self._events, None)) is None:
                break
            sample.append(events)
            latest = self._track(events.particles)[:, 0].max(initial=0)
            if len(sample) == 1 and latest < self._passage:
                raise InputError(
                    f"{self.label} ends at {latest:g} fm/c, before its nuclei have passed each "
                    f"other: --clusters needs a list at {5 * self._passage:.0f} fm/c or so"
                )
        self._events = chain(sample, self._events)
        return sample

    def _offset(self, sample: list[Events], sizes: tuple[int, int]) -> float:
        """The excitation [MeV/u] of the whole nuclei, unless they are as cold as ours would be."""
        if not self._setup.rules["balanced"]:
            return 0.0
        found = np.concatenate([self._run(*events[:2]).spectators for events in sample])[:_SAMPLE]
        share = found[..., 0] / sizes
        nucleons, heat = found[(share >= _WHOLE) & (share <= 1)].sum(axis=0)
        if not nucleons:
            note(
                "No nucleus stays whole in the first events, so this code's ground states are "
                "taken for ours: find --excitation-offset from a run with grazing collisions"
            )
            return 0.0
        offset, error = heat / nucleons, _SCATTER / math.sqrt(nucleons)
        if abs(offset) < _WARM + 2 * error:
            return 0.0
        note(
            f"Nuclei that stay whole have an excitation of {offset:.1f} ± {error:.1f} MeV/u, which "
            "is taken from every fragment: --excitation-offset sets another"
        )
        return round(float(offset), 1)

    def _track(self, particles: Particles) -> NDArray[np.float64]:
        track = particles.track
        if track is None or (len(track) > 1 and not np.ptp(track[:, 1:4], axis=0).any()):
            raise InputError(
                f"{self.label} does not give each particle's time and position (t x y z), which "
                "--clusters needs: write the events in a format that has them"
            )
        return track

    def _run(self, particles: Particles, numbers: NDArray[np.int64]) -> afterburner.Output:
        self._track(particles)
        nucleons = self._prepared(particles.where(particles.a == 1), numbers)
        rows, count = nucleons.offsets[-1], len(numbers)
        a, z = np.empty((2, rows), np.int16)
        products = decay.Products(a, z, np.empty((3, rows)))
        out = afterburner.Output(
            final_state.Rows(products, *np.zeros((2, rows))),
            ends=np.zeros(count, np.int64),
            photons=np.zeros(count),
            spectators=np.zeros((count, 2, 2)),
        )
        if (done := afterburner.run(self._setup, nucleons, numbers, out)) < count:
            raise InputError(
                f"event {numbers[done]} has nucleons so close together that their energy exceeds "
                f"{afterburner.HOTTEST:g} MeV/u: give positions in fm"
            )
        return out

    def _prepared(self, nucleons: Particles, numbers: NDArray[np.int64]) -> afterburner.Nucleons:
        """A nucleon of unknown history is taken to have scattered last when most of ours do."""
        event, sizes = nucleons.event, np.diff(nucleons.offsets)
        protons = np.bincount(event[nucleons.z == 1], minlength=len(sizes))
        neutrons = sizes - protons
        for k in np.flatnonzero((sizes > MOST_NUCLEONS) | (protons > MAX_Z) | (neutrons > MAX_N)):
            raise InputError(
                f"event {numbers[k]} has {protons[k]} protons and {neutrons[k]} neutrons: "
                f"--clusters takes up to {MAX_Z} and {MAX_N}, and {MOST_NUCLEONS} in all"
            )
        now, r, last = at_one_time(nucleons, self._source.to_cm)
        if (farthest := np.abs(r).max(initial=0)) > _FARTHEST:
            raise InputError(
                f"{self.label} has a nucleon {farthest:.3g} fm away, and --clusters takes up to "
                f"{_FARTHEST:,.0f}: give positions in fm, at an earlier time"
            )
        assert nucleons.track is not None
        untouched = nucleons.track[:, 4] <= 0
        last = np.where(untouched, 0.0, np.nan_to_num(last, nan=2 * self._passage))
        tag, freed = np.where(untouched, system.PROJECTILE, 1.0), np.minimum(last, now[event])
        state = np.vstack([r.T, nucleons.momentum.T, tag, freed])
        order = np.argsort(2 * event + (nucleons.z == 0), kind="stable")
        return afterburner.Nucleons(nucleons.offsets, protons, now, state.take(order, axis=1))


def _together(made: Particles, others: Particles) -> tuple[Particles, NDArray[np.intp]]:
    """Each event's fragments and then its other particles, and where in the two each came from."""
    order = np.argsort(np.r_[made.event, others.event], kind="stable")
    both = ((x.a, x.z, x.mass, x.momentum, codes_of(x)) for x in (made, others))
    columns = [np.concatenate(pair)[order] for pair in zip(*both, strict=True)]
    return Particles(made.offsets + others.offsets, *columns), order
