"""Declared types: which signature fits the arguments, and the conversions to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .. import types
from . import broadcasting, merges
from .context import Context
from .conversions import convert
from .values import (
    Complex,
    Dtype,
    Refusal,
    Scalar,
    Union,
    Value,
    View,
    describe,
    is_none,
    make_tuple,
)

# How many conversions are unsafe, how many change the kind safely, and how many only widen.
Cost = tuple[int, int, int]


def apply(
    c: Context, name: str, signatures: Sequence[types.Signature], values: Mapping[str, Value]
) -> tuple[dict[str, Value], types.Type]:
    """The arguments as the signature that fits best has them, and the type of its result."""
    given = list(values.values())
    costs = [
        (cost, k) for k, each in enumerate(signatures) if (cost := _total_cost(given, each.args))
    ]
    if not costs:
        found, known = ", ".join(map(describe, given)), " or ".join(map(repr, signatures))
        raise Refusal(f"`{name}` takes {known}, but it is given {found}")
    best = signatures[min(costs)[1]]
    converted = {
        key: conform(c, values[key], kind, f"`{key}`") for key, kind in zip(values, best.args)
    }
    return converted, best.return_type


def _total_cost(values: Sequence[Value], declared: Sequence[types.Type]) -> Cost | None:
    costs = [cost for value, kind in zip(values, declared) if (cost := _cost(value, kind))]
    if not len(costs) == len(values) == len(declared):
        return None
    return sum(it[0] for it in costs), sum(it[1] for it in costs), sum(it[2] for it in costs)


def _cost(value: Value, declared: types.Type) -> Cost | None:
    if isinstance(declared, types.Optional) and not is_none(value):
        return _cost(value, declared.type)
    if isinstance(declared, types.Tuple):
        return _total_cost(value, declared.types) if isinstance(value, tuple) else None
    if isinstance(declared, types.Number) and isinstance(value, Scalar | Complex):
        return _conversion(value.dtype, declared.dtype)
    if isinstance(declared, types.Number | types.Array):
        dtype, rank = (
            (declared.dtype, 0)
            if isinstance(declared, types.Number)
            else (declared.dtype.dtype, declared.ndim)
        )
        fits = isinstance(value, View) and (value.dtype, len(value.axes)) == (dtype, rank)
    else:
        fits = is_none(value) or not isinstance(declared, types.NoneType)
    return (0, 0, 0) if fits or isinstance(value, Union) else None


def _conversion(found: Dtype, wanted: Dtype) -> Cost | None:
    if found == wanted:
        return 0, 0, 0
    if found.kind != wanted.kind and (found.kind in "cmM" or wanted.kind in "mM"):
        return None
    if not np.can_cast(found, wanted):
        return 1, 0, 0
    return (0, 0, 1) if found.kind == wanted.kind else (0, 1, 0)


def conform(c: Context, value: Value, declared: types.Type, subject: str) -> Value:
    if isinstance(declared, types.Optional):
        return (
            value
            if is_none(value) or isinstance(value, Union)
            else conform(c, value, declared.type, subject)
        )
    if isinstance(declared, types.Number | types.Array | types.Tuple):
        value = merges.definite(c, value)
    if (
        isinstance(declared, types.Tuple)
        and isinstance(value, tuple)
        and len(value) == len(declared.types)
    ):
        return make_tuple(
            type(value), [conform(c, *pair, subject) for pair in zip(value, declared.types)]
        )
    if isinstance(declared, types.Number) and isinstance(value, Scalar | Complex):
        return replace(convert(c, value, declared.dtype), promotion=None)
    if (
        isinstance(declared, types.Array)
        and isinstance(value, View)
        and len(value.axes) == declared.ndim
    ):
        # Numba may have found a wider type for an expression than NumPy does.
        dtype = declared.dtype.dtype
        if value.dtype != dtype and value.memory.is_temporary and value.axes:
            return broadcasting.elementwise(c, lambda it: convert(c, it, dtype), [value])
    if _cost(value, declared) is None:
        raise Refusal(f"{subject} is declared as {declared!r}, but it is {describe(value)}")
    return value
