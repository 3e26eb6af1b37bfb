"""One function with given arguments, as loop IR with a plan for its results."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from .. import _native
from . import arrays, calls, constants, kinds, lists, numbers, records, views
from .context import Block, Context, Frame
from .definition import Definition
from .kinds import ArrayKind, Kind, ListKind, NumberKind, SetKind, StaticKind, TupleKind, UnionKind
from .messages import Formatted
from .options import Options
from .values import (
    BOOL,
    C64,
    F32,
    F64,
    I64,
    NONE,
    U64,
    WEAK_INT,
    Complex,
    Dtype,
    FixedList,
    List,
    Memory,
    Method,
    Promotion,
    Range,
    Refusal,
    Scalar,
    Value,
    View,
    is_supported,
    make_tuple,
    tuple_class,
    type_name,
)

# A tuple that the extension's `Plan::new` reads.
Plan = tuple[str, Any, Any]


class Translation:
    def __init__(self, definition: Definition, options: Options, example: _native.Example) -> None:
        item_kinds = dict[Hashable, Kind]()
        while True:
            self.context = c = Context(definition.text, example, item_kinds, calls.routine)
            frame = Frame(definition.text.body, definition, options, (), {}, has_origins=True)
            c.frames.append(frame)
            values = c.at(frame.body.tree, _arguments, iter(example.types))
            c.frames.pop()
            block, edges, is_straight = calls.run(c, frame, values)
            c.frames.append(frame)
            self.results = list[Scalar]()
            self.kind, self.plan = c.at(
                frame.body.tree, _results, block, edges, is_straight, self.results
            )
            if not c.must_repeat:
                break
        self.body = [c.prologue, c.block]


def _arguments(c: Context, types: Iterator[Any]) -> dict[str, Value]:
    return {name: _argument(c, name, types) for name in c.frame.body.parameters}


def _argument(c: Context, name: str, types: Iterator[Any]) -> Value:
    kind, python_class, word, details = next(types)
    if kind == "constant":
        return constants.constant(c, name, details)
    if python_class and issubclass(python_class, tuple | np.ndarray | np.void):
        constants.check_plain(name, python_class)
    if kind == "tuple":
        return make_tuple(
            tuple_class(python_class), [_argument(c, name, types) for _ in range(details)]
        )
    if kind == "array":
        array = _array(c, name, word, *details)
        return lists.from_argument(c, array) if python_class is list else array
    dtype = np.dtype(details)
    is_weak = kind == "number" and dtype != BOOL
    promotion = Promotion(I64 if dtype == U64 else dtype, True) if is_weak else None
    if dtype == C64:
        both = c.scalar(c.b.input(word, name, "u64"), U64)
        halves = both, numbers.apply(c, ">>", both, c.literal(32, U64))
        real, imag = (Scalar(c.b.bitcast(c.b.cast(it.expr, "u32"), "f32"), F32) for it in halves)
        return c.keep(Complex(real, imag))
    if dtype.kind == "c":
        real, imag = (Scalar(c.b.input(word + k, name, "f64"), F64) for k in (0, 1))
        return Complex(real, imag, promotion)
    enum = python_class if issubclass(python_class, Enum) else None
    return replace(
        c.scalar(c.b.input(word, name, type_name(dtype)), dtype), promotion=promotion, enum=enum
    )


def _array(
    c: Context,
    name: str,
    word: int,
    dtype: Dtype,
    rank: int,
    unknown: int,
    is_transposed: bool,
    overlaps: bool,
    row: int | None,
) -> View:
    if rank > arrays.MOST_DIMENSIONS:
        raise Refusal(f"`{name}` has {rank} dimensions, and the limit is {arrays.MOST_DIMENSIONS}")
    if dtype.names is None and not is_supported(dtype):
        raise Refusal(f"`{name}` holds {dtype}, which is not supported: convert it with `astype`")
    order = range(rank)[:: -1 if is_transposed else 1]
    names = [f"{name}_shape{k}" if rank > 1 else f"len_{name}" for k in order]
    c.shared["arrays"] = position = c.shared.get("arrays", 0) + 1
    if declared := c.frame.options.extents:
        names = [declared[position - 1][k] for k in order]

    def size(k: int) -> _native.Expr:
        key = ("extent", names[k]) if declared else ("extent", position, k)
        if key not in c.shared:
            c.shared[key] = c.b.size(word + 1 + k, names[k], row if k == rank - 1 else None)
        found: _native.Expr = c.shared[key]
        return found

    sizes = list(map(size, range(rank)))
    given = [
        c.b.input(word + 1 + rank + k, f"{name}_stride{order[k]}", "i64") for k in range(unknown)
    ]
    steps = [*given, c.integer(dtype.itemsize).expr][:rank] if unknown else None
    id = c.b.parameter(word, name, records.element(dtype), sizes, steps)
    shape = tuple(Scalar(it, I64, 0, True, promotion=WEAK_INT) for it in sizes)
    strides = None if steps is None else tuple(Scalar(step, I64) for step in steps)
    memory = Memory(id, name, dtype, shape, strides, c.integer(position), overlaps_itself=overlaps)
    memory.roots = frozenset([memory])
    return views.transpose(views.whole(c, memory), order)


def _results(
    c: Context, block: Block, edges: list[Any], is_straight: bool, results: list[Scalar]
) -> tuple[Kind, Plan]:
    if not edges:
        c.emit(block)
        return StaticKind(NONE), ("constant", None, None)
    kind = kinds.join(c, (kinds.kind_of(c, values["result"], None) for _, values in edges))
    variables, label = kind.declare(c, "result"), c.b.label()
    for edge, values in edges:
        _mark_results(c, values["result"])
        with c.into(edge):
            kind.send(c, variables, values["result"])
        edge += [] if is_straight else [c.b.jump(label, False)]
    c.emit(block if is_straight else c.b.block(label, block))
    return kind, _plan(c, kind, iter(variables), results, c.truth(True))


def _mark_results(c: Context, value: Value) -> None:
    if isinstance(value, View) and value.memory.id in c.sites:
        c.sites[value.memory.id].is_explicit = True
    for part in value if isinstance(value, tuple) else ():
        _mark_results(c, part)


def _plan(
    c: Context, kind: Kind, variables: Iterator[Scalar], results: list[Scalar], is_taken: Scalar
) -> Plan:
    """Adds to `results` what the plan reads. Another alternative of a union may be the one taken."""
    first = len(results)
    if isinstance(kind, StaticKind):
        if isinstance(kind.value.value, calls.Closure | Method):
            raise Refusal("a function that is defined in compiled code cannot be returned")
        return "constant", kind.value.value, None
    if isinstance(kind, TupleKind):
        parts = [_plan(c, it, variables, results, is_taken) for it in kind.kinds]
        if kind.tuple_class in _SEQUENCES:
            return "converted", _SEQUENCES[kind.tuple_class], ("tuple", tuple, parts)
        return "tuple", kind.tuple_class, parts
    if isinstance(kind, UnionKind):
        results.append(tag := next(variables))
        tests = (
            numbers.all_of(c, is_taken, numbers.test(c, "==", tag, k))
            for k in range(len(kind.kinds))
        )
        return (
            "choice",
            first,
            [_plan(c, it, variables, results, test) for it, test in zip(kind.kinds, tests)],
        )
    own = [next(variables) for _ in kind.leaves()]
    if isinstance(kind, ListKind):
        items = _list_plan(c, List(own[0], kind.items), results, is_taken)
        return ("converted", _members, items) if isinstance(kind, SetKind) else items
    if isinstance(kind, ArrayKind):
        results += own
        plan: Plan = "array", first, (kind.dtype, len(kind.shape))
        return ("converted", _only_element, plan) if kind.dtype.names and not kind.shape else plan
    assert isinstance(kind, NumberKind)
    if kind.dtype.kind == "c":
        results += [numbers.cast(c, part, F64) for part in own]
        return "complex", first, None
    results += own
    dtype = kind.dtype
    if dtype.kind in "mM":
        return "converted", lambda ticks: np.int64(ticks).view(dtype), ("number", first, None)
    return (
        ("converted", kind.enum, ("number", first, None)) if kind.enum else ("number", first, None)
    )


def _list_plan(c: Context, whole: List, results: list[Scalar], is_taken: Scalar) -> Plan:
    items, first = whole.items.kind, len(results)
    kind = ArrayKind(lists.dtype_of(whole.items), (None,), "any", frozenset(), None)
    results += (variables := kind.declare(c, "list"))
    with c.only_if(is_taken):
        kind.send(c, variables, lists.memory(c, whole))

    def convert(array: Any) -> list[Any]:
        if isinstance(items, TupleKind):
            return [make_tuple(items.tuple_class, row) for row in array.tolist()]
        found: list[Any] = list(array) if array.dtype.kind in "mM" else array.tolist()
        return (
            list(map(items.enum, found)) if isinstance(items, NumberKind) and items.enum else found
        )

    return "converted", convert, ("array", first, (kind.dtype, 1))


def _members(entries: list[Any]) -> set[Any]:
    return {entry[0] for entry in entries}


def _only_element(array: Any) -> Any:
    return array[()]


_SEQUENCES: dict[type, Any] = {
    FixedList: list,
    Range: lambda bounds: range(*bounds),
    Formatted: lambda it: str.format(*it),
}
