"""Figs. 1 and 2: each model's error on each physics. Also the ablation, and the training itself."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from impaqmd.style import COLUMN, PAGE, colour, styled
from learning.study import MODELS, Study, events, scores

_DROPPED = ("n_dthe", "pt_protons_mid")


def make(study: Study) -> Iterator[tuple]:
    modes, rows = study.samples.modes, []
    for test in study.tests:
        data = events(study.samples.test(test))
        for name in MODELS:
            for mode in modes:
                found = scores(study.model(name, mode), data)
                rows.append({"model": name, "training": mode, "test": test} | found)
    table = pd.DataFrame(rows)
    yield "errors", table
    for figure, names in (
        ("fig1", list(MODELS)[:2]),
        ("fig2", list(MODELS)[2:4]),
        ("best", ["best"]),
    ):
        yield figure, _matrices(table, names)
    yield "ablation", pd.DataFrame(_ablation(study))
    yield "spectra", pd.DataFrame(_spectra(study))
    trained = [(name, mode, study.model(name, mode)) for name in MODELS for mode in modes]
    times = [(name, mode, len(model.curve_), model.seconds_) for name, mode, model in trained]
    yield "training", pd.DataFrame(times, columns=["model", "training", "rounds", "cpu_seconds"])
    curves = pd.concat(_curve(mode, model) for name, mode, model in trained if name == "CNNa")
    yield "cnn_learning", curves
    yield "cnn_learning", _learning(curves)


def _matrix(axes: Axes, rows: pd.DataFrame, low: float = 0.25, high: float = 0.6) -> object:
    """The error for each training physics (across) and each test physics (down)."""
    cells = rows.pivot(index="test", columns="training", values="error")
    cells = cells.loc[rows.test.unique(), rows.training.unique()]
    image = axes.imshow(cells, vmin=low, vmax=high, cmap="cividis_r", aspect="auto")
    for (y, x), value in np.ndenumerate(cells):
        shade = "white" if value > low + 0.4 * (high - low) else "black"
        axes.text(x, y, f"{value:.2f}", ha="center", va="center", color=shade, fontsize=7)
    axes.set_xticks(range(cells.shape[1]), cells.columns)
    axes.set_yticks(range(len(cells)), cells.index)
    axes.set(xlabel="training events", ylabel="test events")
    axes.spines[:].set_visible(False)
    return image


def _matrices(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    with styled(PAGE if len(names) > 1 else COLUMN, 2.5) as figure:
        panels = figure.subplots(1, len(names), squeeze=False)[0]
        for axes, name in zip(panels, names, strict=True):
            image = _matrix(axes, table[table.model == name])
            axes.set_title(name)
        figure.colorbar(image, ax=panels, label=r"$\Delta b$ [fm]")
    return figure


def _ablation(study: Study) -> Iterator[dict]:
    """LightGBMb without the two features that the paper drops, and `best` on fewer events."""
    for mode in study.samples.modes:
        data, whole = events(study.samples.test(mode)), study.model("LightGBMb", mode)
        seven = whole.features_.names
        five = [name for name in seven if name not in _DROPPED]
        shape = [*seven, "sphericity", "flow_angle", "erat_charged"]
        charges = [*seven, "z_max", "z_second", "z_bound", "n_imf"]
        choices = {
            "seven": seven,
            "five": five,
            "seven and fragment charges": charges,
            "seven and forward and backward charge": [*seven, "z_forward", "z_backward"],
            "seven and flow vector": [*seven, "flow_vector"],
            "seven and shape": shape,
            "all": study.model("best", mode).features_.names,
        }
        models = {k: study.model("LightGBMb", mode, features=x) for k, x in choices.items()}
        half = f"event < {study.samples.training_events // 2}"
        models["all, half the events"] = study.model(
            "LightGBMb", mode, features=choices["all"], select=half
        )
        for features, model in models.items():
            yield {"mode": mode, "features": features} | _error(model, data)


def _spectra(study: Study) -> Iterator[dict]:
    """Both learners on both spectra of SM-I."""
    data = events(study.samples.test("SM-I"))
    for name in ("CNNa", "LightGBMa"):
        for spectrum, change in (("charge_spectrum", {}), ("spectrum", {"features": ["spectrum"]})):
            model = study.model(name, "SM-I", **change)
            yield {"model": name, "features": spectrum} | _error(model, data)


def _error(model: Any, data: pd.DataFrame) -> dict[str, float]:
    error = np.abs(model.predict(data) - data.b)
    return {"error": error.mean(), "statistical": error.sem()}


def _curve(mode: str, model: Any) -> pd.DataFrame:
    epochs = np.arange(len(model.curve_)) + 1
    return pd.DataFrame({"mode": mode, "epoch": epochs, "error": model.curve_[:, 0]})


def _learning(curves: pd.DataFrame) -> Figure:
    with styled() as figure:
        axes = figure.subplots()
        for k, (mode, rows) in enumerate(curves.groupby("mode", sort=False)):
            axes.plot(rows.epoch, rows.error, "o-", color=colour(k), label=mode, ms=4)
        axes.set(xlabel="epoch", ylabel=r"held-out $\Delta b$ of CNNa [fm]", xlim=(0, None))
        axes.legend(ncols=2)
    return figure
