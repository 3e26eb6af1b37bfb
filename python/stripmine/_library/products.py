"""Products of vectors and matrices, as plain loops for the optimizer to tile."""

from typing import Any

import numpy as np

from .._jit.intrinsics import (
    convert,
    elementwise,
    is_dense,
    is_same_view,
    is_temporary,
    known,
    part,
    refuse,
    surely,
    tabulate,
)
from .._jit.registry import implements, reassociates
from .reductions import squared_size, widest
from .scalars import into

_TILED = "it is a product, which is tiled as a whole"
# A sum of up to this many singles is off by about 1e-4 at worst.
_MOST_SINGLES = 8192
# Below this extent, the plain nest is as quick as those for the special cases.
_LARGE = 48
# In a row. The tiles along the diagonal of a triangle are slow, so they must be few.
_LEAST_TRIANGLE_BYTES = 768


@reassociates
def _add_product(total: Any, a: Any, b: Any) -> Any:
    a, b = convert(a, total.dtype), convert(b, total.dtype)
    if total.dtype.kind == "c":
        return complex(
            total.real + (a.real * b.real - a.imag * b.imag),
            total.imag + (a.real * b.imag + a.imag * b.real),
        )
    return convert(total + a * b, total.dtype)


def _sum_type(x: Any, y: Any) -> Any:
    """That of the terms, as in the BLAS. A sum of singles that may be long is kept as a double."""
    dtype = np.result_type(x, y)
    if dtype.kind not in "fc" or dtype == widest(dtype):
        return dtype
    is_short = surely(y.shape[-1] <= _MOST_SINGLES) or surely(x.shape[-1] <= _MOST_SINGLES)
    return dtype if is_short else widest(dtype)


def vector_product(x: Any, y: Any, sum_type: Any = None) -> Any:
    """Of two vectors of one length."""
    total = convert(0, _sum_type(x, y) if sum_type is None else sum_type)
    for k in range(len(x)):
        total = _add_product(total, x[k], y[k])
    return convert(total, np.result_type(x, y))


def _matrix_vector_product(a: Any, x: Any) -> Any:
    """Four rows share each load of the vector, and their sums hide each other's latency."""
    y, rest = np.empty(len(a), np.result_type(a, x)), len(a) % 4
    for i in range(rest):
        y[i] = vector_product(a[i], x)
    for i in range(rest, len(a) - 3, 4):
        p = q = r = s = convert(0, _sum_type(a, x))
        for k in range(a.shape[1]):
            factor = x[k]
            p, q = _add_product(p, a[i, k], factor), _add_product(q, a[i + 1, k], factor)
            r, s = _add_product(r, a[i + 2, k], factor), _add_product(s, a[i + 3, k], factor)
        y[i], y[i + 1], y[i + 2], y[i + 3] = p, q, r, s
    return y


def _symmetric_product(a: Any) -> Any:
    """`a @ a.T`, of which one triangle is computed."""
    product = np.empty((len(a), len(a)), a.dtype)
    for i in range(len(a)):
        for j in range(i + 1):
            product[i, j] = vector_product(a[i], a[j], a.dtype)
    for i in range(len(a)):
        for j in range(i):
            product[j, i] = product[i, j]
    return product


def _complex_product(a: Any, b: Any) -> Any:
    """`a @ b` as one product of their real and imaginary parts."""
    turned, real = elementwise(lambda z: complex(-z.imag, z.real), b), a.real.dtype
    rows = np.stack((b, turned), 1).reshape(2 * len(b), b.shape[1])
    return _matrix_product(np.ascontiguousarray(a).view(real), rows.view(real).T).view(a.dtype)


def _matrix_product(a: Any, b: Any) -> Any:
    """`a @ b.T`, with sums of the type of their terms."""
    dtype = np.result_type(a, b)
    if dtype.kind == "c" and a.dtype == b.dtype and surely(len(a) >= _LARGE):
        return _complex_product(a, b.T)
    if is_same_view(a, b) and surely(len(a) >= _LEAST_TRIANGLE_BYTES // dtype.itemsize):
        return _symmetric_product(a)
    return tabulate((len(a), len(b)), lambda i, j: vector_product(a[i], b[j], dtype), _TILED)


def _long_matrix_product(a: Any, b: Any) -> Any:
    """`a @ b.T` of singles. Only the partial products are added as doubles."""
    total = np.zeros((len(a), len(b)), _sum_type(a, b))
    for start in range(0, a.shape[1], _MOST_SINGLES):
        count = min(a.shape[1] - start, _MOST_SINGLES)
        total += _matrix_product(part(a, 1, start, count), part(b, 1, start, count))
    return total.astype(np.result_type(a, b))


def _check(x: Any, y: Any) -> None:
    if x != y:
        raise ValueError(f"the extents {x} and {y} of a product must be the same")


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
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows = np.broadcast_to(a, batch + a.shape[-2:])
    columns = np.swapaxes(np.broadcast_to(b, batch + b.shape[-2:]), -1, -2)
    shape = batch + (a.shape[-2], b.shape[-1])

    def element(*at: Any) -> Any:
        return vector_product(rows[at[:-1]], columns[at[:-2] + at[-1:]])

    return into(out, tabulate(shape, element, _TILED))


@implements("np.inner")
def inner(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    _check(a.shape[-1], b.shape[-1])
    if a.ndim == 1 and b.ndim == 1:
        return vector_product(a, b)
    if a.ndim == 2 and b.ndim == 2:
        is_long = _sum_type(a, b) != np.result_type(a, b)
        return _long_matrix_product(a, b) if is_long else _matrix_product(a, b)
    if a.ndim == 2 and b.ndim == 1 and np.result_type(a, b).kind == "f" and not is_temporary(a):
        if is_dense(a[0]) and surely(len(b) >= _LARGE):
            return _matrix_vector_product(a, b)
    shape, cut = a.shape[:-1] + b.shape[:-1], a.ndim - 1
    return tabulate(shape, lambda *at: vector_product(a[at[:cut]], b[at[cut:]]), _TILED)


@implements("np.dot", ".dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    b = np.asarray(b)
    return into(out, inner(a, b if b.ndim < 2 else np.swapaxes(b, -1, -2)))


@implements("np.vdot")
def vdot(a: Any, b: Any) -> Any:
    return inner(np.ravel(a).conj(), np.ravel(b))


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
        is_matrix = x.ndim == 2 and axis is None
        if not is_matrix or isinstance(ord, str) or abs(known(ord)) not in (1, np.inf):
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


@implements("np.kron")
def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != b.ndim:
        return kron(a[None], b) if a.ndim < b.ndim else kron(a, b[None])
    even, odd = tuple(range(0, 2 * a.ndim, 2)), tuple(range(1, 2 * a.ndim, 2))
    blocks = np.ascontiguousarray(np.expand_dims(a, odd) * np.expand_dims(b, even))
    return blocks.reshape(tuple(m * n for m, n in zip(a.shape, b.shape)))
