"""Calls of built-in functions, of `math` and NumPy, and of other compiled functions."""

import ast
import builtins
import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from . import arrays, expressions, numbers, routines, statements
from .context import Context
from .numbers import cast, convert
from .values import (
    BOOL,
    F32,
    F64,
    I64,
    U64,
    Dtype,
    Refusal,
    Scalar,
    Static,
    Value,
    View,
    array,
    describe,
    integer,
    is_none,
    scalar,
)

_SAME_NAME = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan tanh erf"
_ON_FLOATS = {
    **{name: name + "({0})" for name in f"{_SAME_NAME} floor ceil trunc sinh cosh".split()},
    **{f"arc{name}": f"a{name}({{0}})" for name in ("sin", "cos", "tan")},
    **{name: name + "({0}, {1})" for name in ("atan2", "pow", "copysign", "hypot")},
    "arctan2": "atan2({0}, {1})",
    "fabs": "abs({0})",
    "rint": "round({0})",
    "degrees": f"({{0}} * {180 / math.pi})",
    "radians": f"({{0}} * {math.pi / 180})",
    "isnan": "({0} != {0})",
    "isinf": "(abs({0}) == inf)",
    "isfinite": "(abs({0}) < inf)",
}
_INT8 = np.dtype("i1")
_MAKERS = ("empty", "zeros", "ones", "full")


def call(c: Context, node: ast.Call) -> Value:
    if any(keyword.arg is None for keyword in node.keywords):
        raise Refusal("`**` in a call is not supported")
    if isinstance(node.func, ast.Attribute) and node.func.attr == "copy":
        if node.args or node.keywords:
            raise Refusal("`copy` with arguments is not supported")
        return _copy(c, node, array(expressions.evaluate(c, node.func.value)))
    callee = expressions.evaluate(c, node.func)
    values = expressions.evaluate_all(c, [*node.args, *(word.value for word in node.keywords)])
    args = values[: len(node.args)]
    kwargs = {str(word.arg): value for word, value in zip(node.keywords, values[len(args) :])}
    function = callee.value if isinstance(callee, Static) else None
    if hasattr(function, "_definition"):
        definition, (fastmath, _) = getattr(function, "_definition"), getattr(function, "_options")
        return statements.inline(c, node, definition, fastmath, args, kwargs)
    name = getattr(function, "__name__", "")
    module = next((m for m in (builtins, math, np) if getattr(m, name, c) is function), None)
    if module is np and name.removesuffix("_like") in _MAKERS:
        return _make(c, node, name, args, kwargs)
    if module is np and name in ("finfo", "iinfo") and len(args) == 1:
        return Static(getattr(np, name)(_dtype(args[0])))
    if module is builtins and name == "len" and len(args) == 1:
        whole = c.keep(args[0])
        return integer(len(whole)) if isinstance(whole, tuple) else array(whole).shape[0]
    is_type = function in (int, float, bool) or module is np and isinstance(function, type)
    if is_type and len(args) == 1 and not kwargs:
        number = scalar(args[0])
        if function is int:
            return numbers.to_int(c, number)
        if function is float and number.dtype == F32:
            return number
        return replace(convert(c, number, _dtype(callee)), from_int=False)
    result = _on_numbers(c, module, name, args) if module and not kwargs else None
    if result is None:
        advice = "" if module else ": decorate it with `stripmine.jit`"
        raise Refusal(f"this call of {describe(callee)} is not supported{advice}")
    return result


def _on_numbers(c: Context, module: Any, name: str, values: list[Value]) -> Value | None:
    args = [scalar(value) for value in values]
    match name, args:
        case "min" | "max", [_, _, *_] if module is builtins:
            return reduce(lambda a, b: numbers.extremum(c, name, a, b), args)
        case "minimum" | "maximum", [a, b]:
            a, b = numbers.promote(c, a, b, numbers.ufunc_type(a, b))
            best = numbers.extremum(c, name[:3], a, b := c.pin(b))
            with_nan = f"(if {b.text} != {b.text} {{ {b.text} }} else {{ {best.text} }})"
            return Scalar(with_nan, best.dtype) if best.dtype.kind == "f" else best
        case "abs" | "absolute", [a]:
            if a.dtype.kind in "ub":
                return a if module is np else _arithmetic(a)
            a = numbers.signed(a)
            return Scalar(f"abs({a.text})", a.dtype)
        case "pow", [a, b] if module is builtins:
            return numbers.binary(c, "**", a, b)
        case "divmod", [a, b]:
            if "f" not in (a.dtype.kind, b.dtype.kind) and not a.from_int:
                a, b = numbers.promote(c, a, b, np.promote_types(a.dtype, b.dtype))
            a, b = c.pin(a), c.pin(b)
            return numbers.binary(c, "//", a, b), numbers.binary(c, "%", a, b)
        case "square", [a]:
            a = _arithmetic(numbers.signed(a))
            return cast(numbers.binary(c, "**", a, integer(2)), a.dtype)
        case "power", [a, b]:
            dtype = numbers.ufunc_type(_arithmetic(a) if b.dtype == BOOL else a, b)
            # A few multiplications are as accurate as `pow`.
            if dtype.kind == "f" and (b.constant is None or abs(b.constant) > 4):
                b = cast(b, dtype)
            return cast(numbers.binary(c, "**", cast(a, dtype), b), dtype)
        case "sign", [a]:
            a = c.pin(_arithmetic(a))
            x = a.text
            rest = f"if {x} < 0 {{ -1 }} else {{ {x} }}" if a.dtype.kind != "u" else f"{{ {x} }}"
            return Scalar(f"(if {x} > 0 {{ 1 }} else {rest})", a.dtype)
        case "fmod", [a, b]:
            dtype = numbers.ufunc_type(a, b) if module is np else _math_type(name, args)
            a, b = (_arithmetic(cast(side, dtype)) for side in (a, b))
            if dtype.kind == "f":
                return numbers.fmod(c, a, b)
            return Scalar(f"({a.text} % {b.text})", a.dtype)
        case "round" | "around", [a] if module is np:
            a = cast(a, np.promote_types(a.dtype, I64))
            return Scalar(f"round({a.text})", F64) if a.dtype == F64 else a
        case "round", [a] if a.dtype.kind != "f":
            return a if a.dtype == U64 else cast(a, I64)
        case "floor" | "ceil" | "trunc", [a] if a.dtype.kind != "f":
            return a if module is np else cast(a, numbers.common_type(a.dtype, a.dtype))
        case "round" | "floor" | "ceil" | "trunc", [a] if module is not np:
            return convert(c, Scalar(f"{name}({a.text})", a.dtype), I64)
    spelling = _ON_FLOATS.get(name, "")
    if not spelling or len(args) != 1 + ("{1}" in spelling):
        return None
    dtype = _math_type(name, args)
    if module is np:
        dtype = numbers.ufunc_type(*args)
        if dtype.kind != "f":
            dtype = F32 if all(arg.dtype.itemsize <= 2 for arg in args) else F64
    args = [cast(c.pin(arg) if name == "isnan" else arg, dtype) for arg in args]
    if name in ("hypot", "sinh", "cosh"):
        return cast(routines.call(c, name, F64, *(cast(arg, F64) for arg in args)), dtype)
    text = c.round_as_written(spelling.format(*(arg.text for arg in args)))
    return Scalar(text, BOOL if name.startswith("is") else dtype)


def _arithmetic(value: Scalar) -> Scalar:
    """A function that has no form for `bool` takes it as an `int8`."""
    return cast(value, _INT8) if value.dtype == BOOL else value


def _math_type(name: str, args: list[Scalar]) -> Dtype:
    """The float type in which Numba computes a function of `math`."""
    first, last = args[0].dtype, args[-1].dtype
    if name == "copysign":
        return np.promote_types(numbers.common_type(F32, first), numbers.common_type(F32, last))
    if F32 not in (first, last) or name == "pow" and last.kind in "iu":
        return F64
    return numbers.common_type(first, last)


def _dtype(value: Value) -> Dtype:
    try:
        if isinstance(value, Static):
            dtype: Dtype = np.dtype(value.value)
            return dtype
    except TypeError:
        pass
    raise Refusal(f"expected a dtype, but this is {describe(value)}")


def _make(
    c: Context, node: ast.Call, name: str, args: list[Value], kwargs: dict[str, Value]
) -> View:
    kind, like = name.removesuffix("_like"), name.endswith("_like")
    needed = ["shape", "fill_value"] if kind == "full" else ["shape"]
    given = dict(zip([*needed, "dtype"], args)) | kwargs
    if not set(needed) <= set(given) <= {*needed, "dtype"} or len(args) > len(needed) + 1:
        raise Refusal(f"`{name}` takes {', '.join(needed)} and perhaps a dtype")
    shape, fill = given["shape"], scalar(given.get("fill_value", integer(1)))
    dtype = fill.dtype if kind == "full" else F64
    if like:
        shape, dtype = array(c.keep(shape)).shape, array(shape).dtype
    if not is_none(chosen := given.get("dtype", Static(None))):
        dtype = _dtype(chosen)
    extents = [arrays.as_index(n) for n in (shape if isinstance(shape, tuple) else [shape])]
    view = arrays.allocate(c, node, extents, dtype, zeroed=kind == "zeros")
    if kind in ("ones", "full"):
        arrays.store(c, view, fill)
    return view


def _copy(c: Context, node: ast.Call, source: View) -> View:
    c.keep(source)
    copy = arrays.allocate(c, node, source.shape, source.dtype, zeroed=False)
    arrays.copy(c, copy, source)
    return copy
