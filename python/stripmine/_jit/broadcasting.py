"""NumPy's broadcasting, and the two things that use it: functions of elements, and assignment.

An extent of 1 is stretched. Where the arguments decide which extents are 1, the function is
compiled for that case. Elsewhere a loop nest gets a version for the case that none is stretched.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from . import arrays, extents, numbers, views
from .context import Context
from .numbers import test
from .values import Axis, Scalar, Value, View, scalar

_MISMATCH = "operands could not be broadcast together: their shapes have the extents {} and {}"


def _are_equal(c: Context, a: Scalar, b: Scalar) -> bool:
    """Whether that is certain."""
    return (
        a.expr == b.expr
        or 1 not in (a.constant, b.constant)
        and bool(c.specialize(test(c, "==", a, b)))
    )


def _is_one(c: Context, extent: Scalar) -> int | None:
    return c.specialize(test(c, "==", extent, 1))


def common_shape(c: Context, shapes: Sequence[Sequence[Scalar]]) -> list[Scalar]:
    """The shape to which all can be stretched, if there is one."""
    common = [c.integer(1)] * max(map(len, shapes), default=0)
    for shape in shapes:
        for k, extent in enumerate(shape, len(common) - len(shape)):
            common[k] = _common_extent(c, common[k], extent)
    return common


def _common_extent(c: Context, a: Scalar, b: Scalar) -> Scalar:
    if b.constant == 1 or _are_equal(c, a, b):
        return a
    for first, second in ((a, b), (b, a)):
        if (is_one := _is_one(c, first)) is not None:
            return second if is_one else first
    return extents.extent(c, c.name(numbers.select(c, test(c, "==", a, 1), b, a), "extent"))


def stretch(
    c: Context, view: View, shape: Sequence[Scalar], error: type[Exception] = ValueError
) -> View:
    """`view` with this shape. Any further axes that it has at the front must have one element."""
    view = c.keep(view)
    while len(view.axes) > len(shape):
        c.require(test(c, "==", view.shape[0], 1), error, _MISMATCH, view.shape[0], c.integer(1))
        view = views.element(c, view, [c.integer(0)])
    added = len(shape) - len(view.axes)
    axes = [_stretch_axis(c, axis, extent, error) for axis, extent in zip(view.axes, shape[added:])]
    return replace(view, axes=(*map(Axis, shape[:added]), *axes))


def _stretch_axis(c: Context, axis: Axis, extent: Scalar, error: type[Exception]) -> Axis:
    own = axis.extent
    if _are_equal(c, own, extent):
        return replace(axis, extent=extent)
    is_one = _is_one(c, own)
    if is_one:
        return Axis(extent)
    fits = test(c, "==", own, extent)
    if is_one is not None:
        c.require(fits, error, _MISMATCH, own, extent)
        return replace(axis, extent=extent)
    c.require(numbers.any_of(c, fits, test(c, "==", own, 1)), error, _MISMATCH, own, extent)
    if axis.is_at_most_one or extent.constant == 1:
        return Axis(extent)
    fits = c.name(fits, "fits")
    c.b.mark_usual(fits.expr)
    return Axis(
        extent, tuple((k, numbers.select(c, fits, step, c.integer(0))) for k, step in axis.moves)
    )


def elementwise(c: Context, function: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """Applies a function of numbers. It gives a number if no operand has an axis."""
    operands = [c.keep(it) for it in operands]
    shape = common_shape(c, [it.shape for it in operands if isinstance(it, View)])
    if not shape:
        return function(*(arrays.load(c, it) if isinstance(it, View) else it for it in operands))
    stretched = [_operand(c, it, shape) if isinstance(it, View) else it for it in operands]
    full = [it for it in stretched if isinstance(it, View) and not _is_stretched(it)]
    orders = {tuple(views.memory_order(it)) for it in full}

    def element(at: list[Scalar]) -> Value:
        return function(
            *(arrays.item(c, it, at) if isinstance(it, View) else it for it in stretched)
        )

    return arrays.tabulate(c, shape, element, orders.pop() if len(orders) == 1 else None)


def _is_stretched(view: View) -> bool:
    return any(not axis.moves and axis.extent.constant != 1 for axis in view.axes)


def _operand(c: Context, view: View, shape: Sequence[Scalar]) -> View:
    stretched = stretch(c, view, shape)
    if not c.is_assigning or view.memory.is_temporary or not _is_stretched(stretched):
        return stretched
    # If the assignment overwrites this operand, a copy of it is smaller than one of the result.
    small = replace(
        stretched, axes=tuple(axis if axis.moves else Axis(c.integer(1)) for axis in stretched.axes)
    )
    return stretch(c, arrays.copy(c, small, views.memory_order(small)), shape)


def snapshot(
    c: Context, value: Value, shape: Sequence[Scalar]
) -> Callable[[Sequence[Scalar]], Value]:
    """The elements that `value` has now, stretched to `shape`. Fusion drops the copy where it can."""
    if not isinstance(value, View) or not value.axes:
        held = c.keep(arrays.load(c, value) if isinstance(value, View) else value)
        return lambda _: held
    source = stretch(c, arrays.copy(c, value, views.memory_order(value)), shape)
    return lambda at: arrays.item(c, source, at)


def assign(c: Context, target: View, value: Value, where: Value | None = None) -> None:
    """As in NumPy, all is read before anything is written."""
    target = c.keep(target)
    order, source = views.memory_order(target), snapshot(c, value, target.shape)
    mask = None if where is None else snapshot(c, where, target.shape)
    with c.nest([target.shape[k] for k in order], assigns=True) as counters:
        at = [counters[order.index(k)] for k in range(len(order))]
        place, element = views.element(c, target, at), source(at)
        if mask is None:
            return arrays.store(c, place, element)
        with c.only_if(scalar(mask(at))):
            arrays.store(c, place, element)
