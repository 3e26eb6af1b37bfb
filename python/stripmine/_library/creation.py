"""New arrays. Those that `tabulate` gives take no memory if they are only read."""

from typing import Any

import numpy as np

from .._jit import dtypes
from .._jit.intrinsics import (
    as_dense,
    convert,
    elementwise,
    fresh_copy,
    is_dense,
    known,
    refuse,
    surely,
    tabulate,
)
from .._jit.registry import FUNCTIONS, AtCompileTime, implements

FUNCTIONS["np.dtype"] = FUNCTIONS["numba.from_dtype"] = AtCompileTime(dtypes.from_object)
FUNCTIONS["np.finfo"] = AtCompileTime(lambda dtype: np.finfo(dtypes.from_object(dtype)))
FUNCTIONS["np.iinfo"] = AtCompileTime(lambda dtype: np.iinfo(dtypes.from_object(dtype)))
FUNCTIONS["np.issubdtype"] = AtCompileTime(np.issubdtype)


def _is_fortran(a: Any, order: Any) -> Any:
    """Whether an array that is made like `a` has that order."""
    if order not in ("C", "F", "A", "K"):
        refuse("`order` is 'C', 'F', 'A' or 'K'")
    return order == "F" or order != "C" and is_dense(np.transpose(a)) and not is_dense(a)


@implements("np.full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    if isinstance(fill_value, (np.ndarray, list, tuple)):
        return copy(np.broadcast_to(np.asarray(fill_value, dtype), shape), order)
    value = convert(fill_value, fill_value.dtype if dtype is None else dtype)
    if order == "F" and isinstance(shape, tuple):
        return tabulate(shape[::-1], lambda *_: value).T
    return tabulate(shape, lambda *_: value)


@implements("np.ones")
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, 1.0, dtype, order)


def _like(a: Any, dtype: Any, order: Any, shape: Any) -> Any:
    """The shape, the dtype and the order of a new array."""
    a = np.asarray(a)
    order = "F" if _is_fortran(a, order) else "C"
    return a.shape if shape is None else shape, a.dtype if dtype is None else dtype, order


@implements("np.empty_like")
def empty_like(prototype: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.empty(*_like(prototype, dtype, order, shape))


@implements("np.zeros_like")
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.zeros(*_like(a, dtype, order, shape))


@implements("np.full_like")
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    shape, dtype, order = _like(a, dtype, order, shape)
    return full(shape, fill_value, dtype, order)


@implements("np.ones_like")
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


@implements(".fill")
def fill(a: Any, value: Any) -> None:
    a[...] = value


@implements("np.copyto")
def copyto(dst: Any, src: Any, *, where: Any = None) -> None:
    if where is None:
        dst[...] = src
    else:
        dst[...] = np.where(where, np.asarray(src, dst.dtype), dst)


@implements("np.copy")
def copy(a: Any, order: Any = "K") -> Any:
    return fresh_copy(np.transpose(a)).T if _is_fortran(a, order) else fresh_copy(a)


@implements(".copy")
def copy_method(a: Any, order: Any = "C") -> Any:
    return copy(a, order)


@implements("np.array")
def array(object: Any, dtype: Any = None, *, copy: Any = True) -> Any:
    converted = np.asarray(object, dtype)
    return np.copy(converted) if isinstance(object, np.ndarray) and known(copy) else converted


@implements(".astype", "np.astype")
def astype(a: Any, dtype: Any, *, copy: Any = True) -> Any:
    if isinstance(a, np.ndarray) and (a.ndim == 0 or not known(copy)):
        return array(a, dtype, copy=copy)
    return elementwise(lambda x: convert(x, dtype), a)


@implements("np.ascontiguousarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = np.atleast_1d(np.asarray(a, dtype))
    if is_dense(a):
        return a
    has_no_gaps, size = True, a.itemsize
    for extent, stride in zip(a.shape[::-1], a.strides[::-1]):
        has_no_gaps, size = has_no_gaps & ((extent == 1) | (stride == size)), size * extent
    return as_dense(a) if surely(has_no_gaps) else fresh_copy(a)


@implements("np.asfortranarray")
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return ascontiguousarray(np.transpose(a), dtype).T


@implements("np.arange")
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    first, end = (0, start) if stop is None else (start, stop)
    by = 1 if step is None else step
    if by == 0:
        raise ZeroDivisionError("the step of `arange` cannot be zero")
    if isinstance(first, int) and isinstance(end, int) and isinstance(by, int):
        own: Any
        count, own = len(range(np.int64(first), np.int64(end), by)), np.dtype(np.int64)
    else:
        steps, own = np.ceil((np.float64(end) - first) / by), np.dtype(np.float64)
        if not steps < 2.0**62:
            raise ValueError("the length of this `arange` is too large, or no number")
        count = int(max(steps, 0.0))
    # As in NumPy, the first two elements decide the others.
    dtype = own if dtype is None else dtype
    origin = convert(first, dtype)
    delta: Any = (
        convert(convert(first + by, dtype) - origin, dtype)
        if origin.dtype.kind == "f" or own.kind == "f"
        else by
    )
    return tabulate(count, lambda k: convert(origin + convert(k, delta.dtype) * delta, dtype))


@implements("np.linspace")
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Any:
    if isinstance(start, np.ndarray) or isinstance(stop, np.ndarray):
        refuse("the ends of `linspace` must be numbers")
    own = np.result_type(start, stop, 1.0)
    first, last = convert(start, own), convert(stop, own)
    step = (last - first) / convert(max(num - 1 if endpoint else num, 1), own)

    def element(k: Any) -> Any:
        value = last if endpoint and k == num - 1 and k > 0 else convert(k, own) * step + first
        if dtype is None:
            return value
        return convert(np.floor(value) if np.dtype(dtype).kind in "iu" else value, dtype)

    return tabulate(num, element)


@implements("np.logspace")
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0) -> Any:
    return base ** linspace(start, stop, num, endpoint)


@implements("np.eye")
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return tabulate((N, N if M is None else M), lambda i, j: convert(j - i == k, dtype))


@implements("np.identity")
def identity(n: Any, dtype: Any = float) -> Any:
    return eye(n, n, 0, dtype)


@implements("np.tri")
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return tabulate((N, N if M is None else M), lambda i, j: convert(j - i <= k, dtype))


@implements("np.tril")
def tril(m: Any, k: Any = 0) -> Any:
    return np.where(tri(m.shape[-2], m.shape[-1], k, bool), m, convert(0, m.dtype))


@implements("np.triu")
def triu(m: Any, k: Any = 0) -> Any:
    return np.where(tri(m.shape[-2], m.shape[-1], k - 1, bool), convert(0, m.dtype), m)


@implements("np.diag")
def diag(v: Any, k: Any = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    square = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    np.diagonal(square, k)[:] = v
    return square


@implements("np.fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2:
        refuse("`fill_diagonal` takes a matrix")
    np.diagonal(a)[:] = val if np.ndim(val) == 0 else resize(val, min(a.shape))


@implements("np.tril_indices")
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(tri(n, m, k, bool))


@implements("np.triu_indices")
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~tri(n, m, k - 1, bool))


@implements("np.resize")
def resize(a: Any, new_shape: Any) -> Any:
    """The elements of `a`, over and over."""
    values, resized = np.asarray(a).flatten(), np.zeros(new_shape, np.asarray(a).dtype)
    flat = resized.reshape(-1)
    for k in range(len(flat) if len(values) else 0):
        flat[k] = values[k] if k < len(values) else flat[k - len(values)]
    return resized


@implements("np.meshgrid")
def meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    if indexing == "xy" and len(xi) > 1:
        first, second, *rest = meshgrid(xi[1], xi[0], *xi[2:], indexing="ij")
        return (second, first, *rest)
    vectors = tuple(np.ravel(x) for x in xi)
    shape = tuple(len(vector) for vector in vectors)
    return tuple(tabulate(shape, lambda *at: x[at[axis]]) for axis, x in enumerate(vectors))


@implements("np.indices")
def indices(dimensions: Any) -> Any:
    return np.stack(meshgrid(*(np.arange(extent) for extent in dimensions), indexing="ij"))
