"""Attributes and methods."""

from collections.abc import Callable
from dataclasses import replace
from enum import EnumMeta
from types import ModuleType

import numpy as np

from . import (
    addresses,
    arrays,
    constants,
    extents,
    records,
    registry,
    sequences,
    ufunc_calls,
)
from .context import Context
from .values import (
    Complex,
    FixedList,
    List,
    Method,
    Promotion,
    Refusal,
    Scalar,
    Set,
    Static,
    Value,
    View,
    describe,
    part_type,
    promotion_of,
)

_OF_ARRAYS: dict[str, Callable[[Context, View], Value]] = {
    "shape": lambda c, it: it.shape,
    "ndim": lambda c, it: c.integer(len(it.axes)),
    "size": lambda c, it: extents.product(c, it.shape),
    "dtype": lambda c, it: Static(it.dtype),
    "itemsize": lambda c, it: c.integer(it.dtype.itemsize),
    "nbytes": lambda c, it: extents.product(c, [*it.shape, c.integer(it.dtype.itemsize)]),
    "strides": addresses.strides,
    "T": lambda c, it: replace(it, axes=it.axes[::-1]),
    "flat": sequences.flat,
    "real": lambda c, it: records.part(it, 0) if it.dtype.kind == "c" else it,
    "imag": lambda c, it: (
        records.part(it, 1) if it.dtype.kind == "c" else c.routine("zeros_like", it)
    ),
}


def get(c: Context, owner: Value, name: str) -> Value:
    if isinstance(owner, Static):
        is_open = isinstance(owner.value, ModuleType | np.dtype | np.finfo | np.iinfo | EnumMeta)
        if is_open and hasattr(owner.value, name):
            return constants.constant(c, name, getattr(owner.value, name))
    elif isinstance(owner, View):
        is_record = not owner.axes and owner.dtype.names is not None
        if name in _OF_ARRAYS and not (is_record and name in (owner.dtype.names or ())):
            return _OF_ARRAYS[name](c, c.keep(owner))
        if name in (owner.dtype.names or ()):
            member = records.member(c, owner, name)
            return member if member.axes else arrays.load(c, member)
    elif isinstance(owner, Scalar | Complex):
        if (found := _of_number(c, owner, name)) is not None:
            return found
    elif isinstance(owner, tuple) and name in (fields := getattr(owner, "_fields", ())):
        return owner[int(fields.index(name))]
    return _method(c, owner, name)


def _of_number(c: Context, owner: Scalar | Complex, name: str) -> Value | None:
    if name in ("real", "imag") and isinstance(owner, Complex):
        dtype, is_weak = promotion_of(owner)
        part = owner.real if name == "real" else owner.imag
        return replace(part, promotion=Promotion(part_type(dtype), is_weak))
    if name == "value" and isinstance(owner, Scalar) and owner.enum:
        return replace(owner, enum=None)
    if name == "imag":
        return c.literal(0, owner.dtype, owner.promotion)
    known: dict[str, Value] = {"real": owner, "dtype": Static(owner.dtype), "shape": ()}
    return c.integer(int(name == "size")) if name in ("ndim", "size") else known.get(name)


def _method(c: Context, owner: Value, name: str) -> Value:
    if isinstance(owner, Static) and ufunc_calls.is_ufunc(owner.value):
        key = f"ufunc.{name}"
    elif isinstance(owner, List | Set):
        key = f"{'list' if isinstance(owner, List) else 'set'}.{name}"
    else:
        key = f".{name}" if isinstance(owner, View | Scalar | Complex) else ""
    if key in registry.FUNCTIONS:
        return Static(Method(registry.FUNCTIONS[key], (c.keep(owner),), key))
    if isinstance(owner, FixedList) and f"list.{name}" in registry.FUNCTIONS:
        raise Refusal(
            f"`{name}` needs a list of numbers, or of tuples of numbers, that this function makes"
        )
    raise Refusal(f"the attribute `{name}` of {describe(owner)} is not supported")
