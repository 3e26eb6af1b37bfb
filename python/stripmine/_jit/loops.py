"""Translates loops.

The body is translated with the types that its variables have on entry, and again with wider ones
until those that it leaves are the same.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from . import appends, expressions, extents, kinds, numbers, sequences, statements
from .context import Block, Context, Edge, Loop, is_empty
from .kinds import Kind, NumberKind, UnionKind
from .merges import Merge, definite
from .values import (
    I64,
    UNBOUND,
    WEAK_INT,
    Items,
    List,
    Range,
    Scalar,
    Set,
    Static,
    Unreachable,
    Value,
    View,
    is_fixed,
    is_none,
)

# A loop over a tuple of more numbers than this stays a loop.
_LONGEST_UNROLLED = 8


@dataclass
class _Header:
    """The loop of the IR. A `break` leaves that with the label `outer`, and `continue` is for `inner`."""

    outer: int
    inner: int
    # Makes the statement from the body.
    enclose: Callable[[Block], object]
    is_endless: bool = False
    # What a `for` assigns to its target.
    item: Callable[[], Value] | None = None


# Starts an iteration in the current block.
_Start = Callable[[], _Header]


def translate(c: Context, node: ast.For | ast.While) -> bool:
    """Gives whether no path goes on after the loop."""
    if not c.frame.options.is_library:
        c.b.mark_written_loop()
    if isinstance(node, ast.While):
        return _repeat(c, node, lambda: _while(c, lambda: expressions.condition(c, node.test)))
    source = c.keep(definite(c, expressions.argument(c, node.iter)))
    if _is_likely_long(c, source) and (tails := appends.open_tails(c, node)):
        items = sequences.in_one_loop(c, sequences.items(c, source))
        has_left = _repeat(c, node, lambda: _strips(c, items, tails))
        appends.close_tails(c, tails)
        return has_left
    if isinstance(source, Range) and source.step.constant and source.start.dtype == I64:
        return _repeat(c, node, lambda: _counted(c, node.target, source))
    if is_fixed(source):
        if len(source) <= _LONGEST_UNROLLED or not all(isinstance(it, Scalar) for it in source):
            return _unroll(c, node, source)
    items = sequences.items(c, source)
    if items.length is None:
        return _repeat(c, node, lambda: _nest(c, items))
    position = NumberKind(I64, WEAK_INT, is_natural=True).declare(c, "position")[0]
    return _repeat(c, node, lambda: _growing(c, items, position))


def _is_likely_long(c: Context, source: Value) -> bool:
    """An inner loop whose end is loaded, such as one over the edges of a node, is mostly short."""
    if c.loop_depth:
        return isinstance(source, Range) and source.stop.modest and source.stop.constant is None
    return isinstance(source, Range | View) or isinstance(source, Items) and not source.length


def _while(c: Context, condition: Callable[[], Scalar]) -> _Header:
    label, test = c.b.label(), condition()
    is_endless = test.constant is True
    if not is_endless and not is_empty(c.block):
        c.emit(c.b.branch(numbers.apply_to(c, "not", test).expr, [c.b.jump(label, False)], []))
        test = c.truth(True)
    return _Header(label, label, lambda body: c.b.while_loop(label, test.expr, body), is_endless)


def _counted(c: Context, target: ast.expr, source: Range) -> _Header:
    (start, stop, step), label = source, c.b.label()
    least = start.least if step.constant > 0 else None if stop.least is None else stop.least + 1
    counter = c.variable(getattr(target, "id", "k"), I64, mutable=False)
    counter.least, counter.modest, counter.promotion = least, True, WEAK_INT
    if step.constant > 0 and start.is_natural:
        c.positive.append(stop.expr)
        c.limits[counter.expr] = stop.expr
    bounds = start.expr, stop.expr, step.constant
    return _Header(
        label,
        label,
        lambda body: c.b.for_loop(label, counter.expr, bounds, body),
        item=lambda: counter,
    )


def _nest(c: Context, items: Items) -> _Header:
    shape = items.shape or (c.integer(1),)
    labels = [c.b.label() for _ in shape]
    counters = [c.counter(f"k{k}", n) for k, n in enumerate(shape)]

    def enclose(body: Block) -> object:
        for label, counter, extent in reversed(list(zip(labels, counters, shape))):
            body = [c.b.for_loop(label, counter.expr, (c.integer(0).expr, extent.expr, 1), body)]
        return body

    return _Header(
        labels[0], labels[-1], enclose, item=lambda: items.item(counters[: len(items.shape)])
    )


def _strips(c: Context, items: Items, tails: "list[appends.Tail]") -> _Header:
    (outer, inner), (size,), strip = (c.b.label(), c.b.label()), items.shape, Block()
    first, counter = c.counter("strip", size), c.counter("k", size)
    with c.into(strip):
        rest = extents.minus(c, size, first)
        length = c.name(numbers.apply(c, "min", rest, c.integer(appends.STRIP)), "length")
        bounds = first.expr, c.name(extents.plus(c, first, length), "end").expr, 1
        appends.start_strip(tails, c.gap(), length)

    def enclose(body: Block) -> object:
        each = [strip, c.b.for_loop(inner, counter.expr, bounds, body)]
        return c.b.for_loop(outer, first.expr, (c.integer(0).expr, size.expr, appends.STRIP), each)

    return _Header(outer, inner, enclose, item=lambda: items.item([counter]))


def _growing(c: Context, items: Items, position: Scalar) -> _Header:
    """A loop over a list sees what is appended meanwhile."""
    length = items.length
    assert length
    header = _while(c, lambda: numbers.test(c, "<", position, length()))
    at = c.name(Scalar(position.expr, I64, 0, True, promotion=WEAK_INT), "k")
    c.emit(c.b.assign(position.expr, numbers.apply(c, "+", at, c.integer(1)).expr))
    header.item = lambda: items.item([at])
    return header


def _on_entry(c: Context, value: Value, scope: kinds.Scope) -> Kind | None:
    """`None` for what a loop more often changes in place than replaces."""
    if value is UNBOUND or is_none(value):
        # Using it is then no refusal, but an error of the first iteration.
        return UnionKind((kinds.kind_of(c, value, scope),))
    return (
        None
        if isinstance(value, View | List | Set | Items | Static)
        else kinds.kind_of(c, value, scope)
    )


def _repeat(c: Context, node: ast.For | ast.While, start: _Start) -> bool:
    frame, merge = c.frame, Merge(c)
    before, outer_homes, returns = frame.values, frame.homes, len(frame.returns)
    entry = {name: before.get(name, UNBOUND) for name in frame.body.flow.at_head[node]}
    carried = {name: _on_entry(c, value, merge.scope) for name, value in entry.items()}

    def at_head() -> dict[str, Value]:
        changing = {
            name: kind.rebuild(c, variables[name]) for name, kind in carried.items() if kind
        }
        return statements.outside(c, before, node) | entry | changing

    while True:
        variables = {
            name: merge.variables(name, kind, outer_homes) for name, kind in carried.items() if kind
        }
        frame.homes = {
            name: own[0]
            for name, own in variables.items()
            if len(own) == 1 and isinstance(carried[name], NumberKind)
        }
        body, loop = Block(), Loop()
        with c.into(body):
            frame.values = at_head()
            header, ends = _iteration(c, node, start, loop)
        wider = {
            name: _widen(c, kind, entry[name], name, loop.continues + ends, merge.scope)
            for name, kind in carried.items()
        }
        if wider == carried:
            break
        carried = wider
        del frame.returns[returns:]

    for block, values in [(c.gap(), entry), *loop.continues, *ends]:
        with c.into(block):
            for name, kind in carried.items():
                if kind:
                    kind.send(c, variables[name], values.get(name, UNBOUND))
    for block, _ in loop.continues:
        block.append(c.b.jump(header.inner, True))
    whole, rest = header.enclose(body), Block()
    homes, frame.homes = outer_homes | frame.homes, outer_homes
    if not loop.breaks:
        c.emit(whole)
        if not header.is_endless:
            frame.values = at_head()
        return header.is_endless or statements.block(c, node.orelse)

    edges = list(loop.breaks)
    if not header.is_endless:
        frame.depth += 1
        with c.into(rest):
            frame.values = at_head()
            edges += [] if statements.block(c, node.orelse) else [statements.edge(c)]
        frame.depth -= 1
    position = c.gap()
    frame.values = statements.outside(c, before, node) | merge.finish(
        edges, frame.body.flow.after[node], homes
    )
    # A `break` must skip what is only for the loop's own end.
    label = header.outer if is_empty(rest) else c.b.label()
    position.append(whole if is_empty(rest) else c.b.block(label, [whole, rest]))
    for block, _ in loop.breaks:
        block.append(c.b.jump(label, False))
    return False


def _iteration(
    c: Context, node: ast.For | ast.While, start: _Start, loop: Loop
) -> tuple[_Header, list[Edge]]:
    """Translates the body, and gives the edge at its end if any path gets there."""
    frame, positives = c.frame, len(c.positive)
    frame.loops.append(loop)
    frame.depth, c.loop_depth = frame.depth + 1, c.loop_depth + 1
    # This stands if the test of a `while` always raises.
    header = _Header(0, 0, lambda body: body, is_endless=True)
    try:
        header = start()
        if isinstance(node, ast.For) and header.item:
            statements.assign(c, node.target, header.item())
        return header, [] if statements.block(c, node.body) else [statements.edge(c)]
    except Unreachable:
        return header, []
    finally:
        frame.loops.pop()
        frame.depth, c.loop_depth = frame.depth - 1, c.loop_depth - 1
        del c.positive[positives:]


def _widen(
    c: Context, kind: Kind | None, first: Value, name: str, edges: list[Edge], scope: kinds.Scope
) -> Kind | None:
    values = [carried.get(name, UNBOUND) for _, carried in edges]
    if kind is None and values.count(first) == len(values):
        return None
    return kinds.join(
        c, [kind or kinds.kind_of(c, first, scope), *(kinds.kind_of(c, it, scope) for it in values)]
    )


def _unroll(c: Context, node: ast.For, items: tuple[Value, ...]) -> bool:
    """Each item may have a type of its own."""
    frame, merge, whole, breaks = c.frame, Merge(c), Block(), list[Edge]()
    before, flow, has_left = dict(frame.values), frame.body.flow, False
    frame.depth += 1
    with c.into(whole):
        for item in items:
            step, body, loop = Merge(c), Block(), Loop(breaks=breaks)
            frame.loops.append(loop)
            with c.into(body):
                statements.assign(c, node.target, item)
                has_left = statements.block(c, node.body)
                ends = [] if has_left else [statements.edge(c)]
            frame.loops.pop()
            has_left = has_left and not loop.continues
            unchanged = statements.outside(c, before, node)
            _leave(c, step, body, loop.continues, ends, unchanged, flow.at_head[node])
            if has_left:
                break
        has_left = has_left or statements.block(c, node.orelse)
        ends = [] if has_left else [statements.edge(c)]
    frame.depth -= 1
    _leave(c, merge, whole, breaks, ends, statements.outside(c, before, node), flow.after[node])
    return has_left and not breaks


def _leave(
    c: Context,
    merge: Merge,
    body: Block,
    jumps: list[Edge],
    ends: list[Edge],
    unchanged: dict[str, Value],
    names: list[str],
) -> None:
    """Emits `body`, as a block that the `jumps` leave if there are any."""
    if not jumps:
        return c.emit(body)
    c.emit(c.b.block(label := c.b.label(), body))
    c.frame.values = unchanged | merge.finish(jumps + ends, names, c.frame.homes)
    for block, _ in jumps:
        block.append(c.b.jump(label, False))
