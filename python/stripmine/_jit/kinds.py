"""The type of a value that depends on the path taken, and how it is held in variables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from . import addresses, arrays, numbers, views
from .context import Context
from .conversions import convert
from .values import (
    I64,
    Complex,
    Dtype,
    ItemType,
    List,
    Memory,
    Promotion,
    Refusal,
    Scalar,
    Set,
    Static,
    Union,
    Value,
    View,
    describe,
    make_tuple,
    number,
    part_type,
    promotion_of,
)

# How many variables and arrays there were before paths parted. Only those exist where they meet.
Scope = tuple[int, int]
Variables = Sequence[Scalar]


class Leaf(NamedTuple):
    dtype: Dtype
    # Whether it keeps memory alive.
    is_owner: bool = False


class Kind:
    def leaves(self) -> list[Leaf]:
        """One for each variable."""
        return []

    def parts(self, c: Context, value: Value) -> list[Scalar]:
        """What the variables hold for `value`."""
        return []

    def send(self, c: Context, variables: Variables, value: Value) -> None:
        for variable, part in zip(variables, self.parts(c, value)):
            if part.expr != variable.expr:
                c.emit(c.b.assign(variable.expr, part.expr))

    def rebuild(self, c: Context, variables: Variables) -> Value:
        """The value that the variables hold now."""
        raise NotImplementedError

    def join(self, c: Context, other: "Kind") -> "Kind | None":
        """One that holds the values of both, if they are alike."""
        return self if self == other else None

    def declare(self, c: Context, name: str) -> list[Scalar]:
        variables = []
        for dtype, is_owner in self.leaves():
            variables.append(variable := c.variable(name, dtype, mutable=True))
            c.emit(c.b.declare(variable.expr, c.literal(0, dtype).expr))
            if is_owner:
                c.b.mark_owner(variable.expr)
        return variables


@dataclass
class StaticKind(Kind):
    value: Static

    def rebuild(self, c: Context, variables: Variables) -> Value:
        return self.value


@dataclass
class NumberKind(Kind):
    dtype: Dtype
    promotion: Promotion
    is_natural: bool = False
    from_int: bool = False
    enum: type[Enum] | None = None

    def leaves(self) -> list[Leaf]:
        return [Leaf(part_type(self.dtype))] * (2 if self.dtype.kind == "c" else 1)

    def parts(self, c: Context, value: Value) -> list[Scalar]:
        value = convert(c, number(value), self.dtype)
        return [value.real, value.imag] if isinstance(value, Complex) else [value]

    def rebuild(self, c: Context, variables: Variables) -> Value:
        if self.dtype.kind == "c":
            return c.keep(Complex(variables[0], variables[1], self.promotion))
        least = 0 if self.is_natural else None
        return Scalar(
            variables[0].expr, self.dtype, least, False, self.from_int, self.promotion, self.enum
        )

    def join(self, c: Context, other: Kind) -> Kind | None:
        if not isinstance(other, NumberKind):
            return None
        if self.dtype.kind != other.dtype.kind and {self.dtype.kind, other.dtype.kind} & {"m", "M"}:
            return None
        dtype = np.promote_types(self.dtype, other.dtype)
        return NumberKind(
            dtype,
            self.promotion.join(other.promotion),
            self.is_natural and other.is_natural and dtype.kind != "f",
            self.from_int and other.from_int,
            self.enum if self.enum is other.enum else None,
        )


def _shares(kinds: Iterable[Kind], variables: Variables) -> list[tuple[Kind, tuple[Scalar, ...]]]:
    """Each kind with its own variables."""
    remaining = iter(variables)
    return [(kind, tuple(next(remaining) for _ in kind.leaves())) for kind in kinds]


@dataclass
class TupleKind(Kind):
    tuple_class: type[tuple[Any, ...]]
    kinds: tuple[Kind, ...]

    def leaves(self) -> list[Leaf]:
        return [leaf for kind in self.kinds for leaf in kind.leaves()]

    def parts(self, c: Context, value: Value) -> list[Scalar]:
        assert isinstance(value, tuple)
        return [part for kind, each in zip(self.kinds, value) for part in kind.parts(c, each)]

    def send(self, c: Context, variables: Variables, value: Value) -> None:
        assert isinstance(value, tuple)
        for (kind, own), each in zip(_shares(self.kinds, variables), value):
            kind.send(c, own, each)

    def rebuild(self, c: Context, variables: Variables) -> Value:
        parts = (c.keep(kind.rebuild(c, own)) for kind, own in _shares(self.kinds, variables))
        return make_tuple(self.tuple_class, parts)

    def join(self, c: Context, other: Kind) -> Kind | None:
        if not isinstance(other, TupleKind) or (self.tuple_class, len(self.kinds)) != (
            other.tuple_class,
            len(other.kinds),
        ):
            return None
        return TupleKind(
            self.tuple_class, tuple(join(c, pair) for pair in zip(self.kinds, other.kinds))
        )


Layout = Literal["C", "F", "rows", "any"]


@dataclass
class ArrayKind(Kind):
    """Its variables are the owner, the address, and the extents and strides that may differ."""

    dtype: Dtype
    shape: tuple[Scalar | None, ...]
    layout: Layout
    roots: frozenset[Memory]
    read_only: str | None

    def _unknown_strides(self) -> int:
        return {"rows": len(self.shape) - 1, "any": len(self.shape)}.get(self.layout, 0)

    def leaves(self) -> list[Leaf]:
        return [
            Leaf(I64, True),
            *[Leaf(I64)] * (1 + self.shape.count(None) + self._unknown_strides()),
        ]

    def parts(self, c: Context, value: Value) -> list[Scalar]:
        assert isinstance(value, View)
        shape = [extent for extent, known in zip(value.shape, self.shape) if known is None]
        return [
            *addresses.address(c, value),
            *shape,
            *addresses.strides(c, value)[: self._unknown_strides()],
        ]

    def rebuild(self, c: Context, variables: Variables) -> Value:
        owner, address, *rest = variables
        shape = [known or rest.pop(0) for known in self.shape]
        strides = (
            (*rest, c.integer(self.dtype.itemsize))[: len(shape)]
            if self._unknown_strides()
            else None
        )
        order = range(len(shape))[:: -1 if self.layout == "F" else 1]
        like = Memory(
            0,
            "array",
            self.dtype,
            tuple(shape[k] for k in order),
            strides,
            c.pin(owner),
            self.roots,
        )
        return replace(
            views.transpose(arrays.at_address(c, address, like), order), read_only=self.read_only
        )

    def join(self, c: Context, other: Kind) -> Kind | None:
        if not isinstance(other, ArrayKind) or (self.dtype, len(self.shape)) != (
            other.dtype,
            len(other.shape),
        ):
            return None
        shape = tuple(
            a if a and b and a.expr == b.expr else None for a, b in zip(self.shape, other.shape)
        )
        layouts = {self.layout, other.layout}
        layout: Layout = (
            self.layout if len(layouts) == 1 else "rows" if layouts == {"C", "rows"} else "any"
        )
        return ArrayKind(
            self.dtype, shape, layout, self.roots | other.roots, self.read_only or other.read_only
        )


@dataclass
class ListKind(Kind):
    items: ItemType

    def leaves(self) -> list[Leaf]:
        return [Leaf(I64, True)]

    def parts(self, c: Context, value: Value) -> list[Scalar]:
        assert isinstance(value, List)
        return [value.header]

    def rebuild(self, c: Context, variables: Variables) -> Value:
        return List(c.pin(variables[0]), self.items)

    def join(self, c: Context, other: Kind) -> Kind | None:
        if not isinstance(other, ListKind) or type(other) is not type(self):
            return None
        _unify_items(c, self.items, other.items)
        return self


class SetKind(ListKind):
    def parts(self, c: Context, value: Value) -> list[Scalar]:
        assert isinstance(value, Set)
        return [value.entries.header]

    def rebuild(self, c: Context, variables: Variables) -> Value:
        return Set(List(c.pin(variables[0]), self.items))


@dataclass
class UnionKind(Kind):
    """The first variable has the number of the alternative."""

    kinds: tuple[Kind, ...]

    def leaves(self) -> list[Leaf]:
        return [Leaf(I64), *(leaf for kind in self.kinds for leaf in kind.leaves())]

    def send(self, c: Context, variables: Variables, value: Value) -> None:
        if isinstance(value, Union):
            for tag, (kind, own) in enumerate(value.alternatives):
                with c.only_if(numbers.test(c, "==", value.tag, tag)):
                    self.send(c, variables, kind.rebuild(c, own))
            return
        found = kind_of(c, value, (0, 0))
        for tag, (kind, own) in enumerate(_shares(self.kinds, variables[1:])):
            if kind.join(c, found):
                c.emit(c.b.assign(variables[0].expr, c.integer(tag).expr))
                return kind.send(c, own, value)

    def rebuild(self, c: Context, variables: Variables) -> Value:
        tag, *rest = c.keep(tuple(variables))
        return Union(tag, tuple(_shares(self.kinds, rest)))


def join(c: Context, kinds: Iterable[Kind]) -> Kind:
    def both(a: Kind, b: Kind) -> Kind:
        alternatives = list(a.kinds if isinstance(a, UnionKind) else [a])
        for new in b.kinds if isinstance(b, UnionKind) else [b]:
            joined = [
                (k, found) for k, old in enumerate(alternatives) if (found := old.join(c, new))
            ]
            at, kind = joined[0] if joined else (len(alternatives), new)
            alternatives[at : at + 1] = [kind]
        is_union = alternatives[1:] or isinstance(a, UnionKind)
        return UnionKind(tuple(alternatives)) if is_union else alternatives[0]

    return reduce(both, kinds)


def widen_items(c: Context, items: ItemType, kind: Kind) -> None:
    joined = join(c, [items.kind or kind, kind])
    if isinstance(joined, UnionKind) or any(
        isinstance(it, UnionKind) for it in getattr(joined, "kinds", ())
    ):
        raise Refusal("all the items of a list must be of one kind")
    if joined != items.kind:
        c.must_repeat |= items.was_used
        c.item_kinds[items.site] = items.kind = joined
        for alias in items.aliases:
            widen_items(c, alias, joined)


def _unify_items(c: Context, a: ItemType, b: ItemType) -> None:
    """For two lists that one name may stand for."""
    for one, other in ((a, b), (b, a)):
        if other is not one and other not in one.aliases:
            one.aliases.append(other)
            one.is_argument |= other.is_argument
            if one.kind:
                widen_items(c, other, one.kind)


def kind_of(c: Context, value: Value, scope: Scope | None) -> Kind:
    """Without a `scope` it is that of a result, whose every extent and stride is a variable."""
    if isinstance(value, Scalar):
        return NumberKind(
            value.dtype, promotion_of(value), value.is_natural, value.from_int, value.enum
        )
    if isinstance(value, Complex):
        return NumberKind(value.dtype, promotion_of(value))
    if isinstance(value, Static):
        return StaticKind(value)
    if isinstance(value, tuple):
        return TupleKind(type(value), tuple(kind_of(c, part, scope) for part in value))
    if isinstance(value, List):
        return ListKind(value.items)
    if isinstance(value, Set):
        return SetKind(value.entries.items)
    if isinstance(value, Union):
        return UnionKind(tuple(_loosened(kind, scope) for kind, _ in value.alternatives))
    if not isinstance(value, View):
        raise Refusal(f"{describe(value)} cannot be returned, or chosen by a condition")
    layout: Layout = "rows" if addresses.has_contiguous_rows(c, value) else "any"
    if addresses.is_dense(c, value):
        layout = "C"
    elif addresses.is_dense(c, replace(value, axes=value.axes[::-1])):
        layout = "F"
    return _loosened(
        ArrayKind(value.dtype, value.shape, layout, value.memory.roots, value.read_only), scope
    )


def _loosened(kind: Kind, scope: Scope | None) -> Kind:
    """Without the extents that are not in `scope`."""
    if isinstance(kind, TupleKind | UnionKind):
        return replace(kind, kinds=tuple(_loosened(part, scope) for part in kind.kinds))
    if not isinstance(kind, ArrayKind):
        return kind
    shape = tuple(it if it and scope and is_in_scope(it, scope) else None for it in kind.shape)
    return replace(kind, shape=shape, layout=kind.layout if scope else "any")


def is_in_scope(value: Value, scope: Scope) -> bool:
    if isinstance(value, Scalar):
        return value.expr.is_stable and value.expr.variables <= scope[0]
    if isinstance(value, tuple):
        return all(is_in_scope(part, scope) for part in value)
    if isinstance(value, View):
        steps = (step for axis in value.axes for _, step in axis.moves)
        exists = value.memory.is_constant or value.memory.id < scope[1]
        return exists and is_in_scope((*value.starts, *value.shape, *steps), scope)
    if isinstance(value, List | Set):
        return is_in_scope(value.header if isinstance(value, List) else value.entries, scope)
    return isinstance(value, Static)
