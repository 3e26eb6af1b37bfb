"""Memory: making arrays, and loading and storing their elements."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from . import extents, records, views
from .context import Block, Context, Site
from .conversions import convert
from .values import (
    Axis,
    Complex,
    Dtype,
    Memory,
    Refusal,
    Scalar,
    Unreachable,
    Value,
    View,
    describe,
    number,
)

MOST_DIMENSIONS = 8


def table(c: Context, name: str, values: NDArray[Any]) -> View:
    """A constant array, with the contents that it has now."""
    if values.dtype.hasobject:
        raise Refusal(f"`{name}` holds Python objects: pass it as an argument")
    key = values.dtype, values.shape, values.tobytes()
    if key not in c.shared:
        shape = tuple(map(c.integer, values.shape))
        id = c.b.constant(name, records.element(values.dtype), [n.expr for n in shape], key[2])
        memory = Memory(id, name, values.dtype, shape, owner=c.integer(0), is_constant=True)
        memory.roots = frozenset([memory])
        c.shared[key] = views.whole(c, memory)
    view: View = c.shared[key]
    return view


def _local(c: Context, shape: Sequence[Scalar], dtype: Dtype, reason: str | None) -> Memory:
    if len(shape) > MOST_DIMENSIONS:
        raise Refusal(f"an array has at most {MOST_DIMENSIONS} dimensions")
    id = c.b.local("array", records.element(dtype), [extent.expr for extent in shape])
    c.sites[id] = Site(c.node, reason)
    return Memory(id, "array", dtype, tuple(shape))


def allocate(c: Context, shape: Sequence[Scalar], dtype: Dtype, zeroed: bool = False) -> View:
    memory = _local(c, shape or [c.integer(1)], dtype, "its operation fills a whole array")
    c.emit(c.b.alloc(memory.id, zeroed))
    view = views.whole(c, memory)
    return view if shape else replace(view, axes=())


def at_address(c: Context, address: Scalar, like: Memory) -> View:
    """Declares a memory that is as `like` says, at an address that the run finds."""

    def named(value: Scalar, name: str) -> Scalar:
        """The passes tile a nest whose extents are variables, but not one with formulas."""
        return value if value.expr.size == 1 and value.expr.is_stable else c.name(value, name)

    shape = tuple(extents.extent(c, named(it, "extent")) for it in like.shape)
    strides = like.strides and tuple(named(it, "stride") for it in like.strides)
    exprs = [it.expr for it in shape], None if strides is None else [it.expr for it in strides]
    id = c.b.view(c.name(address, "address").expr, like.name, records.element(like.dtype), *exprs)
    c.emit(c.b.alloc(id, False))
    return views.whole(c, replace(like, id=id, shape=shape, strides=strides))


def tabulate(
    c: Context,
    shape: Sequence[Scalar],
    element: Callable[[list[Scalar]], Value],
    order: Sequence[int] | None = None,
    stays_because: str | None = None,
) -> View:
    """A temporary of all the elements, with its axes in this `order` in memory.

    Unless it stays, fusion may compute an element wherever it is read: often, or never.
    """
    # An axis of one element needs neither a loop nor a dimension.
    stored = [k for k in order or range(len(shape)) if shape[k].constant != 1]
    sizes = [shape[k] for k in stored] or [c.integer(1)]
    nest, checks, at = Block(), c.check_count, [c.integer(0)] * len(shape)
    with c.into(nest), c.nest(sizes) as counters:
        for k, counter in zip(stored, counters):
            at[k] = counter
        try:
            value = element(at)
        except Unreachable:
            raise Refusal("computing an element always raises an error") from None
        if not isinstance(value, View) or value.dtype.names is None:
            value = number(value)
        else:
            stays_because = "it holds records"
        memory = _local(c, sizes, value.dtype, stays_because)
        whole, count = views.whole(c, memory), c.store_count
        store(c, views.element(c, whole, counters), value)
        c.store_count = count
    c.emit([c.b.alloc(memory.id, False), nest])
    if not stays_because:
        memory.is_temporary, memory.may_fail = True, c.check_count != checks
        c.b.allow_fusion(memory.id, memory.may_fail)
    axes = (whole.axes[stored.index(k)] if k in stored else Axis(n) for k, n in enumerate(shape))
    return replace(whole, axes=tuple(axes))


def copy(c: Context, source: View, order: Sequence[int] | None = None) -> View:
    source = c.keep(source)
    return tabulate(c, source.shape, lambda at: item(c, source, at), order)


def item(c: Context, view: View, at: Sequence[Scalar]) -> Value:
    """An element, by subscripts that are known to be valid."""
    return c.quoting(view, load, views.element(c, view, at))


def load(c: Context, view: View) -> Value:
    """The number in a view without axes. A record stays where it is."""
    if view.dtype.names is not None:
        return view
    if view.dtype.kind == "c":
        view = replace(view, starts=c.keep(view.starts, "index"))
        return Complex(_load(c, records.part(view, 0)), _load(c, records.part(view, 1)))
    return _load(c, view)


def _load(c: Context, view: View) -> Scalar:
    memory = view.memory
    starts = c.keep(view.starts, "index") if memory.is_temporary else view.starts
    value = c.scalar(c.b.load(memory.id, [k.expr for k in starts], view.fields), view.dtype)
    c.check_count += memory.may_fail
    # Fusion replaces whole statements.
    return c.name(value, "element") if memory.is_temporary else value


def store(c: Context, view: View, value: Value) -> None:
    """Assigns to a view without axes."""
    if view.dtype.names is not None:
        if not isinstance(value, View) or value.axes or value.dtype != view.dtype:
            raise Refusal(f"expected a record of the same type, but this is {describe(value)}")
        view, value = c.keep((view, value))
        for to, source in zip(records.copied_fields(c, view), records.copied_fields(c, value)):
            with c.nest(to.shape) as at:
                store(c, views.element(c, to, at), item(c, source, at))
        return
    if view.read_only:
        raise Refusal(view.read_only)
    for root in view.memory.roots:
        if root.is_constant:
            raise Refusal("a global array is a constant: pass it as an argument to write to it")
        c.b.allow_writes(root.id, root.overlaps_itself)
    c.store_count += 1
    value = convert(c, number(value), view.dtype)
    if isinstance(value, Complex):
        view, value = c.keep((replace(view, unchecked=()), value))
        parts = [((*view.fields, 0), value.real), ((*view.fields, 1), value.imag)]
    else:
        parts = [(view.fields, value)]
    for fields, part in parts:
        c.emit(c.b.store(view.memory.id, [k.expr for k in view.starts], fields, part.expr))
