"""Elements that a condition or a mask selects."""

from typing import Any

import numpy as np

from .._jit.intrinsics import convert, elementwise, normalized_axis, part, refuse, tabulate
from .._jit.registry import implements, routine


@implements("np.where")
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None:
        return nonzero(condition)
    dtype = np.result_type(x, y)
    return elementwise(
        lambda test, a, b: convert(a, dtype) if test else convert(b, dtype), condition, x, y
    )


@routine
def compress(a: Any, mask: Any) -> Any:
    """`a[mask]`. It takes room for all, which is not touched unless it is needed."""
    chosen, count = np.empty((mask.size,) + a.shape[mask.ndim :], a.dtype), 0
    for at in np.ndindex(mask.shape):
        if mask[at]:
            chosen[count] = a[at]
            count += 1
    return part(chosen, 0, 0, count)


@routine
def expand(a: Any, mask: Any, values: Any) -> None:
    """`a[mask] = values`"""
    # Either may share its memory with `a`.
    mask, values = mask.copy(), values.copy()
    rows, count = np.broadcast_to(values, (np.count_nonzero(mask),) + a.shape[mask.ndim :]), 0
    for at in np.ndindex(mask.shape):
        if mask[at]:
            a[at] = rows[count]
            count += 1


@implements("np.extract")
def extract(condition: Any, arr: Any) -> Any:
    return np.ravel(arr)[np.ravel(condition) != 0]


@implements("np.putmask")
def putmask(a: Any, mask: Any, values: Any) -> None:
    if np.size(mask) != a.size:
        raise ValueError("the mask and the array must have one size")
    if np.size(values) > 0:
        source = values if np.ndim(values) == 0 else np.resize(values, a.shape)
        np.copyto(a, source, where=np.reshape(mask, a.shape))


@implements("np.select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = tuple(condlist), tuple(choicelist)
    if len(conditions) != len(choices) or not conditions:
        refuse("`select` takes one choice for each condition")
    chosen = (
        convert(default, np.result_type(*choices, default)) if np.isscalar(default) else default
    )
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        chosen = where(condition, choice, chosen)
    return chosen


@implements("np.ix_")
def ix_(*args: Any) -> Any:
    def spread(axis: Any, index: Any) -> Any:
        index = flatnonzero(index) if index.dtype.kind == "b" else index
        return index[(None,) * axis + (...,) + (None,) * (len(args) - axis - 1)]

    return tuple(spread(axis, np.asarray(index)) for axis, index in enumerate(args))


@implements("np.flatnonzero")
def flatnonzero(a: Any) -> Any:
    a = np.asarray(a)
    found, count = np.empty(a.size, np.int64), 0
    for position, value in enumerate(a.flat):
        if value:
            found[count] = position
            count += 1
    return part(found, 0, 0, count)


@implements("np.argwhere")
def argwhere(a: Any) -> Any:
    a = np.asarray(a)
    found, count = np.empty((a.size, a.ndim), np.int64), 0
    for at in np.ndindex(a.shape):
        if a[at]:
            for axis, index in enumerate(at):
                found[count, axis] = index
            count += 1
    return part(found, 0, 0, count)


@implements("np.nonzero", ".nonzero")
def nonzero(a: Any) -> Any:
    if np.ndim(a) == 1:
        return (flatnonzero(a),)
    columns = argwhere(a).T
    return tuple(columns[axis].copy() for axis in tuple(range(np.ndim(a))))


@implements("np.take", ".take")
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is None:
        return take(np.ravel(a), indices, 0)
    a, indices = np.asarray(a), np.asarray(indices)
    axis = normalized_axis(axis, a.ndim)
    taken = np.moveaxis(a, axis, 0)[indices[None]][0]
    return (
        np.moveaxis(taken, tuple(range(indices.ndim)), tuple(range(axis, axis + indices.ndim)))
        if axis
        else taken
    )


@implements("np.take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        return take(arr, indices)
    if arr.ndim != indices.ndim:
        refuse("the array and the indices must have as many dimensions")
    axis, every = normalized_axis(axis, arr.ndim), tuple(range(arr.ndim))

    def index(k: Any) -> Any:
        return (
            indices
            if k == axis
            else tabulate((1,) * k + (arr.shape[k],) + (1,) * (arr.ndim - k - 1), lambda *at: at[k])
        )

    return arr[tuple(index(k) for k in every)]


@implements("np.delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    if axis is None:
        return delete(np.ravel(arr), obj, 0)
    kept = np.ones(arr.shape[axis], np.bool_)
    kept[np.atleast_1d(obj)] = False
    return np.moveaxis(np.moveaxis(arr, axis, 0)[kept], 0, axis)


@implements("np.unravel_index")
def unravel_index(indices: Any, shape: Any) -> Any:
    size = 1
    for extent in shape:
        size *= extent
    if np.any((indices < 0) | (indices >= size)):
        raise ValueError("an index is out of bounds for this shape")
    found: Any = ()
    for extent in shape[::-1]:
        indices, found = indices // extent, (indices % extent,) + found
    return found


@implements("ufunc.at")
def ufunc_at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    if isinstance(indices, tuple) or np.result_type(indices).kind not in "iu":
        refuse("`at` takes one array of integers")
    indices = np.array(indices)
    values = np.broadcast_to(np.array(b), indices.shape + a.shape[1:])
    for at in np.ndindex(indices.shape):
        index = np.int64(indices[at])
        if not -len(a) <= index < len(a):
            raise IndexError(f"index {index} is out of bounds for an extent of {len(a)}")
        index = index + len(a) if index < 0 else index
        a[index] = ufunc(a[index], values[at])
