"""The picture of the method, from generated events: figures/method.png.

Usage: python scripts/draw_method.py
"""

import numpy as np
from matplotlib.axes import Axes

import impaqmd
from impaqmd import style
from impaqmd.recon.kernel.geometry import nodes
from reconstruction_samples import Run, tables
from samples import ROOT

RUN = Run("48Ca", "64Ni", 140, seed=1)


def point_at(axes: Axes, text: str, at: tuple[float, float], place: tuple[float, float]) -> None:
    arrow = {"arrowstyle": "->", "linewidth": 0.7}
    axes.annotate(text, at, place, textcoords="axes fraction", arrowprops=arrow, fontsize=7.5)


def main() -> None:
    events = next(tables(RUN))[1]
    result = impaqmd.reconstruct(events, observables="multiplicity", percentiles=[10, 30, 50, 70])
    count, kernel, geometry = events.multiplicity.to_numpy(), result.kernel, result.geometry
    labels, values = result.usable_classifier().label(count[:, None]), np.arange(count.max() + 1)
    with style.styled(style.PAGE, 4.9) as figure:
        (prior, response), (spectrum, classes) = figure.subplots(2, 2)
        prior.fill_between(geometry.b, geometry.prior, color=style.GREY, alpha=0.35, linewidth=0)
        prior.set(title="1. Geometry gives $P(b)$", ylabel="$P(b)$ [1/fm]")
        edge = geometry.b_max, np.interp(geometry.b_max, geometry.b, geometry.prior)
        point_at(prior, "edge: reactions\nfade out", edge, (0.76, 0.78))

        jitter = np.random.default_rng(0).uniform(-0.5, 0.5, 4000)
        response.plot(events.b[:4000], count[:4000] + jitter, ".", ms=1, c=style.GREY, alpha=0.5)
        b = geometry.b_max * nodes(len(kernel.mean))
        mean, width = kernel.mean[:, 0], np.sqrt(kernel.covariance[:, 0, 0])
        response.plot(b, mean, "k")
        response.fill_between(b, mean - width, mean + width, color="k", alpha=0.15, linewidth=0)
        response.set(title="2. The response at each $b$ is unknown", ylabel="multiplicity")
        k = len(b) * 2 // 5
        point_at(response, "fitted kernel:\nmean and width", (b[k], mean[k]), (0.6, 0.8))
        point_at(
            response, "true $b$, which\nthe fit never sees", (5.0, mean[k] * 0.55), (0.04, 0.1)
        )

        shown = result.diagnostics
        spectrum.stairs(
            shown.expected / np.abs(np.diff(shown.edges)), shown.edges, baseline=None, color="k"
        )
        spectrum.set(title="3. It is fitted to the spectrum, which is cut into classes")
        spectrum.set(xlabel="multiplicity", ylabel="events", yscale="log", ylim=(3, 9000))
        knee = result.knee, np.sum(count == round(result.knee))
        point_at(spectrum, "knee: the mean\nat $b = 0$", knee, (0.7, 0.8))
        point_at(spectrum, "periphery: counted,\nbut not fitted", (3, 2000), (0.2, 0.86))

        for k, item in enumerate(result.classes):
            colour, label = style.colour(k, 5), "{:.0f}-{:.0f}%".format(*item.percentiles)
            heights = np.bincount(count[labels == k], minlength=len(values))
            spectrum.bar(values, heights, 1, color=colour, alpha=0.7)
            classes.plot(geometry.b, item.density, color=colour, label=label)
            true, edges = np.histogram(events.b[labels == k], np.arange(0, 16, 0.4), density=True)
            classes.stairs(true, edges, fill=True, color=colour, alpha=0.25)
        classes.set(title="4. Bayes's theorem gives $P(b$ | class$)$; shaded: truth")
        classes.set(ylabel="$P(b$ | class$)$ [1/fm]", ylim=(0, 0.68))
        classes.legend(ncols=3, loc="upper center")
        for axes in prior, response, classes:
            axes.set(xlabel="impact parameter $b$ [fm]", xlim=(0, 14.5))
            axes.set_ylim(0)
    style.save(figure, ROOT / "figures" / "method.png")


if __name__ == "__main__":
    main()
