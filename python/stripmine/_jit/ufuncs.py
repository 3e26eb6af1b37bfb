"""NumPy's ufuncs: the loop that NumPy 2 would pick for the operands, and what it computes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce

import numpy as np

from . import broadcasting, numbers, registry, sequences
from .context import Context
from .conversions import convert, is_nonzero
from .numbers import apply, apply_to, cast, test
from .values import (
    BOOL,
    F64,
    I64,
    WEAK_INT,
    Complex,
    Dtype,
    List,
    Number,
    Promotion,
    Refusal,
    Scalar,
    Value,
    View,
    describe,
    is_supported,
    number,
    promotion_of,
    scalar,
)

_ARITHMETIC = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "left_shift": "<<",
    "right_shift": ">>",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
OF_SYMBOL = {symbol: name for name, symbol in (_ARITHMETIC | _COMPARISONS).items()}
OF_SYMBOL["**"] = "power"
_LOGICAL = {"logical_and": "&", "logical_or": "|", "logical_xor": "^"}
_ROUNDING = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "round"}
_SIMPLE_POWERS = {2: "square", 1: "positive", 0.5: "sqrt", -1: "reciprocal"}
# By their names in the math prelude.
_MATH = {
    name: name for name in "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh erf".split()
} | {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")}

# The dtypes of the inputs, and then those of the outputs.
Loop = tuple[Dtype, ...]


@cache
def _loop(name: str, operands: tuple[Promotion, ...]) -> Loop:
    ufunc = getattr(np, name)
    if any(it.dtype.kind in "mM" for it in operands):
        dtypes = [it.dtype for it in operands]
        with suppress(TypeError):
            return *dtypes, ufunc(*(np.zeros(0, it) for it in dtypes)).dtype
    common = reduce(Promotion.join, operands).dtype
    given = [common if it.is_weak and name != "ldexp" else it.dtype for it in operands]
    if name == "divide" and common.kind in "biu":
        given = [F64, F64]
    is_undefined = common == BOOL and name in ("subtract", "negative", "positive")
    loops = (
        []
        if is_undefined
        else [tuple(map(np.dtype, codes.replace("->", ""))) for codes in ufunc.types]
    )
    return first_fitting(
        f"`np.{name}`", [it for it in loops if not {"m", "M"} & {t.kind for t in it}], given
    )


def first_fitting(name: str, loops: Sequence[Loop], given: Sequence[Dtype]) -> Loop:
    for loop in loops:
        if all(map(is_supported, loop)) and all(map(np.can_cast, given, loop)):
            return loop
    raise Refusal(f"{name} is not defined for {' and '.join(map(str, given))}")


def operands_of(c: Context, args: Sequence[Value]) -> list[Number | View]:
    found = [sequences.as_array(c, it) if isinstance(it, tuple | List) else it for it in args]
    for each in found:
        if isinstance(each, View) and not is_supported(each.dtype):
            raise Refusal(f"there is no arithmetic on {describe(each)}")
    return [it if isinstance(it, View) else number(it) for it in found]


def call(c: Context, name: str, args: Sequence[Value], dtype: Dtype | None = None) -> Value:
    """With NumPy's types if an operand is an array, and otherwise with Numba's."""
    operands = operands_of(c, args)
    promotions = tuple(
        map(promotion_of, operands) if dtype is None else [Promotion(dtype)] * len(args)
    )
    if dtype is None and not any(isinstance(it, View) for it in operands):
        return _of_numbers(c, name, [number(it) for it in operands], promotions)
    loop = _loop(name, promotions)
    if name == "power" and loop[-1].kind == "f" and isinstance(exponent := operands[1], Scalar):
        if simpler := _simpler_power(c, exponent):
            return over_arrays(c, lambda it: compute(c, simpler, [it]), operands[:1], loop)
    if name in _COMPARISONS and all(it.dtype.kind in "iu" for it in operands):
        loop = (*(it.dtype for it in operands), BOOL)
    return over_arrays(c, lambda *each: compute(c, name, each), operands, loop)


def _simpler_power(c: Context, exponent: Scalar) -> str | None:
    """The ufunc that NumPy takes for an array to this power, if the arguments decide that."""
    for value, name in _SIMPLE_POWERS.items():
        if c.specialize(numbers.compare(c, "==", exponent, c.literal(value, F64))):
            return name
    return None


def over_arrays(
    c: Context, function: Callable[..., Value], operands: Sequence[Number | View], loop: Loop
) -> Value:
    held = [
        it if isinstance(it, View) else _fitted(c, it, dtype) for it, dtype in zip(operands, loop)
    ]

    def element(*each: Number) -> Value:
        result = function(*(convert(c, it, dtype) for it, dtype in zip(each, loop)))
        return replace(convert(c, number(result), loop[-1]), promotion=None)

    return broadcasting.elementwise(c, element, held)


def _fitted(c: Context, value: Number, dtype: Dtype) -> Number:
    """As in NumPy, a Python integer must fit the type of the array."""
    if (
        isinstance(value, Scalar)
        and promotion_of(value) == WEAK_INT
        and dtype.kind in "iu"
        and dtype != value.dtype
    ):
        value = c.pin(value)
        fits = numbers.compare_integers(c, "==", cast(c, value, dtype), value)
        c.require(
            fits,
            OverflowError,
            f"the Python integer {{}} is out of bounds for {dtype}",
            cast(c, value, I64),
        )
    return convert(c, value, dtype)


def _of_numbers(
    c: Context, name: str, args: list[Number], promotions: tuple[Promotion, ...]
) -> Value:
    args = [
        numbers.signed(c, it) if isinstance(it, Scalar) and name in ("absolute", "square") else it
        for it in args
    ]
    # A float keeps its type beside any integer.
    has_float = any(it.dtype.kind in "fc" for it in args)
    loop = _loop(
        name,
        tuple(
            WEAK_INT if has_float and it.dtype.kind in "iu" else Promotion(it.dtype) for it in args
        ),
    )
    result = compute(c, name, [convert(c, it, dtype) for it, dtype in zip(args, loop)])
    return replace(convert(c, result, loop[-1]), promotion=Promotion(_loop(name, promotions)[-1]))


def check_output(c: Context, result: Number | View, out: View) -> None:
    """The cast is NumPy's `same_kind`, except that any integer may become any other, as in Numba."""
    found, wanted = result.dtype, out.dtype
    are_integers = found.kind in "iu" and wanted.kind in "iu"
    if not are_integers and not np.can_cast(found, wanted, "same_kind"):
        raise Refusal(f"the result is of {found}, which an array of {wanted} cannot take in place")
    if isinstance(result, View) and len(result.axes) > len(out.axes):
        c.fail(ValueError, "the shape of the result has more dimensions than that of the output")


def compute(c: Context, name: str, args: Sequence[Number]) -> Number:
    """One element, from numbers that have the types of the loop. The result may be wider."""
    kinds = {it.dtype.kind for it in args}
    if name in _LOGICAL:
        return apply(c, _LOGICAL[name], *(is_nonzero(c, it) for it in args))
    if name == "logical_not":
        return apply_to(c, "not", is_nonzero(c, args[0]))
    prefix = "complex_" if "c" in kinds else "time_" if kinds & {"m", "M"} else ""
    if not prefix and (result := _built_in(c, name, *map(scalar, args))):
        return result
    if prefix + name not in registry.ROUTINES:
        raise Refusal(f"`{name}` is not supported for {' and '.join(map(describe, args))}")
    return number(c.routine(prefix + name, *args))


def _built_in(c: Context, name: str, a: Scalar, *others: Scalar) -> Scalar | Complex | None:
    """What needs no routine of the library."""
    kind, b = a.dtype.kind, others[0] if others else a
    if name in _COMPARISONS:
        return (test if kind == "f" else numbers.compare_integers)(c, _COMPARISONS[name], a, b)
    if kind == "b" and name in ("add", "maximum", "fmax", "multiply", "minimum", "fmin"):
        return apply(c, "|" if name in ("add", "maximum", "fmax") else "&", a, b)
    if name in _ARITHMETIC or name == "fmod" and kind != "f":
        return numbers.arithmetic(c, _ARITHMETIC.get(name, "rem"), a, b, gives_zero=True)
    if name in _MATH:
        return numbers.math(c, _MATH[name], a, *others)
    match name:
        case "minimum" | "maximum" | "fmin" | "fmax":
            a, b = c.keep((a, b))
            best = apply(c, name.removeprefix("f")[:3], a, b)
            # The loop IR keeps a NaN in `a`, and passes over one in `b`.
            odd = a if name[0] == "f" else b
            return numbers.select(c, test(c, "!=", odd, odd), b, best)
        case "power" | "float_power":
            return numbers.real_power(c, a, b) if kind == "f" else numbers.power(c, a, b, a.dtype)
        case "square":
            a = c.pin(a)
            return apply(c, "*", a, a)
        case "absolute" | "fabs":
            return a if kind in "ub" else apply_to(c, "abs", a)
        case "floor" | "ceil" | "trunc" | "rint":
            return apply_to(c, _ROUNDING[name], a) if kind == "f" else a
        case "isnan":
            a = c.pin(a)
            return test(c, "!=", a, a)
        case "isinf" | "isfinite" if kind != "f":
            return c.truth(name == "isfinite")
        case "isinf" | "isfinite":
            return test(c, "==" if name == "isinf" else "<", apply_to(c, "abs", a), np.inf)
        case "sqrt" | "negative" | "invert":
            return apply_to(c, {"negative": "neg", "invert": "not"}.get(name, name), a)
        case "copysign":
            return apply(c, name, a, b)
        case "positive" | "conjugate":
            return a
    return None
