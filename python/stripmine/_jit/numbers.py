"""Arithmetic, with the types that Numba gives it and the meaning that Python does."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from . import routines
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
# Each multiplication adds to the error of a float power, so past this exponent `pow` is used.
_LARGEST_MULTIPLIED_POWER = 256


def cast(value: Scalar, dtype: Dtype) -> Scalar:
    """Any conversion but that of a float to an integer, which `convert` adds."""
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


def convert(c: Context, value: Scalar, dtype: Dtype) -> Scalar:
    """A float is truncated to 64 bits, and then wraps as an integer does."""
    if value.dtype.kind == "f" and dtype.kind in "iu":
        wide = U64 if dtype == U64 else I64
        value = routines.call(c, f"to_{wide}", wide, value)
    return cast(value, dtype)


def to_int(c: Context, value: Scalar) -> Scalar:
    """`int()`, which leaves an integer its type."""
    if value.dtype.kind not in "iu":
        return convert(c, value, I64)
    return replace(value, from_int=True)


def are_from_int(*operands: Scalar) -> bool:
    """Whether `Scalar.from_int` passes to the result of an operation. Any other `uint64` stops it."""
    others = [operand.dtype for operand in operands if not operand.from_int]
    return len(others) < len(operands) and U64 not in others


def signed(value: Scalar) -> Scalar:
    """Widens what came from `int()`, for an operation that may change its sign."""
    return cast(value, I64) if value.from_int and value.dtype.kind != "f" else value


def common_type(a: Dtype, b: Dtype) -> Dtype:
    """Integers widen to 64 bits. A `float32` stays one beside 8-bit integers and `int16`."""
    if "f" in (a.kind, b.kind):
        return F64 if np.dtype("u2") in (a, b) else np.promote_types(a, b)
    return U64 if a.kind == b.kind == "u" else I64


def ufunc_type(*operands: Scalar) -> Dtype:
    """In NumPy's functions a float keeps its type beside any integer."""
    floats = [operand.dtype for operand in operands if operand.dtype.kind == "f"]
    return np.result_type(*(floats or (operand.dtype for operand in operands)))


def promote(c: Context, a: Scalar, b: Scalar, dtype: Dtype) -> tuple[Scalar, Scalar]:
    if dtype == F64 and F32 in (a.dtype, b.dtype) and c.loop_depth:
        other = b if a.dtype == F32 else a
        cause = f"a {other.dtype}" if other.constant is None else f"the number {other.constant}"
        c.widenings.setdefault(c.node.lineno, cause)
    return cast(a, dtype), cast(b, dtype)


def binary(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    dtype, from_int = common_type(a.dtype, b.dtype), are_from_int(a, b)
    if symbol == "-" and from_int and dtype == U64:
        dtype = I64
    if symbol in ("&", "|", "^", "<<", ">>"):
        if dtype.kind == "f":
            raise Refusal(f"`{symbol}` needs integers")
        if symbol in ("<<", ">>"):
            dtype = U64 if a.dtype.kind == "u" else I64
        elif a.dtype == b.dtype == BOOL:
            dtype = BOOL
    elif symbol == "/" and dtype.kind != "f":
        dtype = F64
    elif symbol in ("//", "%") and a.from_int and a.dtype == U64 and dtype == I64:
        return _unsigned_division(c, symbol, c.pin(a), c.pin(cast(b, I64)))
    elif symbol == "**":
        return replace(_power(c, a, b, dtype), from_int=from_int)
    a, b = promote(c, a, b, dtype)
    if dtype.kind == "f":
        if symbol in ("//", "%"):
            return _float_division(c, symbol, c.pin(a), c.pin(b))
        return Scalar(c.round_as_written(f"({a.text} {symbol} {b.text})"), dtype)
    if symbol in _FOLDED and a.constant is not None and b.constant is not None:
        folded = _FOLDED[symbol](a.constant, b.constant)
        if dtype == I64 and abs(folded) < 2**63:
            return integer(folded)
    spelling = {"//": "floor_div({}, {})", "%": "floor_rem({}, {})"}.get(symbol)
    spelling = spelling or f"({{}} {symbol} {{}})"
    if symbol in ("<<", ">>") and not (b.constant is not None and 0 <= b.constant < 64):
        spelling = _shift(symbol, dtype)
    can_fail = symbol in ("//", "%") and not b.constant
    formula = spelling.format(a.formula, b.formula) if a.formula and b.formula else None
    text, least = spelling.format(a.text, b.text), _least(symbol, a, b)
    modest = b.modest and (symbol == "%" or a.modest and symbol != "<<")
    formula = None if can_fail else formula
    return Scalar(text, dtype, least=least, formula=formula, modest=modest, from_int=from_int)


def _unsigned_division(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """A `uint64` by an `int64`, exactly. Numba would make both signed."""
    quotient, rest = (f"(({a.text} {op} abs({b.text}) as u64) as i64)" for op in "/%")
    if symbol == "%":
        text = f"(if {b.text} < 0 && {rest} != 0 {{ {rest} + {b.text} }} else {{ {rest} }})"
    else:
        text = f"(if {b.text} < 0 {{ -{quotient} - ({rest} != 0) as i64 }} else {{ {quotient} }})"
    return Scalar(text, I64, least=_least(symbol, a, b), from_int=True)


def _shift(symbol: str, dtype: Dtype) -> str:
    """As in NumPy, a count outside 0 to 63 shifts every bit out. The language would wrap it."""
    if symbol == ">>" and dtype == I64:
        return "({0} >> min({1} as u64, 63))"
    return f"(({{0}} {symbol} {{1}}) & -((({{1}} as u64) < 64) as {type_name(dtype)}))"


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
    return cast(routines.call(c, "fmod", F64, cast(a, F64), cast(b, F64)), a.dtype)


def _float_division(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """CPython's `float_divmod`, with NumPy's answers for a zero divisor."""
    x, y, dtype, r = a.text, b.text, a.dtype, c.pin(fmod(c, a, b)).text
    differs = f"{r} != 0.0 && ({r} < 0.0) != ({y} < 0.0)"
    if symbol == "%":
        rest = f"if {r} == 0.0 {{ copysign(0.0, {y}) }} else {{ {r} }}"
        return Scalar(f"(if {differs} {{ {r} + {y} }} else {rest})", dtype)
    quotient = f"strict(({x} - {r}) / {y} - (if {differs} {{ 1.0 }} else {{ 0.0 }}))"
    q = c.pin(Scalar(quotient, dtype)).text
    nearest = f"if {q} - floor({q}) > 0.5 {{ floor({q}) + 1.0 }} else {{ floor({q}) }}"
    zero = f"if {q} == 0.0 {{ copysign(0.0, {x} / {y}) }} else {nearest}"
    return Scalar(f"(if {y} == 0.0 {{ {x} / {y} }} else {zero})", dtype)


def _power(c: Context, base: Scalar, exponent: Scalar, dtype: Dtype) -> Scalar:
    if exponent.dtype.kind == "f":
        return real_power(*promote(c, base, exponent, dtype))
    is_float = base.dtype.kind == "f"
    base, n = c.pin(base if is_float else cast(base, dtype)), exponent.constant
    if n is not None and (abs(n) <= _LARGEST_MULTIPLIED_POWER if is_float else n >= 0):
        return _constant_power(c, base, n)
    count = c.pin(cast(exponent, U64 if exponent.dtype.kind == "u" else I64))
    size = cast(replace(count, text=f"abs({count.text})", constant=None), U64)
    product = routines.call(c, "power", base.dtype, base, size)
    if not is_float:
        c.require(
            f"{count.text} >= 0", ValueError, "an integer cannot be raised to a negative power"
        )
        return product
    large = cast(real_power(cast(base, F64), cast(count, F64)), base.dtype)
    if n is not None:
        return large
    name = c.fresh("power")
    c.emit(f"let mut {name} = {product.text};")
    c.emit(f"if {count.text} < 0 {{ {name} = 1.0 / {name}; }}")
    c.emit(f"if {size.text} > {_LARGEST_MULTIPLIED_POWER} {{ {name} = {large.text}; }}")
    return Scalar(name, base.dtype)


def _constant_power(c: Context, base: Scalar, exponent: int) -> Scalar:
    square, one, factors = base, literal(1, base.dtype), []
    for place, bit in enumerate(reversed(f"{abs(exponent):b}")):
        square = c.pin(binary(c, "*", square, square)) if place else square
        factors += [square] if bit == "1" else []
    product = reduce(lambda a, b: binary(c, "*", a, b), factors or [one])
    return binary(c, "/", one, product) if exponent < 0 else product


def real_power(base: Scalar, exponent: Scalar) -> Scalar:
    return Scalar(f"pow({base.text}, {exponent.text})", base.dtype)


def compare(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    dtype = common_type(a.dtype, b.dtype)
    if dtype.kind == "f":
        # A number that `float32` holds exactly compares the same there, in twice the lanes.
        if all(side.dtype == F32 or _is_float32(side.constant) for side in (a, b)):
            a, b = (side if side.dtype == F32 else literal(side.constant, F32) for side in (a, b))
        else:
            a, b = promote(c, a, b, dtype)
    elif BOOL in (a.dtype, b.dtype):
        a, b = (cast(side, I64) if side.dtype == BOOL else side for side in (a, b))
    return Scalar(f"({a.text} {symbol} {b.text})", BOOL, least=0)


def _is_float32(number: float | None) -> bool:
    return number is not None and abs(number) < 1e38 and float(np.float32(number)) == number


def unary(op: ast.unaryop, a: Scalar) -> Scalar:
    a = signed(a)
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
    dtype, from_int = np.promote_types(a.dtype, b.dtype), are_from_int(a, b)
    if dtype == BOOL:
        return binary(c, "&" if name == "min" else "|", a, b)
    a, b = promote(c, a, b, dtype)
    bounds = [side.least for side in (a, b) if side.least is not None]
    least = max(bounds, default=None) if name == "max" else min(bounds) if bounds[1:] else None
    formula = f"{name}({a.formula}, {b.formula})" if a.formula and b.formula else None
    modest = (any if name == "min" else all)((a.modest, b.modest))
    text = f"{name}({a.text}, {b.text})"
    return Scalar(text, dtype, least=least, formula=formula, modest=modest, from_int=from_int)
