"""Conversions between all kinds of number."""

from . import numbers
from .context import Context
from .values import (
    BOOL,
    F64,
    I64,
    Complex,
    Dtype,
    Number,
    Refusal,
    Scalar,
    Static,
    is_supported,
    part_type,
    scalar,
)


def is_nonzero(c: Context, value: Number) -> Scalar:
    if isinstance(value, Scalar):
        return numbers.cast(c, value, BOOL)
    return numbers.apply(c, "|", is_nonzero(c, value.real), is_nonzero(c, value.imag))


def convert(c: Context, value: Number, dtype: Dtype) -> Number:
    """As `astype` does."""
    if value.dtype == dtype:
        return value
    if not is_supported(dtype):
        raise Refusal(f"the type {dtype} is not supported")
    if dtype.kind == "c":
        z = value if isinstance(value, Complex) else Complex(value, c.literal(0, F64))
        real, imag = (numbers.cast(c, part, part_type(dtype)) for part in (z.real, z.imag))
        return Complex(real, imag)
    if isinstance(value, Complex):
        if dtype != BOOL:
            raise Refusal(f"a complex number cannot become a {dtype}: take `.real` or `abs`")
        return is_nonzero(c, value)
    if value.dtype.kind in "mM" and dtype.kind in "mM":
        return scalar(c.routine("change_unit", value, Static(dtype)))
    if value.dtype.kind in "mM":
        value = Scalar(value.expr, I64)
    if dtype.kind in "mM":
        return Scalar(numbers.cast(c, value, I64).expr, dtype)
    return numbers.cast(c, value, dtype)
