"""Loops that only append to their lists.

A list can grow only in the driver, which is not optimized. So such a loop is strip-mined: each strip
first makes room for all that it may append, and is then an ordinary loop that fills an array.

    for v in x:                     for each strip of x:
        if v > 0:           →           room = reserve(found, count + len(strip))
            found.append(v)             for v in strip:
                                            if v > 0: room[count] = v; count += 1
"""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from . import calls, extents, kinds, lists, views
from .context import Block, Context
from .values import I64, WEAK_INT, Complex, List, Method, Scalar, Static, Value, View

STRIP = 4096


@dataclass
class Tail:
    """The end of a list, while such a loop runs."""

    whole: List
    # How many items an iteration may append.
    most: int
    # The length, which the header gets only after the loop.
    count: Scalar
    # The start of the strip that is being translated, and its number of iterations.
    start: tuple[Block, Scalar] | None = None
    # It is declared by the first `append`, which may be the first to tell the type of the items.
    room: View | None = None


def open_tails(c: Context, node: ast.For) -> list[Tail]:
    """Those of all the lists that the loop can reach, if it only appends to them."""
    appends = Counter(_appended_names(node.body))
    if not appends or node.orelse:
        return []
    parts = list(ast.walk(node))
    mentions = Counter(it.id for it in parts if isinstance(it, ast.Name))
    values = {name: c.frame.find(name) for name in mentions}
    found = {name: it for name, it in values.items() if isinstance(it, List)}
    sites = {it.items.site for it in found.values() if not it.items.aliases}
    if (
        any(isinstance(it, ast.Return) for it in parts)
        or any(mentions[name] != appends[name] for name in found)
        or not all(_holds_no_list(it) for name, it in values.items() if name not in found)
        or len(found) > max(len(sites), 1)
    ):
        return []
    tails = []
    for name, whole in found.items():
        (count,) = kinds.NumberKind(I64, WEAK_INT).declare(c, "count")
        c.emit(c.b.assign(count.expr, lists.length(c, whole).expr))
        tails.append(Tail(whole, appends[name], count))
        c.tails[whole.header.expr] = tails[-1]
    return tails


def _appended_names(body: list[ast.stmt]) -> Iterator[str]:
    """One for each `append` that runs at most once in an iteration."""
    for statement in body:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))):
                yield name
            case ast.If(_, then, otherwise):
                yield from _appended_names(then + otherwise)


def _holds_no_list(value: Value | None) -> bool:
    if isinstance(value, tuple):
        return all(map(_holds_no_list, value))
    if isinstance(value, Static):
        return not isinstance(value.value, calls.Closure | Method)
    return value is None or isinstance(value, Scalar | Complex | View)


def start_strip(tails: list[Tail], block: Block, iterations: Scalar) -> None:
    for tail in tails:
        tail.start, tail.room = (block, iterations), None


def append(c: Context, tail: Tail, value: Value) -> None:
    lists.admit(c, tail.whole, value := c.keep(value))
    if tail.room is None or tail.room.dtype != lists.dtype_of(tail.whole.items):
        assert tail.start
        block, iterations = tail.start
        with c.into(block):
            more = extents.times(c, iterations, c.integer(tail.most))
            lists.resize(c, tail.whole, extents.plus(c, c.pin(tail.count), more))
            tail.room = lists.memory(c, tail.whole)
    lists.store(c, tail.whole, views.element(c, tail.room, [tail.count]), value)
    c.emit(c.b.assign(tail.count.expr, extents.plus(c, tail.count, 1).expr))


def close_tails(c: Context, tails: list[Tail]) -> None:
    for tail in tails:
        del c.tails[tail.whole.header.expr]
        if tail.room is not None:
            lists.set_length(c, tail.whole, tail.count)
