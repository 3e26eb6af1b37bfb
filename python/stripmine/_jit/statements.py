"""Translates statements."""

import ast

import numpy as np

from . import (
    broadcasting,
    calls,
    expressions,
    indexing,
    lists,
    loops,
    messages,
    numbers,
    operators,
    records,
    sequences,
    signatures,
)
from .context import Block, Context, Edge
from .merges import Merge, definite
from .operators import SYMBOLS
from .values import (
    NONE,
    Items,
    List,
    Refusal,
    Scalar,
    Set,
    Static,
    Unreachable,
    Value,
    View,
    describe,
    number,
)

_UNSUPPORTED: dict[type, str] = {
    ast.Try: "catch exceptions",
    ast.FunctionDef: "decorate a function",
    ast.Raise: "raise again",
}


def block(c: Context, body: list[ast.stmt]) -> bool:
    """Gives whether no path reaches the end. What cannot be reached is not translated."""
    try:
        return any(c.at(node, _statement, node) for node in body)
    except Unreachable:
        return True


def edge(c: Context) -> Edge:
    return c.gap(), dict(c.frame.values)


def _statement(c: Context, node: ast.stmt) -> bool:
    match node:
        case ast.Assign(targets, source):
            value = _right_side(c, source, any(isinstance(it, ast.Subscript) for it in targets))
            value = c.keep(value) if targets[1:] else value
            c.begin_assignment(node)
            for target in targets:
                assign(c, target, value)
        case ast.AnnAssign(target, _, source) if source:
            value = expressions.evaluate(c, source)
            c.begin_assignment(node)
            assign(c, target, value)
        case ast.AugAssign():
            c.begin_assignment(node)
            _update(c, node)
        case ast.If():
            return _branch(c, node)
        case ast.For() | ast.While():
            return loops.translate(c, node)
        case ast.With([ast.withitem(manager, None)], body) if _is_errstate(c, manager):
            return block(c, body)
        case ast.Break() | ast.Continue():
            loop = c.frame.loops[-1]
            (loop.breaks if isinstance(node, ast.Break) else loop.continues).append(edge(c))
        case ast.Return(source):
            calls.leave(c, expressions.evaluate(c, source) if source else NONE)
        case ast.Expr(ast.Constant()) | ast.Pass() | ast.AnnAssign():
            pass
        case ast.Expr(source):
            c.keep(expressions.evaluate(c, source))
        case ast.Assert(test, message):
            words = [message] if message else []
            messages.raise_unless(c, expressions.condition(c, test), AssertionError, words)
        case ast.Raise(kind) if kind:
            kind, words = (kind.func, kind.args) if isinstance(kind, ast.Call) else (kind, [])
            messages.raise_unless(
                c, c.truth(False), _exception(expressions.evaluate(c, kind)), words
            )
        case ast.FunctionDef(name, decorator_list=[]):
            bind(c, name, calls.closure(c, node))
        case ast.Delete(targets) if all(isinstance(it, ast.Name) for it in targets):
            pass
        case _:
            if type(node) in _UNSUPPORTED:
                raise Refusal(f"compiled code cannot {_UNSUPPORTED[type(node)]}")
            raise Refusal(f"`{ast.unparse(node).split()[0].rstrip(':')}` is not supported")
    return isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue)


def _is_errstate(c: Context, node: ast.expr) -> bool:
    """One that at most warns. Compiled code never warns, so that has no effect."""
    return (
        isinstance(node, ast.Call)
        and expressions.evaluate(c, node.func) == Static(np.errstate)
        and all(getattr(it.value, "value", None) in ("ignore", "warn") for it in node.keywords)
    )


def _exception(kind: Value) -> type[BaseException]:
    if (
        isinstance(kind, Static)
        and isinstance(kind.value, type)
        and issubclass(kind.value, BaseException)
    ):
        return kind.value
    raise Refusal(f"expected the class of an exception, but this is {describe(kind)}")


def _right_side(c: Context, node: ast.expr, assigns_array: bool) -> Value:
    outer, c.is_assigning = c.is_assigning, assigns_array
    try:
        return expressions.argument(c, node) if assigns_array else expressions.evaluate(c, node)
    finally:
        c.is_assigning = outer


def bind(c: Context, name: str, value: Value) -> None:
    frame = c.frame
    if name in frame.options.locals:
        value = signatures.conform(c, value, frame.options.locals[name], f"`{name}`")
    home = frame.homes.get(name)
    if (
        home
        and isinstance(value, Scalar)
        and value.dtype == home.dtype
        and not value.expr.is_stable
    ):
        _move_home(c, name, value)
    else:
        frame.values[name] = c.keep(value, name)


def _move_home(c: Context, name: str, value: Scalar) -> None:
    """Assigning at once, and not only where paths meet, keeps the loop as its author wrote it."""
    home = c.frame.homes[name]
    if value.expr != home.expr:
        c.emit(c.b.assign(home.expr, value.expr))
    c.frame.values[name] = value.held_in(home.expr)


def assign(c: Context, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        bind(c, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        stars = [k for k, each in enumerate(target.elts) if isinstance(each, ast.Starred)]
        parts = sequences.unpack(c, value, len(target.elts), stars[0] if stars else None)
        for each, part in zip(target.elts, parts):
            assign(c, each.value if isinstance(each, ast.Starred) else each, part)
    else:
        value, place = c.after(value, lambda: _place(c, target))
        c.at(target, _write, place, value)


Place = indexing.Place | lists.Item


def _place(c: Context, target: ast.expr) -> Place:
    if isinstance(target, ast.Subscript):
        owner = expressions.operand(c, target.value)
        if isinstance(owner, View | List) or isinstance(owner, Items) and owner.array:
            return expressions.place(c, owner, target.slice)
        raise Refusal(f"an element of {describe(owner)} cannot be assigned")
    if isinstance(target, ast.Attribute) and isinstance(
        owner := expressions.operand(c, target.value), View
    ):
        if owner.dtype.kind == "c" and target.attr in ("real", "imag"):
            return records.part(owner, int(target.attr == "imag")), False
        member = records.member(c, owner, target.attr)
        return member, not member.axes
    raise Refusal(f"`{ast.unparse(target)}` cannot be assigned")


def _write(c: Context, place: Place, value: Value) -> None:
    value = definite(c, value)
    if isinstance(place, lists.Item):
        return lists.write(c, place, value)
    indexing.write(
        c, place, sequences.as_array(c, value) if isinstance(value, tuple | List) else value
    )


def _update(c: Context, node: ast.AugAssign) -> None:
    symbol, target = SYMBOLS[type(node.op)], node.target
    if isinstance(target, ast.Name):
        old = definite(c, expressions.name(c, target.id))
        old, value = c.after(
            old, lambda: definite(c, _right_side(c, node.value, isinstance(old, View)))
        )
        if isinstance(old, View):
            broadcasting.assign(c, old, operators.in_place(c, symbol, old, value))
        elif isinstance(old, Set):
            raise Refusal(f"`{symbol}=` is not supported for a set: use `update`, or assign anew")
        elif isinstance(old, List) and symbol in ("+", "*"):
            c.routine("list_extend" if symbol == "+" else "list_multiply", old, value)
        else:
            bind(c, target.id, operators.binary(c, symbol, old, value))
        return
    place = c.at(target, _place, target)
    if isinstance(place, indexing.Masked):
        return _update_masked(c, place, symbol, expressions.operand(c, node.value))
    old = c.at(target, expressions.read, place)
    count, gap = c.store_count, c.gap()
    value = definite(c, _right_side(c, node.value, isinstance(old, View)))
    if c.store_count != count:
        with c.into(gap):
            old = c.keep(old)
            place = (c.keep(place[0]), place[1]) if isinstance(place, tuple) else place
    combine = operators.in_place if isinstance(old, View) else operators.binary
    c.at(target, _write, place, combine(c, symbol, old, value))


def _update_masked(c: Context, place: indexing.Masked, symbol: str, value: Value) -> None:
    # A power could fail for an element that is not selected.
    if isinstance(value, View | tuple | List) or symbol == "**":
        return indexing.write(
            c, place, operators.in_place(c, symbol, indexing.read(c, place), value)
        )
    result = operators.in_place(c, symbol, place.array, number(value))
    broadcasting.assign(c, place.array, result, where=indexing.spread_mask(c, place))


def _branch(c: Context, node: ast.If) -> bool:
    test, frame = expressions.condition(c, node.test), c.frame
    if test.constant is not None:
        return block(c, node.body if test.constant else node.orelse)
    names = frame.body.flow.after[node]
    for name in frame.homes.keys() & names:
        if (
            isinstance(value := frame.values.get(name), Scalar)
            and value.dtype == frame.homes[name].dtype
        ):
            _move_home(c, name, value)
    merge, before, arms, edges = Merge(c), frame.values, (Block(), Block()), list[Edge]()
    frame.depth += 1
    for arm, body in zip(arms, (node.body, node.orelse)):
        frame.values = dict(before)
        with c.into(arm):
            if not block(c, body):
                edges.append((arm, frame.values))
    frame.depth -= 1
    if len(edges) == 1:
        # The arm that goes on becomes the rest of this block, so that all it declares stays in scope.
        going_on, frame.values = edges[0]
        if going_on is arms[0]:
            test, arms = numbers.apply_to(c, "not", test), (arms[1], arms[0])
        c.emit([c.b.branch(test.expr, arms[0], []), going_on])
        return False
    c.emit(c.b.branch(test.expr, *arms))
    if edges:
        frame.values = outside(c, before, node) | merge.finish(edges, names, frame.homes)
    return not edges


def outside(c: Context, values: dict[str, Value], node: ast.stmt) -> dict[str, Value]:
    """Those of the names that `node` does not assign."""
    assigned = c.frame.body.flow.names(node)[1]
    return {name: value for name, value in values.items() if name not in assigned}
