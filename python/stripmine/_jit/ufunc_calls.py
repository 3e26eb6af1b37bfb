"""Calls of ufuncs: NumPy's own, and those from `vectorize`, with their keywords."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from . import broadcasting, calls, dtypes, ufuncs
from .context import Context
from .values import NONE, Promotion, Refusal, Value, View, describe, is_none, promotion_of
from .vectorize import Recipe, recipe_of


def is_ufunc(function: Any) -> bool:
    return (
        recipe_of(function) is not None
        or isinstance(function, np.ufunc)
        and getattr(np, function.__name__, None) is function
    )


def call(c: Context, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    recipe, name = recipe_of(function), function.__name__
    if recipe and recipe.layout:
        raise Refusal(
            f"`{name}` is a generalized ufunc, which only Python can call: call a `jit` function in a loop"
        )
    if not recipe and (function.nout > 1 or function.signature):
        raise Refusal(f"`np.{name}` is not supported")
    count = recipe.inputs if recipe else function.nin
    are_known = kwargs.keys() <= {"out", "dtype", "where"}
    if not (count <= len(args) <= count + 1 and are_known):
        raise Refusal(
            f"this call of `{name}` is not supported: it takes {count} operands, `out`, `dtype` and `where`"
        )
    out = args[count] if args[count:] else kwargs.get("out", NONE)
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if not isinstance(out, View) and (not is_none(out) or "where" in kwargs):
        raise Refusal(f"`out` must be an array, but it is {describe(out)}")
    outer, c.is_assigning = c.is_assigning, c.is_assigning or isinstance(out, View)
    if recipe:
        result = _vectorized(c, recipe, args[:count])
    else:
        result = ufuncs.call(c, name, args[:count], dtypes.optional(kwargs.get("dtype", NONE)))
    c.is_assigning = outer
    if not isinstance(out, View):
        return result
    ufuncs.check_output(c, ufuncs.operands_of(c, [result])[0], out)
    broadcasting.assign(c, out, result, kwargs.get("where"))
    return out


def _vectorized(c: Context, recipe: Recipe, args: Sequence[Value]) -> Value:
    operands, node = ufuncs.operands_of(c, args), c.node

    def element(*each: Value) -> Value:
        return calls.inline(c, recipe.scalar, each, {}, node)

    if not recipe.loops:
        return broadcasting.elementwise(c, element, operands)
    common = reduce(Promotion.join, map(promotion_of, operands)).dtype
    given = [common if promotion_of(it).is_weak else it.dtype for it in operands]
    return ufuncs.over_arrays(
        c, element, operands, ufuncs.first_fitting(f"`{recipe.name}`", recipe.loops, given)
    )
