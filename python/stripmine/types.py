"""Types for signatures, under Numba's names. Numba's own type objects are accepted too."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np


class Type:
    """Calling one with types gives the signature that returns it. By itself it stands for any."""

    def __call__(self, *arguments: Any) -> Any:
        return Signature(self, tuple(map(as_type, arguments)))


@dataclass(frozen=True)
class Signature:
    return_type: Type
    args: tuple[Type, ...]

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self.args))})"


@dataclass(frozen=True)
class Number(Type):
    """A number, a time or a record. It can be called as a conversion, and used as a dtype."""

    dtype: np.dtype[Any]

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) == 1 and isinstance(arguments[0], int | float | complex | np.generic):
            return np.array(arguments[0]).astype(self.dtype)[()]
        return super().__call__(*arguments)

    def __getitem__(self, slices: slice | tuple[slice, ...]) -> "Array":
        return Array(self, len(slices) if isinstance(slices, tuple) else 1)

    def __repr__(self) -> str:
        return str(self.dtype)


@dataclass(frozen=True)
class Array(Type):
    """Each call is compiled for the layout that it has, so the declared one does not matter."""

    dtype: Number
    ndim: int
    layout: str = "A"
    readonly: bool = False
    aligned: bool = True

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(':' * self.ndim) or '()'}]"


@dataclass(frozen=True, init=False)
class Tuple(Type):
    types: tuple[Type, ...]

    def __init__(self, types: Iterable[Any]) -> None:
        object.__setattr__(self, "types", tuple(map(as_type, types)))


@dataclass(frozen=True)
class Optional(Type):
    type: Type


@dataclass(frozen=True)
class NoneType(Type):
    def __repr__(self) -> str:
        return "none"


def UniTuple(dtype: Type, count: int) -> Tuple:
    return Tuple([dtype] * count)


def Omitted(value: object) -> Type:
    return Type()


def List(dtype: Type, reflected: bool = False) -> Type:
    return Type()


def NPDatetime(unit: str) -> Number:
    return from_dtype(f"M8[{unit}]")


def NPTimedelta(unit: str) -> Number:
    return from_dtype(f"m8[{unit}]")


def from_dtype(dtype: Any) -> Number:
    return Number(np.dtype(dtype))


optional = Optional
none = void = NoneType()
boolean = bool_ = b1 = from_dtype("?")
int8 = i1 = char = from_dtype("i1")
int16 = i2 = short = from_dtype("i2")
int32 = i4 = intc = from_dtype("i4")
int64 = i8 = intp = int_ = longlong = from_dtype("i8")
uint8 = u1 = byte = uchar = from_dtype("u1")
uint16 = u2 = ushort = from_dtype("u2")
uint32 = u4 = uintc = from_dtype("u4")
uint64 = u8 = uintp = uint = ulonglong = from_dtype("u8")
float32 = f4 = from_dtype("f4")
float64 = f8 = double = from_dtype("f8")
complex64 = c8 = from_dtype("c8")
complex128 = c16 = from_dtype("c16")
string = unicode_type = Type()

# The package has these at its top too, as Numba does.
__all__ = ["from_dtype", "optional", "void"]
__all__ += [name for name, value in list(globals().items()) if isinstance(value, Number)]


def is_numba_type(value: object) -> bool:
    return type(value).__module__.startswith("numba.core.types")


def as_type(value: Any) -> Type:
    """From a type of this module's or of Numba's, or its spelling."""
    if isinstance(value, str):
        value = _evaluate(value)
    if isinstance(value, Array):
        return Array(from_dtype(getattr(as_type(value.dtype), "dtype")), value.ndim)
    if isinstance(value, Optional):
        return Optional(as_type(value.type))
    if isinstance(value, Type):
        return value
    if not is_numba_type(value):
        raise TypeError(f"expected a type such as `float64[:]`, but this is {value!r}")
    classes = {base.__name__ for base in type(value).__mro__}
    if classes & {"Boolean", "Number", "NPDatetime", "NPTimedelta"}:
        return from_dtype(value.name)
    if "Record" in classes:
        return from_dtype(value.dtype)
    if "Array" in classes:
        return as_type(Array(value.dtype, value.ndim))
    if "BaseTuple" in classes:
        return Tuple(value.types)
    if "Optional" in classes:
        return Optional(as_type(value.type))
    return none if "NoneType" in classes else Type()


def as_signature(value: Any) -> Signature:
    """From a signature of this module's or of Numba's, a tuple of types, or the spelling of one."""
    found = _evaluate(value) if isinstance(value, str) else value
    if isinstance(found, tuple):
        return Signature(Type(), tuple(map(as_type, found)))
    if not hasattr(found, "return_type"):
        raise TypeError(f"expected a signature such as 'f8(f8[:])', but this is {value!r}")
    result = Type() if found.return_type is None else as_type(found.return_type)
    return Signature(result, tuple(map(as_type, found.args)))


def _evaluate(text: str) -> Any:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name) | ast.Attribute(_, name) if name[0] != "_" and name in globals():
                return globals()[name]
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(map(value, parts))
            case ast.Slice():
                return slice(None)
            case ast.Subscript(owner, slices):
                return value(owner)[value(slices)]
            case ast.Call(function, args, words):
                return value(function)(
                    *map(value, args), **{str(w.arg): value(w.value) for w in words}
                )
        raise TypeError(f"`{ast.unparse(node)}` in {text!r} is not a known type")

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError:
        raise TypeError(f"{text!r} is not a type or a signature") from None
