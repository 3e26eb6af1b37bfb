"""Arithmetic on real numbers, with the types that Numba gives it and the meaning that Python does."""

from dataclasses import replace
from functools import reduce

import numpy as np

from .context import Context
from .values import (
    BOOL,
    F32,
    F64,
    I64,
    U64,
    WEAK_FLOAT,
    Dtype,
    Promotion,
    Refusal,
    Scalar,
    promotion_of,
    scalar,
    type_name,
)

_OPERATIONS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floor_div", "%": "floor_rem"},
    **{"<<": "shl", ">>": "shr", "&": "and", "|": "or", "^": "xor"},
}
# Each multiplication adds to the error of a float power, so past these exponents `pow` is used. The
# second is for an exponent that is a float, where `pow` would be within an ULP.
_LARGEST_MULTIPLIED_POWER = 256
_LARGEST_MULTIPLIED_REAL_POWER = 4


# Operations of the loop IR, on operands of one type.


def apply(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    expr = c.b.binary(
        _OPERATIONS.get(symbol, symbol), a.expr, b.expr, a.dtype.kind == "f" and c.is_fast
    )
    if a.dtype.kind not in "iu" or a.dtype.itemsize < 8 and symbol not in ("min", "max"):
        return c.scalar(expr, a.dtype)
    modest = b.modest and (symbol == "%" or a.modest and symbol != "<<")
    return c.scalar(
        expr, a.dtype, _least(symbol, a, b), modest or symbol == "min" and (a.modest or b.modest)
    )


def apply_to(c: Context, name: str, a: Scalar) -> Scalar:
    return c.scalar(c.b.unary(name, a.expr), a.dtype)


def test(c: Context, symbol: str, a: Scalar, b: Scalar | float) -> Scalar:
    other = b if isinstance(b, Scalar) else c.literal(b, a.dtype)
    return c.scalar(c.b.compare(symbol, a.expr, other.expr), BOOL)


def select(c: Context, condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    least = None if a.least is None or b.least is None else min(a.least, b.least)
    return c.scalar(
        c.b.select(condition.expr, a.expr, b.expr), a.dtype, least, a.modest and b.modest
    )


def all_of(c: Context, *conditions: Scalar) -> Scalar:
    return reduce(lambda a, b: select(c, a, b, c.truth(False)), conditions, c.truth(True))


def any_of(c: Context, *conditions: Scalar) -> Scalar:
    return reduce(lambda a, b: select(c, a, c.truth(True), b), conditions, c.truth(False))


def math(c: Context, name: str, *args: Scalar) -> Scalar:
    statement, result = c.b.math(name, [arg.expr for arg in args])
    c.emit(statement)
    return c.scalar(result, args[0].dtype)


def _least(symbol: str, a: Scalar, b: Scalar) -> int | None:
    bounds = [side.least for side in (a, b) if side.least is not None]
    if symbol in ("min", "max"):
        return max(bounds, default=None) if symbol == "max" else min(bounds) if bounds[1:] else None
    if symbol == "+":
        return sum(bounds) if bounds[1:] and (a.modest or b.modest) else None
    if symbol == "-" and a.least is not None and b.constant is not None:
        return a.least - int(b.constant)
    natural = {
        "%": b.is_natural,
        "&": any(side.constant is not None and side.is_natural for side in (a, b)),
        ">>": a.is_natural,
    }
    is_closed = symbol in ("//", "|", "&") or symbol == "*" and a.modest and b.modest
    return 0 if is_closed and a.is_natural and b.is_natural or natural.get(symbol) else None


# Conversions.


def cast(c: Context, value: Scalar, dtype: Dtype) -> Scalar:
    """A float that becomes an integer is truncated to 64 bits, and then wraps as an integer does."""
    if value.dtype == dtype:
        return value
    if dtype.kind == "b":
        return test(c, "!=", value, 0)
    if value.dtype.kind == "f" and dtype.kind in "iu":
        value = _truncate(c, c.pin(value), U64 if dtype == U64 else I64)
    exact = value.dtype.kind in "iub" and dtype.kind in "iu" and np.can_cast(value.dtype, dtype)
    modest = exact and (value.modest or value.dtype.itemsize <= 2)
    return c.scalar(
        c.b.cast(value.expr, type_name(dtype)), dtype, value.least if exact else None, modest
    )


def _truncate(c: Context, x: Scalar, dtype: Dtype) -> Scalar:
    """NaN, and whatever does not fit, gives the bits of the least `int64`, as on x86-64."""
    signed, unsigned = (c.scalar(c.b.cast(x.expr, type_name(it)), it) for it in (I64, U64))
    if dtype == I64:
        return select(c, test(c, "<", x, 2.0**63), signed, c.integer(-(2**63)))
    fitting = select(c, test(c, "<", x, 2.0**64), unsigned, c.integer(2**63))
    return select(c, test(c, "<", x, 0), cast(c, signed, U64), fitting)


def are_from_int(*operands: Scalar) -> bool:
    """Whether `Scalar.from_int` passes to the result of an operation. Any other `uint64` stops it."""
    others = [operand.dtype for operand in operands if not operand.from_int]
    return len(others) < len(operands) and U64 not in others


def signed(c: Context, value: Scalar) -> Scalar:
    """Widens what came from `int()`, for an operation that may change its sign."""
    return cast(c, value, I64) if value.from_int and value.dtype.kind != "f" else value


def common_type(a: Dtype, b: Dtype) -> Dtype:
    """Integers widen to 64 bits. A `float32` stays one beside 8-bit integers and `int16`."""
    if "f" in (a.kind, b.kind):
        return F64 if "H" in (a.char, b.char) else np.promote_types(a, b)
    return U64 if a.kind == b.kind == "u" else I64


def promote(c: Context, a: Scalar, b: Scalar, dtype: Dtype) -> tuple[Scalar, Scalar]:
    return cast(c, a, dtype), cast(c, b, dtype)


def derived(result: Scalar, *operands: Scalar) -> Scalar:
    """`result`, with what it inherits from the operands of an operator."""
    promotion = reduce(Promotion.join, map(promotion_of, operands))
    if result.dtype.kind == "f" and promotion.dtype.kind != "f":
        promotion = WEAK_FLOAT if promotion.is_weak else Promotion(F64)
    elif result.dtype.kind != "b" and promotion.dtype.kind == "b":
        promotion = Promotion(I64, True)
    return Scalar(
        result.expr, result.dtype, result.least, result.modest, are_from_int(*operands), promotion
    )


# Python's operators.


def binary(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    dtype = common_type(a.dtype, b.dtype)
    if symbol in ("&", "|", "^", "<<", ">>"):
        if dtype.kind == "f":
            raise Refusal(f"`{symbol}` needs integers")
        if symbol in ("<<", ">>"):
            dtype = U64 if a.dtype.kind == "u" else I64
        elif a.dtype == b.dtype == BOOL:
            dtype = BOOL
    elif symbol == "-" and dtype == U64 and are_from_int(a, b):
        dtype = I64
    elif symbol == "/" and dtype.kind != "f":
        dtype = F64
    elif symbol in ("//", "%") and a.from_int and a.dtype == U64 and dtype == I64:
        return derived(
            scalar(c.routine("divide_unsigned", a, cast(c, b, I64), c.truth(symbol == "%"))), a, b
        )
    elif symbol == "**":
        return derived(power(c, a, b, dtype), a, b)
    x, y = promote(c, a, b, dtype)
    model = c.frame.options.error_model
    if symbol in ("/", "//", "%") and dtype.kind == "f" and model == "python":
        x, y = c.keep((x, y))
        c.require(test(c, "!=", y, 0), ZeroDivisionError, "division by zero")
    return derived(arithmetic(c, symbol, x, y, gives_zero=model == "numpy"), a, b)


def arithmetic(c: Context, symbol: str, a: Scalar, b: Scalar, gives_zero: bool) -> Scalar:
    """Of two numbers of one type. Dividing an integer by zero is an error, or else `gives_zero`."""
    if symbol in ("//", "%") and a.dtype.kind == "f":
        return scalar(c.routine("floor_divide" if symbol == "//" else "remainder", a, b))
    if symbol in ("//", "%", "rem") and gives_zero and not b.constant:
        b, (zero, one) = c.pin(b), (c.literal(k, a.dtype) for k in (0, 1))
        result = apply(c, symbol, c.pin(a), select(c, test(c, "==", b, 0), one, b))
        return select(c, test(c, "==", b, 0), zero, result)
    width = 8 * a.dtype.itemsize
    if symbol in ("<<", ">>") and not (b.constant is not None and 0 <= b.constant < width):
        # As in NumPy, a count outside the width shifts every bit out. The loop IR would wrap it.
        b = c.pin(b)
        count = cast(c, b, np.dtype(f"u{a.dtype.itemsize}"))
        if symbol == ">>" and a.dtype.kind == "i":
            return apply(
                c,
                ">>",
                a,
                cast(c, apply(c, "min", count, c.literal(width - 1, count.dtype)), a.dtype),
            )
        mask = apply_to(c, "neg", cast(c, test(c, "<", count, width), a.dtype))
        return apply(c, "&", apply(c, symbol, a, b), mask)
    return apply(c, symbol, a, b)


def power(c: Context, base: Scalar, exponent: Scalar, dtype: Dtype) -> Scalar:
    if exponent.dtype.kind == "f":
        return real_power(c, *promote(c, base, exponent, dtype))
    is_float = base.dtype.kind == "f"
    base, n = c.pin(base if is_float else cast(c, base, dtype)), exponent.constant
    if n is not None and (abs(n) <= _LARGEST_MULTIPLIED_POWER if is_float else n >= 0):
        return _constant_power(c, base, n)
    count = c.pin(cast(c, exponent, U64 if exponent.dtype.kind == "u" else I64))
    if is_float:
        return scalar(c.routine("whole_power", base, count, c.integer(_LARGEST_MULTIPLIED_POWER)))
    c.require(
        test(c, ">=", count, 0), ValueError, "an integer cannot be raised to a negative power"
    )
    return scalar(c.routine("multiplied", base, cast(c, count, U64)))


def _constant_power(c: Context, base: Scalar, exponent: int) -> Scalar:
    square, one, factors = base, c.literal(1, base.dtype), []
    for place, bit in enumerate(reversed(f"{abs(exponent):b}")):
        square = c.pin(apply(c, "*", square, square)) if place else square
        factors += [square] if bit == "1" else []
    product = reduce(lambda a, b: apply(c, "*", a, b), factors or [one])
    return apply(c, "/", one, product) if exponent < 0 else product


def real_power(c: Context, base: Scalar, exponent: Scalar) -> Scalar:
    """Of two floats of one type. Small whole and half exponents need no `pow`."""
    n = exponent.constant
    if n is None or not abs(n) <= _LARGEST_MULTIPLIED_REAL_POWER or 2 * n % 1:
        return math(c, "pow", base, exponent)
    base = c.pin(base)
    if n < -1:
        # The power could overflow where its reciprocal is still a number.
        return real_power(
            c, apply(c, "/", c.literal(1, base.dtype), base), c.literal(-n, base.dtype)
        )
    if not n % 1:
        return _constant_power(c, base, int(n))
    # `pow` takes -0 and -inf as it does 0 and inf.
    size, infinity = c.pin(apply_to(c, "abs", base)), c.literal(np.inf, base.dtype)
    root = select(
        c, test(c, "==", size, infinity), infinity, apply_to(c, "abs", apply_to(c, "sqrt", base))
    )
    if n < 0:
        return apply(c, "/", c.literal(1, base.dtype), root)
    return root if n < 1 else apply(c, "*", _constant_power(c, size, int(n)), root)


def compare(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    dtype = common_type(a.dtype, b.dtype)
    if dtype.kind != "f":
        return compare_integers(c, symbol, a, b)
    # A number that `float32` holds exactly compares the same there, in twice the lanes.
    if all(side.dtype == F32 or _is_float32(side.constant) for side in (a, b)):
        return test(c, symbol, cast(c, a, F32), cast(c, b, F32))
    return test(c, symbol, *promote(c, a, b, dtype))


def _is_float32(number: float | None) -> bool:
    return number is not None and abs(number) < 1e38 and float(np.float32(number)) == number


def compare_integers(c: Context, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """By value, in the narrowest type that holds both."""

    def holds(dtype: Dtype, side: Scalar) -> bool:
        if side.constant is None:
            return bool(np.can_cast(side.dtype, dtype))
        least = -(1 << 8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
        return bool(least <= side.constant < least + (1 << 8 * dtype.itemsize))

    if a.dtype == b.dtype and (a.dtype != BOOL or symbol in ("==", "!=")):
        return test(c, symbol, a, b)
    types = (a.dtype, b.dtype, np.promote_types(a.dtype, b.dtype), I64)
    if fitting := [it for it in types if it.kind in "iu" and holds(it, a) and holds(it, b)]:
        dtype = min(fitting, key=lambda it: it.itemsize)
        return test(c, symbol, cast(c, a, dtype), cast(c, b, dtype))
    # One is a `uint64`, and the other decides alone if it is negative.
    a, b = c.keep((a, b))
    if_negative = symbol == "!=" or symbol[0] == (">" if a.dtype == U64 else "<")
    magnitude = test(c, symbol, cast(c, a, U64), cast(c, b, U64))
    return select(c, test(c, "<", b if a.dtype == U64 else a, 0), c.truth(if_negative), magnitude)


def unary(c: Context, symbol: str, value: Scalar) -> Scalar:
    a = signed(c, value)
    if symbol == "~" and a.dtype == BOOL:
        return apply_to(c, "not", a)
    dtype = common_type(a.dtype, a.dtype)
    if symbol == "~" and dtype.kind == "f":
        raise Refusal("`~` needs an integer")
    if symbol != "+":
        # Numba widens the result and not the operand, so `~uint8(1)` is 254.
        a = apply_to(
            c, "neg" if symbol == "-" else "not", cast(c, a, I64) if a.dtype == BOOL else a
        )
    return replace(derived(cast(c, a, dtype), value), from_int=False)


def extremum(c: Context, name: str, a: Scalar, b: Scalar) -> Scalar:
    dtype = np.promote_types(a.dtype, b.dtype)
    if dtype == BOOL:
        return apply(c, "&" if name == "min" else "|", a, b)
    return derived(apply(c, name, *promote(c, a, b, dtype)), a, b)
