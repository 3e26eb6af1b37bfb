"""Functions of real numbers that the loop IR lacks. Most serve a ufunc of the same name."""

import math
from typing import Any

import numpy as np

from .._jit import dtypes
from .._jit.intrinsics import convert, elementwise, known, primitive
from .._jit.registry import AtCompileTime, implements, routine

_as_dtype = AtCompileTime(dtypes.from_object)
_as_time = AtCompileTime(lambda kind, *args: kind(*args))


@routine
def construct(kind: Any, value: Any = 0, unit: Any = None) -> Any:
    """A call of a type such as `np.float32`."""
    if isinstance(value, str):
        return _as_time(kind, value) if unit is None else _as_time(kind, value, unit)
    dtype = _as_dtype(kind) if unit is None else _as_time(kind, 0, unit).dtype
    if isinstance(value, (np.ndarray, list, tuple)):
        return np.array(value, dtype)
    return convert(value, dtype)


@implements(".item")
def item(a: Any) -> Any:
    a = np.asarray(a)
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return a[(0,) * a.ndim]


@routine
def range_length(start: Any, stop: Any, step: Any) -> Any:
    low, high = (start, stop) if step > 0 else (stop, start)
    # The distance between the bounds may need all 64 bits.
    steps = (np.uint64(high - low) - np.uint64(1)) // max(np.uint64(abs(step)), np.uint64(1))
    return np.int64(min(steps, np.uint64(2**63 - 2))) + 1 if low < high else 0


@routine
def range_contains(start: Any, stop: Any, step: Any, value: Any) -> Any:
    is_between = start <= value < stop if step > 0 else stop < value <= start
    return is_between and (value - start) % step == 0


@routine
def divide_unsigned(a: Any, b: Any, wants_rest: Any) -> Any:
    """A `uint64` by an `int64`, exactly. Numba would make both signed."""
    size = np.uint64(abs(b))
    quotient, rest = np.int64(np.uint64(a) // size), np.int64(np.uint64(a) % size)
    if wants_rest:
        return rest + b if b < 0 and rest != 0 else rest
    return -quotient - (rest != 0) if b < 0 else quotient


@routine
def multiplied(base: Any, exponent: Any) -> Any:
    """The power by repeated squaring."""
    square, product = base, convert(1, base.dtype)
    while exponent != 0:
        if exponent & 1:
            product = primitive("mul", product, square)
        square = primitive("mul", square, square)
        exponent >>= 1
    return product


@routine
def whole_power(base: Any, exponent: Any, most_multiplied: Any) -> Any:
    size = np.uint64(abs(exponent))
    if size > most_multiplied:
        return convert(math.pow(np.float64(base), np.float64(exponent)), base.dtype)
    product = multiplied(base, size)
    return convert(1, base.dtype) / product if exponent < 0 else product


@routine
def fmod(a: Any, b: Any) -> Any:
    rest, divisor = abs(np.float64(a)), abs(np.float64(b))
    if not (rest < math.inf and divisor > 0):
        rest = np.float64(math.nan)
    while rest >= divisor:
        # Each step takes off at most 40 bits of the quotient, so that the `fma` is exact.
        step = divisor
        while rest > step * 2.0**40:
            step *= 2.0**40
        rest = primitive("fma", -np.trunc(rest / step), step, rest)
        if rest < 0:
            rest += step
    return math.copysign(convert(rest, a.dtype), a)


@routine
def remainder(a: Any, b: Any) -> Any:
    """As CPython's `float_divmod`, with NumPy's answer for a zero divisor."""
    rest = fmod(a, b)
    if rest == 0:
        return math.copysign(rest, b)
    return rest + b if (rest < 0) != (b < 0) else rest


@routine
def floor_divide(a: Any, b: Any) -> Any:
    rest, one = fmod(a, b), convert(1, a.dtype)
    quotient = (a - rest) / b
    if rest != 0 and (rest < 0) != (b < 0):
        quotient -= one
    whole = np.floor(quotient)
    nearest = whole + one if quotient - whole > 0.5 else whole
    return a / b if b == 0 else math.copysign(quotient, a / b) if quotient == 0 else nearest


@routine
def sign(a: Any) -> Any:
    one = convert(1, a.dtype)
    return one if a > 0 else convert(-1, a.dtype) if a < 0 else primitive("abs", a)


@routine
def signbit(a: Any) -> Any:
    return math.copysign(convert(1, a.dtype), a) < 0


@routine
def heaviside(a: Any, at_zero: Any) -> Any:
    return at_zero if a == 0 else a if a != a else convert(a > 0, a.dtype)


@routine
def reciprocal(a: Any) -> Any:
    return convert(1, a.dtype) / a


@routine
def degrees(a: Any) -> Any:
    return a * convert(180 / math.pi, a.dtype)


@routine
def radians(a: Any) -> Any:
    return a * convert(math.pi / 180, a.dtype)


@routine
def rad2deg(a: Any) -> Any:
    return degrees(a)


@routine
def deg2rad(a: Any) -> Any:
    return radians(a)


@routine
def gcd(a: Any, b: Any) -> Any:
    a, b = np.uint64(abs(a + np.uint8(0))), np.uint64(abs(b + np.uint8(0)))
    while b != 0:
        a, b = b, a % b
    return a


@routine
def lcm(a: Any, b: Any) -> Any:
    return (
        np.uint64(abs(a + np.uint8(0)))
        // max(gcd(a, b), np.uint64(1))
        * np.uint64(abs(b + np.uint8(0)))
    )


@routine
def bitwise_count(a: Any) -> Any:
    return primitive("popcount", np.uint64(abs(a + np.uint8(0))))


# These compute in `float64`, and overflow only where their results do.


@routine
def hypot(a: Any, b: Any) -> Any:
    x, y = abs(np.float64(a)), abs(np.float64(b))
    if a.dtype == np.float32:
        root = np.sqrt(x * x + y * y)
    else:
        most = max(x, y)
        scale = 2.0**-600 if most > 1e150 else 2.0**600 if most < 1e-150 else 1.0
        root = np.sqrt((x * scale) ** 2 + (y * scale) ** 2) / scale
    return math.inf if x == math.inf or y == math.inf else root


@routine
def sinh(a: Any) -> Any:
    x = abs(np.float64(a))
    t = math.expm1(x if x < 700 else 0.5 * x)
    return math.copysign(0.5 * (t + t / (t + 1)) if x < 700 else 0.5 * t * t, np.float64(a))


@routine
def cosh(a: Any) -> Any:
    x = abs(np.float64(a))
    t = math.exp(x if x < 700 else 0.5 * x)
    return 0.5 * t + 0.5 / t if x < 700 else 0.5 * t * t


@routine
def arcsinh(a: Any) -> Any:
    x = abs(np.float64(a))
    result = math.log1p(x if x > 2.0**60 else x + x * x / (1 + np.sqrt(1 + x * x)))
    return math.copysign(result + math.log(2) if x > 2.0**60 else result, np.float64(a))


@routine
def arccosh(a: Any) -> Any:
    t = np.float64(a) - 1
    result = math.log1p(t if t > 2.0**60 else t + np.sqrt(t * (t + 2)))
    return result + math.log(2) if t > 2.0**60 else result if t >= 0 else math.nan


@routine
def arctanh(a: Any) -> Any:
    x = abs(np.float64(a))
    return math.copysign(0.5 * math.log1p(2 * x / (1 - x)), np.float64(a))


@routine
def cbrt(a: Any) -> Any:
    x = abs(np.float64(a))
    root = math.exp(math.log(x) / 3)
    # One step of Newton's method removes the error that the logarithm has.
    return math.copysign(
        root - (root - x / (root * root)) / 3 if 0 < x < math.inf else x, np.float64(a)
    )


@routine
def logaddexp(a: Any, b: Any) -> Any:
    return (
        a + convert(math.log(2), a.dtype)
        if a == b
        else np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))
    )


@routine
def logaddexp2(a: Any, b: Any) -> Any:
    return a + 1 if a == b else np.maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) / math.log(2)


@routine
def erfc(a: Any) -> Any:
    """Past 1.5, the difference from `erf` has lost digits, and Laplace's continued fraction converges."""
    x = np.float64(a)
    if not x > 1.5:
        return 1 - math.erf(x)
    x, fraction = min(x, np.float64(30)), np.float64(0)
    for k in range(100, 0, -1):
        fraction = 0.5 * k / (x + fraction)
    square = x * x
    lost = primitive("fma", x, x, -square)
    return math.exp(-square) * (1 - lost) / (x + fraction) / np.sqrt(math.pi)


def _stirling(x: Any) -> Any:
    """What Stirling's series adds to `(x - 0.5) * log(x) - x`, for `x` of at least 12."""
    r, series = 1 / (x * x), 0.0
    for coefficient in (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12):
        series = series * r + coefficient
    return series / x


def _raised(x: Any) -> Any:
    """`x + n` of at least 12, and `gamma(x + n) / gamma(x)`."""
    product = 1.0
    while x < 12:
        product *= x
        x += 1
    return x, product


def _sin_pi(x: Any) -> Any:
    nearest = np.rint(x)
    sine = math.sin(math.pi * (x - nearest))
    return sine if np.rint(0.5 * nearest) == 0.5 * nearest else -sine


@routine
def lgamma(a: Any) -> Any:
    x = np.float64(a)
    size, product = _raised(abs(x))
    result = (
        (size - 0.5) * math.log(size)
        - size
        + 0.5 * math.log(2 * math.pi)
        + _stirling(size)
        - math.log(product)
    )
    if x < 0:
        result = math.log(math.pi / abs(x * _sin_pi(x))) - result
    return 0.0 if x == 1 or x == 2 else math.inf if abs(x) == math.inf else result


@routine
def gamma(a: Any) -> Any:
    x = np.float64(a)
    size, product = _raised(min(abs(x), 200.0))
    # In halves, as the power alone would overflow before the result does.
    half = math.pow(size, 0.5 * size - 0.25)
    result = (
        half * math.exp(-size) * np.sqrt(2 * math.pi) * math.exp(_stirling(size)) / product * half
    )
    if x == np.floor(x) and x != 0:
        result = math.nan if x < 0 else result if x > 23 else 1.0
        for factor in range(2, int(x) if 0 < x <= 23 else 0):
            result *= factor
        return result
    return -math.pi / (x * _sin_pi(x) * result) if x < 0 else math.copysign(result, x)


# Functions of elements that are no ufuncs.


@implements("np.round", "np.around", "np.round_", ".round")
def around(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    if not isinstance(a, np.ndarray) and a.dtype.kind != "c":
        a = convert(a, np.promote_types(a.dtype, np.int64))
    scale = 10.0 ** abs(decimals)

    def rounded(x: Any) -> Any:
        if x.dtype.kind != "f":
            return x if decimals >= 0 else convert(np.rint(x / scale) * scale, x.dtype)
        factor = convert(scale, x.dtype)
        if decimals == 0:
            return np.rint(x)
        scaled = x * factor if decimals > 0 else x / factor
        if np.isinf(scaled):
            return x
        return np.rint(scaled) / factor if decimals > 0 else np.rint(scaled) * factor

    return into(out, elementwise(lambda x: _each_part(rounded, x), a))


def _each_part(function: Any, x: Any) -> Any:
    if x.dtype.kind == "c":
        return convert(complex(function(x.real), function(x.imag)), x.dtype)
    return function(x)


def into(out: Any, result: Any) -> Any:
    """The result, in `out` if that is given."""
    if out is None:
        return result
    out[...] = result
    return out


@implements("np.clip", ".clip")
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    a_min, a_max = min if a_min is None else a_min, max if a_max is None else a_max
    raised = a if a_min is None else np.maximum(a, _within(a_min, a))
    return into(
        out, np.positive(raised) if a_max is None else np.minimum(raised, _within(a_max, a))
    )


def _within(bound: Any, a: Any) -> Any:
    """A Python integer may lie beyond the type of the array."""
    dtype = np.result_type(a, bound)
    if not isinstance(bound, int) or dtype.kind not in "iu":
        return bound
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if bound < least or bound > most:
        return convert(least, dtype) if bound < least else convert(most, dtype)
    return convert(bound, dtype)


@implements("np.nan_to_num")
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def finite(value: Any) -> Any:
        if value.dtype.kind != "f":
            return value
        most = np.finfo(value.dtype).max
        high, low = most if posinf is None else posinf, -most if neginf is None else neginf
        other = convert(nan if value != value else high if value > 0 else low, value.dtype)
        return value if np.isfinite(value) else other

    result = elementwise(lambda value: _each_part(finite, value), x)
    return into(None if known(copy) else x, result)


@implements("np.isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    def is_close(x: Any, y: Any) -> Any:
        y = y if y.dtype.kind in "fc" else np.float64(y)
        return (
            (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)
            | (x == y)
            | equal_nan & (x != x) & (y != y)
        )

    return elementwise(is_close, a, b)


@implements("math.isclose")
def math_isclose(a: Any, b: Any, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return a == b or abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol) < math.inf


@implements("math.gcd")
def math_gcd(a: Any, b: Any) -> Any:
    return int(np.int64(gcd(a, b)))


@implements("np.fix")
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements("np.modf", "math.modf")
def modf(x: Any) -> Any:
    whole = np.trunc(x * 1.0)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), whole), whole


@implements("np.isposinf")
def isposinf(x: Any) -> Any:
    return x == math.inf


@implements("np.isneginf")
def isneginf(x: Any) -> Any:
    return x == -math.inf


@implements("np.sinc")
def sinc(x: Any) -> Any:
    return elementwise(
        lambda angle: convert(1, angle.dtype) if angle == 0 else np.sin(angle) / angle, math.pi * x
    )


@implements("np.isscalar")
def isscalar(element: Any) -> Any:
    return isinstance(element, (int, float, complex, np.generic))


@routine
def min_of_two(a: Any, b: Any) -> Any:
    return b if b < a else a


@routine
def max_of_two(a: Any, b: Any) -> Any:
    return b if b > a else a
