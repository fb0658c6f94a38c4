"""`impaqmd.export`: the suffix of the output chooses its format."""

import os
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.output import new_file
from impaqmd.labels import Labels
from impaqmd.publish.header import write_header
from impaqmd.publish.hepdata import write_submission
from impaqmd.publish.latex import write_latex
from impaqmd.publish.load import load
from impaqmd.publish.options import ExportOptions
from impaqmd.publish.root import write_root
from impaqmd.report import Report


@command(ExportOptions)
def export(options: ExportOptions) -> Path:
    """Write any result, or its folder, as LaTeX, for HEPData, as a ROOT file or as a C++ header.

    Returns:
        The path of `output`.

    Example:
        >>> random = np.random.default_rng(1)
        >>> events = {"tracks": random.poisson(200 * np.exp(-4 * random.random(20_000)))}
        >>> result = impaqmd.reconstruct(events, observables="tracks", complete=True, sigma=6800)
        >>> "int centrality_class(double x0_tracks)" in export(result, "classes.h").read_text()
        True
    """
    writers: dict[tuple[str, ...], Any] = {
        (".h", ".hh", ".hpp", ".hxx"): partial(write_header, namespace=options.namespace),
        (".root",): write_root,
        (".tex",): partial(write_latex, errors=options.errors),
        (".tar.gz", ".tgz"): partial(write_submission, errors=options.errors),
    }
    output, report = Path(options.output), options.folder
    fitting = [write for ends, write in writers.items() if output.name.lower().endswith(ends)]
    if not fitting:
        raise InputError(
            f"the name {output} does not say what to write: end it in .h (C++), .root, .tex "
            "(LaTeX) or .tar.gz (HEPData)"
        )
    report = load(report) if isinstance(report, str | os.PathLike) else copy(report)
    if not isinstance(report, Report):
        raise InputError("export takes what a command such as reconstruct returned, or its folder")
    if not any(report.data_tables()):
        raise InputError("this result has no numbers to export")
    provenance = getattr(report, "provenance", None)
    inputs = [file.name for file in provenance.inputs] if provenance else []
    report.set_style(label=options.label).check_labels(Labels.of(options.label))
    with new_file(output, overwrite=options.overwrite, inputs=inputs) as draft:
        fitting[0](report, draft)
    return output
