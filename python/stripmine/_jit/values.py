"""What a Python expression stands for while it is translated."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Dtype = np.dtype[Any]
BOOL: Dtype = np.dtype("?")
I64: Dtype = np.dtype("i8")
U64: Dtype = np.dtype("u8")
F32: Dtype = np.dtype("f4")
F64: Dtype = np.dtype("f8")


class Refusal(Exception):
    """Why a function cannot be compiled. The innermost expression or statement adds its line."""


def is_supported(dtype: Dtype) -> bool:
    return dtype.kind in "biuf" and dtype.isnative and dtype.char not in "eg"


def type_name(dtype: Dtype) -> str:
    if not is_supported(dtype):
        raise Refusal(f"the type {dtype} is not supported")
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


@dataclass(frozen=True)
class Scalar:
    """A number, as an expression in the `.loop` language that needs no brackets around it."""

    text: str
    dtype: Dtype
    constant: Any = None
    # A literal or an immutable variable, which may be repeated anywhere.
    stable: bool = False
    # A lower bound on an integer. An index that cannot be negative needs no wrapping.
    least: int | None = None
    # The same in terms of the arguments alone, so that it can be the extent of a parameter.
    formula: str | None = None
    # A small constant, an extent, a counter, or made of those. Other integers may well wrap.
    modest: bool = False
    # Made from `int()` of an integer. Programs write that to get Python's signs whatever the type.
    from_int: bool = False
    # For a variable that only some paths assign, the flag that they set.
    assigned_flag: str | None = None

    @property
    def is_natural(self) -> bool:
        return self.least is not None and self.least >= 0


def literal(value: Any, dtype: Dtype) -> Scalar:
    name = type_name(dtype)
    if dtype.kind == "b":
        return Scalar(str(bool(value)).lower(), dtype, bool(value), True, int(value), modest=True)
    if dtype.kind == "f":
        value = float(dtype.type(value))
        text = f"{value!r}{name}" if np.isfinite(value) else f"({value} as {name})"
        return Scalar(f"({text})" if text[0] == "-" else text, dtype, value, True)
    text = f"({value}{name})" if value < 0 else f"{value}{name}"
    return Scalar(text, dtype, int(value), True, int(value), text, modest=abs(value) < 2**24)


def integer(value: int) -> Scalar:
    if not -(2**63) <= value < 2**64:
        raise Refusal(f"{value} does not fit in 64 bits")
    return literal(value, I64 if value < 2**63 else U64)


@dataclass(eq=False)
class Memory:
    """A whole array: a parameter, a table of constants, or one that the function makes."""

    name: str
    is_parameter: bool = False
    is_constant: bool = False
    is_written: bool = False
    # What made it, if the function did.
    site: object = None


@dataclass(frozen=True)
class Axis:
    """A dimension of a view, whose subscript `k` is `start + k` in the array."""

    extent: Scalar
    start: Scalar | None = None


@dataclass(frozen=True)
class View:
    """An array or a part of one. Each step is an open axis, a subscript, or the name of a field."""

    memory: Memory
    dtype: Dtype
    steps: tuple[Axis | Scalar | str, ...]
    transposed: bool = False
    # The subscripts and extents that nothing has checked, as no element was touched yet.
    unchecked: tuple[tuple[Scalar, Scalar], ...] = field(default=(), compare=False)

    @property
    def open_steps(self) -> list[tuple[int, Axis]]:
        found = [(k, step) for k, step in enumerate(self.steps) if isinstance(step, Axis)]
        return found[::-1] if self.transposed else found

    @property
    def shape(self) -> tuple[Scalar, ...]:
        return tuple(axis.extent for _, axis in self.open_steps)


@dataclass(frozen=True, eq=False)
class Static:
    """An object that is known when compiling, such as a module, a function or a dtype."""

    value: Any


Value = Scalar | View | Static | tuple["Value", ...]


def is_none(value: Value) -> bool:
    return isinstance(value, Static) and value.value is None


def tuple_class(value: tuple[Any, ...]) -> type[tuple[Any, ...]]:
    """A named tuple keeps its class. Any other counts as a plain one."""
    return type(value) if hasattr(value, "_fields") else tuple


def make_tuple(kind: type[tuple[Any, ...]], parts: Iterable[Any]) -> tuple[Any, ...]:
    """This skips the constructor of `kind`, which may check or change what it is given."""
    return tuple.__new__(kind, parts)


def describe(value: Value) -> str:
    if isinstance(value, Static):
        return f"`{getattr(value.value, '__name__', repr(value.value))}`"
    if isinstance(value, View):
        return "an array" if value.shape else "a record"
    return "a tuple" if isinstance(value, tuple) else f"a {value.dtype}"


def scalar(value: Value) -> Scalar:
    if isinstance(value, Scalar):
        return value
    advice = ": write a loop over its elements" if isinstance(value, View) else ""
    raise Refusal(f"expected a number, but this is {describe(value)}{advice}")


def array(value: Value) -> View:
    if isinstance(value, View) and value.shape:
        return value
    raise Refusal(f"expected an array, but this is {describe(value)}")
