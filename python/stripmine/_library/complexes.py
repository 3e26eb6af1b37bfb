"""The ufuncs for complex numbers. All the operands of one have the same type."""

import math
from typing import Any

import numpy as np

from .._jit.intrinsics import convert, elementwise, is_constant
from .._jit.registry import implements, routine


@routine
def complex_add(a: Any, b: Any) -> Any:
    return complex(a.real + b.real, a.imag + b.imag)


@routine
def complex_subtract(a: Any, b: Any) -> Any:
    return complex(a.real - b.real, a.imag - b.imag)


@routine
def complex_multiply(a: Any, b: Any) -> Any:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@routine
def complex_square(a: Any) -> Any:
    return a * a


@routine
def complex_divide(a: Any, b: Any) -> Any:
    """By Smith's method (1962), which does not square the divisor."""
    if is_constant(b.imag) and b.imag == 0:
        return complex(a.real / b.real, a.imag / b.real)
    is_wide = abs(b.real) >= abs(b.imag)
    large, small = (b.real, b.imag) if is_wide else (b.imag, -b.real)
    x, y = (a.real, a.imag) if is_wide else (a.imag, -a.real)
    ratio = small if small == 0 else small / large
    size = large + small * ratio
    return complex((x + y * ratio) / size, (y - x * ratio) / size)


@routine
def complex_reciprocal(a: Any) -> Any:
    return convert(1, a.dtype) / a


@routine
def complex_positive(a: Any) -> Any:
    return a


@routine
def complex_negative(a: Any) -> Any:
    return complex(-a.real, -a.imag)


@routine
def complex_conjugate(a: Any) -> Any:
    return complex(a.real, -a.imag)


@routine
def complex_absolute(a: Any) -> Any:
    return np.hypot(a.real, a.imag)


@routine
def complex_sign(a: Any) -> Any:
    return a if a == 0 else a / abs(a)


@routine
def complex_rint(a: Any) -> Any:
    return complex(np.rint(a.real), np.rint(a.imag))


@routine
def complex_equal(a: Any, b: Any) -> Any:
    return (a.real == b.real) & (a.imag == b.imag)


@routine
def complex_not_equal(a: Any, b: Any) -> Any:
    return not a == b


@routine
def complex_isnan(a: Any) -> Any:
    return np.isnan(a.real) | np.isnan(a.imag)


@routine
def complex_isinf(a: Any) -> Any:
    return np.isinf(a.real) | np.isinf(a.imag)


@routine
def complex_isfinite(a: Any) -> Any:
    return np.isfinite(a.real) & np.isfinite(a.imag)


@implements("cmath.rect")
def rect(r: Any, phi: Any) -> Any:
    return complex(r * np.cos(phi), phi if phi == 0 else r * np.sin(phi))


@routine
def complex_exp(a: Any) -> Any:
    return rect(np.exp(a.real), a.imag)


@routine
def complex_log(a: Any) -> Any:
    return complex(np.log(abs(a)), np.arctan2(a.imag, a.real))


@routine
def complex_log2(a: Any) -> Any:
    return np.log(a) / math.log(2)


@routine
def complex_log10(a: Any) -> Any:
    return np.log(a) / math.log(10)


@routine
def complex_sqrt(a: Any) -> Any:
    half = convert(0.5, a.real.dtype)
    large = np.sqrt(half * abs(a.real) + half * abs(a))
    small = large if large == 0 else half * abs(a.imag) / large
    return complex(
        small if a.real < 0 else large, math.copysign(large if a.real < 0 else small, a.imag)
    )


@routine
def complex_power(a: Any, b: Any) -> Any:
    """As in NumPy, a small whole exponent is multiplied out."""
    if b == 2:
        return a * a
    if b.imag == 0 and b.real == np.floor(b.real) and abs(b.real) < 100:
        square, product, bits = a, convert(1, a.dtype), int(abs(b.real))
        while bits != 0:
            if bits & 1:
                product *= square
            square *= square
            bits >>= 1
        return np.reciprocal(product) if b.real < 0 else product
    if a == 0:
        return a if b.real > 0 else convert(complex(math.nan, math.nan), a.dtype)
    return np.exp(b * np.log(a))


@routine
def complex_sinh(a: Any) -> Any:
    return complex(np.sinh(a.real) * np.cos(a.imag), np.cosh(a.real) * np.sin(a.imag))


@routine
def complex_cosh(a: Any) -> Any:
    return complex(np.cosh(a.real) * np.cos(a.imag), np.sinh(a.real) * np.sin(a.imag))


@routine
def complex_tanh(a: Any) -> Any:
    real, imag, one = np.tanh(a.real), np.tan(a.imag), convert(1, a.real.dtype)
    return complex(real, imag) / complex(one, real * imag)


def _turned(a: Any) -> Any:
    """`a * 1j`"""
    return complex(-a.imag, a.real)


@routine
def complex_sin(a: Any) -> Any:
    return -_turned(np.sinh(_turned(a)))


@routine
def complex_cos(a: Any) -> Any:
    return np.cosh(_turned(a))


@routine
def complex_tan(a: Any) -> Any:
    return -_turned(np.tanh(_turned(a)))


@implements("np.angle", "cmath.phase")
def angle(z: Any, deg: Any = False) -> Any:
    return elementwise(
        lambda x: np.degrees(np.arctan2(x.imag, x.real)) if deg else np.arctan2(x.imag, x.real), z
    )


@implements("cmath.polar")
def polar(z: Any) -> Any:
    return abs(z), angle(z)


@implements("np.real")
def real(val: Any) -> Any:
    return val.real


@implements("np.imag")
def imag(val: Any) -> Any:
    return val.imag


@implements(".conj", ".conjugate")
def conjugate_of(a: Any) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a


@implements("np.iscomplexobj")
def iscomplexobj(x: Any) -> Any:
    return x.dtype.kind == "c"
