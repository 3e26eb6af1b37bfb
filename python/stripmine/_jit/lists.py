"""Lists of numbers, and of tuples of numbers.

A list is the address of its header, which the host allocates: the address of the items, their
number, and how many there is room for. So all the names of one list see its changes.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import arrays, extents, kinds, merges, numbers, records, views
from .context import Context
from .values import (
    F64,
    I64,
    Complex,
    Dtype,
    FixedList,
    Items,
    ItemType,
    List,
    Memory,
    Refusal,
    Scalar,
    Value,
    View,
    describe,
    scalar,
)
from .views import Index, Slice

_ADDRESS, _LENGTH, _CAPACITY = range(3)
_LEAST_CAPACITY = 8


@dataclass
class Item:
    """A place in a list."""

    owner: List
    indices: Sequence[Index]


def _is_item(value: Value) -> bool:
    if isinstance(value, tuple) and not isinstance(value, FixedList):
        return all(isinstance(it, Scalar) for it in value)
    return isinstance(value, Scalar | Complex)


def new(c: Context, node: ast.AST) -> List:
    header = c.call_host("allocate", c.integer(3 * I64.itemsize), c.integer(1))
    c.require(numbers.test(c, "!=", header, 0), MemoryError, "cannot allocate a list")
    site = c.frame.calls, node
    return List(header, c.shared.setdefault(site, ItemType(site, c.item_kinds.get(site))))


def display(c: Context, node: ast.List, values: Sequence[Value]) -> Value:
    if not all(map(_is_item, values)):
        return FixedList(values)
    made, held = new(c, node), c.keep(tuple(values))
    for value in held:
        admit(c, made, value)
    if held:
        resize(c, made, c.integer(len(held)))
    for position, value in enumerate(held):
        write(c, Item(made, [c.integer(position)]), value)
    return made


# The type of the items.


def admit(c: Context, whole: List, value: Value) -> None:
    """Widens the type of the items to take `value`."""
    if not _is_item(value):
        raise Refusal(
            f"a list that changes holds numbers or tuples of numbers, but this is {describe(value)}"
        )
    kinds.widen_items(c, whole.items, kinds.kind_of(c, value, None))


def dtype_of(items: ItemType) -> Dtype:
    """In memory. What nothing was ever appended to counts as a list of floats."""
    items.was_used = True
    if isinstance(items.kind, kinds.TupleKind):
        return np.dtype([(f"f{k}", leaf.dtype) for k, leaf in enumerate(items.kind.leaves())])
    return getattr(items.kind, "dtype", F64)


# The header and the items.


def _header(c: Context, whole: List) -> list[View]:
    header = arrays.at_address(c, whole.header, Memory(0, "list", I64, (c.integer(3),)))
    return [views.element(c, header, [c.integer(k)]) for k in range(3)]


def length(c: Context, whole: List) -> Scalar:
    return extents.extent(c, scalar(arrays.load(c, _header(c, whole)[_LENGTH])))


def memory(c: Context, whole: List) -> View:
    """The items where they are now. They move when the list grows."""
    address, count = (scalar(arrays.load(c, it)) for it in _header(c, whole)[:_CAPACITY])
    return arrays.at_address(
        c, address, Memory(0, "list", dtype_of(whole.items), (count,), owner=whole.header)
    )


def check_mutable(whole: List) -> None:
    if whole.items.is_argument:
        raise Refusal("a list that is passed in cannot be changed: change a copy, and return that")


def resize(c: Context, whole: List, count: Scalar) -> None:
    """Any new items are yet to be written."""
    check_mutable(whole)
    header, count, size = _header(c, whole), c.pin(count), dtype_of(whole.items).itemsize
    capacity = scalar(arrays.load(c, header[_CAPACITY]))
    with c.only_if(numbers.test(c, ">", count, capacity)):
        c.require(
            numbers.test(c, "<", count, 2**48 // max(size, 1)),
            MemoryError,
            "a list cannot hold {} items",
            count,
        )
        doubled = extents.plus(c, extents.times(c, capacity, c.integer(2)), _LEAST_CAPACITY)
        capacity = c.pin(numbers.apply(c, "max", count, doubled))
        address = c.call_host(
            "resize_items", whole.header, extents.times(c, capacity, c.integer(size))
        )
        c.require(
            numbers.test(c, "!=", address, 0),
            MemoryError,
            "cannot allocate a list of {} items",
            capacity,
        )
        arrays.store(c, header[_ADDRESS], address)
        arrays.store(c, header[_CAPACITY], capacity)
    arrays.store(c, header[_LENGTH], count)


def set_length(c: Context, whole: List, count: Scalar) -> None:
    """To one for which it has room."""
    arrays.store(c, _header(c, whole)[_LENGTH], count)


def _element(c: Context, place: Item) -> View:
    if len(place.indices) != 1 or isinstance(place.indices[0], Slice):
        raise Refusal("a list takes one subscript, and only single items can be assigned")
    return views.subscript(c, memory(c, place.owner), [extents.as_index(c, place.indices[0])])


def _fields(c: Context, element: View) -> list[View]:
    if element.dtype.kind == "c":
        return [records.part(element, 0), records.part(element, 1)]
    return [element] if element.dtype.names is None else records.copied_fields(c, element)


def read(c: Context, place: Item) -> Value:
    if len(place.indices) == 1 and isinstance(bounds := place.indices[0], Slice):
        positions = c.routine("arange", length(c, place.owner))
        assert isinstance(positions, View)
        return c.routine("list_take", place.owner, views.subscript(c, positions, [bounds]))
    element, kind = _element(c, place), place.owner.items.kind
    if kind is None:
        c.fail(IndexError, "the list is empty")
    return c.keep(kind.rebuild(c, [scalar(arrays.load(c, it)) for it in _fields(c, element)]))


def write(c: Context, place: Item, value: Value) -> None:
    value = c.keep(merges.definite(c, value))
    check_mutable(place.owner)
    admit(c, place.owner, value)
    store(c, place.owner, c.keep(_element(c, place)), value)


def store(c: Context, whole: List, element: View, value: Value) -> None:
    kind = whole.items.kind
    assert kind
    for field, part in zip(_fields(c, element), kind.parts(c, value)):
        arrays.store(c, field, part)


def items(c: Context, whole: List) -> Items:
    return Items((length(c, whole),), lambda at: read(c, Item(whole, at)), lambda: length(c, whole))


def as_array(c: Context, whole: List) -> View:
    """A copy of the items."""
    source = memory(c, whole)
    if source.dtype.names is None:
        return arrays.copy(c, source)
    columns = c.routine("column_stack", tuple(_fields(c, source)))
    assert isinstance(columns, View)
    return columns


def from_argument(c: Context, array: View) -> List:
    if len(array.axes) != 1:
        raise Refusal("a list that is passed must hold numbers: pass an array, or a tuple")
    made = c.routine("list_of", array)
    assert isinstance(made, List)
    return replace(made, items=replace(made.items, is_argument=True, aliases=[]))
