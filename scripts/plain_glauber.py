"""The Glauber model in plain NumPy and double precision: the tests' reference, and a yardstick."""

import numpy as np

from impaqmd.recon.glauber.model.nuclei import Shape, System


class Nuclei:
    """Draws nucleons from a table of the density in r and cos(theta)."""

    def __init__(self, shape: Shape, hard_core: float, random: np.random.Generator) -> None:
        self.shape, self.hard_core, self.random = shape, hard_core, random
        self.step = (shape.radius + 10) / 400
        r, c = np.meshgrid((np.arange(400) + 0.5) * self.step, np.arange(-0.99, 1, 0.02))
        y20, y40 = 0.31539 * (3 * c**2 - 1), 0.10579 * (35 * c**4 - 30 * c**2 + 3)
        surface = shape.radius * (1 + shape.beta2 * y20 + shape.beta4 * y40)
        density = r**2 * np.maximum(1 + shape.w * (r / shape.radius) ** 2, 0)
        density /= 1 + np.exp((r - surface) / shape.diffuseness)
        self.r, self.c, self.below = r.ravel(), c.ravel(), np.cumsum(density) / density.sum()

    def nucleons(self, count: int) -> np.ndarray:
        u = self.random.random((4, count))
        cell = np.searchsorted(self.below, u[0])
        r, c = self.r[cell] + self.step * (u[1] - 0.5), self.c[cell] + 0.02 * (u[2] - 0.5)
        across = r * np.sqrt(1 - c**2) * np.exp(2j * np.pi * u[3])
        return np.array([across.real, across.imag, r * c])

    def one(self) -> np.ndarray:
        """x + iy of a nucleus's nucleons, about its centre."""
        points = self.nucleons(self.shape.a)
        while True:
            squares = sum((x[:, None] - x) ** 2 for x in points)
            again = np.tril(squares < self.hard_core**2, -1).any(axis=1)
            if not again.any():
                break
            points[:, again] = self.nucleons(again.sum())
        x, y, z = points - points.mean(axis=1, keepdims=True)
        tilt, turn = np.arccos(self.random.uniform(-1, 1)), self.random.uniform(0, 2 * np.pi)
        return (x * np.cos(tilt) + z * np.sin(tilt) + 1j * y) * np.exp(1j * turn)


def collision(one: np.ndarray, other: np.ndarray, sigma_nn: float) -> list[float]:
    """Npart, Ncoll and two eccentricities, of nucleons at x + iy [fm]."""
    dx, dy = one.real[:, None] - other.real, one.imag[:, None] - other.imag
    hits = np.pi * (dx**2 + dy**2) < sigma_nn / 10
    if not hits.any():
        return [0, 0, 0, 0]
    z = np.append(one[hits.any(axis=1)], other[hits.any(axis=0)])
    z -= z.mean()
    return [len(z), hits.sum(), *(abs(np.sum(z**n)) / np.sum(abs(z) ** n) for n in (2, 3))]


def trials(system: System, b: np.ndarray, seed: int) -> np.ndarray:
    """A row from `collision` for each b [fm]."""
    random = np.random.default_rng(seed)
    beam, target = (Nuclei(x, system.hard_core, random) for x in (system.projectile, system.target))
    return np.array([collision(beam.one() + x, target.one(), system.sigma_nn) for x in b])
