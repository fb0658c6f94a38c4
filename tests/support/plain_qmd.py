"""The model's Hamiltonian in plain float64 NumPy, slow and obvious: the truth for the kernels."""

import numpy as np
from scipy.special import erf

MASS, E2 = 938.9, 1.44


def _pairs(r, p, protons, f, L):
    tau = np.where(np.arange(len(r)) < protons, 1.0, -1.0)
    other = 1 - np.eye(len(r))
    dr, dp = r[:, None] - r, p[:, None] - p
    r2, p2 = (dr**2).sum(-1), (dp**2).sum(-1)
    G = other * (4 * np.pi * L) ** -1.5 * np.exp(-r2 / (4 * L))
    s = 3 / (2 * L) - r2 / (4 * L**2)
    log = np.log1p(f.a_md * p2)
    shape = log**2 if f.t_md else p2 / (p2 + f.p_md**2)
    tt = np.outer(tau, tau)
    W = (
        f.alpha
        + f.g_sur * s
        + f.c_s * tt * (1 - f.kappa_s * s)
        + (f.t_md + f.c_md + f.md_iso * tt) * shape
    )
    charged = other * np.outer(tau > 0, tau > 0)
    return dr, dp, np.sqrt(r2 + 1 - other), p2, G, log, tt, W, charged


def potential(r, p, protons, f, L):
    _, _, d, _, G, _, tt, W, charged = _pairs(r, p, protons, f, L)
    u, v = G.sum(1) / f.rho0, (tt * G).sum(1) / f.rho0
    bulk = f.beta / (f.gamma + 1) * u**f.gamma + f.g_tau * u**f.eta + f.b_s * v * u ** (1 / 3)
    coulomb = charged * E2 * erf(d / (2 * np.sqrt(L))) / d
    return (W * G / f.rho0 + coulomb).sum() / 2 + bulk.sum()


def hamiltonian(r, p, protons, f, L):
    return (np.sqrt(MASS**2 + (p**2).sum(1)) - MASS).sum() + potential(r, p, protons, f, L)


def motion(r, p, protons, f, L):
    """dp/dt and dr/dt."""
    dr, dp, d, p2, G, log, tt, W, charged = _pairs(r, p, protons, f, L)
    u = np.maximum(G.sum(1) / f.rho0, 1e-300)
    D = f.beta * f.gamma / (f.gamma + 1) * u ** (f.gamma - 1) + f.g_tau * f.eta * u ** (f.eta - 1)
    D += f.b_s * (tt * G).sum(1) / f.rho0 * u ** (-2 / 3) / 3
    D = D + f.b_s * tt * u ** (1 / 3)
    k = G / (2 * L * f.rho0) * (W + D.T + D + (f.g_sur - f.c_s * f.kappa_s * tt) / L)
    smeared = erf(d / (2 * np.sqrt(L))) / d - np.exp(-(d**2) / (4 * L)) / np.sqrt(np.pi * L)
    k += charged * E2 / d**2 * smeared
    rise = 2 * f.a_md * log / (1 + f.a_md * p2) if f.t_md else (f.p_md / (p2 + f.p_md**2)) ** 2
    m = 2 * (f.t_md + f.c_md + f.md_iso * tt) * rise * G / f.rho0
    velocity = p / np.sqrt(MASS**2 + (p**2).sum(1, keepdims=True))
    return (k[..., None] * dr).sum(1), velocity + (m[..., None] * dp).sum(1)
