"""The paper's convolutional network, in JAX.

    twice: 64 filters of 5 x 5 > batch normalisation > PReLU > dropout 0.3
    then:  2 x 2 average > dropout 0.5 > one linear output

Arrays have the shape (pt, y, events, filters), so that every step is a product of large matrices.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.random import Generator

from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.held_out import Labelled

FILTERS = 64  # In each of the two convolutions, as in the paper.
SIZE = 5  # Cells of a filter's side, as in the paper.
DROPOUT = (0.3, 0.3, 0.5)  # The share of units lost after each convolution and after the average.
BATCH = 64  # Events in one step of Adam. By hand.
_STEPS = 16  # Batches in one call of JAX, which allocates its memory anew for each call.

Weights = dict[str, Any]
Trained = tuple[Weights, Array]  # After an epoch, with the loss of every batch so far.


def initial_weights(side: int, random: Generator) -> Weights:
    """He's random start, for square images with `side` cells."""
    pooled = _sides(side)[2]
    weights = {"dense": np.zeros((pooled, pooled, FILTERS)), "bias": np.zeros(())}
    for k, inputs in enumerate((1, FILTERS)):
        spread = (2 / inputs) ** 0.5 / SIZE
        weights[f"filters{k}"] = random.normal(0, spread, (SIZE, SIZE, inputs, FILTERS))
        starts = {"scale": 1, "shift": 0, "leak": 0.25, "mean": 0, "variance": 1}
        weights |= {f"{name}{k}": np.full(FILTERS, x) for name, x in starts.items()}
    return {name: x.astype(np.float32) for name, x in weights.items()}


def _sides(side: int) -> tuple[int, int, int]:
    """After each convolution, and after the average."""
    return side - SIZE + 1, side - 2 * SIZE + 2, (side - 2 * SIZE + 2) // 2


def _fourier(side: int) -> tuple[Array, Array, Array]:
    """Real matrices with out @ ((data @ x) * (filters @ w)) = np.correlate(x, w).

    Their rows are Fourier modes, with each complex product written as Gauss's three real ones.
    """
    rows = []
    for mode in range(side // 2 + 1):
        angle = 2 * np.pi * mode * np.arange(side) / side
        cos, sin = np.cos(angle), np.sin(angle)
        if 2 * mode % side == 0:
            rows.append((cos, cos, cos))
        else:
            rows.append((cos + sin, cos, 2 * (cos + sin)))
            rows.append((sin, sin - cos, 2 * cos))
            rows.append((cos, cos + sin, -2 * sin))
    data, filters, out = np.array(rows, np.float32).swapaxes(0, 1)
    return data, filters[:, :SIZE], out[:, : side - SIZE + 1].T / side


def _on_both_axes(matrix: Array, x: Any) -> Any:
    rows, columns = matrix.shape
    half = (matrix @ x.reshape(columns, -1)).reshape(rows, columns, -1)
    whole = jnp.broadcast_to(matrix, (rows, rows, columns)) @ half
    return whole.reshape(rows, rows, *x.shape[2:])


def convolve(x: Any, filters: Any) -> Any:
    """A convolution without padding. In Fourier space it takes a quarter of the operations."""
    if x.shape[3] == 1:
        side = len(x) - SIZE + 1
        patches = [x[i : i + side, j : j + side] for i in range(SIZE) for j in range(SIZE)]
        return jnp.concatenate(patches, axis=3) @ filters.reshape(SIZE**2, -1)
    of_data, of_filters, back = _fourier(len(x))
    return _on_both_axes(back, _on_both_axes(of_data, x) @ _on_both_axes(of_filters, filters))


def _dropout(x: Any, noise: list[Any] | None, k: int) -> Any:
    if noise is None:
        return x
    cut = round(256 * DROPOUT[k])
    return jnp.where(noise[k] >= cut, x * (256 / (256 - cut)), 0)


def _network(weights: Weights, images: Any, noise: list[Any] | None) -> tuple[Any, Weights]:
    """The outputs, and the batch's moments. With `noise`, a random byte a unit, it is training."""
    x, moments = images.transpose(1, 2, 0)[..., None], Weights()
    for k in range(2):
        x = convolve(x, weights[f"filters{k}"])
        mean, variance = weights[f"mean{k}"], weights[f"variance{k}"]
        if noise is not None:
            mean = x.mean(axis=(0, 1, 2))
            variance = jnp.square(x).mean(axis=(0, 1, 2)) - mean**2
            moments |= {f"mean{k}": mean, f"variance{k}": variance}
        x = (x - mean) * (weights[f"scale{k}"] * jax.lax.rsqrt(variance + 1e-3))
        x += weights[f"shift{k}"]
        x = _dropout(jnp.where(x > 0, x, weights[f"leak{k}"] * x), noise, k)
    n = len(x) // 2
    pairs = np.repeat(np.eye(n, dtype=np.float32) / 2, 2, axis=1)
    x = _on_both_axes(pairs, x[: 2 * n, : 2 * n])
    x = _dropout(x, noise, 2) * weights["dense"][:, :, None]
    return x.sum(axis=(0, 1, 3)) / n / FILTERS**0.5 + weights["bias"], moments


@jax.jit
def _outputs(weights: Weights, batches: Any) -> Any:
    return jax.lax.map(lambda images: _network(weights, images, None)[0], batches)


def outputs(weights: Weights, images: Array) -> Array:
    """The trained network's output for images of shape (events, side, side)."""
    parts, start = [np.empty(0, np.float32)], 0
    while start < len(images):
        size = BATCH * (_STEPS if len(images) - start > 4 * BATCH else 1)
        some, start = images[start : start + size], start + size
        full = np.resize(some, (size // BATCH, BATCH, *images.shape[1:]))
        parts.append(np.ravel(_outputs(weights, full))[: len(some)])
    return np.concatenate(parts)


def _step(optimiser: Any, carried: tuple[Weights, Any], batch: Any) -> tuple[Any, Any]:
    (weights, state), (images, wanted, importance, noise) = carried, batch

    def loss(trial: Weights) -> tuple[Any, Weights]:
        output, moments = _network(trial, images, noise)
        return jnp.mean(importance * (output - wanted) ** 2), moments

    (value, moments), gradient = jax.value_and_grad(loss, has_aux=True)(weights)
    change, state = optimiser.update(gradient, state)
    weights = optax.apply_updates(weights, change)
    return (weights | {k: 0.9 * weights[k] + 0.1 * x for k, x in moments.items()}, state), value


def epochs(events: Labelled, count: int, rate: float, random: Generator) -> Iterator[Trained]:
    """`count` epochs of Adam on images, with a learning `rate` that falls along a cosine."""
    images, wanted, importance = (x.astype(np.float32, copy=False) for x in events)
    batches = -(-len(images) // BATCH)
    calls = -(-batches // _STEPS)
    shape = (-(-batches // calls), BATCH)
    optimiser = optax.adam(optax.cosine_decay_schedule(rate, count * calls * shape[0], 0.01))
    steps = jax.jit(partial(jax.lax.scan, partial(_step, optimiser)))
    weights = initial_weights(images.shape[1], random)
    state, losses = optimiser.init(weights), []
    units = [(shape[0], side, side, BATCH, FILTERS // 8) for side in _sides(images.shape[1])]
    with progress("Training", count * len(images)) as advance:
        for _ in range(count):
            for rows in np.resize(random.permutation(len(images)), (calls, *shape)):
                noise = [random.bit_generator.random_raw(size).view(np.uint8) for size in units]
                batch = images[rows], wanted[rows], importance[rows], noise
                (weights, state), loss = steps((weights, state), batch)
                losses.append(np.asarray(loss))
                advance(rows.size)
            yield {name: np.asarray(x) for name, x in weights.items()}, np.concatenate(losses)
