"""Calls of built-in functions, of `math` and NumPy, and of other compiled functions."""

import ast
import builtins
import math
from functools import reduce
from typing import Any

import numpy as np

from . import arrays, expressions, numbers, statements
from .context import Context
from .numbers import cast
from .values import (
    BOOL,
    F32,
    F64,
    I64,
    Dtype,
    Refusal,
    Scalar,
    Static,
    Value,
    View,
    array,
    describe,
    integer,
    scalar,
)

_SAME_NAME = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan tanh erf"
_ON_FLOATS = {
    **{name: name + "({0})" for name in f"{_SAME_NAME} floor ceil trunc sinh cosh".split()},
    **{f"arc{name}": f"a{name}({{0}})" for name in ("sin", "cos", "tan")},
    **{name: name + "({0}, {1})" for name in ("atan2", "pow", "copysign", "hypot")},
    "arctan2": "atan2({0}, {1})",
    "fabs": "abs({0})",
    **{name: "round({0})" for name in ("rint", "round", "around")},
    "degrees": f"({{0}} * {180 / math.pi})",
    "radians": f"({{0}} * {math.pi / 180})",
    "isnan": "({0} != {0})",
    "isinf": "(abs({0}) == inf)",
    "isfinite": "(abs({0}) < inf)",
}
# What the language lacks. Each overflows only where its result does.
_COMPOSED = {
    "hypot": """fn hypot(a: f64, b: f64) -> f64 {
let most = max(abs(a), abs(b));
let power = 4.149515568880993e+180f64;
let scale = if most > 1e150 { 1.0 / power } else if most < 1e-150 { power } else { 1.0 };
let x = a * scale; let y = b * scale;
if abs(a) == inf || abs(b) == inf { inf } else { sqrt(x * x + y * y) / scale }
}""",
    "sinh": """fn sinh(x: f64) -> f64 {
let t = expm1(abs(x)); let root = exp(0.5 * abs(x));
copysign(if abs(x) < 700.0 { 0.5 * (t + t / (t + 1.0)) } else { 0.5 * root * root }, x)
}""",
    "cosh": """fn cosh(x: f64) -> f64 {
let t = exp(if abs(x) < 700.0 { abs(x) } else { 0.5 * abs(x) });
if abs(x) < 700.0 { 0.5 * t + 0.5 / t } else { 0.5 * t * t }
}""",
}
_MAKERS = ("empty", "zeros", "ones", "full")


def call(c: Context, node: ast.Call) -> Value:
    if any(keyword.arg is None for keyword in node.keywords):
        raise Refusal("`**` in a call is not supported")
    if isinstance(node.func, ast.Attribute) and node.func.attr == "copy" and not node.args:
        return _copy(c, node, array(expressions.evaluate(c, node.func.value)))
    callee = expressions.evaluate(c, node.func)
    values = expressions.evaluate_all(c, [*node.args, *(word.value for word in node.keywords)])
    args = values[: len(node.args)]
    kwargs = {str(word.arg): value for word, value in zip(node.keywords, values[len(args) :])}
    function = callee.value if isinstance(callee, Static) else None
    if hasattr(function, "_definition"):
        return statements.inline(c, node, getattr(function, "_definition"), args, kwargs)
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
        return cast(scalar(args[0]), _dtype(callee))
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
            best = numbers.extremum(c, name[:3], a, b := c.pin(b))
            other = cast(b, best.dtype).text
            with_nan = f"(if {other} != {other} {{ {other} }} else {{ {best.text} }})"
            return Scalar(with_nan, best.dtype) if best.dtype.kind == "f" else best
        case "abs" | "absolute", [a]:
            return a if a.dtype.kind in "ub" else Scalar(f"abs({a.text})", a.dtype)
        case "pow", [a, b] if module is builtins:
            return numbers.binary(c, "**", a, b)
        case "divmod", [a, b]:
            a, b = c.pin(a), c.pin(b)
            return numbers.binary(c, "//", a, b), numbers.binary(c, "%", a, b)
        case "square", [a]:
            return cast(numbers.binary(c, "**", a, integer(2)), a.dtype)
        case "power", [a, b]:
            dtype = np.promote_types(a.dtype, b.dtype)
            return cast(numbers.binary(c, "**", cast(a, dtype), b), dtype)
        case "sign", [a] if a.dtype.kind != "b":
            x = c.pin(a).text
            rest = f"if {x} < 0 {{ -1 }} else {{ {x} }}" if a.dtype.kind != "u" else f"{{ {x} }}"
            return Scalar(f"(if {x} > 0 {{ 1 }} else {rest})", a.dtype)
        case "fmod", [a, b] if module is math or "f" in (a.dtype.kind, b.dtype.kind):
            dtype = F32 if a.dtype == b.dtype == F32 else F64
            return numbers.fmod(c, cast(a, dtype), cast(b, dtype))
        case "round" | "around", [a] if a.dtype.kind != "f" and module is np:
            return a
        case "floor" | "ceil" | "trunc", [a] if a.dtype.kind != "f":
            return a if module is np else cast(a, numbers.common_type(a.dtype, a.dtype))
        case "round" | "floor" | "ceil" | "trunc", [a] if module is not np:
            return cast(Scalar(f"{name}({a.text})", a.dtype) if a.dtype.kind == "f" else a, I64)
    spelling = _ON_FLOATS.get(name, "")
    if not spelling or len(args) != 1 + ("{1}" in spelling):
        return None
    dtype = F32 if all(arg.dtype == F32 for arg in args) else F64
    if module is np:
        dtype = np.result_type(F32, *(arg.dtype for arg in args))
    if name in _COMPOSED:
        c.items.setdefault(name, (name, c.mark(_COMPOSED[name])))
        operands = [cast(arg, F64).text for arg in args]
        return cast(Scalar(f"strict({spelling.format(*operands)})", F64), dtype)
    operands = [cast(c.pin(arg) if name == "isnan" else arg, dtype).text for arg in args]
    return Scalar(spelling.format(*operands), BOOL if name.startswith("is") else dtype)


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
    dtype = _dtype(given["dtype"]) if "dtype" in given else dtype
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
