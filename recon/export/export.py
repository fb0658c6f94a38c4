"""`impaqmd.export`: the suffix of the output chooses its format."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.output import new_file
from impaqmd.recon.export.header import write_header
from impaqmd.recon.export.hepdata import write_submission
from impaqmd.recon.export.latex import write_latex
from impaqmd.recon.export.options import ExportOptions
from impaqmd.recon.export.root import write_root
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.result import Result


@command(ExportOptions)
def export(options: ExportOptions) -> Path:
    """Write a result, or its folder, as a C++ header, a ROOT file, a LaTeX table or for HEPData.

    Returns:
        The path of `output`.

    Example:
        >>> random = np.random.default_rng(1)
        >>> events = {"tracks": random.poisson(200 * np.exp(-4 * random.random(20_000)))}
        >>> result = impaqmd.reconstruct(events, observables="tracks", complete=True, sigma=6800)
        >>> "int centrality_class(double x0_tracks)" in export(result, "classes.h").read_text()
        True
    """
    writers: dict[tuple[str, ...], Callable[[Result, Path], None]] = {
        (".h", ".hh", ".hpp", ".hxx"): partial(write_header, namespace=options.namespace),
        (".root",): write_root,
        (".tex",): write_latex,
        (".tar.gz", ".tgz"): write_submission,
    }
    output, result = Path(options.output), options.folder
    fitting = [write for ends, write in writers.items() if output.name.lower().endswith(ends)]
    if not fitting:
        raise InputError(
            f"the name {output} does not say what to write: end it in .h (C++), .root, .tex "
            "(LaTeX) or .tar.gz (HEPData)"
        )
    if isinstance(result, str | os.PathLike):
        result = load_result(result)
    if not isinstance(result, Result):
        raise InputError("export takes a result of reconstruct, or its folder")
    result.usable_classifier()
    inputs = [file.name for file in result.provenance.inputs] if result.provenance else []
    with new_file(output, overwrite=options.overwrite, inputs=inputs) as draft:
        fitting[0](result, draft)
    return output
