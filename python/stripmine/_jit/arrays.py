"""Subscripts, views, tables and new arrays."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import records
from .context import Context
from .numbers import binary, cast, convert, extremum
from .values import (
    I64,
    U64,
    Axis,
    Dtype,
    Memory,
    Refusal,
    Scalar,
    Value,
    View,
    integer,
    literal,
    scalar,
    type_name,
)

Bounds = list[Scalar | None]
Subscript = Scalar | Bounds

_LARGEST_TABLE = 1 << 16


def table(c: Context, wish: str, values: NDArray[Any]) -> View:
    """A constant array, with the contents that it has now."""
    if not 0 < values.size <= _LARGEST_TABLE or values.ndim == 0:
        raise Refusal(f"a table holds 1 to {_LARGEST_TABLE} numbers: pass this as an argument")
    key, kind = (values.dtype, values.shape, values.tobytes()), type_name(values.dtype)
    if key not in c.items:
        name, contents = c.fresh(wish), str(values.tolist()).lower()
        c.items[key] = name, c.mark(f"const {name}: {kind}{list(values.shape)} = {contents};")
    axes = tuple(Axis(integer(extent)) for extent in values.shape)
    return View(Memory(c.items[key][0], is_constant=True), values.dtype, axes)


def as_index(value: Value) -> Scalar:
    if scalar(value).dtype.kind not in "iu":
        raise Refusal(f"expected an integer, but this is a {scalar(value).dtype}")
    index = cast(scalar(value), I64)
    return replace(index, least=0) if scalar(value).dtype.kind == "u" else index


def as_bound(c: Context, value: Value) -> Scalar:
    """The end of a slice or a range. A `uint64` that no `int64` holds lies past any such end."""
    if scalar(value).dtype == U64:
        value = extremum(c, "min", scalar(value), literal(2**63 - 1, U64))
    return as_index(value)


def _wrap(c: Context, index: Scalar, extent: Scalar) -> Scalar:
    """Counts a negative index from the end. The compiler drops the test where it can decide it."""
    if index.is_natural:
        return index
    if index.constant is not None:
        return binary(c, "+", extent, index)
    k = c.pin(index, "index").text
    return Scalar(f"(if {k} < 0 {{ {k} + {extent.text} }} else {{ {k} }})", I64)


def select(c: Context, view: View, subscripts: Sequence[Subscript]) -> View:
    axes, steps, unchecked = view.open_steps, list(view.steps), view.unchecked
    if len(subscripts) > len(axes):
        raise Refusal(f"there are {len(subscripts)} subscripts for {len(axes)} dimensions")
    is_element = len(subscripts) == len(axes) and view.dtype.names is None
    is_element = is_element and all(isinstance(index, Scalar) for index in subscripts)
    for (position, axis), index in zip(axes, subscripts):
        if not isinstance(index, Scalar):
            steps[position] = _slice(c, axis, index)
            continue
        index = _wrap(c, index, axis.extent)
        if axis.start is not None:
            index = c.pin(index, "index")
            c.require_in_bounds(view, index, axis.extent)
            index = binary(c, "+", axis.start, index)
        elif not is_element:
            index = c.pin(index, "index")
            unchecked += ((index, axis.extent),)
        steps[position] = index
    return replace(view, steps=tuple(steps), unchecked=unchecked)


def _slice(c: Context, axis: Axis, bounds: Bounds) -> Axis:
    if bounds == [None, None]:
        return axis
    zero = integer(0)

    def clip(bound: Scalar) -> Scalar:
        below = extremum(c, "min", _wrap(c, bound, axis.extent), axis.extent)
        return c.pin(extremum(c, "max", below, zero), "edge")

    start, stop = (clip(bound) if bound else end for bound, end in zip(bounds, (zero, axis.extent)))
    extent = c.pin(extremum(c, "max", binary(c, "-", stop, start), zero), "extent")
    return Axis(extent, c.pin(binary(c, "+", axis.start, start)) if axis.start else start)


def _place(c: Context, view: View) -> str:
    steps = (f"[{step.text}]" if isinstance(step, Scalar) else f".{step}" for step in view.steps)
    return c.mark(view.memory.name + "".join(steps))


def load(c: Context, view: View) -> Value:
    """The number that `view` leads to, if it leads that far."""
    if view.shape or view.dtype.names is not None:
        return view
    return Scalar(_place(c, view), view.dtype, least=0 if view.dtype.kind in "ub" else None)


def store(c: Context, view: View, value: Value, target: Any = None) -> None:
    """Assigns to an element, or to an array a number or another array of its shape."""
    if view.memory.is_constant:
        raise Refusal("a global array is a constant: pass it as an argument to write to it")
    view.memory.is_written = True
    c.store_count += 1
    c.has_written_parameter |= view.memory.is_parameter
    if view.shape and isinstance(value, View) and value.shape:
        _store_array(c, view, value)
    elif view.shape:
        number = c.pin(scalar(value))
        c.keep(view)
        for_each(c, view.shape, lambda at: store(c, select(c, view, at), number))
    elif view.dtype.names is None:
        with c.at(target) if target else nullcontext():
            place = _place(c, view)
        c.emit(f"{place} = {convert(c, scalar(value), view.dtype).text};")
    elif isinstance(value, View) and not value.shape and value.dtype == view.dtype:
        for to, source in zip(records.copied_fields(view), records.copied_fields(value)):
            copy(c, to, source)
    else:
        raise Refusal("only a record of the same type can be assigned to a record")


def _store_array(c: Context, view: View, source: View) -> None:
    if len(view.shape) != len(source.shape):
        raise Refusal("only an array with as many dimensions can be assigned to an array")
    c.keep((source, view))
    same = " && ".join(f"{a.text} == {b.text}" for a, b in zip(view.shape, source.shape))
    c.require(same, ValueError, "cannot assign an array to one of another shape")
    # All is read before anything is written, which shows if the two overlap.
    if view.memory is source.memory or view.memory.is_parameter and source.memory.is_parameter:
        buffer = allocate(c, None, source.shape, source.dtype, zeroed=False)
        copy(c, buffer, source)
        source = buffer
    copy(c, view, source)


def copy(c: Context, to: View, source: View) -> None:
    """Copies between checked views of one shape that do not overlap."""
    if not to.shape:
        return store(c, to, load(c, source))

    def copy_one(at: list[Scalar]) -> None:
        store(c, select(c, to, at), load(c, select(c, source, at)))

    for_each(c, to.shape, copy_one)


def for_each(c: Context, shape: Sequence[Scalar], visit: Callable[[list[Scalar]], None]) -> None:
    counters = [Scalar(c.fresh("k"), I64, stable=True, least=0, modest=True) for _ in shape]
    for counter, extent in zip(counters, shape):
        c.limits[counter.text] = extent.text
        c.emit(f"for {counter.text} in 0..{extent.text} {{")
    visit(counters)
    c.emit("}" * len(shape))


def allocate(c: Context, site: object, shape: Sequence[Scalar], dtype: Dtype, zeroed: bool) -> View:
    """A local array, or an `out` parameter if it is returned, as only NumPy can own such a one."""
    memory = Memory(c.fresh("array"), site=(c.frame.calls, site))
    extents = [c.pin(extent, "extent") for extent in shape]
    element = records.element_name(c, dtype)
    if memory.site not in c.lessons.returned:
        c.emit(f"let mut {memory.name}: {element}[{', '.join(n.text for n in extents)}];")
    else:
        if c.loop_depth:
            raise Refusal("an array that is returned must be made outside all loops")
        # The function's own checks come before the errors of a shape that they would reject.
        has_checks = any(error is not UnboundLocalError for error, _ in c.raises.values())
        always = not c.branch_depth and not c.has_returned and not has_checks
        formulas = [always and n.formula or _late_size(c, n) for n in extents]
        extents = [
            replace(extent, text=formula) if formula in c.late_sizes else extent
            for extent, formula in zip(extents, formulas)
        ]
        declaration = f"{memory.name}: out restrict {element}[{', '.join(formulas)}]"
        c.outputs.append((memory, c.mark(declaration), zeroed))
    natural = (replace(extent, least=max(extent.least or 0, 0), modest=True) for extent in extents)
    return View(memory, dtype, tuple(map(Axis, natural)))


def _late_size(c: Context, extent: Scalar) -> str:
    """A size that a first run finds out by failing here, which is harmless until it has written."""
    if c.has_written_parameter:
        raise Refusal("the shape of this result is computed, so make it before writing an argument")
    size = c.fresh("size")
    c.late_sizes.append(size)
    c.emit(f"require({size} == {extent.text}, shape_mismatch, {size}, {size}, {extent.text});")
    return size


def from_tuple(c: Context, parts: Sequence[Value], index: Scalar) -> Value:
    """An element of a tuple of numbers, by an index that is not a constant."""
    numbers = [scalar(part) for part in parts]
    if len({number.dtype for number in numbers}) != 1:
        raise Refusal("only a constant can index a tuple of mixed types")
    dtype = numbers[0].dtype
    if all(number.constant is not None for number in numbers):
        view = table(c, "tuple", np.array([number.constant for number in numbers], dtype))
    else:
        view = allocate(c, None, [integer(len(numbers))], dtype, True)
        for k, number in enumerate(numbers):
            store(c, select(c, view, [literal(k, I64)]), number)
    return load(c, select(c, view, [index]))
