"""Tuples and ranges, and what all sequences have in common."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from . import (
    arrays,
    broadcasting,
    constants,
    extents,
    kinds,
    lists,
    merges,
    numbers,
    operators,
    views,
)
from .context import Context
from .conversions import convert
from .values import (
    F64,
    I64,
    NONE,
    WEAK_INT,
    Complex,
    Dtype,
    FixedList,
    Items,
    List,
    Range,
    Refusal,
    Scalar,
    Set,
    Static,
    Value,
    View,
    describe,
    is_fixed,
    number,
    scalar,
)
from .views import Index, Slice


def length(c: Context, value: Value) -> Scalar:
    if isinstance(value, Range):
        if value.step.constant == 1 and value.start.constant == 0 and value.stop.dtype == I64:
            return extents.extent(c, extents.at_least_zero(c, value.stop))
        return extents.extent(c, scalar(c.routine("range_length", *value)))
    if isinstance(value, tuple) or isinstance(value, Static) and isinstance(value.value, str):
        return c.integer(len(value if isinstance(value, tuple) else value.value))
    if isinstance(value, List | Set):
        return lists.length(c, value if isinstance(value, List) else value.entries)
    if isinstance(value, Items) and value.array:
        return extents.product(c, value.shape)
    if isinstance(value, View) and value.axes:
        return c.keep(value).shape[0]
    raise Refusal(f"{describe(value)} has no length")


def items(c: Context, value: Value) -> Items:
    if isinstance(value, Items):
        return value
    if isinstance(value, List):
        return lists.items(c, value)
    if isinstance(value, Set):
        entries = lists.items(c, value.entries)
        return replace(entries, item=lambda at: parts(c, entries.item(at))[0])
    if not isinstance(value, tuple) and not (isinstance(value, View) and value.axes):
        raise Refusal(f"a loop cannot run over {describe(value)}")
    whole = c.keep(value)

    def item(at: list[Scalar]) -> Value:
        if isinstance(whole, Range):
            distance = numbers.cast(c, extents.times(c, at[0], whole.step), whole.start.dtype)
            return replace(numbers.apply(c, "+", whole.start, distance), promotion=WEAK_INT)
        if isinstance(whole, tuple):
            return _pick(c, whole, at[0])
        part = views.element(c, whole, at)
        return part if part.axes else arrays.load(c, part)

    return Items((length(c, whole),), item)


def in_one_loop(c: Context, source: Items) -> Items:
    if len(source.shape) == 1:
        return source
    size = extents.product(c, source.shape)
    return Items((size,), lambda at: source.item(extents.unravel(c, at[0], source.shape)))


def flat(c: Context, array: View) -> Items:
    return Items(array.shape, lambda at: arrays.item(c, array, at), array=array)


def parts(c: Context, value: Value) -> tuple[Value, ...]:
    """Those of a sequence whose length is known when compiling."""
    value = merges.definite(c, value)
    if is_fixed(value):
        return tuple(value)
    source = in_one_loop(c, items(c, value))
    count = None if source.length else c.specialize(source.shape[0])
    if count is None:
        raise Refusal(f"the length of {describe(value)} must be known here: use a tuple")
    return tuple(c.keep(source.item([c.integer(k)])) for k in range(count))


def unpack(c: Context, value: Value, count: int, star: int | None) -> tuple[Value, ...]:
    """For `count` targets, of which one may have a star."""
    value = c.keep(merges.definite(c, value))
    if star is not None:
        found = parts(c, value)
        end = len(found) - (count - star - 1)
        found = (*found[:star], FixedList(found[star:end]), *found[end:]) if end >= star else found
    elif is_fixed(value):
        found = value
    else:
        source = in_one_loop(c, items(c, value))
        size = source.length() if source.length else source.shape[0]
        c.require(
            numbers.test(c, "==", size, count),
            ValueError,
            f"expected {count} values to unpack, but there are {{}}",
            size,
        )
        found = tuple(c.keep(source.item([c.integer(k)])) for k in range(count))
    if len(found) != count:
        raise Refusal(f"expected {count} values, but this is {describe(value)}")
    return found


def subscript(c: Context, whole: tuple[Value, ...], indices: Sequence[Index]) -> Value:
    if len(indices) != 1:
        raise Refusal(f"{describe(whole)} takes one subscript")
    if isinstance(index := indices[0], Slice):
        start, stop, step = (
            constants.known(c, it or NONE) for it in (index.start, index.stop, index.step)
        )
        if step == 0:
            raise Refusal("the step of a slice cannot be 0")
        return (FixedList if isinstance(whole, FixedList) else tuple)(
            parts(c, whole)[start:stop:step]
        )
    at, size = extents.as_index(c, index), length(c, whole)
    if at.constant is not None and not isinstance(whole, Range):
        if not -len(whole) <= at.constant < len(whole):
            c.fail(IndexError, f"{describe(whole)} has no element {at.constant}")
        return whole[int(at.constant)]
    at = c.pin(views.wrap(c, at, size))
    c.require_in_bounds("tuple", at, size)
    return items(c, whole).item([at])


def _pick(c: Context, whole: tuple[Value, ...], index: Scalar) -> Value:
    """By a valid index that need not be a constant."""
    if not whole:
        c.fail(IndexError, "the tuple is empty")
    if all(isinstance(it, Scalar) and it.constant is not None and it.enum is None for it in whole):
        kind = kinds.join(c, (kinds.kind_of(c, it, None) for it in whole))
        if isinstance(kind, kinds.NumberKind):
            values = np.array([scalar(it).constant for it in whole]).astype(kind.dtype)
            return kind.rebuild(
                c, [scalar(arrays.item(c, arrays.table(c, "tuple", values), [index]))]
            )

    def among(first: int, end: int) -> Value:
        middle = (first + end) // 2
        if end - first == 1:
            return whole[first]
        return merges.choose(
            c,
            numbers.test(c, "<", index, middle),
            lambda: among(first, middle),
            lambda: among(middle, end),
        )

    return among(0, len(whole))


def contains(c: Context, whole: Value, value: Value) -> Value:
    if isinstance(whole, Static) and isinstance(whole.value, str):
        return c.truth(constants.known(c, value) in whole.value)
    value = c.keep(value)
    if isinstance(whole, Set):
        return c.routine("set_contains", whole, value)
    if isinstance(whole, Range):
        return c.routine("range_contains", *whole, value)
    if isinstance(whole, tuple):
        matches = (operators.truth(c, operators.compare(c, "==", value, it)) for it in whole)
        return reduce(lambda a, b: numbers.apply(c, "|", a, b), matches, c.truth(False))
    return c.routine(
        "contains", flat(c, c.keep(whole)) if isinstance(whole, View) else whole, value
    )


def compare(c: Context, symbol: str, a: tuple[Value, ...], b: tuple[Value, ...]) -> Scalar:
    """In lexicographic order."""
    a, b = c.keep((parts(c, a), parts(c, b)))
    result = numbers.test(c, symbol, c.integer(len(a)), len(b))
    for pair in reversed(list(zip(a, b))):
        is_equal = operators.truth(c, operators.compare(c, "==", *pair))
        decided = (
            c.truth(symbol == "!=")
            if symbol in ("==", "!=")
            else operators.compare(c, symbol, *pair)
        )
        result = numbers.select(c, is_equal, result, operators.truth(c, decided))
    return result


def as_array(c: Context, value: Value, dtype: Dtype | None = None) -> View:
    """`np.asarray`"""
    if isinstance(value, List):
        value = lists.as_array(c, value)
    if isinstance(value, Range):
        value = c.routine("arange", *value)
    if isinstance(value, Items) and value.array:
        value = c.routine("flatten", value.array)
    if isinstance(value, View):
        if dtype is None or dtype == value.dtype:
            return value
        wanted = dtype
        value = broadcasting.elementwise(c, lambda it: convert(c, number(it), wanted), [value])
        if isinstance(value, View):
            return value
    if not isinstance(value, tuple):
        held = c.keep(convert(c, number(value), dtype or number(value).dtype))
        return arrays.tabulate(c, [], lambda _: held)
    return _from_nested(c, value, dtype)


def _from_nested(c: Context, value: tuple[Value, ...], dtype: Dtype | None) -> View:
    leaves, outer = list[Value](value), [len(value)]
    while leaves and all(map(is_fixed, leaves)):
        rows = [parts(c, it) for it in leaves]
        if len(set(map(len, rows))) > 1:
            raise Refusal("the rows of an array must have one length")
        leaves, outer = [each for row in rows for each in row], [*outer, len(rows[0])]
    held = [
        c.keep(it if isinstance(it, Scalar | Complex) else as_array(c, merges.definite(c, it)))
        for it in leaves
    ]
    dtype = dtype or (reduce(np.promote_types, (it.dtype for it in held)) if held else F64)
    shapes = [it.shape if isinstance(it, View) else () for it in held] or [()]
    for shape in shapes:
        is_same = compare(c, "==", shape, shapes[0])
        c.require(is_same, ValueError, "the rows of an array must have one shape")
    array = arrays.allocate(c, [*map(c.integer, outer), *shapes[0]], dtype)
    for at, each in zip(np.ndindex(*outer), held):
        broadcasting.assign(c, views.element(c, array, list(map(c.integer, at))), each)
    return array
