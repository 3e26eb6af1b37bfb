"""Translates expressions. One that needs statements emits them before its own."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace

from . import (
    attributes,
    calls,
    comprehensions,
    constants,
    extents,
    indexing,
    lists,
    merges,
    messages,
    numbers,
    operators,
    records,
    sequences,
    stencils,
)
from .context import Context
from .merges import choose, definite
from .operators import SYMBOLS
from .values import (
    BOOL,
    UNBOUND,
    Complex,
    FixedList,
    Items,
    List,
    Refusal,
    Scalar,
    Static,
    Union,
    Value,
    View,
    describe,
    is_none,
)
from .views import Index, Slice

Evaluator = Callable[[Context, ast.expr], Value]

_UNSUPPORTED: dict[type, str] = {
    **dict.fromkeys((ast.Dict, ast.DictComp), "dictionaries are not supported"),
    ast.SetComp: "a set comprehension is not supported: write `set(… for …)`",
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "generators are not supported: return a list"),
    ast.NamedExpr: "`:=` is not supported: assign in a statement",
}


def evaluate(c: Context, node: ast.expr) -> Value:
    return c.at(node, _evaluate, node)


def operand(c: Context, node: ast.expr) -> Value:
    return c.at(node, lambda c: definite(c, _evaluate(c, node)))


def argument(c: Context, node: ast.expr) -> Value:
    """A value that is only read, and at once. A list that is written out need then not be made."""
    if isinstance(node, ast.List | ast.Tuple):
        parts = c.at(node, evaluate_all, node.elts, argument)
        return FixedList(parts) if isinstance(node, ast.List) else tuple(parts)
    return evaluate(c, node)


def evaluate_all(c: Context, nodes: Sequence[ast.expr], each: Evaluator = evaluate) -> list[Value]:
    """From left to right. A call may write what an earlier operand read."""
    values: tuple[Value, ...] = ()
    for node in nodes:
        source = node.value if isinstance(node, ast.Starred) else node
        values, value = (
            c.after(values, lambda: each(c, source)) if values else ((), each(c, source))
        )
        values += sequences.parts(c, value) if isinstance(node, ast.Starred) else (value,)
    return list(values)


def condition(c: Context, node: ast.expr) -> Scalar:
    if isinstance(node, ast.BoolOp):
        return c.at(
            node, lambda c: operators.truth(c, _connect(c, node.op, node.values, condition))
        )
    return c.at(node, lambda c: operators.truth(c, _evaluate(c, node)))


def _evaluate(c: Context, node: ast.expr) -> Value:
    match node:
        case ast.Name(id):
            return name(c, id)
        case ast.Constant(value):
            return constants.constant(c, "text", value)
        case ast.Subscript(owner, index):
            return _subscript(c, owner, index)
        case ast.BinOp() | ast.UnaryOp() if (folded := constants.fold(node)) is not None:
            return constants.constant(c, "number", folded)
        case ast.BinOp(left, op, right):
            return operators.binary(c, SYMBOLS[type(op)], *evaluate_all(c, [left, right], operand))
        case ast.Call():
            return calls.call(c, node)
        case ast.Attribute(owner, attribute):
            return attributes.get(c, operand(c, owner), attribute)
        case ast.Compare(left, ops, rights):
            return _compare(c, evaluate(c, left), ops, rights)
        case ast.UnaryOp(ast.Not(), source):
            return numbers.apply_to(c, "not", condition(c, source))
        case ast.UnaryOp(op, source):
            return operators.unary(c, SYMBOLS[type(op)], operand(c, source))
        case ast.BoolOp(op, parts):
            return _connect(c, op, parts, evaluate)
        case ast.IfExp(test, then, otherwise):
            return choose(
                c, condition(c, test), lambda: evaluate(c, then), lambda: evaluate(c, otherwise)
            )
        case ast.Tuple(parts):
            return tuple(evaluate_all(c, parts))
        case ast.List(parts):
            return lists.display(c, node, evaluate_all(c, parts))
        case ast.Set(parts):
            return c.routine("set_of", tuple(evaluate_all(c, parts)))
        case ast.ListComp() | ast.GeneratorExp():
            return comprehensions.translate(c, node)
        case ast.Lambda():
            return calls.closure(c, node)
        case ast.JoinedStr():
            return messages.formatted(c, node)
    raise Refusal(_UNSUPPORTED.get(type(node), f"`{ast.unparse(node)}` is not supported"))


def _subscript(c: Context, owner: ast.expr, index: ast.expr) -> Value:
    whole = operand(c, owner)
    if isinstance(whole, tuple):
        whole, at = c.after(whole, lambda: _indices(c, index))
        return sequences.subscript(c, c.keep(whole), at)
    if isinstance(whole, Scalar | Complex):
        whole = sequences.as_array(c, whole)
    if isinstance(whole, View | List) or isinstance(whole, Items) and whole.array:
        return read(c, place(c, whole, index))
    if not isinstance(whole, Static):
        raise Refusal(f"{describe(whole)} has no elements")
    if isinstance(whole.value, stencils.Neighbours):
        return whole.value.read(c, _indices(c, index))
    if isinstance(whole.value, str):
        raise Refusal("a string cannot be subscripted: pass its `.encode()`, which is bytes")
    raise Refusal(f"a subscript of `{ast.unparse(owner)}` is not supported")


def name(c: Context, id: str) -> Value:
    value = c.frame.find(id)
    if value is None:
        try:
            return constants.constant(c, id, c.frame.definition.lookup(id))
        except KeyError:
            raise Refusal(f"`{id}` is not defined") from None
    if value is UNBOUND:
        c.fail(UnboundLocalError, f"`{id}` has not been assigned")
    if (
        isinstance(value, Union)
        and merges.is_alternative(c, value, UNBOUND.__eq__).constant is not False
    ):
        return merges.exclude(
            c, value, UNBOUND.__eq__, UnboundLocalError, f"`{id}` has not been assigned"
        )
    if isinstance(value, Scalar) and value.expr in c.positive:
        return replace(value, least=max(value.least or 1, 1), modest=True)
    return value


def _connect(c: Context, op: ast.boolop, parts: Sequence[ast.expr], each: Evaluator) -> Value:
    first = each(c, parts[0])
    if not parts[1:]:
        return first
    is_and, is_bool = isinstance(op, ast.And), isinstance(first, Scalar) and first.dtype == BOOL
    first = first if is_bool else c.keep(first)
    arms = [
        lambda: _connect(c, op, parts[1:], each),
        lambda: c.truth(not is_and) if is_bool else first,
    ]
    return choose(c, operators.truth(c, first), *(arms if is_and else arms[::-1]))


def _compare(c: Context, left: Value, ops: list[ast.cmpop], rights: list[ast.expr]) -> Value:
    each = argument if isinstance(ops[0], ast.In | ast.NotIn) else evaluate
    left, right = c.after(left, lambda: each(c, rights[0]))
    if not ops[1:]:
        return operators.compare(c, SYMBOLS[type(ops[0])], left, right)
    right = c.keep(right)
    first = operators.truth(c, operators.compare(c, SYMBOLS[type(ops[0])], left, right))
    return choose(c, first, lambda: _compare(c, right, ops[1:], rights[1:]), lambda: c.truth(False))


def _indices(c: Context, node: ast.expr) -> list[Index]:
    """The parts of a subscript. A tuple counts as its parts, wherever it was made."""
    parts = node.elts if isinstance(node, ast.Tuple) else [node]
    if not any(isinstance(part, ast.Slice) for part in parts):
        values = [definite(c, it) for it in evaluate_all(c, parts, argument)]
        is_spread = (
            parts[:1] == [node]
            and isinstance(values[0], tuple)
            and not isinstance(values[0], FixedList)
        )
        return list(sequences.parts(c, values[0]) if is_spread else values)
    groups = [[it.lower, it.upper, it.step] if isinstance(it, ast.Slice) else [it] for it in parts]
    found = iter(evaluate_all(c, [each for group in groups for each in group if each], argument))

    def bound(node: ast.expr | None) -> Scalar | None:
        value = definite(c, next(found)) if node else None
        return None if value is None or is_none(value) else extents.as_bound(c, value)

    return [
        Slice(*map(bound, group)) if group[1:] else definite(c, next(found)) for group in groups
    ]


def place(c: Context, owner: View | List | Items, node: ast.expr) -> indexing.Place | lists.Item:
    owner, given = c.after(owner, lambda: _indices(c, node))
    indices = [sequences.as_array(c, it) if isinstance(it, tuple | List) else it for it in given]
    if isinstance(owner, List):
        return lists.Item(owner, indices)
    if isinstance(owner, Items):
        assert owner.array
        return indexing.locate_flat(c, owner.array, indices)
    match indices:
        case [Static(str(field))]:
            member = records.member(c, owner, field)
            return member, not member.axes
    return indexing.locate(c, owner, indices)


def read(c: Context, found: indexing.Place | lists.Item) -> Value:
    return lists.read(c, found) if isinstance(found, lists.Item) else indexing.read(c, found)
