"""Sorting, selection, and what rests on a sorted array.

Each number is first mapped to an unsigned *key* with the same order, in which NaN comes last.
"""

import operator
from typing import Any

import numpy as np

from .._jit.intrinsics import (
    convert,
    elementwise,
    known,
    normalized_axis,
    part,
    primitive,
    refuse,
    reinterpret,
)
from .._jit.registry import implements

_SIGN = np.uint64(2**63)
_LAST = np.uint64(2**64 - 1)
# A bucket up to this size is left to the insertion sort.
_SMALL = 24
_MOST_DIGIT_BITS = 16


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


def bit_length(word: Any) -> Any:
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
                max(bit_length(spread) - min(bit_length(high - low), _MOST_DIGIT_BITS), 0)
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


def quickselect(values: Any, size: Any, rank: Any) -> Any:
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


def _partitioned(a: Any, kth: Any, axis: Any, wants_positions: Any) -> Any:
    a, axis = (np.ravel(a), -1) if axis is None else (np.asarray(a), axis)
    extent = a.shape[normalized_axis(axis, a.ndim)]
    if np.any((np.asarray(kth) < -extent) | (np.asarray(kth) >= extent)) and a.size:
        raise ValueError("`kth` is out of bounds")
    if np.ndim(kth) != 0:
        # A sorted array is partitioned at every place.
        return argsort(a, axis) if wants_positions else sort(a, axis)

    def partition_row(row: Any, result: Any) -> None:
        if extent == 0:
            return
        pivot = quickselect(elementwise(_key, row), extent, np.int64(kth) % extent)[0]
        count = 0
        for is_on_side in (operator.lt, operator.eq, operator.gt):
            for k in range(extent):
                if is_on_side(_key(row[k]), pivot):
                    result[count] = k if wants_positions else row[k]
                    count += 1

    result = np.empty(a.shape, np.int64 if wants_positions else a.dtype)
    return _each_row(partition_row, a, result, axis)


@implements("np.partition")
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return _partitioned(a, kth, axis, False)


@implements("np.argpartition", ".argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return _partitioned(a, kth, axis, True)


@implements("np.unique")
def unique(
    ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    order: Any = argsort(ar, None) if known(return_index) or known(return_inverse) else None
    values = sort(ar, None) if order is None else np.ravel(ar)[order]
    # Where each run of equal values starts. All NaNs count as equal.
    starts, count = np.empty(len(values) + 1, np.int64), 0
    for k in range(len(values)):
        if k == 0 or values[k] != values[k - 1] and values[k - 1] == values[k - 1]:
            starts[count] = k
            count += 1
    starts[count] = len(values)
    firsts = part(starts, 0, 0, count)
    results: Any = (values[firsts],)
    if known(return_index):
        results += (order[firsts],)
    if known(return_inverse):
        inverse = np.empty(len(values), np.int64)
        for run in range(count):
            for k in range(starts[run], starts[run + 1]):
                inverse[order[k]] = run
        results += (inverse.reshape(np.shape(ar)),)
    if known(return_counts):
        results += (np.diff(part(starts, 0, 0, count + 1)),)
    return results if len(results) > 1 else results[0]


@implements("np.intersect1d")
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = unique(np.asarray(ar1, np.result_type(ar1, ar2)))
    return values[np.isin(values, ar2)]


@implements("np.setdiff1d")
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = np.ravel(ar1) if known(assume_unique) else unique(ar1)
    return values[~np.isin(values, ar2)]


@implements("np.union1d")
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate((ar1, ar2), None))
