"""Where the elements of a view are, and the same bytes in another shape."""

from collections.abc import Sequence
from dataclasses import replace

from . import arrays, extents, numbers
from .context import Context
from .extents import at_least_zero, plus, times
from .numbers import select, test
from .values import F64, I64, Axis, Dtype, Memory, Scalar, View
from .views import dimension_of


def _strides_in_memory(c: Context, view: View) -> list[Scalar]:
    memory = view.memory
    strides, stride = list(memory.strides or ()), c.integer(memory.dtype.itemsize)
    for extent in reversed(memory.shape) if memory.strides is None else ():
        strides.insert(0, stride)
        stride = times(c, extent, stride)
    return strides + [c.integer(stride) for _, stride in view.inner]


def strides(c: Context, view: View) -> tuple[Scalar, ...]:
    """In bytes."""
    found, inner = list[Scalar](), _strides_in_memory(c, view)
    for k, axis in reversed(list(enumerate(view.axes))):
        stride = c.integer(0)
        if not axis.moves and axis.extent.constant == 1:
            # Any stride would do, and this is the one that a dense array has.
            stride = (
                times(c, found[0], view.axes[k + 1].extent)
                if found
                else c.integer(view.dtype.itemsize)
            )
        for dimension, step in axis.moves:
            stride = plus(c, stride, times(c, step, inner[dimension]))
        found.insert(0, stride)
    return tuple(found)


def has_contiguous_rows(c: Context, view: View) -> bool:
    return not view.axes or strides(c, view)[-1].constant == view.dtype.itemsize


def is_dense(c: Context, view: View) -> bool:
    """Whether it is certain to be dense and row-major."""
    axes = [axis for axis in view.axes if axis.extent.constant != 1]
    if not has_contiguous_rows(c, replace(view, axes=tuple(axes))):
        return False
    if len(axes) <= 1:
        return True
    first = len(view.memory.shape) - len(axes)
    is_plain = view.memory.strides is None and not view.fields
    outer = [(dimension, step.constant) for dimension, step in axes[0].moves] == [(first, 1)]
    return (
        is_plain
        and outer
        and all(dimension_of(c, view, it) == first + k for k, it in enumerate(axes) if k)
    )


def address(c: Context, view: View) -> tuple[Scalar, Scalar]:
    """The owner of the memory, and the address of the first element.

    Nothing checks what is reached from there, so this checks that the view lies in its memory.
    """
    view, memory = c.keep(view), view.memory
    c.check_count += memory.may_fail
    total = base = Scalar(c.b.address(memory.id), I64)
    whole_dimensions = {dimension_of(c, view, axis) for axis in view.axes}
    limits = [*memory.shape, *(c.integer(extent) for extent, _ in view.inner)]
    inside = list[Scalar]()
    for dimension, (start, stride) in enumerate(zip(view.starts, _strides_in_memory(c, view))):
        total = numbers.apply(c, "+", total, times(c, start, stride))
        if dimension in whole_dimensions:
            continue
        low = high = start
        for axis in view.axes:
            for step in (step for moved, step in axis.moves if moved == dimension):
                reach = c.pin(times(c, plus(c, axis.extent, -1), step))
                low = plus(c, low, numbers.apply(c, "min", reach, c.integer(0)))
                high = plus(c, high, at_least_zero(c, reach))
        inside += [test(c, ">=", low, 0), test(c, "<", high, limits[dimension])]
    is_valid = numbers.any_of(
        c, numbers.all_of(c, *inside), *(test(c, "==", it, 0) for it in view.shape)
    )
    c.require(is_valid, IndexError, "a bound of this slice has overflowed")
    return memory.owner or base, plus(c, total, view.offset)


def reinterpret(
    c: Context, view: View, shape: Sequence[Scalar], dtype: Dtype, steps: Sequence[Scalar] | None
) -> View:
    """The same bytes from the first element on, as another array."""
    owner, first = address(c, view)
    memory, given = view.memory, tuple(steps) if steps else None
    like = Memory(0, memory.name, dtype, tuple(shape), given, c.pin(owner), memory.roots)
    return replace(arrays.at_address(c, first, like), read_only=view.read_only)


def reshape(c: Context, view: View, wanted: Sequence[Scalar]) -> View:
    """As a view wherever it is certain that NumPy would give one."""
    view = c.keep(view)
    shape = _resolve(c, extents.product(c, view.shape), c.keep(tuple(wanted)))
    old = [axis for axis in view.axes if axis.extent.constant != 1]
    if len(old) == len([it for it in shape if it.constant != 1]) <= 1:
        return replace(view, axes=tuple(Axis(it) if it.constant == 1 else old[0] for it in shape))
    if is_dense(c, view):
        return reinterpret(c, view, shape, view.dtype, None)
    if len(old) == 1:
        steps = [strides(c, replace(view, axes=tuple(old)))[0]]
        for extent in reversed(shape[1:]):
            steps.insert(0, times(c, steps[0], extent))
        return reinterpret(c, view, shape, view.dtype, steps[-len(shape) :] if shape else None)
    doubt = "this comes from reshaping an array that may not be contiguous, so it may be a copy: write to a `.copy()`"
    return replace(reinterpret(c, arrays.copy(c, view), shape, view.dtype, None), read_only=doubt)


def _resolve(c: Context, size: Scalar, wanted: Sequence[Scalar]) -> list[Scalar]:
    """The shape with any -1 replaced, once it is checked to have `size` elements."""
    if len(wanted) == 1 and wanted[0].constant == -1:
        return [size]
    known, rough, unknowns = c.integer(1), c.literal(1, F64), c.integer(0)
    is_unknown = [
        c.truth(False) if it.is_natural and it.modest else c.pin(test(c, "<", it, 0))
        for it in wanted
    ]
    for extent, unknown in zip(wanted, is_unknown):
        factor = select(c, unknown, c.integer(1), extent)
        known = c.pin(times(c, known, factor))
        rough = numbers.apply(c, "*", rough, numbers.cast(c, factor, F64))
        unknowns = plus(c, unknowns, numbers.cast(c, unknown, I64))
    c.require(test(c, "<=", unknowns, 1), ValueError, "can only specify one unknown dimension")
    rest = numbers.apply(c, "//", size, numbers.apply(c, "max", known, c.integer(1)))
    rest = c.pin(select(c, test(c, "==", unknowns, 1), rest, c.integer(1)))
    is_decided = numbers.any_of(c, test(c, "==", unknowns, 0), test(c, ">", known, 0))
    # The product of the integers may have wrapped.
    fits = numbers.all_of(
        c, test(c, "<", rough, 2.0**62), is_decided, test(c, "==", times(c, known, rest), size)
    )
    c.require(fits, ValueError, "cannot reshape an array of size {} into this shape", size)
    return [
        extents.extent(c, select(c, unknown, rest, it)) for it, unknown in zip(wanted, is_unknown)
    ]
