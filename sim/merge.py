"""`impaqmd.merge`: the event tables of one run as one file, in any format."""

from pathlib import Path

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.output import new_file
from impaqmd.files.read import open_unedited_run, table_paths
from impaqmd.sim.options import MergeOptions
from impaqmd.sim.particle_files.write import write_events


@command(MergeOptions)
def merge(options: MergeOptions) -> Path:
    """Join the event tables of one run in the order of their events, or convert a single one.

    It streams, and refuses different settings or code, and the same event twice.

    Returns:
        The path of `output`.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 3, "seed": 1}
        >>> parts = [impaqmd.simulate(**run, first_event=k, output=f"{k}.parquet") for k in (3, 0)]
        >>> impaqmd.read_events(merge(parts, "all.root")).event.tolist()
        [0, 1, 2, 3, 4, 5]
    """
    if options.output is None:
        raise InputError("merge needs an output")
    paths = table_paths(options.files)
    with new_file(options.output, overwrite=options.overwrite, inputs=paths) as draft:
        write_events(open_unedited_run(paths), draft, "Merging", lab=options.lab)
    return Path(options.output)
