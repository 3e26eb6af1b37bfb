"""From Python's objects to values, and back for those that are known when compiling."""

import ast
from enum import Enum
from typing import Any

import numpy as np

from .._subclasses import check_class
from . import arrays
from .context import Context
from .values import (
    F64,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    Complex,
    FixedList,
    Refusal,
    Scalar,
    Static,
    Value,
    describe,
    make_tuple,
    part_type,
    tuple_class,
)


def constant(c: Context, name: str, value: Any) -> Value:
    if isinstance(value, Enum) and isinstance(value.value, int | float):
        member = constant(c, name, value.value)
        assert isinstance(member, Scalar)
        member.enum = type(value)
        return member
    if isinstance(value, np.complexfloating | complex):
        dtype = part_type(np.asarray(value).dtype)
        weak = None if isinstance(value, np.generic) else WEAK_COMPLEX
        return Complex(c.literal(value.real, dtype), c.literal(value.imag, dtype), weak)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return c.literal(int(value.view("i8")), value.dtype)
    if isinstance(value, np.number | np.bool_):
        return c.literal(value.item(), value.dtype)
    if isinstance(value, bool):
        return c.truth(value)
    if isinstance(value, int | float):
        return c.integer(value) if isinstance(value, int) else c.literal(value, F64, WEAK_FLOAT)
    if isinstance(value, tuple | np.ndarray):
        check_plain(name, type(value))
    if isinstance(value, tuple | list):
        kind = tuple_class(type(value)) if isinstance(value, tuple) else FixedList
        return make_tuple(kind, [constant(c, name, part) for part in value])
    if isinstance(value, np.ndarray | np.void | bytes):
        return arrays.table(
            c, name, np.asarray(memoryview(value) if type(value) is bytes else value)
        )
    return Static(value)


def check_plain(name: str, kind: type) -> None:
    try:
        check_class(name, kind)
    except TypeError as error:
        raise Refusal(error) from None


def known(c: Context, value: Value) -> Any:
    """The object that `value` is. If the arguments decide an integer, the code is for that one."""
    if isinstance(value, Static):
        return value.value
    if isinstance(value, tuple):
        return tuple(known(c, part) for part in value)
    if isinstance(value, Scalar) and value.constant is not None:
        return value.constant
    if (
        isinstance(value, Scalar)
        and value.dtype.kind in "iub"
        and (found := c.specialize(value)) is not None
    ):
        return bool(found) if value.dtype.kind == "b" else found
    raise Refusal(
        f"expected a constant or an argument, but this is {describe(value)} that is computed"
    )


def fold(node: ast.expr) -> object:
    """Python works out arithmetic on literals before Numba sees it, so `2**64 - 1` does not wrap."""
    if not _is_literal(node):
        return None
    try:
        return eval(compile(ast.Expression(node), "<literal>", "eval"))
    except (ArithmeticError, TypeError, ValueError):
        return None


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_literal(node.right) and _is_literal(node.left)
    if isinstance(node, ast.UnaryOp):
        return _is_literal(node.operand)
    return isinstance(node, ast.Constant) and type(node.value) in (int, float, complex)
