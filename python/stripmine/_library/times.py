"""The ufuncs for `datetime64` and `timedelta64`. Each is a count of ticks, and the least is NaT."""

from typing import Any

import numpy as np

from .._jit.intrinsics import convert
from .._jit.registry import AtCompileTime, routine

_NAT = -(2**63)


@AtCompileTime
def _like(kind: str, dtype: Any) -> Any:
    """The dtype of this kind with the unit of another."""
    return np.dtype(kind + dtype.str[2:])


@AtCompileTime
def _result(ufunc: Any, *dtypes: Any) -> Any:
    return ufunc(*(np.zeros(0, dtype) for dtype in dtypes)).dtype


@AtCompileTime
def _months(dtype: Any) -> int:
    """In one tick, or 0 if that is of a fixed length."""
    unit, count = np.datetime_data(dtype)
    return {"Y": 12, "M": 1}.get(unit, 0) * count


@AtCompileTime
def _ratio(source: Any, target: Any) -> tuple[int, int]:
    """Of the two ticks."""
    ticks = [np.ones((), _like("m", dtype)) for dtype in (source, target)]
    if "generic" in (np.datetime_data(source)[0], np.datetime_data(target)[0]):
        return 1, 1
    common = np.promote_types(ticks[0].dtype, ticks[1].dtype)
    return int(ticks[0].astype(common).view("i8")), int(ticks[1].astype(common).view("i8"))


def _days_of(months: Any) -> Any:
    """From 1970 to the start of a month. The years here start in March, so a leap day comes last."""
    year, month = divmod(months + 1970 * 12 - 2, 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719468


def _months_of(days: Any) -> Any:
    """The mean length of a month gives one that is off by at most one."""
    guess = days * 4800 // 146097
    return guess - (_days_of(guess) > days) + (_days_of(guess + 1) <= days)


@routine
def change_unit(value: Any, dtype: Any) -> Any:
    ticks, source, days = np.int64(value), value.dtype, np.dtype("M8[D]")
    if source.kind == "M" and _months(source) and not _months(dtype):
        changed = np.int64(convert(convert(_days_of(ticks * _months(source)), days), dtype))
    elif source.kind == "M" and _months(dtype) and not _months(source):
        changed = _months_of(np.int64(convert(value, days))) // _months(dtype)
    else:
        factor, divisor = _ratio(source, dtype)
        changed = ticks * factor // divisor
    return convert(_NAT if ticks == _NAT else changed, dtype)


def _ticks(value: Any, unit_of: Any) -> Any:
    return np.int64(
        convert(value, _like(value.dtype.kind, unit_of)) if value.dtype.kind in "mM" else value
    )


def _common(a: Any, b: Any) -> Any:
    """The ticks of both in one unit, and whether either is NaT."""
    dtype = _result(np.subtract, a.dtype, b.dtype)
    x, y = _ticks(a, dtype), _ticks(b, dtype)
    return x, y, (x == _NAT) | (y == _NAT)


@routine
def time_add(a: Any, b: Any) -> Any:
    dtype = _result(np.add, a.dtype, b.dtype)
    x, y = _ticks(a, dtype), _ticks(b, dtype)
    return convert(_NAT if x == _NAT or y == _NAT else x + y, dtype)


@routine
def time_subtract(a: Any, b: Any) -> Any:
    x, y, is_nat = _common(a, b)
    return convert(_NAT if is_nat else x - y, _result(np.subtract, a.dtype, b.dtype))


@routine
def time_multiply(a: Any, b: Any) -> Any:
    time, factor = (a, b) if a.dtype.kind == "m" else (b, a)
    return convert(_NAT if np.isnat(time) else np.int64(np.int64(time) * factor), time.dtype)


@routine
def time_divide(a: Any, b: Any) -> Any:
    if b.dtype.kind == "m":
        x, y, is_nat = _common(a, b)
        return np.nan if is_nat else x / y
    ticks = np.int64(a)
    whole = (
        ticks / b
        if b.dtype.kind == "f"
        else np.floor_divide(ticks - np.fmod(ticks, np.int64(b)), np.int64(b))
    )
    return convert(_NAT if ticks == _NAT or b == 0 else np.int64(whole), a.dtype)


@routine
def time_floor_divide(a: Any, b: Any) -> Any:
    if b.dtype.kind != "m":
        return time_divide(a, b)
    x, y, is_nat = _common(a, b)
    return 0 if is_nat else np.floor_divide(x, y)


@routine
def time_remainder(a: Any, b: Any) -> Any:
    x, y, is_nat = _common(a, b)
    return convert(_NAT if is_nat or y == 0 else x % y, _result(np.remainder, a.dtype, b.dtype))


@routine
def time_positive(a: Any) -> Any:
    return a


@routine
def time_negative(a: Any) -> Any:
    return convert(-np.int64(a), a.dtype)


@routine
def time_absolute(a: Any) -> Any:
    return convert(abs(np.int64(a)), a.dtype)


@routine
def time_isnat(a: Any) -> Any:
    return np.int64(a) == _NAT


@routine
def time_isnan(a: Any) -> Any:
    return np.isnat(a)


@routine
def time_isfinite(a: Any) -> Any:
    return not np.isnat(a)


@routine
def time_equal(a: Any, b: Any) -> Any:
    x, y, is_nat = _common(a, b)
    return (x == y) & ~is_nat


@routine
def time_not_equal(a: Any, b: Any) -> Any:
    return not a == b


@routine
def time_less(a: Any, b: Any) -> Any:
    x, y, is_nat = _common(a, b)
    return (x < y) & ~is_nat


@routine
def time_less_equal(a: Any, b: Any) -> Any:
    x, y, is_nat = _common(a, b)
    return (x <= y) & ~is_nat


@routine
def time_greater(a: Any, b: Any) -> Any:
    return b < a


@routine
def time_greater_equal(a: Any, b: Any) -> Any:
    return b <= a


@routine
def time_minimum(a: Any, b: Any) -> Any:
    return a if a <= b or np.isnat(a) else b


@routine
def time_maximum(a: Any, b: Any) -> Any:
    return a if a >= b or np.isnat(a) else b


@routine
def time_fmin(a: Any, b: Any) -> Any:
    return a if a <= b or np.isnat(b) else b


@routine
def time_fmax(a: Any, b: Any) -> Any:
    return a if a >= b or np.isnat(b) else b
