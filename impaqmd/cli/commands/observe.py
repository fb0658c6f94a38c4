"""`impaqmd observe`."""

from pathlib import Path
from typing import Literal

import impaqmd
from impaqmd.cli.commands import Output


def observe(
    files: list[str],
    *,
    output: Output,
    acceptance: Path | None = None,
    spectrum: bool = False,
    projectile: str | None = None,
    target: str | None = None,
    energy: float | None = None,
    frame: Literal["lab", "cm", "nn", "projectile"] | None = None,
    seed: int | None = None,
    columns: list[str] | None = None,
    unit: str | None = None,
    overwrite: bool = False,
) -> None:
    """Compute our observables from lists of particles, as a detector would see them.

    Example:
      impaqmd observe urqmd/*.f14 --acceptance ball.toml -o urqmd.parquet

    Args:
        files: Our stored fragments; events of UrQMD, OSCAR, HepMC, MCini, UniGen, AMPT or JAM; or
            a table of measured particles (text, Parquet, or FILE.root:TREE).
        output: The Parquet file to write.
        acceptance: TOML file of a detector and its trigger. Default: that of our own run, or none.
        spectrum: Also store each event's 30 x 30 spectrum in pt and rapidity.
        projectile: The beam nucleus, where the file does not state it.
        target: The target nucleus, likewise.
        energy: Kinetic energy of the beam [MeV/u], likewise.
        frame: Frame of the momenta, likewise. cm is that of the nuclei, nn that of two nucleons.
        seed: Seed of the detector. Default: that of our own run, or drawn afresh, shown and stored.
        columns: A table's own names for our columns, as in z=Zpart a=Apart.
        unit: MeV, GeV or MeV/u, for a table's momenta and energies whose names have no unit.
        overwrite: Replace the output if it exists.
    """
    options = dict(locals())
    impaqmd.observe(options.pop("files"), **options)
