"""Reductions and scans.

NumPy fixes no order for a sum, so these are reordered into lanes. Singles are summed as doubles,
which is more accurate than NumPy's pairwise sum at any length.
"""

from typing import Any

import numpy as np

from .._jit import dtypes
from .._jit.intrinsics import (
    convert,
    elementwise,
    is_dense,
    is_fastmath,
    normalized_axis,
    reduce_axes,
    refuse,
)
from .._jit.registry import AtCompileTime, implements, reassociates, routine
from .scalars import into


@AtCompileTime
def _sum_type(own: Any, wanted: Any) -> Any:
    return np.zeros(0, own).sum(dtype=None if wanted is None else dtypes.from_object(wanted)).dtype


@AtCompileTime
def widest(dtype: Any) -> Any:
    """The type in which a sum of this one is kept."""
    return np.dtype({"f": "f8", "c": "c16", "u": "u8", "i": "i8", "b": "i8"}.get(dtype.kind, dtype))


@reassociates
def plus(a: Any, b: Any) -> Any:
    """Of two numbers of one type, in any order."""
    return complex(a.real + b.real, a.imag + b.imag) if a.dtype.kind == "c" else a + b


@reassociates
def _times(a: Any, b: Any) -> Any:
    return a * b


def _count(a: Any, axis: Any) -> Any:
    """Of the elements that go into each result."""
    count = 1
    axes = tuple(range(a.ndim)) if axis is None else axis
    for each in axes if isinstance(axes, tuple) else (axes,):
        count *= a.shape[normalized_axis(each, a.ndim)]
    return count


def _total(part: Any, dtype: Any) -> Any:
    total = convert(0, widest(dtype))
    for at in np.ndindex(part.shape):
        total = plus(total, convert(convert(part[at], dtype), total.dtype))
    return total


@implements("np.sum", ".sum")
def sum_(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    dtype = _sum_type(a.dtype, dtype)
    return into(
        out, reduce_axes(a, axis, keepdims, lambda part: convert(_total(part, dtype), dtype))
    )


@implements("np.prod", ".prod")
def prod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    dtype = _sum_type(a.dtype, dtype)

    # In order, since another one could overflow on the way.
    def product(part: Any) -> Any:
        result = convert(1, dtype)
        for value in part.flat:
            factor = convert(value, dtype)
            result = convert(_times(result, factor) if is_fastmath() else result * factor, dtype)
        return result

    return into(out, reduce_axes(a, axis, keepdims, product))


def _mean_type(a: Any, dtype: Any) -> Any:
    if dtype is not None:
        return np.dtype(dtype)
    return a.dtype if a.dtype.kind in "fcm" else np.dtype(np.float64)


@implements("np.mean", ".mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    dtype = _mean_type(a, dtype)
    return into(
        out,
        reduce_axes(
            a, axis, keepdims, lambda part: convert(_total(part, dtype) / part.size, dtype)
        ),
    )


def squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _mean_square(deviations: Any, count: Any, axis: Any, ddof: Any, keepdims: Any) -> Any:
    total = sum_(elementwise(squared_size, deviations), axis, None, None, keepdims)
    return elementwise(lambda part, n: convert(part / max(n - ddof, 0), part.dtype), total, count)


@implements("np.var", ".var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    a = np.asarray(a, dtype)
    centre = mean(a, axis, None, None, axis is not None)
    return into(out, _mean_square(a - centre, _count(a, axis), axis, ddof, keepdims))


@implements("np.std", ".std")
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return into(out, np.sqrt(var(a, axis, dtype, None, ddof, keepdims)))


@implements("np.average")
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if weights is None:
        return mean(a, axis, None, None, keepdims)
    least = 1.0 if a.dtype.kind in "fc" else np.float64(1)
    weights = np.asarray(weights, np.result_type(a, weights, least))
    if weights.ndim != a.ndim and (axis is None or weights.ndim != 1):
        refuse("the weights must have the shape of the array, or be a vector along an `axis`")
    if weights.shape != (a.shape if weights.ndim == a.ndim else (a.shape[axis],)):
        raise ValueError("there must be one weight for each element")
    if weights.ndim != a.ndim:
        weights = np.moveaxis(weights[(None,) * (a.ndim - 1)], -1, axis)
    total = sum_(np.broadcast_to(weights, a.shape), axis, None, None, keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("the weights sum to zero")
    return np.divide(sum_(a * weights, axis, None, None, keepdims), total)


@implements("np.trace", ".trace")
def trace(a: Any, offset: Any = 0) -> Any:
    return np.diagonal(a, offset).sum(-1)


@implements("np.count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return sum_(np.asarray(a, np.bool_), axis, None, None, keepdims)


@implements("np.any", ".any")
def any_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    def has_true(part: Any) -> Any:
        # Across rows the lanes take different results, so none of them can stop early.
        found, stops_early = False, axis is None or is_dense(part)
        for value in part.flat:
            if stops_early and value:
                return True
            found |= not stops_early and bool(value)
        return found

    return into(out, reduce_axes(a, axis, keepdims, has_true))


@implements("np.all", ".all")
def all_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return into(out, np.logical_not(any_(np.logical_not(a), axis, None, keepdims)))


@implements("np.allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return all_(np.isclose(a, b, rtol, atol, equal_nan))


@implements("np.array_equal")
def array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    return a1.shape == a2.shape and all_(a1 == a2)


# Extremes.


@AtCompileTime
def _worst(dtype: Any, wants_most: bool) -> Any:
    """What any element equals or beats."""
    if dtype.kind not in "biufmM":
        raise TypeError(f"numbers of {dtype} have no order: take `abs` or `.real`")
    if dtype.kind in "bf":
        return dtype.type(
            not wants_most if dtype.kind == "b" else -np.inf if wants_most else np.inf
        )
    limits = np.iinfo(dtype if dtype.kind in "iu" else "i8")
    return np.array(
        limits.min + (dtype.kind in "mM") if wants_most else limits.max, limits.dtype
    ).view(dtype)[()]


def _filled(a: Any, axis: Any) -> Any:
    a = np.asarray(a)
    if _count(a, axis) == 0:
        raise ValueError("an empty array has no least or greatest element")
    return a


def _extreme(part: Any, wants_most: Any, skips_nan: Any, start: Any = None) -> Any:
    best = _worst(part.dtype, wants_most) if start is None else convert(start, part.dtype)
    is_nan = skips_nan and start is None
    for value in part.flat:
        best = max(best, value) if wants_most else min(best, value)
        is_nan = is_nan & (value != value) if skips_nan else is_nan | (value != value)
    if part.dtype.kind in "biu":
        return best
    return convert(np.nan, part.dtype) if is_nan else best


@implements("np.max", "np.amax", ".max")
def max_(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None
) -> Any:
    a = _filled(a, axis) if initial is None else a
    return into(
        out, reduce_axes(a, axis, keepdims, lambda part: _extreme(part, True, False, initial))
    )


@implements("np.min", "np.amin", ".min")
def min_(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None
) -> Any:
    a = _filled(a, axis) if initial is None else a
    return into(
        out, reduce_axes(a, axis, keepdims, lambda part: _extreme(part, False, False, initial))
    )


@implements("np.ptp")
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    def spread(part: Any) -> Any:
        return np.subtract(_extreme(part, True, False), _extreme(part, False, False))

    return into(out, reduce_axes(_filled(a, axis), axis, keepdims, spread))


def _place_of_extreme(part: Any, wants_most: Any, skips_nan: Any) -> Any:
    """The first NaN counts as the extreme, unless it `skips_nan`."""
    best, place, size = _worst(part.dtype, wants_most), -1 if skips_nan else 0, part.size
    first = size
    for position, value in enumerate(part.flat):
        if value > best if wants_most else value < best:
            best, place = value, position
        if part.dtype.kind not in "biu" or skips_nan:
            first = min(first, position if (value == value) == skips_nan else size)
    if not skips_nan:
        return first if first < size else place
    if first == size:
        raise ValueError("all the elements are NaN")
    return first if place < 0 else place


@implements("np.argmax", ".argmax")
def argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce_axes(
        _filled(a, axis), axis, keepdims, lambda part: _place_of_extreme(part, True, False), True
    )


@implements("np.argmin", ".argmin")
def argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce_axes(
        _filled(a, axis), axis, keepdims, lambda part: _place_of_extreme(part, False, False), True
    )


# Scans.


@implements("ufunc.accumulate")
def accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    a = np.asarray(array)
    if dtype is None:
        dtype = (
            _sum_type(a.dtype, None)
            if ufunc is np.add or ufunc is np.multiply
            else ufunc(a[:0], a[:0]).dtype
        )
    axis, result = normalized_axis(axis, a.ndim), np.empty(a.shape, dtype)
    for outer in np.ndindex(a.shape[:axis]):
        source, target = a[outer], result[outer]
        if source.ndim > 1:
            target[:1] = source[:1]
            for k in range(1, len(source)):
                target[k] = ufunc(target[k - 1], source[k].astype(dtype))
        elif ufunc is np.add:
            # In order, so that sums of positive terms never fall. Adding -0.0 changes no number.
            so_far = convert(-0.0, dtype)
            for k in range(len(source)):
                value = convert(source[k], dtype)
                total = plus(so_far, value) if is_fastmath() else so_far + value
                so_far = target[k] = convert(total, dtype)
        else:
            so_far = convert(0, dtype)
            for k in range(len(source)):
                value = convert(source[k], dtype)
                so_far = target[k] = value if k == 0 else convert(ufunc(so_far, value), dtype)
    return result


@implements("np.cumsum", ".cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return into(
        out,
        accumulate(np.add, np.ravel(a) if axis is None else a, 0 if axis is None else axis, dtype),
    )


@implements("np.cumprod", ".cumprod")
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return into(
        out,
        accumulate(
            np.multiply, np.ravel(a) if axis is None else a, 0 if axis is None else axis, dtype
        ),
    )


@implements("ufunc.reduce")
def ufunc_reduce(ufunc: Any, array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    for known, function in (
        (np.add, sum_),
        (np.multiply, prod),
        (np.logical_or, any_),
        (np.logical_and, all_),
    ):
        if ufunc is known:
            return function(array, axis, keepdims=keepdims)

    def folded(part: Any) -> Any:
        result = convert(0, ufunc(part, part).dtype)
        for position, value in enumerate(part.flat):
            result = convert(value if position == 0 else ufunc(result, value), result.dtype)
        return result

    return reduce_axes(_filled(array, axis), axis, keepdims, folded, True)


# Those that pass over NaN.


def _without_nan(a: Any, neutral: Any) -> Any:
    return elementwise(lambda x: convert(neutral, x.dtype) if x != x else x, a)


@implements("np.nansum")
def nansum(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return sum_(_without_nan(a, 0), axis, dtype, out, keepdims)


@implements("np.nanprod")
def nanprod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return prod(_without_nan(a, 1), axis, dtype, out, keepdims)


@implements("np.nancumsum")
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return cumsum(_without_nan(a, 0), axis, dtype, out)


@implements("np.nancumprod")
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return cumprod(_without_nan(a, 1), axis, dtype, out)


@implements("np.nanmean")
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    dtype = _mean_type(a, dtype)

    def of_numbers(part: Any) -> Any:
        total, count = convert(0, widest(dtype)), 0
        for value in part.flat:
            total = plus(
                total, convert(convert(0, value.dtype) if value != value else value, total.dtype)
            )
            count += value == value
        return convert(total / count, dtype)

    return into(out, reduce_axes(a, axis, keepdims, of_numbers))


@implements("np.nanvar")
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    a = np.asarray(a, dtype)
    centre = nanmean(a, axis, None, None, axis is not None)
    count = count_nonzero(a == a, axis, keepdims=keepdims)
    result = _mean_square(np.where(a == a, a - centre, 0), count, axis, ddof, keepdims)
    return into(out, np.where(count > ddof, result, np.nan))


@implements("np.nanstd")
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return into(out, np.sqrt(nanvar(a, axis, dtype, None, ddof, keepdims)))


@implements("np.nanmax")
def nanmax(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return into(
        out, reduce_axes(_filled(a, axis), axis, keepdims, lambda part: _extreme(part, True, True))
    )


@implements("np.nanmin")
def nanmin(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return into(
        out, reduce_axes(_filled(a, axis), axis, keepdims, lambda part: _extreme(part, False, True))
    )


@implements("np.nanargmax")
def nanargmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce_axes(
        _filled(a, axis), axis, keepdims, lambda part: _place_of_extreme(part, True, True), True
    )


@implements("np.nanargmin")
def nanargmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce_axes(
        _filled(a, axis), axis, keepdims, lambda part: _place_of_extreme(part, False, True), True
    )


# Python's own, which take their items in order.


@implements("sum")
def python_sum(iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, np.ndarray) and iterable.ndim > 1:
        return start + sum_(iterable, 0)
    total = start
    for value in iterable:
        total = total + value
    return total


@implements("any")
def python_any(iterable: Any) -> Any:
    for value in iterable:
        if value:
            return True
    return False


@implements("all")
def python_all(iterable: Any) -> Any:
    for value in iterable:
        if not value:
            return False
    return True


def _best_of(iterable: Any, better: Any) -> Any:
    if len(iterable) == 0:
        raise ValueError("an empty sequence has no least or greatest item")
    best = iterable[0]
    for value in iterable:
        best = better(best, value)
    return best


@routine
def min_of(iterable: Any) -> Any:
    return _best_of(iterable, min)


@routine
def max_of(iterable: Any) -> Any:
    return _best_of(iterable, max)


@routine
def contains(iterable: Any, wanted: Any) -> Any:
    for value in iterable:
        if value == wanted:
            return True
    return False
