"""Python's operators, for each kind of operand."""

import ast
import operator
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from . import arrays, constants, merges, numbers, sequences, ufuncs
from .context import Context
from .conversions import convert, is_nonzero
from .values import (
    BOOL,
    Complex,
    FixedList,
    List,
    Number,
    Range,
    Refusal,
    Scalar,
    Set,
    Static,
    Union,
    Value,
    View,
    describe,
    is_none,
    number,
    promotion_of,
    scalar,
)

SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|"},
    **{ast.BitXor: "^", ast.MatMult: "@", ast.UAdd: "+", ast.USub: "-", ast.Invert: "~"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
}
_OF_SETS = {"|": "set_union", "&": "set_intersection", "-": "set_difference"}
_UNARY_UFUNCS = {"+": "positive", "-": "negative", "~": "invert"}


def _is_real(value: Value) -> TypeGuard[Scalar]:
    return isinstance(value, Scalar) and value.dtype.kind not in "mM"


def binary(c: Context, symbol: str, a: Value, b: Value) -> Value:
    if symbol == "@":
        return c.routine("matmul", a, b)
    if _is_real(a) and _is_real(b):
        return numbers.binary(c, symbol, a, b)
    if isinstance(a, View) or isinstance(b, View):
        return ufuncs.call(c, ufuncs.OF_SYMBOL[symbol], [a, b])
    if isinstance(a, Scalar | Complex) and isinstance(b, Scalar | Complex):
        return _of_numbers(c, ufuncs.OF_SYMBOL[symbol], a, b)
    if symbol == "*" and isinstance(a, Scalar):
        a, b = b, a
    if isinstance(a, Set) and isinstance(b, Set) and symbol in _OF_SETS:
        return c.routine(_OF_SETS[symbol], a, b)
    if isinstance(a, List) and symbol in ("+", "*"):
        return c.routine("list_add" if symbol == "+" else "list_repeat", a, b)
    if isinstance(a, tuple) and symbol == "+" and isinstance(b, tuple):
        return FixedList((*a, *b)) if isinstance(a, FixedList) else (*a, *b)
    if isinstance(a, tuple) and symbol == "*":
        return (FixedList if isinstance(a, FixedList) else tuple)(
            tuple(a) * int(constants.known(c, b))
        )
    if isinstance(a, Static) and isinstance(a.value, str) and symbol in ("+", "%"):
        return Static(
            (operator.add if symbol == "+" else operator.mod)(a.value, constants.known(c, b))
        )
    raise Refusal(f"`{symbol}` is not supported for {describe(a)} and {describe(b)}")


def _of_numbers(c: Context, ufunc: str, a: Number, b: Number) -> Value:
    """One of which is complex or a time."""
    if "c" not in (a.dtype.kind, b.dtype.kind):
        return ufuncs.call(c, ufunc, [a, b])
    if ufunc == "divide" and c.frame.options.error_model == "python":
        c.require(truth(c, b := c.keep(b)), ZeroDivisionError, "complex division by zero")
    dtype, promotion = np.promote_types(a.dtype, b.dtype), promotion_of(a).join(promotion_of(b))
    result = ufuncs.compute(c, ufunc, [convert(c, a, dtype), convert(c, b, dtype)])
    return (
        replace(convert(c, result, dtype), promotion=promotion)
        if isinstance(result, Complex)
        else result
    )


def in_place(c: Context, symbol: str, a: Value, b: Value) -> Value:
    """What `a` becomes, which is an array."""
    result = binary(c, symbol, a, b)
    assert isinstance(a, View) and isinstance(result, View | Scalar | Complex)
    ufuncs.check_output(c, result, a)
    return result


def unary(c: Context, symbol: str, a: Value) -> Value:
    if _is_real(a):
        return numbers.unary(c, symbol, a)
    result = ufuncs.call(c, _UNARY_UFUNCS[symbol], [a])
    return (
        replace(result, promotion=a.promotion)
        if isinstance(result, Complex) and isinstance(a, Complex)
        else result
    )


def compare(c: Context, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("is not", "not in"):
        return numbers.apply_to(
            c, "not", scalar(compare(c, "is" if symbol == "is not" else "in", a, b))
        )
    if symbol == "in":
        return sequences.contains(c, merges.definite(c, b), a)
    has_object = any(isinstance(it, Static) for it in (a, b))
    if symbol == "is" or has_object and symbol == "==":
        return _is_same(c, a, b, symbol)
    if has_object and symbol == "!=":
        return numbers.apply_to(c, "not", _is_same(c, a, b, "=="))
    a, b = merges.definite(c, a), merges.definite(c, b)
    if _is_real(a) and _is_real(b):
        if a.enum is not b.enum and any(
            it and not issubclass(it, int | float) for it in (a.enum, b.enum)
        ):
            return c.truth(symbol == "!=")
        return numbers.compare(c, symbol, a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return sequences.compare(c, symbol, a, b)
    if not isinstance(a, View) and not isinstance(b, View):
        return _of_numbers(c, ufuncs.OF_SYMBOL[symbol], number(a), number(b))
    return ufuncs.call(c, ufuncs.OF_SYMBOL[symbol], [a, b])


def _is_same(c: Context, a: Value, b: Value, symbol: str) -> Scalar:
    """`is`, or `==` with an object."""
    if not isinstance(b, Static):
        a, b = b, a
    if isinstance(b, Static):

        def test(it: Value) -> bool:
            return isinstance(it, Static) and bool(
                it == b or symbol == "==" and it.value == b.value
            )

        return merges.is_alternative(c, a, test) if isinstance(a, Union) else c.truth(test(a))
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        if a.enum or b.enum or BOOL in (a.dtype, b.dtype):
            return (
                numbers.test(c, "==", a, b)
                if (a.enum, a.dtype) == (b.enum, b.dtype)
                else c.truth(False)
            )
    raise Refusal("`is` takes `None`, `True`, `False` or the member of an enum: write `==`")


def truth(c: Context, value: Value) -> Scalar:
    if isinstance(value, Scalar | Complex):
        return is_nonzero(c, value)
    if isinstance(value, Static):
        return c.truth(bool(value.value))
    if isinstance(value, Union):
        is_absent = merges.is_alternative(c, value, is_none)
        return scalar(
            merges.choose(
                c, is_absent, lambda: c.truth(False), lambda: truth(c, merges.definite(c, value))
            )
        )
    if isinstance(value, List | Set | Range):
        return truth(c, sequences.length(c, value))
    if not isinstance(value, View):
        return c.truth(not isinstance(value, tuple) or bool(value))
    message = (
        "the truth of an array is ambiguous unless it has one element: use `.any()` or `.all()`"
    )
    c.require(
        numbers.all_of(c, *(numbers.test(c, "==", it, 1) for it in value.shape)),
        ValueError,
        message,
    )
    c.keep_whole(value.memory)
    return truth(c, number(arrays.item(c, c.keep(value), [c.integer(0)] * len(value.axes))))
