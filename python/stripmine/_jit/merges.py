"""Where paths meet.

An assignment gives a name a new immutable value, so a name can change its type as it can in Numba.
Only where paths meet does it live in mutable variables, which have the unified type.
"""

from collections.abc import Callable, Mapping, Sequence

from . import kinds, numbers
from .context import Block, Context, Edge, is_empty
from .kinds import Kind, NumberKind, StaticKind
from .values import UNBOUND, Refusal, Scalar, Union, Unreachable, Value, describe, is_none


class Merge:
    """Begins where the paths part."""

    def __init__(self, c: Context) -> None:
        self.c, self.scope, self._declarations = c, c.b.counts(), c.gap()

    def variables(self, name: str, kind: Kind, homes: Mapping[str, Scalar]) -> list[Scalar]:
        """A number goes on living in the variable that it has, if that has its type."""
        if isinstance(kind, NumberKind) and name in homes and homes[name].dtype == kind.dtype:
            return [homes[name]]
        with self.c.into(self._declarations):
            return kind.declare(self.c, name)

    def finish(
        self, edges: Sequence[Edge], names: Sequence[str], homes: Mapping[str, Scalar]
    ) -> dict[str, Value]:
        """Ends each edge with its assignments, and gives the values here, where they meet."""
        c, merged = self.c, dict[str, Value]()
        for name in names:
            values = [carried.get(name, UNBOUND) for _, carried in edges]
            if values.count(values[0]) == len(values) and kinds.is_in_scope(values[0], self.scope):
                merged[name] = values[0]
                continue
            kind = kinds.join(c, (kinds.kind_of(c, value, self.scope) for value in values))
            variables = self.variables(name, kind, homes)
            for (block, _), value in zip(edges, values):
                with c.into(block):
                    kind.send(c, variables, value)
            merged[name] = kind.rebuild(c, variables)
        return merged


def choose(
    c: Context, test: Scalar, then: Callable[[], Value], otherwise: Callable[[], Value]
) -> Value:
    """`then() if test else otherwise()`"""
    if test.constant is not None:
        return then() if test.constant else otherwise()
    merge, blocks, edges = Merge(c), (Block(), Block()), list[Edge]()
    for block, arm in zip(blocks, (then, otherwise)):
        with c.into(block):
            try:
                value = arm()
                edges.append(
                    (block, {"choice": value if isinstance(value, Scalar) else c.keep(value)})
                )
            except Unreachable:
                continue
    values = [edge[1]["choice"] for edge in edges]
    if (
        len(values) == 2
        and all(isinstance(it, Scalar) for it in values)
        and all(map(is_empty, blocks))
    ):
        kind = kinds.join(c, (kinds.kind_of(c, it, merge.scope) for it in values))
        if isinstance(kind, NumberKind):
            chosen = numbers.select(c, test, *(kind.parts(c, it)[0] for it in values))
            return Scalar(
                chosen.expr,
                kind.dtype,
                chosen.least,
                False,
                kind.from_int,
                kind.promotion,
                kind.enum,
            )
    c.emit(c.b.branch(test.expr, *blocks))
    if not edges:
        raise Unreachable
    return merge.finish(edges, ["choice"], {})["choice"]


def is_alternative(c: Context, value: Union, test: Callable[[Value], bool]) -> Scalar:
    """Whether it is one of the static objects that pass `test`."""
    tags = (
        k
        for k, (kind, _) in enumerate(value.alternatives)
        if isinstance(kind, StaticKind) and test(kind.value)
    )
    return numbers.any_of(c, *(numbers.test(c, "==", value.tag, tag) for tag in tags))


def exclude(
    c: Context, value: Union, test: Callable[[Value], bool], error: type[Exception], message: str
) -> Value:
    """Raises `error` if it is one of the static objects that pass `test`."""
    is_excluded = is_alternative(c, value, test)
    rest = [
        (k, it)
        for k, it in enumerate(value.alternatives)
        if not (isinstance(it[0], StaticKind) and test(it[0].value))
    ]
    if not rest:
        c.fail(error, message)
    c.require_with(numbers.apply_to(c, "not", is_excluded), lambda _: error(message))
    if len(rest) == 1:
        kind, variables = rest[0][1]
        return kind.rebuild(c, variables)
    tag = c.integer(0)
    for new, (old, _) in enumerate(rest):
        tag = numbers.select(c, numbers.test(c, "==", value.tag, old), c.integer(new), tag)
    return Union(c.pin(tag), tuple(alternative for _, alternative in rest))


def definite(c: Context, value: Value) -> Value:
    """A value that is operated on. That it may be `None` is then an error at run time."""
    if isinstance(value, Union):
        value = exclude(c, value, is_none, TypeError, "expected a value, but this is None")
    if isinstance(value, Union):
        with c.into(Block()):
            found = " or ".join(describe(kind.rebuild(c, own)) for kind, own in value.alternatives)
        raise Refusal(f"this is {found}, by the path taken: every path must give it one type")
    return value
