"""What the library's routines cannot say in the subset, and NumPy's functions that only make views."""

from dataclasses import replace
from typing import Any

import numpy as np

from . import (
    addresses,
    appends,
    arrays,
    broadcasting,
    calls,
    constants,
    conversions,
    dtypes,
    extents,
    lists,
    numbers,
    views,
)
from .context import Context
from .registry import intrinsic
from .sequences import as_array
from .values import (
    F64,
    I64,
    NONE,
    Axis,
    Complex,
    List,
    Memory,
    Promotion,
    Refusal,
    Scalar,
    Set,
    Static,
    Value,
    View,
    describe,
    is_none,
    number,
    promotion_of,
    scalar,
    type_name,
)

_ACROSS_ROWS = "it is reduced across rows, which is quickest for all its elements at once"


def _call(c: Context, function: Value, *args: Value) -> Value:
    if not isinstance(function, Static):
        raise Refusal(f"expected a function, but this is {describe(function)}")
    return calls.apply(c, function.value, args, {}, c.node)


@intrinsic()
def refuse(c: Context, reason: Value) -> None:
    raise Refusal(constants.known(c, reason))


@intrinsic()
def known(c: Context, value: Value) -> Value:
    """As a constant, for which the function is then compiled."""
    return constants.constant(c, "constant", constants.known(c, value))


@intrinsic()
def surely(c: Context, condition: Value) -> Value:
    """Whether the arguments decide that it holds. The function is then compiled for the answer."""
    return c.truth(bool(c.specialize(scalar(condition))))


@intrinsic()
def is_constant(c: Context, value: Value) -> Value:
    return c.truth(isinstance(value, Scalar) and value.constant is not None)


@intrinsic()
def is_fastmath(c: Context) -> Value:
    """Whether the user's code that calls the routine has that option."""
    caller = next(frame for frame in reversed(c.frames) if not frame.options.is_library)
    return c.truth(caller.options.fastmath and c.frames[0].options.fastmath)


# Numbers.


@intrinsic()
def convert(c: Context, value: Value, dtype: Value) -> Value:
    converted = conversions.convert(c, number(value), dtypes.required(dtype))
    return (
        Scalar(converted.expr, converted.dtype, converted.least, converted.modest)
        if isinstance(converted, Scalar)
        else replace(converted, promotion=None)
    )


@intrinsic()
def reinterpret(c: Context, value: Value, dtype: Value) -> Value:
    """The bits of a float as an unsigned integer of its size, or the reverse."""
    wanted = dtypes.required(dtype)
    return c.scalar(c.b.bitcast(scalar(value).expr, type_name(wanted)), wanted)


@intrinsic()
def primitive(c: Context, name: Value, *operands: Value) -> Value:
    """An operation of the loop IR, on operands of one type."""
    operation, args = constants.known(c, name), [scalar(it) for it in operands]
    if operation == "fma":
        return c.scalar(c.b.fma(*(it.expr for it in args)), args[0].dtype)
    return (
        numbers.apply(c, operation, *args) if args[1:] else numbers.apply_to(c, operation, args[0])
    )


@intrinsic("np.result_type", "np.promote_types")
def result_type(c: Context, first: Value, *others: Value) -> Value:
    def promotion(value: Value) -> Promotion:
        if isinstance(value, Static):
            return Promotion(dtypes.required(value))
        return promotion_of(value if isinstance(value, Scalar | Complex) else as_array(c, value))

    joined = promotion(first)
    for other in others:
        joined = joined.join(promotion(other))
    return Static(joined.dtype)


# New arrays.


def _new(c: Context, shape: Value, dtype: Value, order: Value, zeroed: bool) -> Value:
    sizes, letter = extents.as_shape(c, shape), constants.known(c, order)
    if letter not in (None, "C", "F"):
        raise Refusal(f"`order` is 'C' or 'F', not {letter!r}")
    chosen = dtypes.optional(dtype)
    view = arrays.allocate(
        c, sizes[:: -1 if letter == "F" else 1], F64 if chosen is None else chosen, zeroed
    )
    c.sites[view.memory.id].is_explicit = not c.frame.options.is_library
    return replace(view, axes=view.axes[::-1]) if letter == "F" else view


@intrinsic("np.empty")
def _empty(c: Context, shape: Value, dtype: Value = NONE, order: Value = NONE) -> Value:
    return _new(c, shape, dtype, order, zeroed=False)


@intrinsic("np.zeros")
def _zeros(c: Context, shape: Value, dtype: Value = NONE, order: Value = NONE) -> Value:
    return _new(c, shape, dtype, order, zeroed=True)


@intrinsic()
def tabulate(c: Context, shape: Value, element: Value, stays_because: Value = NONE) -> Value:
    """The array of `element(*subscripts)`. Unless it stays, fusion decides where that runs."""
    reason = constants.known(c, stays_because)
    return arrays.tabulate(
        c, extents.as_shape(c, shape), lambda at: _call(c, element, *at), None, reason
    )


@intrinsic()
def elementwise(c: Context, function: Value, *operands: Value) -> Value:
    held = [it if isinstance(it, Scalar | Complex) else as_array(c, it) for it in operands]
    return broadcasting.elementwise(c, lambda *each: _call(c, function, *each), held)


@intrinsic()
def reduce_axes(
    c: Context, array: Value, axis: Value, keepdims: Value, function: Value, in_order: Value = NONE
) -> Value:
    """The array of `function(part)`, where each part has the axes that `axis` names.

    They come in the order of memory, unless they must stay `in_order`.
    """
    view = c.keep(as_array(c, array))
    chosen, order = _axes(c, axis, len(view.axes)), views.memory_order(view)
    inner = sorted(chosen) if constants.known(c, in_order) else [k for k in order if k in chosen]
    outer = [k for k in range(len(view.axes)) if k not in chosen]
    moved, keeps = views.transpose(view, outer + inner), constants.known(c, keepdims)
    if not outer and not keeps:
        return _call(c, function, moved)
    is_across = (
        bool(inner) and next((k for k in reversed(order) if view.axes[k].moves), None) in outer
    )
    result = arrays.tabulate(
        c,
        moved.shape[: len(outer)],
        lambda at: _call(c, function, views.element(c, moved, at)),
        [outer.index(k) for k in order if k in outer],
        _ACROSS_ROWS if is_across else None,
    )
    if not keeps:
        return result
    kept = iter(result.axes)
    axes = (Axis(c.integer(1)) if k in chosen else next(kept) for k in range(len(view.axes)))
    return replace(result, axes=tuple(axes))


# Views.


def _axes(c: Context, axis: Value, rank: int) -> list[int]:
    given = constants.known(c, axis)
    listed = range(rank) if given is None else given if isinstance(given, tuple) else [given]
    for each in listed:
        if not isinstance(each, int) or not -rank <= each < rank:
            c.fail(
                getattr(np, "exceptions", np).AxisError,
                f"axis {each} is out of bounds for an array of dimension {rank}",
            )
    axes = [each % rank for each in listed]
    if len(set(axes)) < len(axes):
        c.fail(ValueError, "an axis is repeated")
    return axes


@intrinsic()
def normalized_axis(c: Context, axis: Value, rank: Value) -> Value:
    return c.integer(_axes(c, axis, constants.known(c, rank))[0])


@intrinsic("np.asarray", "np.asanyarray")
def _asarray(c: Context, a: Value, dtype: Value = NONE) -> Value:
    return as_array(c, a, dtypes.optional(dtype))


@intrinsic()
def is_dense(c: Context, array: Value) -> Value:
    return c.truth(addresses.is_dense(c, as_array(c, array)))


@intrinsic()
def as_dense(c: Context, array: Value) -> Value:
    """The same elements, of which the caller knows that they are dense and row-major."""
    view = c.keep(as_array(c, array))
    return addresses.reinterpret(c, view, view.shape, view.dtype, None)


@intrinsic()
def is_temporary(c: Context, array: Value) -> Value:
    """Whether it may yet be fused into the loop that reads it."""
    return c.truth(as_array(c, array).memory.is_temporary)


@intrinsic()
def is_same_view(c: Context, a: Value, b: Value) -> Value:
    """Whether that is certain."""
    return c.truth(a == b)


@intrinsic()
def fresh_copy(c: Context, array: Value) -> Value:
    """In C order."""
    return arrays.copy(c, as_array(c, array))


@intrinsic("np.reshape", ".reshape")
def _reshape(c: Context, a: Value, shape: Value, *more: Value) -> Value:
    wanted = shape if isinstance(shape, tuple) else (shape, *more)
    return addresses.reshape(c, as_array(c, a), [extents.as_index(c, it) for it in wanted])


@intrinsic("np.transpose", "np.permute_dims", ".transpose")
def _transpose(c: Context, a: Value, axes: Value = NONE, *more: Value) -> Value:
    view = as_array(c, a)
    order = _axes(c, (axes, *more) if more else axes, len(view.axes))
    if len(order) != len(view.axes):
        c.fail(ValueError, "the axes do not match the array")
    return views.transpose(view, order[::-1] if is_none(axes) else order)


@intrinsic("np.moveaxis")
def _moveaxis(c: Context, a: Value, source: Value, destination: Value) -> Value:
    view = as_array(c, a)
    sources, targets = (_axes(c, it, len(view.axes)) for it in (source, destination))
    order = [k for k in range(len(view.axes)) if k not in sources]
    for target, moved in sorted(zip(targets, sources)):
        order.insert(target, moved)
    return views.transpose(view, order)


@intrinsic("np.swapaxes", ".swapaxes")
def _swapaxes(c: Context, a: Value, axis1: Value, axis2: Value) -> Value:
    view = as_array(c, a)
    (first,), (second,) = (_axes(c, it, len(view.axes)) for it in (axis1, axis2))
    return views.transpose(
        view, [{first: second, second: first}.get(k, k) for k in range(len(view.axes))]
    )


@intrinsic("np.expand_dims")
def _expand_dims(c: Context, a: Value, axis: Value) -> Value:
    view = as_array(c, a)
    rank = len(view.axes) + (len(axis) if isinstance(axis, tuple) else 1)
    added, old = _axes(c, axis, rank), iter(view.axes)
    return replace(
        view, axes=tuple(Axis(c.integer(1)) if k in added else next(old) for k in range(rank))
    )


@intrinsic("np.squeeze", ".squeeze")
def _squeeze(c: Context, a: Value, axis: Value = NONE) -> Value:
    view = c.keep(as_array(c, a))
    tests = {k: numbers.test(c, "==", view.shape[k], 1) for k in _axes(c, axis, len(view.axes))}
    if is_none(axis):
        if None in (answers := [c.specialize(it) for it in tests.values()]):
            raise Refusal("which extents are 1 is not known here: give `squeeze` an `axis`")
        tests = {k: tests[k] for k, is_one in zip(tests, answers) if is_one}
    c.require(
        numbers.all_of(c, *tests.values()),
        ValueError,
        "only an axis of one element can be squeezed out",
    )
    return replace(view, axes=tuple(it for k, it in enumerate(view.axes) if k not in tests))


@intrinsic("np.flip")
def _flip(c: Context, m: Value, axis: Value = NONE) -> Value:
    view = as_array(c, m)
    flipped = _axes(c, axis, len(view.axes))
    return views.subscript(
        c,
        view,
        [views.Slice(step=c.integer(-1 if k in flipped else 1)) for k in range(len(view.axes))],
    )


@intrinsic("np.broadcast_to")
def _broadcast_to(c: Context, array: Value, shape: Value) -> Value:
    view, sizes = as_array(c, array), extents.as_shape(c, shape)
    if len(sizes) < len(view.axes):
        c.fail(ValueError, "an array cannot be broadcast to fewer dimensions")
    return replace(broadcasting.stretch(c, view, sizes), read_only="a broadcast array is read-only")


@intrinsic("np.broadcast_shapes")
def _broadcast_shapes(c: Context, *shapes: Value) -> Value:
    given = [extents.as_shape(c, it) for it in shapes]
    common, nothing = broadcasting.common_shape(c, given), arrays.table(c, "nothing", np.zeros(()))
    for shape in given:
        broadcasting.stretch(c, replace(nothing, axes=tuple(map(Axis, shape))), common)
    return tuple(common)


@intrinsic()
def part(c: Context, array: Value, axis: Value, start: Value, count: Value) -> Value:
    """A slice that is known to lie in the array, and so has exactly `count` elements."""
    view, k = as_array(c, array), constants.known(c, axis)
    moved = views.element(c, replace(view, axes=view.axes[k : k + 1]), [c.pin(scalar(start))])
    shortened = Axis(extents.extent(c, scalar(count)), view.axes[k].moves)
    return replace(moved, axes=(*view.axes[:k], shortened, *view.axes[k + 1 :]))


@intrinsic()
def diagonal_of(c: Context, array: Value, length: Value) -> Value:
    """That of the last two axes, which have at least `length` elements."""
    view = as_array(c, array)
    *outer, rows, columns = view.axes
    return replace(
        view, axes=(*outer, Axis(extents.extent(c, scalar(length)), rows.moves + columns.moves))
    )


@intrinsic()
def windows(c: Context, array: Value, width: Value) -> Value:
    """The runs of a valid `width` along the last axis, in a further one."""
    view = as_array(c, array)
    *outer, last = view.axes
    size = extents.extent(c, extents.as_index(c, width))
    count = extents.extent(c, extents.plus(c, extents.minus(c, last.extent, size), 1))
    axes = (*outer, Axis(count, last.moves), Axis(size, last.moves))
    return replace(view, axes=axes, read_only="a sliding window is read-only")


@intrinsic(".view")
def _view(c: Context, a: Value, dtype: Value = NONE) -> Value:
    wanted = dtypes.optional(dtype)
    if (
        isinstance(a, Scalar)
        and wanted is not None
        and wanted.itemsize == a.dtype.itemsize
        and wanted.kind != "c"
    ):
        bits = np.dtype(f"u{wanted.itemsize}")
        held = (
            reinterpret.translate(c, a, Static(bits))
            if a.dtype.kind == "f"
            else conversions.convert(c, a, bits)
        )
        result: Value = (
            reinterpret.translate(c, held, Static(wanted))
            if wanted.kind == "f"
            else conversions.convert(c, held, wanted)
        )
        return result
    view = as_array(c, a)
    if wanted is None or wanted == view.dtype:
        return view
    shape, steps = list(view.shape), list(addresses.strides(c, view))
    if view.dtype.hasobject or wanted.hasobject:
        raise Refusal("memory that holds Python objects cannot be viewed as another dtype")
    if wanted.itemsize != view.dtype.itemsize:
        if not shape or not addresses.has_contiguous_rows(c, view):
            raise Refusal("to change the item size, the last axis must be contiguous")
        size, steps[-1] = extents.times(c, shape[-1], steps[-1]), c.integer(wanted.itemsize)
        is_whole = numbers.test(c, "==", numbers.apply(c, "%", size, steps[-1]), 0)
        c.require(is_whole, ValueError, "the new item size must divide the size of the last axis")
        shape[-1] = numbers.apply(c, "//", size, steps[-1])
    return addresses.reinterpret(
        c, view, shape, wanted, None if addresses.is_dense(c, view) else steps
    )


# Lists, sets, and the state of `np.random`.


def _list(value: Any) -> List:
    assert isinstance(value, List)
    return value


@intrinsic("list.append")
def list_append(c: Context, whole: Value, value: Value) -> None:
    if tail := c.tails.get(_list(whole).header.expr):
        return appends.append(c, tail, value)
    lists.admit(c, _list(whole), value := c.keep(value))
    count = lists.length(c, _list(whole))
    lists.resize(c, _list(whole), extents.plus(c, count, 1))
    lists.write(c, lists.Item(_list(whole), [count]), value)


@intrinsic()
def resize(c: Context, whole: Value, count: Value) -> None:
    lists.resize(c, _list(whole), scalar(count))


@intrinsic()
def items_of(c: Context, whole: Value) -> Value:
    """The items of a list of numbers where they are, until it next grows."""
    lists.check_mutable(_list(whole))
    return lists.memory(c, _list(whole))


@intrinsic()
def holds_tuples(c: Context, whole: Value) -> Value:
    return c.truth(lists.dtype_of(_list(whole).items).names is not None)


@intrinsic()
def empty_set(c: Context) -> Value:
    return Set(lists.new(c, c.node))


@intrinsic()
def entries_of(c: Context, whole: Value) -> Value:
    assert isinstance(whole, Set)
    return whole.entries


@intrinsic()
def random_state(c: Context, words: Value) -> Value:
    """This thread's, as so many `uint32`s."""
    if "random" not in c.shared:
        with c.into(c.prologue):
            like = Memory(
                0, "random_state", np.dtype("u4"), (c.literal(constants.known(c, words), I64),)
            )
            c.shared["random"] = arrays.at_address(c, c.call_host("random_state"), like)
    state: View = c.shared["random"]
    return state
