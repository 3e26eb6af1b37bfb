"""Python's built-in functions, and those of `math` and `cmath`."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from .. import _threads
from . import arrays, constants, extents, messages, numbers, operators, sequences, ufuncs
from .context import Context
from .conversions import convert
from .numbers import cast
from .registry import FUNCTIONS, AtCompileTime, intrinsic
from .values import (
    BOOL,
    C128,
    F32,
    F64,
    I64,
    NONE,
    U64,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    WEAK_INT,
    Complex,
    Dtype,
    FixedList,
    Items,
    List,
    Promotion,
    Range,
    Refusal,
    Scalar,
    Set,
    Static,
    Value,
    View,
    is_fixed,
    is_none,
    number,
    part_type,
    promotion_of,
    scalar,
)

_CLASSES = {View: np.ndarray, List: list, FixedList: list, Set: set, Range: range}
_NUMBER_CLASSES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def _loaded(c: Context, value: Value) -> Value:
    """An array without axes counts as its number."""
    return arrays.load(c, value) if isinstance(value, View) and not value.axes else value


def _real(c: Context, value: Value) -> Scalar:
    return scalar(_loaded(c, value))


# Conversions.


@intrinsic("int", "operator.index")
def _int(c: Context, value: Value) -> Value:
    """It leaves an integer its type."""
    whole = _real(c, value)
    if whole.dtype.kind in "iu":
        return replace(whole, from_int=True, promotion=WEAK_INT, enum=None)
    return replace(convert(c, whole, I64), promotion=WEAK_INT)


@intrinsic("float")
def _float(c: Context, value: Value) -> Value:
    if isinstance(value, Static) and isinstance(value.value, str):
        return c.literal(float(value.value), F64, WEAK_FLOAT)
    real = _real(c, value)
    return replace(
        cast(c, real, F32 if real.dtype == F32 else F64), promotion=WEAK_FLOAT, enum=None
    )


@intrinsic("complex")
def _complex(c: Context, real: Value, imag: Value = NONE) -> Value:
    parts = [_loaded(c, it) for it in (real, imag) if not is_none(it)]
    if len(parts) == 1 and isinstance(parts[0], Complex):
        return replace(parts[0], promotion=WEAK_COMPLEX)
    dtype = F32 if all(scalar(it).dtype == F32 for it in parts) else F64
    first, second = [*(cast(c, scalar(it), dtype) for it in parts), c.literal(0, dtype)][:2]
    return Complex(first, second, WEAK_COMPLEX)


intrinsic("bool")(operators.truth)
intrinsic("len")(sequences.length)


@intrinsic("tuple")
def _tuple(c: Context, values: Value = ()) -> Value:
    return sequences.parts(c, values)


@intrinsic("isinstance")
def _isinstance(c: Context, value: Value, classes: Value) -> Value:
    found: Any = type(value.value) if isinstance(value, Static) else type(value)
    if isinstance(value, Scalar | Complex):
        # Numba does not tell Python's numbers from NumPy's.
        plain = _NUMBER_CLASSES.get(value.dtype.kind, object)
        candidates = [getattr(value, "enum", None) or plain, value.dtype.type]
    else:
        candidates = [_CLASSES.get(found, found)]
    return c.truth(any(issubclass(it, constants.known(c, classes)) for it in candidates))


@intrinsic("print")
def _print(c: Context, *values: Value, sep: Value = NONE, end: Value = NONE) -> None:
    messages.print_values(c, values, sep=constants.known(c, sep), end=constants.known(c, end))


@intrinsic("ord")
def _ord(c: Context, letter: Value) -> Value:
    return c.integer(ord(constants.known(c, letter)))


# Arithmetic.


@intrinsic("abs")
def _abs(c: Context, value: Value) -> Value:
    if not isinstance(value, Scalar | Complex):
        return ufuncs.call(c, "absolute", [value])
    own = (
        cast(c, value, np.dtype("i1"))
        if isinstance(value, Scalar) and value.dtype == BOOL
        else value
    )
    dtype, is_weak = promotion_of(value)
    return replace(
        scalar(ufuncs.call(c, "absolute", [own])), promotion=Promotion(part_type(dtype), is_weak)
    )


def _extremum(name: str) -> Callable[..., Value]:
    def translate(c: Context, first: Value, *others: Value) -> Value:
        values = (first, *others) if others or not is_fixed(first) else first
        if not others and values == (first,) or not values:
            return c.routine(f"{name}_of", first)

        def better(a: Value, b: Value) -> Value:
            if all(isinstance(it, Scalar) and it.dtype.kind not in "mM" for it in (a, b)):
                return numbers.extremum(c, name, scalar(a), scalar(b))
            return c.routine(f"{name}_of_two", a, b)

        return reduce(better, (_loaded(c, it) for it in values))

    return translate


intrinsic("min")(_extremum("min"))
intrinsic("max")(_extremum("max"))


@intrinsic("pow")
def _pow(c: Context, base: Value, exponent: Value) -> Value:
    return operators.binary(c, "**", base, exponent)


@intrinsic("divmod", "np.divmod")
def _divmod(c: Context, a: Value, b: Value) -> Value:
    if (
        isinstance(a, Scalar)
        and isinstance(b, Scalar)
        and {a.dtype.kind, b.dtype.kind} <= set("biu")
        and not a.from_int
    ):
        a, b = numbers.promote(c, a, b, np.promote_types(a.dtype, b.dtype))
    a, b = c.keep((a, b))
    return operators.binary(c, "//", a, b), operators.binary(c, "%", a, b)


def _rounding(name: str) -> Callable[..., Value]:
    def translate(c: Context, value: Value) -> Value:
        a = _real(c, value)
        if a.dtype.kind == "f":
            a = cast(c, numbers.apply_to(c, name, a), I64)
        is_unsigned = a.dtype == U64 or a.dtype.kind == "u" and name != "round"
        return replace(cast(c, a, U64 if is_unsigned else I64), promotion=WEAK_INT)

    return translate


for _name in ("floor", "ceil", "trunc"):
    intrinsic(f"math.{_name}")(_rounding(_name))


@intrinsic("round")
def _round(c: Context, number: Value, ndigits: Value = NONE) -> Value:
    if is_none(ndigits):
        return _rounding("round")(c, number)
    value = _real(c, number)
    rounded = scalar(c.routine("around", value, ndigits))
    if value.dtype.kind != "f":
        return rounded
    return replace(cast(c, rounded, value.dtype), promotion=value.promotion)


def _math_type(name: str, args: list[Scalar]) -> Dtype:
    """The float type in which Numba computes a function of `math`."""
    first, last = args[0].dtype, args[-1].dtype
    if name == "copysign":
        return np.promote_types(numbers.common_type(F32, first), numbers.common_type(F32, last))
    if F32 not in (first, last) or name == "pow" and last.kind in "iu":
        return F64
    return numbers.common_type(first, last)


def _of_math(name: str, ufunc: str, count: int) -> Callable[..., Value]:
    def translate(c: Context, *values: Value) -> Value:
        if name == "log" and len(values) == 2:
            return operators.binary(c, "/", *(translate(c, it) for it in values))
        if len(values) != count:
            raise Refusal(f"`math.{name}` takes {count} numbers here")
        if any(isinstance(it, View) and it.axes for it in values):
            advice = f": for arrays, write `np.{ufunc}`" if hasattr(np, ufunc) else ""
            raise Refusal(f"`math.{name}` takes numbers{advice}")
        args = [_real(c, it) for it in values]
        dtype = _math_type(name, args)
        result = scalar(ufuncs.compute(c, ufunc, [cast(c, it, dtype) for it in args]))
        return (
            result
            if result.dtype == BOOL
            else replace(cast(c, result, dtype), promotion=WEAK_FLOAT)
        )

    return translate


def _of_cmath(ufunc: str) -> Callable[..., Value]:
    def translate(c: Context, value: Value) -> Value:
        z = number(_loaded(c, value))
        return ufuncs.compute(c, ufunc, [z if isinstance(z, Complex) else convert(c, z, C128)])

    return translate


_SHARED = "sqrt exp log log10 sin cos tan sinh cosh tanh isnan isinf isfinite".split()
for _name in _SHARED:
    intrinsic(f"cmath.{_name}")(_of_cmath(_name))
for _name in (
    *_SHARED,
    *"exp2 expm1 log2 log1p cbrt fabs degrees radians erf erfc gamma lgamma".split(),
):
    intrinsic(f"math.{_name}")(_of_math(_name, _name, 1))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    intrinsic(f"math.a{_name}")(_of_math(_name, f"arc{_name}", 1))
for _name in ("copysign", "hypot", "fmod"):
    intrinsic(f"math.{_name}")(_of_math(_name, _name, 2))
intrinsic("math.atan2")(_of_math("atan2", "arctan2", 2))
intrinsic("math.pow")(_of_math("pow", "power", 2))


def _of_operator(translate: Callable[..., Value], symbol: str) -> Callable[..., Value]:
    return lambda c, a, b: translate(c, symbol, a, b)


for _name, _symbol in zip(
    "add sub mul truediv floordiv mod pow".split(), "+ - * / // % **".split()
):
    intrinsic(f"operator.{_name}")(_of_operator(operators.binary, _symbol))
for _name, _symbol in zip("eq ne lt le gt ge".split(), "== != < <= > >=".split()):
    intrinsic(f"operator.{_name}")(_of_operator(operators.compare, _symbol))


# What loops run over.


@intrinsic("range", "numba.prange")
def _range(c: Context, first: Value, stop: Value = NONE, step: Value = NONE) -> Value:
    """The start and the stop stay `uint64` if both are."""
    start, stop = (
        (c.integer(0), _real(c, first)) if is_none(stop) else (_real(c, first), _real(c, stop))
    )
    stride = c.integer(1) if is_none(step) else c.pin(extents.as_bound(c, step))
    c.require(numbers.test(c, "!=", stride, 0), ValueError, "range() arg 3 must not be zero")
    if not start.dtype == stop.dtype == U64:
        stop = extents.as_bound(c, stop) if start.is_natural else extents.as_index(c, stop)
        start = extents.as_index(c, start)
    return Range(*(replace(it, promotion=WEAK_INT) for it in (start, stop, stride)))


@intrinsic("enumerate")
def _enumerate(c: Context, iterable: Value, start: Value = NONE) -> Value:
    first = c.integer(0) if is_none(start) else c.pin(_real(c, start))
    if is_fixed(iterable):
        return tuple(
            (numbers.binary(c, "+", first, c.integer(k)), it)
            for k, it in enumerate(sequences.parts(c, iterable))
        )
    source = sequences.items(c, iterable)

    def item(at: list[Scalar]) -> Value:
        return numbers.binary(c, "+", first, extents.ravel(c, at, source.shape)), source.item(at)

    return Items(source.shape, item, source.length)


@intrinsic("zip")
def _zip(c: Context, *iterables: Value) -> Value:
    if all(map(is_fixed, iterables)):
        return tuple(zip(*(sequences.parts(c, it) for it in iterables)))
    sources = [sequences.in_one_loop(c, sequences.items(c, it)) for it in iterables]

    def length() -> Scalar:
        counts = (it.length() if it.length else it.shape[0] for it in sources)
        return extents.extent(c, reduce(lambda a, b: numbers.apply(c, "min", a, b), counts))

    is_growing = any(it.length for it in sources)
    return Items(
        (length(),),
        lambda at: tuple(c.keep(it.item(at)) for it in sources),
        length if is_growing else None,
    )


@intrinsic("reversed")
def _reversed(c: Context, sequence: Value) -> Value:
    if is_fixed(sequence):
        return sequences.parts(c, sequence)[::-1]
    source = sequences.in_one_loop(c, sequences.items(c, sequence))
    last = extents.plus(c, source.shape[0], -1)
    return Items(
        source.shape, lambda at: source.item([extents.extent(c, extents.minus(c, last, at[0]))])
    )


@intrinsic("np.ndindex")
def _ndindex(c: Context, *shape: Value) -> Value:
    return Items(extents.as_shape(c, shape[0] if len(shape) == 1 else shape), tuple)


@intrinsic("np.ndenumerate")
def _ndenumerate(c: Context, array: Value) -> Value:
    view = c.keep(sequences.as_array(c, array))
    return Items(view.shape, lambda at: (tuple(at), arrays.item(c, view, at)))


FUNCTIONS["numba.get_num_threads"] = AtCompileTime(_threads.get_num_threads)
FUNCTIONS["numba.get_thread_id"] = AtCompileTime(_threads.get_thread_id)


@intrinsic("numba.literal_unroll", "numba.literally")
def _same(c: Context, value: Value) -> Value:
    return value
