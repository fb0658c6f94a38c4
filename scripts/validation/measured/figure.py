"""A few curves from each kind of measurement: the data as points, and the models as lines."""

from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from impaqmd import style

_MODEL = {"markerfacecolor": "white", "markersize": 2.2, "linewidth": 1.0}
LOOKS = {
    "value": {"label": "measured", "color": "black", "markersize": 3, "linestyle": "", "zorder": 4},
    "impaqmd": _MODEL | {"label": "impaqmd", "color": style.colour(0), "zorder": 3},
    "geant4": _MODEL | {"label": "Geant4's QMD", "color": style.colour(1), "dashes": (3, 1.2)},
}
AXES = {
    "energy": "beam energy [MeV/u]",
    "z": "$Z$",
    "a": "$A$",
    "theta": "laboratory angle [degrees]",
    "e": "energy [MeV/u]",
    "y0": "rapidity $y_0$",
    "ut0": "transverse velocity $u_{t0}$",
    "x_lo": "cross-section [mb]",
}
SIGMA = r"$\sigma$ [mb]"
ANGLES = r"d$\sigma$/d$\Omega$ [mb/sr]"
SPECTRUM = "yield [mb/(sr MeV/u)]"


class Panel(NamedTuple):
    """The title is a kind of data, a comma and the reaction. `x` is a key of AXES, and `curves`
    has a label and a query of the points for each curve."""

    title: str
    x: str
    y_label: str
    log: bool
    curves: dict[str, str]


# fmt: off
PANELS = (
    Panel("Reactions, $^{12}$C on C and Al", "energy", SIGMA, False, {
        "on Al": "set == 'reaction_takechi' and target == '27Al'",
        "on C": "set == 'reaction_takechi' and target == '12C'"}),
    Panel("Elements, Ar+C, 400 MeV/u", "z", SIGMA, False, {
        "": "set == 'elements_ar_zeitlin' and target == '12C'"}),
    Panel("Isotopes, $^{20}$O+C, 415 MeV/u", "a", SIGMA, True, {
        "O": "set == 'isotopes_c_o_boillos' and projectile == '20O' and z == 8",
        "B": "set == 'isotopes_c_o_boillos' and projectile == '20O' and z == 5"}),
    Panel("Isotopes, $^{136}$Xe+C, 168 MeV/u", "a", SIGMA, True, {
        "I": "set == 'isotopes_xe_sun' and z == 53",
        "In": "set == 'isotopes_xe_sun' and z == 49"}),
    Panel("Angles, C+C, 95 MeV/u", "theta", ANGLES, True, {
        "p": "set == 'angles_c95_dudouet' and a == 1",
        "$^4$He": "set == 'angles_c95_dudouet' and a == 4",
        "$^6$Li": "set == 'angles_c95_dudouet' and z == 3 and a == 6"}),
    Panel("Neutrons, C+C, 290 MeV/u", "e", SPECTRUM, True, {
        "5°": "set == 'neutrons_c290_iwata' and target == '12C' and theta == 5",
        "30°": "set == 'neutrons_c290_iwata' and target == '12C' and theta == 30",
        "80°": "set == 'neutrons_c290_iwata' and target == '12C' and theta == 80"}),
    Panel("Protons, Ne+Al, 393 MeV/u", "e", SPECTRUM, True, {
        "30°": "set == 'protons_sandoval' and theta == 30",
        "70°": "set == 'protons_sandoval' and theta == 70",
        "110°": "set == 'protons_sandoval' and theta == 110"}),
    Panel("Deuterons, Ne+Al, 393 MeV/u", "e", SPECTRUM, True, {
        "30°": "set == 'd_t_sandoval' and a == 2 and theta == 30",
        "70°": "set == 'd_t_sandoval' and a == 2 and theta == 70"}),
    Panel("Light particles, central Au+Au", "energy", "number in an event", False, {
        "p": "set == 'central_au_fopi' and a == 1",
        "d": "set == 'central_au_fopi' and a == 2",
        "$^4$He": "set == 'central_au_fopi' and a == 4"}),
    Panel("Directed flow, Au+Au, 250 MeV/u", "y0", "$v_1$", False, {
        "p": "set == 'v1_au_fopi' and energy == 250 and a == 1",
        "d": "set == 'v1_au_fopi' and energy == 250 and a == 2"}),
    Panel("Elliptic flow, Au+Au, 400 MeV/u", "ut0", "$v_2$", False, {
        "p": "set == 'v2_au_fopi' and energy == 400 and a == 1",
        "d": "set == 'v2_au_fopi' and energy == 400 and a == 2"}),
    Panel("Microball hits, $^{48}$Ca+$^{124}$Sn, 140 MeV/u", "x_lo", "fired crystals", False, {
        "": "set == 'hits_ca_sn_hira'"}),
)
# fmt: on


def draw(points: pd.DataFrame) -> Figure:
    """From the points, with a column for each model."""
    x, e = (points["x_lo"] + points["x_hi"]) / 2, (points["e_lo"] + points["e_hi"]) / 2
    points = points.assign(theta=x, y0=x, e=e, ut0=e)
    with style.styled(style.PAGE, 8.2) as figure:
        for axis, panel in zip(figure.subplots(4, 3).flat, PANELS, strict=True):
            _draw_panel(axis, panel, points)
        keys = [Line2D([], [], marker="o", **look) for look in LOOKS.values()]
        figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), fontsize=8)
    return figure


def _draw_panel(axis: Axes, panel: Panel, points: pd.DataFrame) -> None:
    for (label, query), marker in zip(panel.curves.items(), style.MARKERS, strict=False):
        curve = points.query(query).sort_values(panel.x)
        for column, look in LOOKS.items():
            axis.plot(curve[panel.x], curve[column], marker=marker, **look)
        end = curve[[panel.x, "value"]].iloc[-1]
        axis.annotate(label, end, (4, 0), textcoords="offset points", va="center", fontsize=7)
    low, high = axis.get_xlim()
    room = 0.12 * (high - low) if label else 0
    axis.set(xlabel=AXES[panel.x], ylabel=panel.y_label, xlim=(low, high + room))
    kind, reaction = panel.title.split(", ", 1)
    axis.set_title(f"{kind} ({curve['role'].iloc[0]})", loc="left", pad=15)
    axis.annotate(reaction, (0, 1.04), xycoords="axes fraction", color=style.GREY, fontsize=7)
    if panel.log:
        axis.set_yscale("log")
    elif curve["value"].min() > 0:
        axis.set_ylim(bottom=0)
    if panel.x in ("z", "a"):
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
