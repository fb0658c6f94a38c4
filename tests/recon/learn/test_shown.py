"""What a user sees of a model, of its classes and of its explanation."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import impaqmd
from support import linear


@pytest.fixture(scope="module")
def classes(model, fresh):
    return impaqmd.classify(model, fresh, calibrate="training", percentiles=range(5, 100, 5))


@pytest.fixture(scope="module")
def explanation(model, fresh):
    return impaqmd.explain(model, fresh, events=50)


def test_each_prints_a_short_table(model, classes, explanation):
    for held, text in ((model, "2-4"), (classes, "95-100%"), (explanation, "junk")):
        assert text in repr(held) and len(repr(held)) < 2000
        assert f"<td>{text}</td>" in held._repr_html_() and len(held._repr_html_()) < 5000
    assert repr(impaqmd.ANNRegressor(rounds=3)) == "ANNRegressor(rounds=3)"
    assert not model._repr_mimebundle_()


def test_each_plot_draws_into_the_users_axes(model, classes, explanation):
    plots = [(model.plot, 3), (classes.plot, 1), (explanation.plot, 2)]
    plots += [(explanation.plot_events, 1), (explanation.plot_correlations, len(linear.NAMES))]
    for plot, count in plots:
        figure = Figure(figsize=(5, 4))
        axes = np.ravel(figure.subplots(1, count))
        assert plot(ax=axes) is figure and all(panel.has_data() for panel in axes)
        assert figure.get_size_inches().tolist() == [5, 4]


def test_twenty_classes_have_twenty_colours(classes):
    assert len({line.get_color() for line in classes.plot().axes[0].lines}) == 20
