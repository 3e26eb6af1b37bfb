"""Functions of sampled signals."""

import math
from typing import Any

import numpy as np

from .._jit.intrinsics import convert, elementwise, normalized_axis, part, refuse, surely, tabulate
from .._jit.registry import implements
from .products import vector_product
from .searching import position_in


def _sliding_sums(signal: Any, kernel: Any, mode: Any, leans_left: Any) -> Any:
    """The convolution with a kernel that is no longer than the signal."""
    weights, long, short = kernel[::-1].copy(), len(signal), len(kernel)
    if short == 0:
        raise ValueError("neither vector can be empty")
    # The sums at the two ends have fewer terms.
    before = after = short - 1 if mode == "full" else 0
    if mode == "same":
        before = (short - 1) // 2 if leans_left else short // 2
        after = short - 1 - before
    result = np.empty(before + long - short + 1 + after, np.result_type(signal, kernel))
    for k in range(before):
        result[k] = vector_product(part(weights, 0, before - k, short - before + k), signal)
    for k in range(long - short + 1):
        result[before + k] = vector_product(weights, part(signal, 0, k, short))
    for k in range(after):
        tail = part(signal, 0, long - short + 1 + k, short - 1 - k)
        result[len(result) - after + k] = vector_product(tail, weights)
    return result


def _convolution(a: Any, v: Any, mode: Any, is_correlation: Any) -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    if a.ndim != 1 or v.ndim != 1 or mode not in ("full", "same", "valid"):
        refuse("this takes two vectors, and a mode of 'full', 'same' or 'valid'")
    if surely(len(a) >= len(v)) or len(a) >= len(v):
        return _sliding_sums(a, v, mode, False)
    return _sliding_sums(v, a, mode, is_correlation)


@implements("np.convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _convolution(a, v, mode, False)


@implements("np.correlate")
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return _convolution(a, np.asarray(v)[::-1].conj(), mode, True)


@implements("np.interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = np.asarray(xp, np.float64), np.asarray(fp, np.result_type(fp, np.float64))
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("`xp` and `fp` must have one length, which is not 0")
    below = fp[0] if left is None else convert(left, fp.dtype)
    above = fp[-1] if right is None else convert(right, fp.dtype)

    def at(point: Any) -> Any:
        k = position_in(xp, point, True) - 1
        if k < 0 or not point <= xp[-1]:
            return below if k < 0 else above if point == point else point
        if xp[k] == point:
            return fp[k]
        return (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * (point - xp[k]) + fp[k]

    return elementwise(at, x)


@implements("np.trapezoid", "np.trapz")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.moveaxis(np.asarray(y), axis, -1)
    if x is not None:
        dx = np.diff(x) if np.ndim(x) == 1 else np.diff(np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)


@implements("np.gradient")
def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    f = np.asarray(f)
    f = f if f.dtype.kind in "fc" else f.astype(np.float64)
    axes = tuple(range(f.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)

    def along_axis(axis: Any, spacing: Any) -> Any:
        if np.ndim(spacing) != 0 or len(spacings) != len(axes):
            refuse("`gradient` takes one number as the spacing of each axis")
        if f.shape[normalized_axis(axis, f.ndim)] < 2:
            raise ValueError("a gradient needs two elements along its axis")
        result = np.empty_like(f)
        values, slopes = np.moveaxis(f, axis, 0), np.moveaxis(result, axis, 0)
        slopes[1:-1] = (values[2:] - values[:-2]) / (2.0 * spacing)
        slopes[0] = (values[1] - values[0]) / spacing
        slopes[-1] = (values[-1] - values[-2]) / spacing
        return result

    slopes = tuple(along_axis(each, spacing) for each, spacing in zip(axes, spacings))
    return slopes if len(axes) > 1 else slopes[0]


@implements("np.polyval")
def polyval(p: Any, x: Any) -> Any:
    p = np.asarray(p)
    dtype = np.result_type(p, np.asarray(x))

    def horner(point: Any) -> Any:
        value = convert(0, dtype)
        for coefficient in p:
            value = convert(value * point + coefficient, dtype)
        return value

    return elementwise(horner, x)


def _cosine_window(size: Any, *weights: Any) -> Any:
    def element(k: Any) -> Any:
        value, angle = weights[0], math.pi * (2 * k + 1 - size) / (size - 1)
        for order, weight in enumerate(weights[1:], 1):
            value += weight * math.cos(order * angle)
        return 1.0 if size == 1 else value

    return tabulate(max(size, 0), element)


@implements("np.hanning")
def hanning(M: Any) -> Any:
    return _cosine_window(M, 0.5, 0.5)


@implements("np.hamming")
def hamming(M: Any) -> Any:
    return _cosine_window(M, 0.54, 0.46)


@implements("np.blackman")
def blackman(M: Any) -> Any:
    return _cosine_window(M, 0.42, 0.5, 0.08)
