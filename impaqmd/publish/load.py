"""`impaqmd.load`: whatever a command wrote as a folder, read back."""

from importlib import import_module
from pathlib import Path
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.store import from_plain, read_record
from impaqmd.options import PathLike
from impaqmd.recon.load import result_or_model
from impaqmd.report import FORMAT, KINDS, Report


def load(path: PathLike) -> Any:
    """Read back the object that a command returned, with its labels, from its folder.

    A reconstruction or a model may also be given as its JSON file. The folder of a model's classes
    gives only their tables.

    >>> model = impaqmd.LightGBMRegressor(rounds=3).fit(np.eye(9), np.arange(9))
    >>> impaqmd.load(model.save("nine")).kind
    'lightgbm'
    """
    path = Path(path).parent if Path(path).name == "report.json" else Path(path)
    has_own_file = any(x.is_file() for x in (path, path / "result.json", path / "model.json"))
    report = result_or_model(path) if has_own_file else None

    def build(stored: dict[str, Any]) -> Report:
        return (report or _report_in(stored)).set_style(**stored["style"])

    if (path / "report.json").is_file():
        return read_record(path / "report.json", build, newest=FORMAT, what="a report of impaqmd")
    if report is not None:
        return report
    if (path / "report.html").is_file():
        raise InputError(f"{path} is from a release that stored only CSV files: make it again")
    raise InputError(f"{path} holds no result: give a folder that a command of impaqmd wrote")


def _report_in(stored: dict[str, Any]) -> Report:
    kind = getattr(import_module(f"impaqmd.{KINDS[stored['kind']]}"), stored["kind"])
    report: Report = from_plain(stored["fields"], kind, tagged=True)
    report.statements(), [x.rows() for x in report.data_tables()]  # They fail if it is damaged.
    return report
