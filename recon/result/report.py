"""What the report of a reconstruction says."""

from collections.abc import Callable, Mapping, Sequence

from matplotlib.figure import Figure

from impaqmd.recon.fit.verdict import CONVERGED
from impaqmd.recon.glauber.model.record import GlauberFit
from impaqmd.recon.result import figures, summary
from impaqmd.recon.result.findings import Findings
from impaqmd.report import Section, fragment, page
from impaqmd.style import png

_SIDE_BY_SIDE = [
    "Both methods have the same classes and the fitted anchor. The Glauber fit takes b from a "
    "model of the nuclei and of their sources. The Bayesian method takes it from the spectrum and "
    "the cross-section alone. Their difference is in the bands above. Lengths are in fm.",
    summary.COMPARISON,
]
_EFFICIENCY = [
    "The measured spectrum over the fitted one, below the threshold. Its inverse is the weight "
    "that impaqmd predict gives to an event. The shaded 95% range is that of the anchor. The "
    "points are in efficiency.csv."
]


def images(result: Findings) -> dict[str, bytes]:
    """The figures of a result folder, as PNG, by their names."""
    drawings: dict[str, Callable[[Findings], Figure]]
    drawings = {"classes": figures.overview} if result.classes else {}
    drawings |= {"spectrum": figures.spectrum, "kernel": figures.kernel}
    if _glauber_fit(result) and result.ranking and result.ranking.weights is not None:
        drawings["efficiency"] = figures.efficiency
    return {name: png(draw(result)) for name, draw in drawings.items()}


def report(result: Findings, drawn: Mapping[str, bytes], more: Sequence[Section] = ()) -> str:
    """report.html, with the figures from `images` and any further sections."""
    sections = []
    if result.classes:
        notes = [summary.SHARP_CUT, *summary.band_statements(result)]
        sections += [
            Section("Classes", (), summary.class_table(result), drawn["classes"], notes=notes),
            Section(
                "Geometry", summary.geometry_statements(result), summary.geometry_table(result)
            ),
            Section(
                "The two methods side by side", _SIDE_BY_SIDE, summary.comparison_table(result)
            ),
            Section("Borders", code=summary.class_rules(result)),
            Section(
                "What the bands are made of",
                [f"The larger side of each term, for mean b / width [{result.b_unit}]."],
                _band_table(result),
            ),
        ]
    kernel = (
        "The fluctuation kernel is the distribution of the observables at one b. These are its "
        "fitted means and covariances, before b is blurred by the nucleons' positions. "
        "The shaded range is that of the acceptable fits."
    )
    sections += [
        Section("Spectrum and fit", [summary.fit_statement(result)], figure=drawn["spectrum"]),
        Section("Trigger efficiency", _EFFICIENCY, figure=drawn.get("efficiency")),
        Section("Fluctuation kernel", [kernel], figure=drawn["kernel"]),
        Section("Fits tried", table=_fit_table(result)),
        Section("Options", code=[f"{name} = {value!r}" for name, value in result.options.items()]),
    ]
    lead = [*summary.headline(result), *result.notes]
    sections = [section for section in sections if section.code or section.table or section.figure]
    failed = result.status != CONVERGED
    return page("Impact parameter by centrality class", lead, [*sections, *more], failed=failed)


def notebook_view(result: Findings) -> str:
    """The verdict, the classes and their picture."""
    image = png((figures.overview if result.classes else figures.spectrum)(result))
    notes = [*summary.band_statements(result), *result.notes]
    table = summary.class_table(result)
    geometry = Section("", table=summary.geometry_table(result))
    return fragment([Section("", summary.headline(result), table, image, notes=notes), geometry])


def _band_table(result: Findings) -> list[list[str]]:
    names = result.band["included"]
    table = [["class", *(name.replace("_", "-") for name in names)]]
    for k, item in enumerate(result.classes):
        means, widths = item.band_terms["b_mean"], item.band_terms["b_std"]
        table.append([str(k), *(f"{max(means[n]):.3f} / {max(widths[n]):.3f}" for n in names)])
    return table


def _glauber_fit(result: Findings) -> GlauberFit | None:
    return result.glauber.fit if result.glauber else None


def _fit_table(result: Findings) -> list[list[str]]:
    if found := _glauber_fit(result):
        table = [["sources", "parameters", "anchor", "reduced chi-square", "verdict"]]
        for form in found.forms:
            verdict = "preferred" if form.preferred else "not " * (not form.accepted) + "acceptable"
            chi2 = "" if form.chi2_reduced is None else f"{form.chi2_reduced:.2f}"
            table.append(
                [form.sources, summary.parameters(form), f"{form.anchor:.3f}", chi2, verdict]
            )
        return table
    table = [["kernel", "degrees", "parameters", "reduced chi-square", "verdict"]]
    for fit in result.fits:
        verdict = "not acceptable" if fit.converged else "not converged"
        if fit.accepted:
            verdict = "preferred" if fit.preferred else "acceptable"
        chi2 = "" if fit.chi2_reduced is None else f"{fit.chi2_reduced:.2f}"
        degrees = "{}, {}".format(*fit.degrees)
        table.append([fit.kernel, degrees, str(fit.parameters), chi2, verdict])
    return table
