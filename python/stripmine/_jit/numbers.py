"""Arithmetic, with the types that Numba gives it and the meaning that Python does."""

import ast
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from .context import Context
from .values import BOOL, F32, F64, I64, U64, Dtype, Refusal, Scalar, integer, literal, type_name

SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|"},
    **{ast.BitXor: "^", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">"},
    **{ast.GtE: ">="},
}
_FOLDED: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}

# Each step takes off at most 40 bits of the quotient, so that the `fma` is exact.
_FMOD = """fn fmod(a: f64, b: f64) -> f64 {
let mut r = abs(a); let d = abs(b);
if !(r < inf && d > 0.0) { return nan; }
while r >= d {
let mut s = d;
while r > s * 1099511627776.0 { s *= 1099511627776.0; }
r = fma(-trunc(r / s), s, r);
if r < 0.0 { r += s; }
}
copysign(r, a)
}"""


def cast(value: Scalar, dtype: Dtype) -> Scalar:
    if value.dtype == dtype:
        return value
    if dtype.kind == "b":
        return Scalar(f"({value.text} != 0)", dtype, least=0)
    exact = value.dtype.kind != "f" and dtype.kind != "f" and np.can_cast(value.dtype, dtype)
    if value.constant is not None and (exact or dtype == F64):
        return literal(value.constant if dtype == F64 else int(value.constant), dtype)
    name = type_name(dtype)
    least = value.least if exact else None
    if value.dtype.kind in "ub" and exact or dtype.kind == "u":
        least = 0
    formula = value.formula and f"({value.formula} as {name})"
    modest = exact and (value.modest or value.dtype.itemsize <= 2)
    return Scalar(f"({value.text} as {name})", dtype, least=least, formula=formula, modest=modest)


def common_type(a: Dtype, b: Dtype) -> Dtype:
    """Integers widen to 64 bits. A `float32` stays one beside 8-bit integers and `int16`."""
    if "f" in (a.kind, b.kind):
        return F64 if np.dtype("u2") in (a, b) else np.promote_types(a, b)
    return U64 if a.kind == b.kind == "u" else I64


def _promote(c: Context, a: Scalar, b: Scalar, dtype: Dtype) -> tuple[Scalar, Scalar]:
    if dtype == F64 and F32 in (a.dtype, b.dtype) and c.loop_depth:
        other = b if a.dtype == F32 else a
        cause = f"a {other.dtype}" if other.constant is None else f"the number {other.constant}"
        c.widenings.setdefault(c.node.lineno, cause)
    return cast(a, dtype), cast(b, dtype)


def binary(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    dtype = common_type(a.dtype, b.dtype)
    if symbol in ("&", "|", "^", "<<", ">>"):
        if dtype.kind == "f":
            raise Refusal(f"`{symbol}` needs integers")
        if symbol in ("<<", ">>"):
            dtype = U64 if a.dtype.kind == "u" else I64
        elif a.dtype == b.dtype == BOOL:
            dtype = BOOL
    elif symbol == "/" and dtype.kind != "f":
        dtype = F64
    elif symbol == "**":
        return _power(c, a, b, dtype)
    a, b = _promote(c, a, b, dtype)
    if dtype.kind == "f":
        if symbol in ("//", "%"):
            return _float_division(c, symbol, c.pin(a), c.pin(b))
        return Scalar(f"({a.text} {symbol} {b.text})", dtype)
    if symbol in _FOLDED and a.constant is not None and b.constant is not None:
        folded = _FOLDED[symbol](a.constant, b.constant)
        if dtype == I64 and abs(folded) < 2**63:
            return integer(folded)
    spelling = {"//": "floor_div({}, {})", "%": "floor_rem({}, {})"}.get(symbol)
    spelling = spelling or f"({{}} {symbol} {{}})"
    can_fail = symbol in ("//", "%") and not b.constant
    formula = spelling.format(a.formula, b.formula) if a.formula and b.formula else None
    text, least = spelling.format(a.text, b.text), _least(symbol, a, b)
    modest = b.modest and (symbol == "%" or a.modest and symbol != "<<")
    return Scalar(text, dtype, least=least, formula=None if can_fail else formula, modest=modest)


def _least(symbol: str, a: Scalar, b: Scalar) -> int | None:
    if (
        symbol == "+"
        and not (a.modest or b.modest)
        or symbol == "*"
        and not (a.modest and b.modest)
    ):
        return None
    if symbol == "+" and a.least is not None and b.least is not None:
        return a.least + b.least
    if symbol == "-" and a.least is not None and b.constant is not None:
        return a.least - int(b.constant)
    natural = {
        "%": b.is_natural,
        "&": any(side.constant is not None and side.is_natural for side in (a, b)),
        ">>": a.is_natural,
    }
    both = symbol in ("*", "//", "|", "&") and a.is_natural and b.is_natural
    return 0 if both or natural.get(symbol) else None


def fmod(c: Context, a: Scalar, b: Scalar) -> Scalar:
    """The remainder of two floats of one type, with the sign of the first."""
    c.items.setdefault("fmod", ("fmod", c.mark(_FMOD)))
    return cast(Scalar(f"strict(fmod({a.text} as f64, {b.text} as f64))", F64), a.dtype)


def _float_division(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """CPython's `float_divmod`, with NumPy's answers for a zero divisor."""
    x, y, dtype, r = a.text, b.text, a.dtype, c.pin(fmod(c, a, b)).text
    differs = f"{r} != 0.0 && ({r} < 0.0) != ({y} < 0.0)"
    if symbol == "%":
        rest = f"if {r} == 0.0 {{ copysign(0.0, {y}) }} else {{ {r} }}"
        return Scalar(f"(if {differs} {{ {r} + {y} }} else {rest})", dtype)
    q = c.pin(Scalar(f"(({x} - {r}) / {y} - (if {differs} {{ 1.0 }} else {{ 0.0 }}))", dtype)).text
    nearest = f"if {q} - floor({q}) > 0.5 {{ floor({q}) + 1.0 }} else {{ floor({q}) }}"
    zero = f"if {q} == 0.0 {{ copysign(0.0, {x} / {y}) }} else {nearest}"
    return Scalar(f"(if {y} == 0.0 {{ {x} / {y} }} else {zero})", dtype)


def _power(c: Context, base: Scalar, exponent: Scalar, dtype: Dtype) -> Scalar:
    if exponent.dtype.kind == "f":
        base, exponent = _promote(c, base, exponent, dtype)
        return Scalar(f"pow({base.text}, {exponent.text})", dtype)
    dtype = base.dtype if base.dtype.kind == "f" else dtype
    square, one = c.pin(cast(base, dtype)), literal(1, dtype)
    if exponent.constant is not None and (dtype.kind == "f" or exponent.constant >= 0):
        factors = []
        for place, bit in enumerate(reversed(f"{abs(exponent.constant):b}")):
            square = c.pin(binary(c, "*", square, square)) if place else square
            factors += [square] if bit == "1" else []
        product = reduce(lambda a, b: binary(c, "*", a, b), factors or [one])
        return binary(c, "/", one, product) if exponent.constant < 0 else product
    count = c.pin(cast(exponent, I64)).text
    x, n, p = c.fresh("square"), c.fresh("bits"), c.fresh("power")
    c.emit(f"let mut {x} = {square.text}; let mut {n} = abs({count}) as u64;")
    c.emit(f"let mut {p} = {one.text};")
    c.emit(f"while {n} != 0 {{ if {n} & 1 != 0 {{ {p} *= {x}; }} {x} *= {x}; {n} >>= 1; }}")
    if dtype.kind != "f":
        c.require(f"{count} >= 0", ValueError, "an integer cannot be raised to a negative power")
        return Scalar(p, dtype)
    return Scalar(f"(if {count} < 0 {{ 1.0 / {p} }} else {{ {p} }})", dtype)


def compare(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    dtype = common_type(a.dtype, b.dtype)
    if dtype.kind == "f":
        # A number that `float32` holds exactly compares the same there, in twice the lanes.
        if all(side.dtype == F32 or _is_float32(side.constant) for side in (a, b)):
            a, b = (side if side.dtype == F32 else literal(side.constant, F32) for side in (a, b))
        else:
            a, b = _promote(c, a, b, dtype)
    elif BOOL in (a.dtype, b.dtype):
        a, b = (cast(side, I64) if side.dtype == BOOL else side for side in (a, b))
    return Scalar(f"({a.text} {symbol} {b.text})", BOOL, least=0)


def _is_float32(number: float | None) -> bool:
    return number is not None and abs(number) < 1e38 and float(np.float32(number)) == number


def unary(op: ast.unaryop, a: Scalar) -> Scalar:
    if isinstance(op, ast.Not) or isinstance(op, ast.Invert) and a.dtype == BOOL:
        return Scalar(f"(!{cast(a, BOOL).text})", BOOL, least=0)
    dtype = common_type(a.dtype, a.dtype)
    if isinstance(op, ast.UAdd):
        return cast(a, dtype)
    if isinstance(op, ast.USub) and a.constant is not None and a.dtype.kind != "u":
        return literal(-a.constant, dtype)
    if isinstance(op, ast.Invert) and dtype.kind == "f":
        raise Refusal("`~` needs an integer")
    # Numba widens the result and not the operand, so `~uint8(1)` is 254.
    a = cast(a, I64) if a.dtype == BOOL else a
    return cast(Scalar(f"({'-' if isinstance(op, ast.USub) else '!'}{a.text})", a.dtype), dtype)


def extremum(c: Context, name: str, a: Scalar, b: Scalar) -> Scalar:
    dtype = np.promote_types(a.dtype, b.dtype)
    if dtype == BOOL:
        return binary(c, "&" if name == "min" else "|", a, b)
    a, b = _promote(c, a, b, dtype)
    bounds = [side.least for side in (a, b) if side.least is not None]
    least = max(bounds, default=None) if name == "max" else min(bounds) if bounds[1:] else None
    formula = f"{name}({a.formula}, {b.formula})" if a.formula and b.formula else None
    modest = (any if name == "min" else all)((a.modest, b.modest))
    return Scalar(f"{name}({a.text}, {b.text})", dtype, least=least, formula=formula, modest=modest)
