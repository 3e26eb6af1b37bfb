"""Functions of whole arrays, as users of NumPy write them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

Array = np.ndarray[Any, Any]


def gaussian(x: Array, mu: float, sigma: float) -> Any:
    return np.exp(-0.5 * ((x - mu) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


def diffuse(u: Array, v: Array, steps: int) -> Any:
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, v = v, u
    return u


def softmax(x: Array) -> Any:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def pairwise(a: Array, b: Array) -> Any:
    return np.sqrt(((a[:, None, :] - b[None, :, :]) ** 2).sum(axis=2))


def trimmed_mean(x: Array, limit: float) -> Any:
    return x[np.abs(x) < limit].mean()


def two_layers(x: Array, w1: Array, b1: Array, w2: Array) -> Any:
    return np.maximum(x @ w1 + b1, 0) @ w2


def covariance(x: Array) -> Any:
    centred = x - x.sum(axis=0) / len(x)
    return centred.T @ centred / (len(x) - 1)


def ordered(x: Array) -> Any:
    return np.sort(x)


def singles(random: Generator, *shapes: int | tuple[int, ...]) -> list[Array]:
    return [random.standard_normal(shape, np.float32) for shape in shapes]


# Each function, with a maker of its arguments from a random generator.
CASES: dict[Callable[..., Any], Callable[[Generator], Sequence[Any]]] = {
    gaussian: lambda r: (r.random(200_000), 0.4, 0.2),
    diffuse: lambda r: (r.random((300, 300)), r.random((300, 300)), 20),
    softmax: lambda r: singles(r, (16, 64, 256)),
    pairwise: lambda r: (r.random((300, 16)), r.random((200, 16))),
    trimmed_mean: lambda r: (r.standard_normal(200_000), 0.7),
    two_layers: lambda r: singles(r, (64, 128), (128, 256), 256, (256, 10)),
    covariance: lambda r: (r.random((1000, 100)),),
    ordered: lambda r: (r.random(50_000),),
}
