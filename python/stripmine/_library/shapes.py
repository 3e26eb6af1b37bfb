"""Other shapes of an array, and arrays that are put together from others."""

from typing import Any

import numpy as np

from .._jit.intrinsics import (
    diagonal_of,
    fresh_copy,
    known,
    normalized_axis,
    part,
    refuse,
    tabulate,
    windows,
)
from .._jit.registry import implements


@implements("np.shape")
def shape_of(a: Any) -> Any:
    return np.asarray(a).shape


@implements("np.ndim")
def ndim_of(a: Any) -> Any:
    return np.asarray(a).ndim


@implements("np.size")
def size_of(a: Any, axis: Any = None) -> Any:
    return np.asarray(a).size if axis is None else np.asarray(a).shape[axis]


def _in_order(a: Any, order: Any) -> Any:
    if order not in ("C", "F"):
        refuse("`order` is 'C' or 'F'")
    return np.transpose(a) if order == "F" else a


@implements("np.ravel", ".ravel")
def ravel(a: Any, order: Any = "C") -> Any:
    return np.reshape(_in_order(a, order), -1)


@implements(".flatten")
def flatten(a: Any, order: Any = "C") -> Any:
    return fresh_copy(_in_order(a, order)).reshape(-1)


@implements("np.atleast_1d")
def atleast_1d(a: Any) -> Any:
    a = np.asarray(a)
    return a[None] if a.ndim == 0 else a


@implements("np.atleast_2d")
def atleast_2d(a: Any) -> Any:
    a = atleast_1d(a)
    return a[None] if a.ndim == 1 else a


@implements("np.atleast_3d")
def atleast_3d(a: Any) -> Any:
    a = atleast_2d(a)
    return a[..., None] if a.ndim == 2 else a


@implements("np.flipud")
def flipud(m: Any) -> Any:
    return m[::-1]


@implements("np.fliplr")
def fliplr(m: Any) -> Any:
    return m[:, ::-1]


@implements("np.rot90")
def rot90(m: Any, k: Any = 1) -> Any:
    turned = m
    for _ in tuple(range(known(k % 4))):
        turned = np.swapaxes(turned[:, ::-1], 0, 1)
    return turned


@implements("np.diagonal", ".diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    corner = np.moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    return diagonal_of(corner, min(corner.shape[-2:]))


@implements("np.sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    if isinstance(window_shape, tuple) or axis is None and x.ndim != 1:
        refuse("`sliding_window_view` takes one width, and an `axis` unless the array has only one")
    axis = normalized_axis(0 if axis is None else axis, x.ndim)
    if not 0 <= window_shape <= x.shape[axis]:
        raise ValueError("the window must not be larger than the array")
    return np.moveaxis(windows(np.moveaxis(x, axis, -1), window_shape), -2, axis)


def with_extent(shape: Any, axis: Any, extent: Any) -> Any:
    return shape[:axis] + (extent,) + shape[axis + 1 :]


def along(a: Any, axis: Any, start: Any, stop: Any) -> Any:
    """A slice of one axis."""
    return np.moveaxis(np.moveaxis(a, axis, 0)[start:stop], 0, axis)


def _end(values: Any, a: Any, axis: Any) -> Any:
    """A tuple of what is to be joined to `a`."""
    if values is None:
        return ()
    shape = with_extent(a.shape, normalized_axis(axis, a.ndim), 1)
    return (np.broadcast_to(values, shape) if np.ndim(values) == 0 else values,)


@implements("np.diff")
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    a = np.asarray(a)
    if known(n) < 0:
        raise ValueError("the order of a difference cannot be negative")
    if known(n) == 0:
        return a
    if prepend is not None or append is not None:
        a = concatenate(_end(prepend, a, axis) + (a,) + _end(append, a, axis), axis)
    later, earlier = along(a, axis, 1, None), along(a, axis, None, -1)
    return diff(later != earlier if a.dtype.kind == "b" else later - earlier, known(n) - 1, axis)


@implements("np.roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if isinstance(shift, tuple) and not isinstance(axis, tuple):
        return roll(a, sum(shift), axis)
    if isinstance(axis, tuple):
        for k, each in enumerate(axis):
            a = roll(a, shift[k] if isinstance(shift, tuple) else shift, each)
        return a
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    rolled, extent = np.empty_like(a), a.shape[normalized_axis(axis, a.ndim)]
    cut = min(shift % max(extent, 1), extent)
    along(rolled, axis, cut, None)[...] = along(a, axis, None, max(extent - cut, 0))
    along(rolled, axis, None, cut)[...] = along(a, axis, max(extent - cut, 0), None)
    return rolled


def _each(function: Any, arrays: Any) -> Any:
    if not isinstance(arrays, (tuple, list)):
        refuse("expected a tuple of arrays")
    return tuple(function(a) for a in tuple(arrays))


@implements("np.concatenate", "np.concat")
def concatenate(arrays: Any, axis: Any = 0) -> Any:
    if axis is None:
        return concatenate(_each(ravel, arrays))
    arrays = _each(np.asarray, arrays)
    first, total = arrays[0], 0
    axis = normalized_axis(axis, first.ndim)
    for a in arrays:
        if a.ndim != first.ndim or with_extent(a.shape, axis, first.shape[axis]) != first.shape:
            raise ValueError(
                "the arrays must have one shape, but for the axis along which they are joined"
            )
        total += a.shape[axis]
    joined, start = np.empty(with_extent(first.shape, axis, total), np.result_type(*arrays)), 0
    for a in arrays:
        part(joined, axis, start, a.shape[axis])[...] = a
        start += a.shape[axis]
    return joined


@implements("np.stack")
def stack(arrays: Any, axis: Any = 0) -> Any:
    return concatenate(_each(lambda a: np.expand_dims(a, axis), arrays), axis)


@implements("np.hstack")
def hstack(tup: Any) -> Any:
    arrays = _each(atleast_1d, tup)
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@implements("np.vstack", "np.row_stack")
def vstack(tup: Any) -> Any:
    return concatenate(_each(atleast_2d, tup))


@implements("np.dstack")
def dstack(tup: Any) -> Any:
    return concatenate(_each(atleast_3d, tup), 2)


@implements("np.column_stack")
def column_stack(tup: Any) -> Any:
    return concatenate(_each(lambda a: atleast_1d(a)[:, None] if np.ndim(a) < 2 else a, tup), 1)


@implements("np.append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((arr, values), axis)


@implements("np.repeat", ".repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if axis is None:
        return repeat(np.ravel(a), repeats, 0)
    axis = normalized_axis(axis, a.ndim)
    if np.ndim(repeats) == 0:
        copies = a.shape[: axis + 1] + (np.int64(repeats),) + a.shape[axis + 1 :]
        copied = fresh_copy(np.broadcast_to(np.expand_dims(a, axis + 1), copies))
        return copied.reshape(with_extent(a.shape, axis, a.shape[axis] * np.int64(repeats)))
    counts = np.broadcast_to(repeats, a.shape[axis])
    if (counts < 0).any():
        raise ValueError("an element cannot be repeated a negative number of times")
    repeated, position = np.empty(with_extent(a.shape, axis, counts.sum()), a.dtype), 0
    for row, count in zip(np.moveaxis(a, axis, 0), counts):
        np.moveaxis(repeated, axis, 0)[position : position + count] = row
        position += count
    return repeated


@implements("np.tile")
def tile(A: Any, reps: Any) -> Any:
    a, counts = np.asarray(A), tuple(reps) if isinstance(reps, (tuple, list)) else (reps,)
    if a.ndim < len(counts):
        return tile(a[None], counts)
    counts = (1,) * (a.ndim - len(counts)) + counts
    split: Any = ()
    joined: Any = ()
    for count, extent in zip(counts, a.shape):
        split, joined = split + (count, extent), joined + (count * extent,)
    return tabulate(split, lambda *at: a[at[1::2]]).reshape(joined)


def _inside(position: Any, extent: Any, mode: Any) -> Any:
    """The position whose element a padded array has at this one."""
    if mode == "edge":
        return min(max(position, 0), extent - 1)
    if mode == "wrap":
        return position % extent
    period = 2 * extent if mode == "symmetric" else max(2 * extent - 2, 1)
    phase = position % period
    return phase if phase < extent else period - phase - (mode == "symmetric")


@implements("np.pad")
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    a = np.asarray(array)
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or np.ndim(constant_values):
        refuse("`pad` takes one constant, or the mode 'edge', 'wrap', 'reflect' or 'symmetric'")
    widths, axes = np.broadcast_to(pad_width, (a.ndim, 2)), tuple(range(a.ndim))
    margins = tuple((widths[axis, 0], widths[axis, 1]) for axis in axes)
    for (before, after), extent in zip(margins, a.shape):
        if min(before, after) < 0 or mode != "constant" and extent == 0 and before + after > 0:
            raise ValueError("a width is negative, or there is no element to pad with")
    padded = np.empty(tuple(sum(pair) + n for pair, n in zip(margins, a.shape)), a.dtype)
    middle = padded
    for axis in axes:
        middle = part(middle, axis, margins[axis][0], a.shape[axis])
    middle[...] = a
    # A corner is right once the last of its axes has been padded.
    for axis, (before, after) in enumerate(margins):
        rows, extent = np.moveaxis(padded, axis, 0), a.shape[axis]
        for k in range(-before, after):
            position = k if k < 0 else k + extent
            if mode == "constant":
                rows[before + position] = constant_values
            else:
                rows[before + position] = rows[before + _inside(position, extent, mode)]
    return padded
