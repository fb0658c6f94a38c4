"""Another code's events, whose nucleons go through our clusters and decay.

Each code has its own ground states, to which our force gives an excitation of up to a few MeV/u.
Nuclei that came through whole are all but cold, so they show how much to take from every fragment.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.progress import note
from impaqmd.sim.afterburner import nucleons as afterburner
from impaqmd.sim.base import system
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.clusters import final_state, primaries
from impaqmd.sim.clusters.decay import chain as decay
from impaqmd.sim.clusters.masses import MAX_N, MAX_Z
from impaqmd.sim.detector.quantities import Subset
from impaqmd.sim.detector.species import pdg_codes, with_masses
from impaqmd.sim.options import Afterburning
from impaqmd.sim.particle_files.collision import BEAM_OPTIONS
from impaqmd.sim.particle_files.read import External
from impaqmd.sim.particle_files.source import Source
from impaqmd.sim.setup.model import Model
from impaqmd.sim.transport import skyrme

HIGHEST_ENERGY = 2000  # MeV/u: our force, not covariant, takes faster nuclei for compressed ones.
MOST_NUCLEONS = 480  # In an event: what the compiled code has room for.
_FARTHEST = system.FAR / 3  # fm: well inside where the compiled code keeps its unused slots.
_SAMPLE = 1000  # How many events are searched for whole nuclei.
_WHOLE = 0.97  # The share of its nucleons that such a nucleus keeps.
_WARM = 0.5  # MeV/u: the excitation that it may truly have.
_SCATTER = 12.0  # MeV: how much one nucleon's energy scatters in a nucleus drawn at random.
_SETTINGS = ("clusters", "cluster_radius", "decay", "force")  # The options that a `Model` has.
_LINK = 3.0  # fm: nucleons so close to each other belong to one nucleus.
_MOMENT = 0.01  # fm/c: times that differ by less are the same.
_LAST_STEP = 0.5
"""A nucleon within this time [fm/c] of the latest is listed at the end, and not at a collision.
That covers times with four digits, and a boost whose velocity differs from ours by 0.002."""

Floats = NDArray[np.float64]


class Clustered(Source):
    """The events of `source`, which must have been opened `tracked`."""

    is_clustered = True

    def __init__(self, source: Source, options: Afterburning, seed: int) -> None:
        self.label, self.beam, self.states_plane = source.label, source.beam, source.states_plane
        if not isinstance(source, External):
            raise InputError(f"{self.label} is ours, and has no positions: leave out --clusters")
        if (beam := source.beam) is None:
            raise InputError(f"--clusters needs the beam: add {BEAM_OPTIONS}")
        if beam.energy > HIGHEST_ENERGY:
            raise InputError(f"--clusters works up to {HIGHEST_ENERGY} MeV/u, not {beam.energy:g}")
        given = {name: getattr(options, name) for name in _SETTINGS}
        given["force"] = options.force or "stiff"  # Its clusters, too, all form at the hand-over.
        model = Model(**{name: x for name, x in given.items() if x is not None}).resolved(beam)
        force, rules = model.parameters, final_state.rules(beam, model)
        unscaled = np.array([rules])[0]
        unscaled["balanced"] = False
        self._to_cm, self._passage = source.to_cm, beam.b_max / beam.speed
        self._frames = [-beam.to_cm(frame) for frame in ("cm", "nn", "lab", "projectile")]
        self._setup = afterburner.AfterburnerSetup(
            field=skyrme.coefficients(force, force.variance(beam.projectile.a, beam.target.a)),
            rules=rules,
            unscaled=unscaled,
            tables=decay.tables(force.pairing),
            systems=system.allocate(False, 2),
            groups=primaries.allocate(False),
            decay=decay.workspace(),
            rapidities=(-beam.cm_rapidity, beam.projectile_rapidity),
            offset=0.0,
            seed=seed,
        )
        batches = map(self._checked, source.batches(source.names))
        sample = [next(batches)]
        if (latest := np.asarray(sample[0].particles.track)[:, 0].max(initial=0)) < self._passage:
            raise InputError(
                f"{self.label} ends at {latest:g} fm/c, before its nuclei have passed each "
                f"other: --clusters needs a list at {5 * self._passage:.0f} fm/c or so"
            )
        while sum(batch.size for batch in sample) < _SAMPLE and (batch := next(batches, None)):
            sample.append(batch)
        self._batches = chain(sample, batches)
        if (offset := options.excitation_offset) is None:
            offset = self._ground_state_offset(sample, (beam.target.a, beam.projectile.a))
        self._setup = self._setup._replace(offset=offset)

        self._decays = model.decay != "none"
        self.names = [*source.names, "photon_energy"] if self._decays else source.names
        settings = {name: asdict(model)[name] for name in _SETTINGS} | {"excitation_offset": offset}
        self.run = replace(source.run, settings={**source.run.settings, **settings})

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        for batch in self._batches:
            out = self._make_fragments(batch)
            count, (a, z, momentum) = out.ends[-1], out.rows.products
            made = Particles.of_nuclei(np.r_[0, out.ends], a[:count], z[:count], momentum.T[:count])
            made = made._replace(pdg=pdg_codes(made))
            others = batch.particles.where(batch.particles.a != 1)
            others = with_masses(others, MASS * others.a)
            if not self._decays:
                heat, spin, cold = out.rows.excitation, out.rows.spin, np.zeros(len(others.a))
                made = made._replace(excitation=heat[:count], spin=spin[:count])
                others = others._replace(excitation=cold, spin=cold)
            columns = batch.columns | {"photon_energy": out.photons}
            columns = {name: columns[name] for name in names}
            yield batch._replace(particles=made.followed_by(others), columns=columns)

    def _ground_state_offset(self, sample: list[EventBatch], sizes: tuple[int, int]) -> float:
        """The excitation [MeV/u] of the whole nuclei, unless they are as cold as ours would be."""
        if not self._setup.rules["balanced"]:
            return 0.0
        spectators = np.concatenate([self._make_fragments(x).spectators for x in sample])[:_SAMPLE]
        share = spectators[..., 0] / sizes
        nucleons, heat = spectators[(share >= _WHOLE) & (share <= 1)].sum(axis=0)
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

    def _checked(self, batch: EventBatch) -> EventBatch:
        """A file has zeros where it knows no position, as UrQMD's has for its spectators."""
        lack = f"{self.label} does not give each particle's time and position (t x y z)"
        if (track := batch.particles.track) is None:
            raise InputError(f"{lack}, which --clusters needs: write the events with them")
        is_unplaced = (batch.particles.a == 1) & ~track[:, 1:4].any(axis=1)
        if (counts := np.bincount(batch.particles.event, is_unplaced, batch.size)).max() > 1:
            event = f"event {batch.numbers[counts.argmax()]} has {counts.max():.0f} nucleons"
            raise InputError(f"{lack}, which --clusters needs: {event} at the origin")
        return batch

    def _make_fragments(self, batch: EventBatch) -> afterburner.AfterburnerOutput:
        nucleons = self._nucleons(batch.particles.where(batch.particles.a == 1), batch.numbers)
        out = afterburner.AfterburnerOutput(
            final_state.allocate(nucleons.offsets[-1]),
            ends=np.zeros(batch.size, np.int64),
            photons=np.zeros(batch.size),
            spectators=np.zeros((batch.size, 2, 2)),
        )
        if (done := afterburner.run(self._setup, nucleons, batch.numbers, out)) < batch.size:
            raise InputError(
                f"event {batch.numbers[done]} has nucleons so close together that their energy "
                f"exceeds {afterburner.HOTTEST:g} MeV/u: give positions in fm"
            )
        return out

    def _nucleons(self, nucleons: Particles, numbers: NDArray[np.int64]) -> afterburner.Nucleons:
        """A nucleon of unknown history is taken to have scattered last when most of ours do."""
        event, sizes = nucleons.event, nucleons.counts
        protons = np.bincount(event[nucleons.z == 1], minlength=len(sizes))
        neutrons = sizes - protons
        if (too_large := (sizes > MOST_NUCLEONS) | (protons > MAX_Z) | (neutrons > MAX_N)).any():
            k = too_large.argmax()
            raise InputError(
                f"event {numbers[k]} has {protons[k]} protons and {neutrons[k]} neutrons: "
                f"--clusters takes up to {MAX_Z} and {MAX_N}, and {MOST_NUCLEONS} in all"
            )
        now, r, last = _at_one_time(nucleons, self._to_cm, self._frames)
        if (farthest := np.abs(r).max(initial=0)) > _FARTHEST:
            raise InputError(
                f"event {numbers[event[np.abs(r).argmax() // 3]]} has a nucleon {farthest:.3g} fm "
                f"away, and --clusters takes up to {_FARTHEST:,.0f}: give positions in fm, at an "
                "earlier time"
            )
        assert nucleons.track is not None
        untouched = nucleons.track[:, 4] <= 0
        last = np.where(untouched, 0.0, np.nan_to_num(last, nan=2 * self._passage))
        tag, freed = np.where(untouched, system.PROJECTILE, 1.0), np.minimum(last, now[event])
        state = np.vstack([r.T, nucleons.momentum.T, tag, freed])
        order = np.argsort(2 * event + (nucleons.z == 0), kind="stable")
        return afterburner.Nucleons(nucleons.offsets, protons, now, state.take(order, axis=1))


def _at_one_time(
    nucleons: Particles, to_cm: float, frames: Sequence[float]
) -> tuple[Floats, Floats, Floats]:
    """Each event's time, each nucleon's position then, and the time of its last collision or NaN.

    A list may hold each nucleon at the time of its last collision, and one time in the laboratory
    is many times in the centre-of-mass frame. So each nucleon is carried forward to the event's
    latest time. A free one flies on a straight line. The nucleons of a nucleus, which are listed
    close together at one time, all move with its velocity, since their own Fermi motion would
    dissolve it.

    "At one time" holds in the frame in which the code ran, and the list may have been boosted
    since. We find that frame from the list itself, so that the fragments do not depend on the
    boost.

    Adding the rapidity `to_cm` took the momenta to the centre-of-mass frame, and the `track` is yet
    to follow. Adding one of `frames` would lead from there to a frame in which a code may run.
    """
    assert nucleons.track is not None
    t, x, y, z, _, last = nucleons.track.T
    event, energy = nucleons.event, nucleons.energy
    latest = partial(Subset(None, nucleons.offsets).reduce, np.maximum, empty=-np.inf)
    time, along = _boost(t, z, to_cm)
    code_time, code_z = t, z
    if np.any(t < latest(t)[event] - _MOMENT):
        code_frame = _frame_of_code(nucleons, time, along, [*frames, -to_cm])
        code_time, code_z = _boost(time, along, code_frame[event])
    end = latest(code_time)[event]
    frozen_out = code_time < end - _LAST_STEP

    flown = np.where(np.isnan(last) & frozen_out, 0.0, t - last)
    listed_energy = math.cosh(to_cm) * energy - math.sinh(to_cm) * nucleons.momentum[:, 2]
    flown *= energy / listed_energy  # The same proper time.
    now, r = latest(time), np.column_stack([x, y, along])
    if np.any((wait := now[event] - time) > _MOMENT):
        moment = np.where(frozen_out, code_time, end)
        places = np.column_stack([x, y, code_z, moment * (_LINK / _MOMENT), event * 2 * _LINK])
        r += wait[:, None] * _velocities(places, nucleons.momentum, energy)
    return now, r, time - flown


def _boost(t: Floats, z: Floats, rapidity: Any) -> tuple[Floats, Floats]:
    cosh, sinh = np.cosh(rapidity), np.sinh(rapidity)
    return cosh * t + sinh * z, cosh * z + sinh * t


def _frame_of_code(nucleons: Particles, t: Floats, z: Floats, frames: Sequence[float]) -> Floats:
    """For each event, the one of `frames` in which most nucleons share their time with another."""
    event, shared = nucleons.event, []
    for rapidity in frames:
        times = _boost(t, z, rapidity)[0]
        steps = np.diff(times[np.lexsort([times, event])])
        is_shared = (steps < _MOMENT) & (np.diff(event) == 0)
        shared.append(np.bincount(event[1:], is_shared, nucleons.events))
    return np.take(frames, np.argmax(shared, axis=0))


def _velocities(places: Floats, momentum: Floats, energy: Floats) -> Floats:
    """That of its nucleus for each nucleon that is in one, and its own for any other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    pairs = KDTree(places, balanced_tree=False).query_pairs(_LINK, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(places),) * 2)
    _, group = connected_components(links, directed=False)
    *summed, total = (np.bincount(group, x)[group] for x in (*momentum.T, energy))
    bound = np.bincount(group)[group] > primaries.LIGHT
    return np.where(bound, summed / total, momentum.T / energy).T
