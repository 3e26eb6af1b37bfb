"""What a Python expression stands for while it is translated. None of these is ever changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np

from .._native import Expr

if TYPE_CHECKING:
    from .kinds import Kind

Dtype = np.dtype[Any]
BOOL: Dtype = np.dtype("?")
I64: Dtype = np.dtype("i8")
U64: Dtype = np.dtype("u8")
F32: Dtype = np.dtype("f4")
F64: Dtype = np.dtype("f8")
C64: Dtype = np.dtype("c8")
C128: Dtype = np.dtype("c16")


class Refusal(Exception):
    """Why a function cannot be compiled. The innermost expression or statement adds its line."""


class Unreachable(Exception):
    """The code so far always raises, so the rest of this path is not translated."""


def is_supported(dtype: Dtype) -> bool:
    return dtype.kind in "biufcmM" and dtype.isnative and dtype.char not in "egG"


@cache
def type_name(dtype: Dtype) -> str:
    """The type in the loop IR of a real number or a time."""
    if not is_supported(dtype) or dtype.kind == "c":
        raise Refusal(f"the type {dtype} is not supported")
    return {"b": "bool", "m": "i64", "M": "i64"}.get(
        dtype.kind, f"{dtype.kind}{8 * dtype.itemsize}"
    )


class Promotion(NamedTuple):
    """The type that a number brings to arithmetic with an array, which is the one NumPy would see.

    A Python number is weak: it takes the precision of the array.
    """

    dtype: Dtype
    is_weak: bool = False

    def join(self, other: "Promotion") -> "Promotion":
        return _join(self, other)


@cache
def _join(a: Promotion, b: Promotion) -> Promotion:
    if a.is_weak == b.is_weak:
        return Promotion(np.promote_types(a.dtype, b.dtype), a.is_weak)
    strong, weak = (b.dtype, a.dtype) if a.is_weak else (a.dtype, b.dtype)
    if strong.kind in {"c": "c", "f": "fc"}.get(weak.kind, "iufc"):
        return Promotion(strong)
    return Promotion(C64 if strong == F32 else weak)


WEAK_INT, WEAK_FLOAT, WEAK_COMPLEX = (Promotion(dtype, True) for dtype in (I64, F64, C128))


@dataclass(slots=True)
class Scalar:
    """A real number or a time."""

    expr: Expr
    dtype: Dtype
    # A lower bound on an integer. An index that cannot be negative needs no wrapping.
    least: int | None = None
    # A small constant, an extent, a counter, or made of those. Other integers may well wrap.
    modest: bool = False
    # Made from `int()` of an integer. Programs write that to get Python's signs whatever the type.
    from_int: bool = False
    # If it is not just the dtype.
    promotion: Promotion | None = None
    # The class of which this is a member's value.
    enum: type[Enum] | None = None

    @property
    def constant(self) -> Any:
        return self.expr.value

    @property
    def is_natural(self) -> bool:
        return self.least is not None and self.least >= 0

    def held_in(self, expr: Expr) -> "Scalar":
        return Scalar(
            expr, self.dtype, self.least, self.modest, self.from_int, self.promotion, self.enum
        )


@dataclass(slots=True)
class Complex:
    real: Scalar
    imag: Scalar
    promotion: Promotion | None = None

    @property
    def dtype(self) -> Dtype:
        return C64 if self.real.dtype == F32 else C128


Number = Scalar | Complex


def part_type(dtype: Dtype) -> Dtype:
    """That of the real part of a number."""
    return dtype if dtype.kind != "c" else F32 if dtype == C64 else F64


@dataclass(eq=False)
class Memory:
    """An array of the loop IR: a parameter, a constant, a local array, or a view at an address."""

    id: int
    name: str
    dtype: Dtype
    shape: tuple[Scalar, ...]
    # In bytes. `None` is dense and row-major.
    strides: tuple[Scalar, ...] | None = None
    # What keeps it alive, as the extension's `Plan::Array` describes. A local array keeps itself.
    owner: Scalar | None = None
    # The parameters and constants that it may be a part of.
    roots: frozenset["Memory"] = frozenset()
    is_constant: bool = False
    overlaps_itself: bool = False
    # Whether it may be fused away, and whether computing its elements may raise an error.
    is_temporary: bool = False
    may_fail: bool = False


@dataclass(slots=True)
class Axis:
    """A dimension of a view. One step along it adds a step to each of some subscripts."""

    extent: Scalar
    moves: tuple[tuple[int, Scalar], ...] = ()
    # As that of `a[k : k + 1]`.
    is_at_most_one: bool = False


@dataclass(slots=True)
class View:
    """An array: an affine map from its subscripts to those of a memory."""

    memory: Memory
    dtype: Dtype
    # The subscripts of the first element. Those of the arrays inside a record come last.
    starts: tuple[Scalar, ...]
    axes: tuple[Axis, ...]
    # The way into a record: the number of each field, and where it all ends up.
    fields: tuple[int, ...] = ()
    offset: int = 0
    inner: tuple[tuple[int, int], ...] = ()
    # Why it cannot be written.
    read_only: str | None = None
    # The subscripts and extents that nothing has checked, as no element was touched yet.
    unchecked: tuple[tuple[Scalar, Scalar], ...] = field(default=(), compare=False)
    # The expression that last gave it, by which reports quote the loads of its elements.
    node: Any = field(default=None, compare=False)

    @property
    def shape(self) -> tuple[Scalar, ...]:
        return tuple([axis.extent for axis in self.axes])


@dataclass(eq=False)
class ItemType:
    """What the lists that one expression makes hold. The first `append` may be the first to tell."""

    site: object
    kind: "Kind | None" = None
    was_used: bool = False
    is_argument: bool = False
    # Those of the lists that a name may stand for instead.
    aliases: list["ItemType"] = field(default_factory=list)


@dataclass(slots=True)
class List:
    """A list of numbers, or of tuples of numbers. The host holds its length and its items."""

    header: Scalar
    items: ItemType


@dataclass(slots=True)
class Set:
    """A set of numbers. Each of its entries is a tuple that starts with a member."""

    entries: List


class FixedList(tuple[Any, ...]):
    """A list that is known not to change, so that it may hold anything."""


class Range(NamedTuple):
    start: Scalar
    stop: Scalar
    step: Scalar


@dataclass(slots=True)
class Items:
    """What a loop runs over: a nest of this shape, with an item for each iteration."""

    shape: tuple[Scalar, ...]
    item: Callable[[list[Scalar]], "Value"]
    # The present length of a list, which may change in the loop.
    length: Callable[[], Scalar] | None = None
    # The array, if this is its `flat`.
    array: View | None = None


@dataclass(slots=True)
class Union:
    """One of several kinds of value, by the path that led here. Each has its own variables."""

    tag: Scalar
    alternatives: tuple[tuple["Kind", tuple[Scalar, ...]], ...]


@dataclass(slots=True, eq=False)
class Static:
    """An object that is known when compiling, such as a module, a function, a dtype or a string."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static) or type(self.value) is not type(other.value):
            return False
        return (
            self.value is other.value
            or isinstance(self.value, str | np.dtype)
            and self.value == other.value
        )


@dataclass(eq=False)
class Method:
    """A function with the values that it takes first."""

    function: Any
    bound: tuple["Value", ...]
    name: str


Value = Scalar | Complex | View | List | Set | Items | Union | Static | tuple["Value", ...]

NONE = Static(None)
# What a variable holds before it is assigned.
UNBOUND = Static(object())


def is_none(value: Value) -> bool:
    return isinstance(value, Static) and value.value is None


def is_fixed(value: Value) -> TypeGuard[tuple[Value, ...]]:
    """Whether its items are at hand when compiling. A `Range` is a tuple of something else."""
    return isinstance(value, tuple) and not isinstance(value, Range)


def promotion_of(value: Number | View) -> Promotion:
    return not isinstance(value, View) and value.promotion or Promotion(value.dtype)


def tuple_class(kind: type[tuple[Any, ...]]) -> type[tuple[Any, ...]]:
    """A named tuple keeps its class. Any other counts as a plain one."""
    return kind if hasattr(kind, "_fields") else tuple


def make_tuple(kind: type[tuple[Any, ...]], parts: Iterable[Any]) -> tuple[Any, ...]:
    """This skips the constructor of `kind`, which may check or change what it is given."""
    return tuple.__new__(kind, parts)


def describe(value: Value) -> str:
    if isinstance(value, Static):
        it = value.value
        if it is None or it is ... or isinstance(it, str | np.dtype) or hasattr(it, "__name__"):
            return f"`{getattr(it, '__name__', repr(it))}`"
        return f"an object of the class `{type(it).__name__}`"
    if isinstance(value, View):
        if not value.axes and value.dtype.names is not None:
            return "a record"
        return f"a {len(value.axes)}-d array of {value.dtype}"
    if isinstance(value, Scalar | Complex):
        return f"{'an' if value.dtype.kind == 'i' else 'a'} {value.dtype}"
    if isinstance(value, List | FixedList):
        return "a list"
    if isinstance(value, Set):
        return "a set"
    if isinstance(value, Range | Items):
        return "a range" if isinstance(value, Range) else "an iterator"
    return f"a tuple of {len(value)}" if isinstance(value, tuple) else "of several kinds"


def scalar(value: Value) -> Scalar:
    if isinstance(value, Scalar):
        return value
    raise Refusal(f"expected a real number, but this is {describe(value)}")


def number(value: Value) -> Number:
    if isinstance(value, Scalar | Complex):
        return value
    raise Refusal(f"expected a number, but this is {describe(value)}")
