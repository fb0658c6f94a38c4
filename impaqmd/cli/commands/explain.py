"""`impaqmd explain`."""

from pathlib import Path

import impaqmd
from impaqmd.cli.commands import Output


def explain(
    model: Path,
    data: list[str],
    *,
    output: Output,
    truth: str | None = None,
    events: int | None = None,
    overwrite: bool = False,
) -> None:
    """Show what a model has learned: feature importance, SHAP values and Pearson correlations.

    Example:
      impaqmd explain model test.parquet -o explained

    Args:
        model: The folder that train wrote.
        data: Tables of events with the model's features: FILE, or FILE:TREE.
        output: The folder to write: tables, figures and report.html.
        truth: The column of known b [fm], for the correlations. Default: b in our own tables, and
            otherwise the model's estimate.
        events: How many random events get SHAP values. Default: 2000, and 50 for cnn.
        overwrite: Replace an earlier explanation in that folder.
    """
    from impaqmd.files.output import check_folder

    check_folder(output, overwrite=overwrite, inputs=[model, *data], mark="importance.csv")
    found = impaqmd.explain(model, data, truth=truth, events=events)
    found.save(output, overwrite=overwrite)
    print(f"{found}\n\nReport: {output / 'report.html'}")
