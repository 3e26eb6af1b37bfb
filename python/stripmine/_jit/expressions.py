"""Translates expressions. One that needs statements emits them before its own."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from .._subclasses import check_class
from . import arrays, calls, numbers, records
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
    is_none,
    literal,
    make_tuple,
    scalar,
    tuple_class,
    type_name,
)


def constant(c: Context, name: str, value: Any) -> Value:
    if isinstance(value, np.number | np.bool_):
        return literal(value.item(), value.dtype)
    if isinstance(value, bool | float):
        return literal(value, BOOL if isinstance(value, bool) else F64)
    if isinstance(value, int):
        return integer(int(value))
    if isinstance(value, tuple | np.ndarray):
        try:
            check_class(name, value)
        except TypeError as error:
            raise Refusal(error) from None
    if isinstance(value, tuple):
        return make_tuple(tuple_class(value), (constant(c, name, part) for part in value))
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
    values: tuple[Value, ...] = ()
    for node in nodes:
        values, value = c.after(values, lambda: evaluate(c, node))
        values += (value,)
    return list(values)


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
        case ast.BinOp() | ast.UnaryOp() if (folded := _fold(node)) is not None:
            return constant(c, "number", folded)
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
                return _from_tuple(c, tuple(map(c.keep, whole)), index)
            return arrays.load(c, subscript(c, whole, index))
        case ast.Call():
            return calls.call(c, node)
    raise Refusal(f"`{ast.unparse(node)}` is a kind of expression that is not supported")


def _fold(node: ast.expr) -> object:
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
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def _name(c: Context, name: str) -> Value:
    frame = c.frame
    if name in frame.values:
        value = frame.values[name]
        if isinstance(value, Scalar) and value.assigned_flag:
            c.require(value.assigned_flag, UnboundLocalError, f"`{name}` has not been assigned")
            value = replace(value, assigned_flag=None)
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
    from_int = numbers.are_from_int(then[1], otherwise[1])
    a, b = cast(then[1], dtype), cast(otherwise[1], dtype)
    least = None if a.least is None or b.least is None else min(a.least, b.least)
    if not then[0] and not otherwise[0]:
        text = f"(if {test.text} {{ {a.text} }} else {{ {b.text} }})"
        return Scalar(text, dtype, least=least, from_int=from_int)
    name = c.fresh("choice")
    c.emit(f"let mut {name}: {type_name(dtype)};")
    c.emit(f"if {test.text} {{")
    c.lines += then[0]
    c.emit(f"{name} = {a.text}; }} else {{")
    c.lines += otherwise[0]
    c.emit(f"{name} = {b.text}; }}")
    return Scalar(name, dtype, least=least, from_int=from_int)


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
    left, right = c.after(left, lambda: evaluate(c, rights[0]))
    nones = is_none(left), is_none(right)
    if isinstance(ops[0], ast.Is | ast.IsNot) and any(nones) and not ops[1:]:
        return literal(all(nones) == isinstance(ops[0], ast.Is), BOOL)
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
    if isinstance(owner, tuple) and name in (fields := getattr(owner, "_fields", ())):
        return owner[int(fields.index(name))]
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
    return arrays.load(c, records.member(owner, name))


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
    parts = node.elts if isinstance(node, ast.Tuple) else [node]
    if any(isinstance(part, ast.Slice) and part.step for part in parts):
        raise Refusal("a slice with a step is not supported: put the step in the loop")
    groups = [[part.lower, part.upper] if isinstance(part, ast.Slice) else [part] for part in parts]
    values = evaluate_all(c, [operand for group in groups for operand in group if operand])
    match owner, values:
        case View(), [Static(str(name))] if not isinstance(node, ast.Tuple | ast.Slice):
            return records.member(owner, name)
    view, subscripts, operands = array(owner), list[arrays.Subscript](), iter(values)
    for part, group in zip(parts, groups):
        if isinstance(part, ast.Slice):
            subscripts.append([arrays.as_bound(c, next(operands)) if b else None for b in group])
        elif isinstance(index := next(operands), tuple) and part is node:
            subscripts += map(arrays.as_index, index)
        else:
            subscripts.append(arrays.as_index(index))
    return arrays.select(c, view, subscripts)
