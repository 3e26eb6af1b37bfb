"""Products of vectors and matrices, as plain loops for the optimizer to tile."""

from typing import Any

import numpy as np

from .._jit.intrinsics import convert, elementwise, known, refuse, tabulate
from .._jit.registry import implements, reassociates
from .reductions import plus, squared_size, widest
from .scalars import into

_TILED = "it is a product, which is tiled as a whole"


@reassociates
def _add_product(total: Any, a: Any, b: Any) -> Any:
    if total.dtype.kind == "c":
        return complex(
            total.real + (a.real * b.real - a.imag * b.imag),
            total.imag + (a.real * b.imag + a.imag * b.real),
        )
    return convert(total + a * b, total.dtype)


def _dot(x: Any, y: Any, dtype: Any) -> Any:
    """Of two vectors of one length. As in the BLAS, the sum has the type of its terms."""
    total = convert(0, dtype)
    for k in range(len(x)):
        total = _add_product(total, convert(x[k], dtype), convert(y[k], dtype))
    return total


def _check(x: Any, y: Any) -> None:
    if x != y:
        raise ValueError(f"the extents {x} and {y} of a product must be the same")


def _vector_product(x: Any, y: Any) -> Any:
    """A long sum of singles is kept as a double."""
    _check(len(x), len(y))
    dtype = np.result_type(x, y)
    if dtype.kind not in "fc" or dtype == widest(dtype):
        return _dot(x, y, dtype)
    total = convert(0, widest(dtype))
    for k in range(len(x)):
        total = plus(total, convert(convert(x[k], dtype) * convert(y[k], dtype), total.dtype))
    return convert(total, dtype)


@implements("np.matmul")
def matmul(a: Any, b: Any, out: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        refuse("`@` takes arrays with at least one dimension: write `*` for a number")
    if a.ndim <= 2 and b.ndim <= 2 or b.ndim == 1:
        return dot(a, b, out)
    if a.ndim == 1:
        return dot(np.swapaxes(b, -1, -2), a, out)
    _check(a.shape[-1], b.shape[-2])
    batch, dtype = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), np.result_type(a, b)
    rows = np.broadcast_to(a, batch + a.shape[-2:])
    columns = np.swapaxes(np.broadcast_to(b, batch + b.shape[-2:]), -1, -2)
    shape = batch + (a.shape[-2], b.shape[-1])
    return into(
        out,
        tabulate(shape, lambda *at: _dot(rows[at[:-1]], columns[at[:-2] + at[-1:]], dtype), _TILED),
    )


@implements("np.inner")
def inner(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim == 1 and b.ndim == 1:
        return _vector_product(a, b)
    _check(a.shape[-1], b.shape[-1])
    dtype, cut = np.result_type(a, b), a.ndim - 1
    return tabulate(
        a.shape[:-1] + b.shape[:-1], lambda *at: _dot(a[at[:cut]], b[at[cut:]], dtype), _TILED
    )


@implements("np.dot", ".dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    b = np.asarray(b)
    return into(out, inner(a, b if b.ndim < 2 else np.swapaxes(b, -1, -2)))


@implements("np.vdot")
def vdot(a: Any, b: Any) -> Any:
    return _vector_product(np.ravel(a).conj(), np.ravel(b))


@implements("np.outer")
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return into(out, np.ravel(a)[:, None] * np.ravel(b))


@implements("ufunc.outer")
def ufunc_outer(ufunc: Any, a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(a[(...,) + (None,) * b.ndim], b)


@implements("np.cross")
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("a cross product is of vectors with three components")
    product = np.empty(np.broadcast_shapes(a.shape[:-1], b.shape[:-1]) + (3,), np.result_type(a, b))
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        product[..., i] = a[..., j] * b[..., k] - a[..., k] * b[..., j]
    return product


@implements("np.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    x = x if x.dtype.kind in "fc" else x.astype(np.float64)
    is_vector = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or ord == "fro" or is_vector and ord == 2:
        return np.sqrt(elementwise(squared_size, x).sum(axis, keepdims=keepdims))
    size, dtype = np.abs(x), x.real.dtype
    if not is_vector:
        if (
            x.ndim != 2
            or axis is not None
            or isinstance(ord, str)
            or abs(ord) != np.inf
            and abs(known(ord)) != 1
        ):
            refuse("the norm of a matrix must be of order 1, -1, inf, -inf or 'fro'")
        sums = size.sum(1, keepdims=True) if abs(ord) == np.inf else size.sum(0, keepdims=True)
        return sums.max(keepdims=keepdims) if ord > 0 else sums.min(keepdims=keepdims)
    if abs(ord) == np.inf:
        return (
            size.max(axis, keepdims=keepdims, initial=0)
            if ord > 0
            else size.min(axis, keepdims=keepdims)
        )
    if ord == 0:
        return (x != 0).sum(axis, dtype, keepdims=keepdims)
    return np.power(
        np.power(size, convert(ord, dtype)).sum(axis, keepdims=keepdims), convert(1 / ord, dtype)
    )


@implements("np.correlate")
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return convolve(a, np.asarray(v)[::-1].conj(), mode, True)


@implements("np.convolve")
def convolve(a: Any, v: Any, mode: Any = "full", _is_correlation: Any = False) -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    if a.ndim != 1 or v.ndim != 1 or mode not in ("full", "same", "valid"):
        refuse("this takes two vectors, and a mode of 'full', 'same' or 'valid'")
    short, long, dtype = min(len(a), len(v)), max(len(a), len(v)), np.result_type(a, v)
    if short == 0:
        raise ValueError("neither vector can be empty")
    middle = short // 2 if _is_correlation and len(v) > len(a) else (short - 1) // 2
    first, count = 0, long + short - 1
    if mode != "full":
        first, count = (middle, long) if mode == "same" else (short - 1, long - short + 1)
    # With zeros at both ends, every sum has the same length.
    padded = np.zeros(len(a) + 2 * len(v) - 2, dtype)
    padded[len(v) - 1 :][: len(a)] = a
    weights, runs = v[::-1].copy(), np.lib.stride_tricks.sliding_window_view(padded, len(v))[first:]
    return tabulate(count, lambda k: _dot(weights, runs[k], dtype), _TILED)
