"""The paper's convolutional network, in JAX. It has 64 filters, and ours may have fewer.

    twice: filters of 5 x 5 > batch normalisation > PReLU > dropout 0.3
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
from impaqmd.recon.learn.held_out import LabelledEvents

SIZE = 5  # Cells of a filter's side, as in the paper.
DROPOUT = (0.3, 0.3, 0.5)  # The share of units lost after each convolution and after the average.
BATCH = 32  # Events in one step of Adam. Their units then fit into the processor's cache.
_STEPS = 16  # Batches in one call of JAX, which allocates its memory anew for each call.

Weights = dict[str, Any]


def convolve(x: Any, filters: Any) -> Any:
    """A convolution without padding. In Fourier space it takes a quarter of the operations.

    Each row of the transforms is a mode, with a complex product written as Gauss's three real ones.
    """
    side, rows = len(x), []
    for mode in range(side // 2 + 1):
        angle = 2 * np.pi * mode * np.arange(side) / side
        cos, sin = np.cos(angle), np.sin(angle)
        if 2 * mode % side == 0:
            rows.append((cos, cos, cos))
        else:
            rows.append((cos + sin, cos, 2 * (cos + sin)))
            rows.append((sin, sin - cos, 2 * cos))
            rows.append((cos, cos + sin, -2 * sin))
    of_data, of_filters, back = np.array(rows, np.float32).swapaxes(0, 1)
    product = _on_both_axes(of_data, x) @ _on_both_axes(of_filters[:, :SIZE], filters)
    return _on_both_axes(back[:, : side - SIZE + 1].T / side, product)


def _on_both_axes(matrix: Array, x: Any) -> Any:
    rows, columns = matrix.shape
    half = (matrix @ x.reshape(columns, -1)).reshape(rows, columns, -1)
    whole = jnp.broadcast_to(matrix, (rows, rows, columns)) @ half
    return whole.reshape(rows, rows, *x.shape[2:])


def _network(weights: Weights, images: Any, noise: list[Any] | None) -> tuple[Any, Weights]:
    """The outputs, and the batch's moments. With `noise`, a random byte a unit, it is training."""

    def dropout(x: Any, k: int) -> Any:
        cut = round(256 * DROPOUT[k])
        return jnp.where(noise[k].reshape(x.shape) >= cut, x / (1 - cut / 256), 0) if noise else x

    x, moments = images.transpose(1, 2, 0)[..., None], Weights()
    for k in range(2):
        x = convolve(x, weights[f"filters{k}"])
        mean, variance = weights[f"mean{k}"], weights[f"variance{k}"]
        if noise:
            mean = x.mean(axis=(0, 1, 2))
            variance = jnp.square(x).mean(axis=(0, 1, 2)) - mean**2
            moments |= {f"mean{k}": mean, f"variance{k}": variance}
        x = (x - mean) * (weights[f"scale{k}"] * jax.lax.rsqrt(variance + 1e-3))
        x += weights[f"shift{k}"]
        x = dropout(jnp.where(x > 0, x, weights[f"leak{k}"] * x), k)
    n = len(x) // 2
    pairs = np.repeat(np.eye(n, dtype=np.float32) / 2, 2, axis=1)
    x = dropout(_on_both_axes(pairs, x[: 2 * n, : 2 * n]), 2) * weights["dense"][:, :, None]
    return x.sum(axis=(0, 1, 3)) / n / x.shape[3] ** 0.5 + weights["bias"], moments


@jax.jit
def _outputs(weights: Weights, batches: Any) -> Any:
    return jax.lax.map(lambda images: _network(weights, images, None)[0], batches)


def outputs(weights: Weights, images: Array) -> Array:
    """The trained network's output for images of shape (events, side, side)."""
    starts, shape = range(0, len(images), _STEPS * BATCH), (_STEPS, BATCH, *images.shape[1:])
    calls = (np.resize(images[start : start + starts.step], shape) for start in starts)
    return np.ravel([np.asarray(_outputs(weights, batches)) for batches in calls])[: len(images)]


def epochs(
    events: LabelledEvents, filters: int, count: int, rate: float, random: Generator
) -> Iterator[Weights]:
    """The weights after each of `count` epochs of Adam, whose `rate` falls along a cosine."""
    images, wanted, importance = (x.astype(np.float32, copy=False) for x in events)
    calls, side = -(-len(images) // (_STEPS * BATCH)), images.shape[1] - SIZE + 1
    sides = side, side - SIZE + 1, (side - SIZE + 1) // 2  # After each dropout.
    optimiser = optax.adam(optax.cosine_decay_schedule(rate, count * calls * _STEPS, 0.01))

    def loss(weights: Weights, batch: Any) -> tuple[Any, Weights]:
        images, wanted, importance, noise = batch
        output, moments = _network(weights, images, noise)
        return jnp.mean(importance * (output - wanted) ** 2), moments

    def step(carried: tuple[Weights, Any], batch: Any) -> tuple[Any, None]:
        weights, state = carried
        gradient, moments = jax.grad(loss, has_aux=True)(weights, batch)
        change, state = optimiser.update(gradient, state)
        running = {name: 0.9 * weights[name] + 0.1 * x for name, x in moments.items()}
        return (optax.apply_updates(weights, change) | running, state), None

    weights = {"dense": np.zeros((sides[2], sides[2], filters)), "bias": np.zeros(())}
    for k, inputs in enumerate((1, filters)):
        spread = (2 / inputs) ** 0.5 / SIZE  # He's random start.
        weights[f"filters{k}"] = random.normal(0, spread, (SIZE, SIZE, inputs, filters))
        starts = {"scale": 1, "shift": 0, "leak": 0.25, "mean": 0, "variance": 1}
        weights |= {f"{name}{k}": np.full(filters, x) for name, x in starts.items()}
    weights = {name: x.astype(np.float32) for name, x in weights.items()}
    steps, state = jax.jit(partial(jax.lax.scan, step)), optimiser.init(weights)
    words = [(_STEPS, side**2 * BATCH * filters // 8) for side in sides]  # Of eight random bytes.
    with progress("Training", count * calls * _STEPS * BATCH) as advance:
        for _ in range(count):
            for rows in np.resize(random.permutation(len(images)), (calls, _STEPS, BATCH)):
                noise = [random.bit_generator.random_raw(size).view(np.uint8) for size in words]
                batches = images[rows], wanted[rows], importance[rows], noise
                (weights, state), _ = jax.block_until_ready(steps((weights, state), batches))
                advance(rows.size)
            yield {name: np.asarray(x) for name, x in weights.items()}
