"""Arithmetic on subscripts and extents, which are `int64`s."""

from collections.abc import Iterable, Sequence
from functools import reduce

from . import numbers
from .context import Context
from .values import I64, U64, WEAK_INT, Refusal, Scalar, Value, describe


def plus(c: Context, a: Scalar, b: Scalar | int) -> Scalar:
    return _linear(c, numbers.apply(c, "+", a, c.integer(b) if isinstance(b, int) else b))


def minus(c: Context, a: Scalar, b: Scalar) -> Scalar:
    return _linear(c, numbers.apply(c, "-", a, b))


def _linear(c: Context, total: Scalar) -> Scalar:
    if total.expr.size == 1 or not total.expr.is_stable:
        return total
    return c.scalar(c.b.linear(total.expr), I64, total.least, total.modest)


def times(c: Context, a: Scalar, b: Scalar) -> Scalar:
    return numbers.apply(c, "*", a, b)


def product(c: Context, factors: Iterable[Scalar]) -> Scalar:
    return extent(c, reduce(lambda a, b: times(c, a, b), factors, c.integer(1)))


def at_least_zero(c: Context, value: Scalar) -> Scalar:
    return numbers.apply(c, "max", value, c.integer(0))


def extent(c: Context, value: Scalar) -> Scalar:
    """What is known to be a valid extent."""
    value = c.pin(value, "extent")
    return Scalar(value.expr, I64, max(value.least or 0, 0), True, promotion=WEAK_INT)


def as_index(c: Context, value: Value) -> Scalar:
    if not isinstance(value, Scalar) or value.dtype.kind not in "iu":
        raise Refusal(f"expected an integer, but this is {describe(value)}")
    index = numbers.cast(c, value, I64)
    return Scalar(index.expr, I64, value.least if value.dtype != U64 else 0, index.modest)


def as_bound(c: Context, value: Value) -> Scalar:
    """The end of a slice or a range. A `uint64` that no `int64` holds lies past any such end."""
    if isinstance(value, Scalar) and value.dtype == U64:
        value = numbers.apply(c, "min", value, c.literal(2**63 - 1, U64))
    return as_index(c, value)


def as_shape(c: Context, value: Value) -> tuple[Scalar, ...]:
    """That of a new array, from an integer or a tuple of them."""
    shape = [c.pin(as_index(c, it)) for it in (value if isinstance(value, tuple) else [value])]
    for each in (it for it in shape if not (it.is_natural and it.modest)):
        c.require(
            numbers.test(c, ">=", each, 0),
            ValueError,
            "an array cannot have a negative extent, {}",
            each,
        )
    return tuple(extent(c, each) for each in shape)


def ravel(c: Context, at: Sequence[Scalar], shape: Sequence[Scalar]) -> Scalar:
    """The position of an element in row-major order."""
    position = at[0] if at else c.integer(0)
    for index, size in zip(at[1:], shape[1:]):
        position = numbers.apply(c, "+", times(c, position, size), index)
    return extent(c, position)


def unravel(c: Context, position: Scalar, shape: Sequence[Scalar]) -> list[Scalar]:
    """The subscripts of the element at a valid position."""
    at = list[Scalar]()
    for size in reversed(shape[1:]):
        divisor = numbers.apply(c, "max", size, c.integer(1))
        at.insert(0, extent(c, numbers.apply(c, "rem", position, divisor)))
        position = extent(c, numbers.apply(c, "div", position, divisor))
    return [position, *at][: len(shape)]
