"""Translates expressions. One that needs statements emits them before its own."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from . import arrays, calls, numbers
from .context import Context
from .numbers import SYMBOLS, cast
from .values import (
    BOOL,
    F64,
    Refusal,
    Scalar,
    Static,
    Value,
    View,
    array,
    describe,
    integer,
    literal,
    scalar,
    type_name,
)


def constant(c: Context, name: str, value: Any) -> Value:
    if isinstance(value, np.number | np.bool_):
        return literal(value.item(), value.dtype)
    if isinstance(value, bool | float):
        return literal(value, BOOL if isinstance(value, bool) else F64)
    if isinstance(value, int):
        return integer(int(value))
    if isinstance(value, tuple):
        return tuple(constant(c, name, part) for part in value)
    if isinstance(value, np.ndarray | bytes):
        return arrays.table(
            c, name, np.asarray(memoryview(value) if type(value) is bytes else value)
        )
    return Static(value)


def evaluate(c: Context, node: ast.expr) -> Value:
    with c.at(node):
        value = _evaluate(c, node)
        if isinstance(value, Scalar) and not value.stable:
            return replace(value, text=c.mark(value.text))
        return value


def evaluate_all(c: Context, nodes: Sequence[ast.expr]) -> list[Value]:
    """From left to right. A call may write what an earlier operand read."""
    values: list[Value] = []
    for node in nodes:
        lines, value = c.capture(lambda: evaluate(c, node))
        if lines and any(isinstance(part, ast.Call) for part in ast.walk(node)):
            values = [c.keep(earlier) for earlier in values]
        c.lines += lines
        values.append(value)
    return values


def condition(c: Context, node: ast.expr) -> Scalar:
    with c.at(node):
        if isinstance(node, ast.BoolOp):
            return _connect(c, node, truth_only=True)
        return cast(scalar(evaluate(c, node)), BOOL)


def _evaluate(c: Context, node: ast.expr) -> Value:
    match node:
        case ast.Constant(value):
            return constant(c, "text", value)
        case ast.Name(name):
            return _name(c, name)
        case ast.Tuple(parts):
            return tuple(evaluate_all(c, parts))
        case ast.BinOp(left, op, right) if type(op) in SYMBOLS:
            return numbers.binary(
                c, SYMBOLS[type(op)], *map(scalar, evaluate_all(c, [left, right]))
            )
        case ast.UnaryOp(op, operand):
            return numbers.unary(op, scalar(evaluate(c, operand)))
        case ast.BoolOp():
            return _connect(c, node, truth_only=False)
        case ast.Compare(left, ops, rights):
            return _compare(c, evaluate(c, left), ops, rights)
        case ast.IfExp(test, then, otherwise):
            chosen = condition(c, test)
            arms = [c.capture(lambda: scalar(evaluate(c, arm))) for arm in (then, otherwise)]
            return _choose(c, chosen, *arms)
        case ast.Attribute(owner, name):
            return _attribute(c, evaluate(c, owner), name)
        case ast.Subscript(owner, index):
            if isinstance(whole := evaluate(c, owner), tuple):
                return _from_tuple(c, whole, index)
            return arrays.load(c, subscript(c, whole, index))
        case ast.Call():
            return calls.call(c, node)
    raise Refusal(f"`{ast.unparse(node)}` is a kind of expression that is not supported")


def _name(c: Context, name: str) -> Value:
    frame = c.frame
    if name in frame.values:
        value = frame.values[name]
        if isinstance(value, Scalar) and value.text in c.positive:
            return replace(value, least=max(value.least or 1, 1), modest=True)
        return value
    if name in frame.homes:
        # Only an earlier iteration assigns it, so its type shows in the next round.
        return c.read(frame.homes[name]) or literal(False, BOOL)
    if name in frame.definition.locals:
        raise Refusal(f"`{name}` is read before it is assigned")
    try:
        return constant(c, name, frame.definition.lookup(name))
    except KeyError:
        raise Refusal(f"`{name}` is not defined") from None


Arm = tuple[list[str], Scalar]


def _choose(c: Context, test: Scalar, then: Arm, otherwise: Arm) -> Scalar:
    dtype = np.promote_types(then[1].dtype, otherwise[1].dtype)
    a, b = cast(then[1], dtype), cast(otherwise[1], dtype)
    least = None if a.least is None or b.least is None else min(a.least, b.least)
    if not then[0] and not otherwise[0]:
        text = f"(if {test.text} {{ {a.text} }} else {{ {b.text} }})"
        return Scalar(text, dtype, least=least)
    name = c.fresh("choice")
    c.emit(f"let mut {name}: {type_name(dtype)};")
    c.emit(f"if {test.text} {{")
    c.lines += then[0]
    c.emit(f"{name} = {a.text}; }} else {{")
    c.lines += otherwise[0]
    c.emit(f"{name} = {b.text}; }}")
    return Scalar(name, dtype, least=least)


def _connect(c: Context, node: ast.BoolOp, truth_only: bool) -> Scalar:
    def operand(part: ast.expr) -> Scalar:
        return condition(c, part) if truth_only else scalar(evaluate(c, part))

    is_and, result = isinstance(node.op, ast.And), operand(node.values[0])
    for part in node.values[1:]:
        right = c.capture(lambda: operand(part))
        result = result if result.dtype == BOOL else c.pin(result)
        left: Arm = [], literal(not is_and, BOOL) if result.dtype == BOOL else result
        result = _choose(c, cast(result, BOOL), *((right, left) if is_and else (left, right)))
    return result


def _compare(c: Context, left: Value, ops: list[ast.cmpop], rights: list[ast.expr]) -> Scalar:
    lines, right = c.capture(lambda: evaluate(c, rights[0]))
    left = c.keep(left) if lines else left
    c.lines += lines
    if isinstance(ops[0], ast.Is | ast.IsNot) and Static(None) in (left, right) and not ops[1:]:
        return literal((left == right) == isinstance(ops[0], ast.Is), BOOL)
    if type(ops[0]) not in SYMBOLS:
        raise Refusal("`in` is not supported, and `is` only with `None`")
    right = c.keep(right) if ops[1:] else right
    first = numbers.compare(c, SYMBOLS[type(ops[0])], scalar(left), scalar(right))
    if not ops[1:]:
        return first
    rest = c.capture(lambda: _compare(c, right, ops[1:], rights[1:]))
    return _choose(c, first, rest, ([], literal(False, BOOL)))


def _attribute(c: Context, owner: Value, name: str) -> Value:
    if isinstance(owner, Static) and hasattr(owner.value, name):
        if isinstance(owner.value, ModuleType | np.dtype | np.finfo | np.iinfo):
            return constant(c, name, getattr(owner.value, name))
    if not isinstance(owner, View):
        raise Refusal(f"{describe(owner)} has no supported attribute `{name}`")
    if owner.shape and name in ("shape", "size", "ndim", "dtype", "T"):
        c.keep(owner)
        size = reduce(lambda a, b: numbers.binary(c, "*", a, b), owner.shape)
        attributes: dict[str, Value] = {
            "shape": owner.shape,
            "size": size,
            "ndim": integer(len(owner.shape)),
            "dtype": Static(owner.dtype),
            "T": replace(owner, transposed=not owner.transposed),
        }
        return attributes[name]
    return arrays.load(c, arrays.member(owner, name))


def _from_tuple(c: Context, parts: tuple[Value, ...], node: ast.expr) -> Value:
    if isinstance(node, ast.Slice):
        given = (node.lower, node.upper, node.step)
        bounds = [arrays.as_index(evaluate(c, bound)) if bound else None for bound in given]
        start, stop, step = (bound.constant if bound else None for bound in bounds)
        if step == 0 or any(bound and bound.constant is None for bound in bounds):
            raise Refusal("only constants can slice a tuple, and the step cannot be 0")
        return parts[start:stop:step]
    index = arrays.as_index(evaluate(c, node))
    if index.constant is None:
        return arrays.from_tuple(c, parts, index)
    if not -len(parts) <= index.constant < len(parts):
        raise Refusal(f"a tuple of {len(parts)} has no element {index.constant}")
    return parts[int(index.constant)]


def subscript(c: Context, owner: Value, node: ast.expr) -> View:
    if isinstance(owner, View) and isinstance(node, ast.Constant) and isinstance(node.value, str):
        return arrays.member(owner, node.value)
    view, subscripts = array(owner), list[arrays.Subscript]()
    for part in node.elts if isinstance(node, ast.Tuple) else [node]:
        if not isinstance(part, ast.Slice):
            index = evaluate(c, part)
            subscripts += map(arrays.as_index, index if isinstance(index, tuple) else [index])
        elif part.step is None:
            bounds = (part.lower, part.upper)
            subscripts.append([arrays.as_index(evaluate(c, b)) if b else None for b in bounds])
        else:
            raise Refusal("a slice with a step is not supported: put the step in the loop")
    return arrays.select(c, view, subscripts)
