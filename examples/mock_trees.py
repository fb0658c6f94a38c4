"""Write three ROOT trees that stand in for an experiment, for docs/guides/paper.md.

Usage: python examples/mock_trees.py [EVENTS]

They are generated Ca+Ca collisions at 50 MeV/u, as INDRA-FAZIA would record them. A tree has no
trace of the generator: no impact parameter, and no reaction plane.
"""

import sys

import awkward as ak
import numpy as np
import uproot

import impaqmd

SYSTEMS = {"poor": ("40Ca", "40Ca"), "mixed": ("48Ca", "40Ca"), "rich": ("48Ca", "48Ca")}
ENERGY = 50
FALSE_HITS = 0.1  # The share of the particles that leave a second signal, with a wrong charge.


def write_tree(name: str, events: int, seed: int) -> None:
    projectile, target = SYSTEMS[name]
    beam = {"projectile": projectile, "target": target, "energy": ENERGY}
    table = impaqmd.simulate(
        **beam, force="sly4", acceptance="indra-fazia", seen=True, events=events, seed=seed
    )
    recorded = table[table.multiplicity >= 5]
    sigma = table.attrs["impaqmd"]["geometry"]["sigma"] * len(recorded) / events
    print(f"{name}.root: {len(recorded):,} events with five particles or more, or {sigma:.0f} mb")

    parts = "z", "a", "resolved", "mass", "px", "py", "pz"
    z, a, resolved, mass, px, py, pz = (np.concatenate([*recorded[f"seen_{x}"]]) for x in parts)
    pt, mass = np.hypot(px, py, dtype=float), mass.astype(float)
    transverse_mass = np.hypot(mass, pt)
    rapidity = np.arcsinh(pz / transverse_mass) + impaqmd.Beam.named(**beam).cm_rapidity
    random = np.random.default_rng(seed)
    copies = 1 + (random.random(len(z)) < FALSE_HITS)
    branches = {
        "Z": z,
        "A": np.where(resolved, a, 0),
        "Ekin": transverse_mass * np.cosh(rapidity) - mass,
        "Theta": np.degrees(np.arctan2(pt, transverse_mass * np.sinh(rapidity))),
        "Phi": np.degrees(np.arctan2(py, px)),
        "idcode": random.integers(2, 4, len(z)),
    }
    branches = {key: np.repeat(values, copies) for key, values in branches.items()}
    false = np.cumsum(copies)[copies == 2] - 1
    branches["Z"][false], branches["A"][false] = random.integers(1, 8, len(false)), 0
    branches["idcode"][false] = 5
    event = np.repeat(np.arange(len(recorded)), recorded.seen_z.map(len))
    counts = np.bincount(event, copies).astype(int)
    jagged = {key: ak.unflatten(values, counts) for key, values in branches.items()}
    with uproot.recreate(f"{name}.root") as file:
        file.mktree("events", {key: values.type.content for key, values in jagged.items()})
        file["events"].extend(jagged)


def main(events: int = 20_000) -> None:
    for seed, name in enumerate(SYSTEMS, 101):
        write_tree(name, events, seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
