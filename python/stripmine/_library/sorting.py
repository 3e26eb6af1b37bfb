"""Sorting, order statistics and searching.

Each number is first mapped to an unsigned *key* with the same order, in which NaN comes last.
"""

from typing import Any

import numpy as np

from .._jit.intrinsics import (
    convert,
    elementwise,
    known,
    normalized_axis,
    part,
    primitive,
    reduce_axes,
    refuse,
    reinterpret,
)
from .._jit.registry import implements

_SIGN = np.uint64(2**63)
_LAST = np.uint64(2**64 - 1)
# A bucket up to this size is left to the insertion sort.
_SMALL = 24
_MOST_DIGIT_BITS = 12


def _key(value: Any) -> Any:
    if value.dtype.kind == "c":
        refuse("complex numbers have no order: take `abs` or `.real`")
    if value.dtype.kind in "ub":
        return np.uint64(value)
    if value.dtype.kind != "f":
        return _LAST if value != value else np.uint64(np.int64(value)) ^ _SIGN
    # Flipping all the bits of a negative float reverses the order of their sizes.
    bits = reinterpret(np.float64(value), np.uint64)
    return _LAST if value != value else bits ^ (np.uint64(np.int64(bits) >> 63) | _SIGN)


def _value(key: Any, dtype: Any) -> Any:
    if dtype.kind in "ub":
        return convert(key, dtype)
    if dtype.kind != "f":
        return convert(
            np.int64(_SIGN if dtype.kind in "mM" and key == _LAST else key ^ _SIGN), dtype
        )
    return convert(reinterpret(key ^ (np.uint64(np.int64(~key) >> 63) | _SIGN), np.float64), dtype)


def _bit_length(word: Any) -> Any:
    return 64 - np.int64(primitive("clz", np.uint64(word)))


def _sort_keys(keys: Any, tags: Any) -> None:
    """Sorts stably, and moves any `tags` along.

    A radix sort from the most significant digit parts a range into about as many buckets as it has
    keys. Its digit starts at the first bit in which they differ. An insertion sort does the rest.
    """
    size = len(keys)
    if size > _SMALL:
        spare_keys = np.empty_like(keys)
        spare_tags: Any = None if tags is None else np.empty_like(tags)
        starts = np.empty(min(2 * size, 2**_MOST_DIGIT_BITS), np.int64)
        pending = np.empty((size // _SMALL, 2), np.int64)
        pending[0, 0], pending[0, 1], count = 0, size, 1
        while count > 0:
            count -= 1
            low, high = pending[count, 0], pending[count, 1]
            least, most = np.int64(2**63 - 1), np.int64(-(2**63))
            for k in range(low, high):
                spare_keys[k] = keys[k]
                signed = np.int64(keys[k] ^ _SIGN)
                least, most = min(least, signed), max(most, signed)
                if tags is not None:
                    spare_tags[k] = tags[k]
            origin, spread = np.uint64(least) ^ _SIGN, np.uint64(most - least)
            shift = np.uint64(
                max(_bit_length(spread) - min(_bit_length(high - low), _MOST_DIGIT_BITS), 0)
            )
            buckets = np.int64(primitive("shr", spread, shift)) + 1
            for digit in range(buckets):
                starts[digit] = 0
            for k in range(low, high):
                starts[primitive("shr", spare_keys[k] - origin, shift)] += 1
            position = low
            for digit in range(buckets):
                members = starts[digit]
                starts[digit] = position
                if members > _SMALL and shift > 0:
                    pending[count, 0], pending[count, 1] = position, position + members
                    count += 1
                position += members
            for k in range(low, high):
                key = spare_keys[k]
                digit = primitive("shr", key - origin, shift)
                position = starts[digit]
                starts[digit] = position + 1
                keys[position] = key
                if tags is not None:
                    tags[position] = spare_tags[k]
    for k in range(1, size):
        key, position = keys[k], k
        if keys[k - 1] > key:
            tag = None if tags is None else tags[k]
            while position > 0 and keys[position - 1] > key:
                keys[position] = keys[position - 1]
                if tags is not None:
                    tags[position] = tags[position - 1]
                position -= 1
            keys[position] = key
            if tags is not None:
                tags[position] = tag


def _each_row(function: Any, source: Any, target: Any, axis: Any) -> Any:
    rows, results = np.moveaxis(source, axis, -1), np.moveaxis(target, axis, -1)
    for at in np.ndindex(rows.shape[:-1]):
        function(rows[at], results[at])
    return target


def _sort_row(row: Any, result: Any) -> None:
    keys = elementwise(_key, row)
    _sort_keys(keys, None)
    for k in range(len(keys)):
        result[k] = _value(keys[k], row.dtype)


def _argsort_row(row: Any, result: Any) -> None:
    # The two zeros are equal, and so must stay in their order.
    keys = elementwise(lambda x: _key(x + convert(0, x.dtype) if x.dtype.kind == "f" else x), row)
    for k in range(len(keys)):
        result[k] = k
    _sort_keys(keys, result)


@implements("np.sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    return _each_row(_sort_row, a, np.empty_like(a), -1 if axis is None else axis)


@implements(".sort")
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    _each_row(_sort_row, a, a, axis)


@implements("np.argsort", ".argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    return _each_row(_argsort_row, a, np.empty(a.shape, np.int64), -1 if axis is None else axis)


def _check_kth(a: Any, kth: Any, axis: Any) -> None:
    extent = np.size(a) if axis is None else np.shape(a)[normalized_axis(axis, np.ndim(a))]
    if np.any((np.asarray(kth) < -extent) | (np.asarray(kth) >= extent)) and np.size(a):
        raise ValueError("`kth` is out of bounds")


@implements("np.partition")
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    """A sorted array is partitioned at every place."""
    _check_kth(a, kth, axis)
    return sort(a, axis)


@implements("np.argpartition", ".argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    _check_kth(a, kth, axis)
    return argsort(a, axis)


@implements("np.unique")
def unique(ar: Any, return_counts: Any = False) -> Any:
    values = sort(ar, None)
    starts, count = np.empty(len(values) + 1, np.int64), 0
    for k in range(len(values)):
        if k == 0 or values[k] != values[k - 1] and values[k - 1] == values[k - 1]:
            starts[count] = k
            count += 1
    starts[count] = len(values)
    distinct = values[part(starts, 0, 0, count)]
    return (distinct, np.diff(part(starts, 0, 0, count + 1))) if known(return_counts) else distinct


@implements("np.intersect1d")
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = unique(np.asarray(ar1, np.result_type(ar1, ar2)))
    return values[isin(values, ar2)]


@implements("np.union1d")
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate((ar1, ar2), None))


@implements("np.isin", "np.in1d")
def isin(element: Any, test_elements: Any) -> Any:
    ordered = sort(test_elements, None)

    def is_there(value: Any) -> Any:
        position = _position(ordered, value, False)
        return position < len(ordered) and ordered[position] == value

    return elementwise(is_there, element)


# Order statistics.


def _neighbours(values: Any, size: Any, rank: Any) -> Any:
    """The numbers that would be at `rank` and after it if the first `size` were sorted.

    Hoare's selection, which counts before it moves anything, and then keeps only the side that it
    needs. So both of its loops run in lanes.
    """
    spare, following = np.empty(size, values.dtype), values[0]
    has_following, state = False, np.uint64(size)
    while True:
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = values[primitive("mulhi", state, np.uint64(size))]
        below = above = 0
        for k in range(size):
            spare[k] = values[k]
            below += values[k] < pivot
            above += values[k] > pivot
        if below <= rank < size - above:
            break
        kept = 0
        if rank < below:
            following, has_following = pivot, True
            for k in range(size):
                if spare[k] < pivot:
                    values[kept] = spare[k]
                    kept += 1
        else:
            rank -= size - above
            for k in range(size):
                if spare[k] > pivot:
                    values[kept] = spare[k]
                    kept += 1
        size = kept
    if rank + 1 < size - above or above == 0 and not has_following:
        return pivot, pivot
    for k in range(size):
        if values[k] > pivot and (not has_following or values[k] < following):
            following, has_following = values[k], True
    return pivot, following


def _statistic(a: Any, axis: Any, keepdims: Any, skips_nan: Any, fraction: Any, blend: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "biuf":
        refuse("an order statistic is of real numbers")
    dtype = a.dtype if a.dtype.kind == "f" else np.dtype(np.float64)

    def of_part(numbers: Any) -> Any:
        values, count = np.empty(numbers.size, dtype), 0
        for value in numbers.flat:
            if value == value:
                values[count] = value
                count += 1
        if count == 0 or count < numbers.size and not skips_nan:
            return convert(np.nan, dtype)
        position = fraction * (count - 1)
        low, high = _neighbours(values, count, int(position))
        return (
            low
            if position == int(position)
            else convert(blend(low, high, position - int(position)), dtype)
        )

    return reduce_axes(a, axis, keepdims, of_part)


def _halfway(low: Any, high: Any, _: Any) -> Any:
    return (low + high) / 2


@implements("np.median")
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _statistic(a, axis, keepdims, False, 0.5, _halfway)


@implements("np.nanmedian")
def nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _statistic(a, axis, keepdims, True, 0.5, _halfway)


def _between(low: Any, high: Any, share: Any) -> Any:
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


def _quantile(a: Any, q: Any, axis: Any, keepdims: Any, skips_nan: Any) -> Any:
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    if np.ndim(q) == 0:
        return _statistic(a, axis, keepdims, skips_nan, q, _between)
    if axis is not None:
        refuse("an array of quantiles cannot have an `axis`: take one at a time")
    return elementwise(
        lambda each: np.float64(_statistic(a, None, False, skips_nan, each, _between)), q
    )


@implements("np.quantile")
def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 1), axis, keepdims, False)


@implements("np.nanquantile")
def nanquantile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 1), axis, keepdims, True)


@implements("np.percentile")
def percentile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 100), axis, keepdims, False)


@implements("np.nanpercentile")
def nanpercentile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, np.divide(q, 100), axis, keepdims, True)


# Searching and counting.


def _position(ordered: Any, value: Any, is_right: Any) -> Any:
    """A binary search whose number of steps is the same for every value, so that it can take lanes."""

    def comes_before(element: Any) -> Any:
        if is_right:
            return (element <= value) | (value != value)
        return (element < value) | (value != value) & (element == element)

    first, size = 0, len(ordered)
    for _ in range(_bit_length(max(size - 1, 0))):
        half = size >> 1
        if comes_before(ordered[first + half]):
            first += half
        size -= half
    return first + (size == 1 and comes_before(ordered[first]))


@implements("np.searchsorted", ".searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    a = np.asarray(a)
    if a.ndim != 1 or side not in ("left", "right"):
        refuse("`searchsorted` takes a vector, and a side of 'left' or 'right'")
    return elementwise(lambda value: np.int64(_position(a, value, side == "right")), v)


@implements("np.digitize")
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins, side = np.asarray(bins), "left" if known(right) else "right"
    if np.all(bins[1:] >= bins[:-1]):
        return searchsorted(bins, x, side)
    if not np.all(bins[1:] <= bins[:-1]):
        raise ValueError("the bins must rise or fall throughout")
    return len(bins) - searchsorted(bins[::-1], x, side)


@implements("np.interp")
def interp(x: Any, xp: Any, fp: Any) -> Any:
    xp, fp = np.asarray(xp, np.float64), np.asarray(fp, np.result_type(fp, np.float64))
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("`xp` and `fp` must have one length, which is not 0")

    def at(point: Any) -> Any:
        k = _position(xp, point, True) - 1
        if k < 0 or k == len(xp) - 1 or xp[k] == point:
            return fp[max(k, 0)] if point == point else point
        return (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * (point - xp[k]) + fp[k]

    return elementwise(at, x)


@implements("np.bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = np.asarray(x)
    if x.ndim != 1 or x.dtype.kind not in "iub":
        refuse("`bincount` takes a vector of integers")
    least, most = np.int64(0), np.int64(-1)
    for value in x:
        least, most = min(least, np.int64(value)), max(most, np.int64(value))
    if least < 0 or minlength < 0:
        raise ValueError("`bincount` takes no negative numbers")
    if weights is not None and len(weights) != len(x):
        raise ValueError("there must be one weight for each number")
    counts = np.zeros(max(most + 1, minlength), np.int64 if weights is None else np.float64)
    for k in range(len(x)):
        counts[np.int64(x[k])] += 1 if weights is None else weights[k]
    return counts


@implements("np.histogram")
def histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    a = np.asarray(a)
    if isinstance(bins, int):
        low, high = range if range is not None else (a.min(), a.max()) if a.size else (0, 1)
        if bins < 1 or not -np.inf < low <= high < np.inf:
            raise ValueError("a histogram needs a bin, and a finite range that is in order")
        margin = 0.5 if low == high else 0.0
        low, high = np.float64(low) - margin, np.float64(high) + margin
        edges = np.linspace(low, high, bins + 1, dtype=np.result_type(a, 1.0))
    else:
        edges = np.array(bins)
    counts = np.zeros(len(edges) - 1, np.int64)
    for value in a.flat:
        if edges[0] <= value <= edges[-1]:
            counts[min(_position(edges, value, True), len(counts)) - 1] += 1
    return counts, edges
