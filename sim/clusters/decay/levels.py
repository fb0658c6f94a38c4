"""The states in which a light nucleus can leave a decay.

They are the states that outlive the decay by far: bound ground states, levels that end in photons,
and the narrow ground states of 8Be and 9B, which split later. A level counts if it lies under every
particle threshold, or if its half-life is over 1 fs. So do the levels at 3.563 MeV in 6Li and
15.11 MeV in 12C, which isospin keeps from splitting.

The low resonances of the alpha-like nuclei, with widths up to 1.5 MeV, outlive a break-up too, and
then give an alpha particle. They are those that GEMINI++ and Geant4 list.

Energies and spins of the others are from the Evaluated Nuclear Structure Data File (ENSDF), as
Geant4's data set PhotonEvaporation 6.1.2 has them. An unknown spin is taken as 3/2 for odd A, and
as 1 for even A.
"""

# For each Z and A, its levels as energy [MeV] : 2 J + 1.
_LEVELS = {
    (0, 1): "0:2",
    (1, 1): "0:2",
    (1, 2): "0:3",
    (1, 3): "0:2",
    (2, 3): "0:2",
    (2, 4): "0:1",
    (2, 6): "0:1",
    (2, 8): "0:1",
    (3, 6): "0:3 3.563:1",
    (3, 7): "0:4 0.478:2",
    (3, 8): "0:5 0.981:3",
    (3, 9): "0:4 2.691:2",
    (3, 11): "0:4",
    (4, 7): "0:4 0.429:2",
    (4, 8): "0:1",
    (4, 9): "0:4",
    (4, 10): "0:1 3.368:5 5.958:5 5.96:3 6.179:1 6.263:5",
    (4, 11): "0:2 0.32:2",
    (4, 12): "0:1 2.109:5 2.251:1 2.715:3",
    (4, 14): "0:1",
    (5, 8): "0:5",
    (5, 9): "0:4",
    (5, 10): "0:7 0.718:3 1.74:1 2.154:3 3.587:5",
    (5, 11): "0:4 2.125:2 4.445:6 5.02:4 6.742:8 6.792:2 7.286:6 7.978:4 8.56:4",
    (5, 12): "0:3 0.953:5 1.674:5 2.621:3 2.723:1",
    (5, 13): "0:4 3.483:4 3.535:4 3.681:4 3.713:4 4.131:4 4.829:4",
    (5, 14): "0:5 0.74:3",
    (5, 15): "0:4",
    (6, 9): "0:4",
    (6, 10): "0:1 3.354:5",
    (6, 11): "0:4 2:2 4.319:6 4.804:4 6.339:2 6.478:8 6.905:6 7.4:4 7.5:4",
    (6, 12): "0:1 4.44:5 15.11:3",
    (6, 13): "0:2 3.089:2 3.685:4 3.854:6",
    (6, 14): "0:1 6.094:3 6.589:1 6.728:7 6.903:1 7.012:5 7.341:5",
    (6, 15): "0:2 0.74:6",
    (7, 12): "0:3",
    (7, 13): "0:2",
    (7, 14): "0:3 2.313:1 3.948:3 4.915:1 5.106:5 5.691:3 5.834:7 6.204:3 6.446:7 7.029:5 8.49:9"
    " 8.964:11 9.129:7 10.812:11",
    (7, 15): "0:2 5.27:6 5.299:2 6.324:4 7.155:6 7.301:4 7.567:8 8.313:2 8.571:4 9.05:2 9.152:4"
    " 9.155:6 9.222:2 9.76:6 9.829:8 9.925:4 10.066:4 10.693:10",
    (8, 13): "0:4",
    (8, 14): "0:1",
    (8, 15): "0:2 5.183:2 5.241:6 6.176:4 6.793:4 6.859:6 7.276:8",
    (8, 16): "0:1 6.049:1 6.13:7 6.917:5 7.117:3 8.872:5 10.957:1",
    (8, 17): "0:6 0.871:2 3.055:2 3.843:6",
    (8, 18): "0:1 1.982:5 3.555:9 3.634:1 3.92:5 4.456:3 5.098:7 5.255:5 5.336:1 5.378:7 5.53:5"
    " 6.198:3 6.351:5 6.404:7 6.88:1 7.117:9",
}
_RESONANCES = {
    (2, 5): "0:4",
    (3, 5): "0:4",
    (3, 6): "2.186:7 4.31:5",
    (3, 7): "4.63:8",
    (4, 7): "4.57:8",
    (4, 8): "3.03:5",
    (4, 9): "1.684:2 2.429:6",
    (6, 12): "7.654:1 9.641:7",
}


def _parse(table: dict[tuple[int, int], str]) -> dict[tuple[int, int], list[tuple[float, int]]]:
    return {
        nuclide: [(float(e), int(g)) for e, g in (level.split(":") for level in text.split())]
        for nuclide, text in table.items()
    }


LEVELS = _parse(_LEVELS)  # For each (Z, A), each level's energy [MeV] and 2 J + 1.
RESONANCES = _parse(_RESONANCES)  # The same for the states that fall apart after a break-up.
