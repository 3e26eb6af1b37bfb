"""One function with given argument types, as `.loop` source with a map back to the Python."""

import ast
from collections.abc import Hashable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from .._subclasses import check_class
from . import records, statements
from .context import MARKS, Context, Lessons
from .definition import Definition
from .numbers import cast
from .values import (
    BOOL,
    F64,
    I64,
    Axis,
    Memory,
    Refusal,
    Scalar,
    Static,
    Value,
    View,
    describe,
    is_none,
    make_tuple,
    tuple_class,
    type_name,
)

# How a returned value is put together: `None`, the index of a scalar result, the name of an array
# with the index of the results that slice it, or for a tuple a list of its class and then those.
Plan = Any


def type_of(name: str, value: Any) -> Hashable:
    """All of an argument that a specialization depends on."""
    if isinstance(value, np.ndarray | np.void | tuple):
        check_class(name, value)
    if isinstance(value, np.ndarray | np.void):
        return "array", value.dtype, value.ndim
    if isinstance(value, np.generic):
        return "number", value.dtype
    if isinstance(value, int | float):
        return "number", BOOL if isinstance(value, bool) else I64 if isinstance(value, int) else F64
    if isinstance(value, tuple):
        return "tuple", tuple_class(value), *(type_of(name, part) for part in value)
    if value is None:
        return ("none",)
    found = type(value).__name__
    raise TypeError(f"`{name}` must be a number, a NumPy array or a tuple, but its type is {found}")


def flatten(values: tuple[Any, ...]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from flatten(value)
        elif value is not None:
            yield value


class Translation:
    def __init__(self, definition: Definition, types: tuple[Any, ...], fastmath: bool) -> None:
        lessons = Lessons()
        while True:
            self.context = c = Context(definition, lessons)
            self._declarations: list[tuple[str, Memory | None, str]] = []
            self.plans: list[Plan] = []
            self._returns: list[tuple[str, list[Scalar], int]] = []
            self.name = c.fresh(definition.tree.name)
            try:
                values = {n: self._parameter(n, t) for n, t in zip(definition.parameters, types)}
            except Refusal as refusal:
                raise TypeError(f"{definition.path}:{definition.tree.lineno}: {refusal}") from None
            statements.function(c, definition, fastmath, (), values, self._return)
            if not c.learnt:
                break
        self.source, self.original = self._unmark(self._kernel())

    def _parameter(self, wish: str, kind: tuple[Any, ...]) -> Value:
        c = self.context
        if kind[0] == "none":
            return Static(None)
        if kind[0] == "tuple":
            return make_tuple(kind[1], (self._parameter(wish, part) for part in kind[2:]))
        name, dtype = c.fresh(wish), kind[1]
        if kind[0] == "number":
            self._declarations.append((name, None, type_name(dtype)))
            formula = name if dtype.kind in "iu" else None
            return Scalar(name, dtype, None, True, 0 if dtype.kind in "ub" else None, formula)
        if kind[2] > 8 or kind[2] == 0 and dtype.names is None:
            raise Refusal(f"`{wish}` must have 1 to 8 dimensions, but it has {kind[2]}")
        sizes = [
            c.fresh(f"{name}_shape{k}" if kind[2] > 1 else f"len_{name}") for k in range(kind[2])
        ]
        memory, shape = Memory(name, is_parameter=True), f"[{', '.join(sizes)}]" if sizes else ""
        self._declarations.append((name, memory, records.element_name(c, dtype) + shape))
        return View(
            memory, dtype, tuple(Axis(Scalar(n, I64, None, True, 0, n, True)) for n in sizes)
        )

    def _return(self, _: ast.AST, value: Value) -> None:
        c, results = self.context, list[Scalar]()
        plan = self._plan(c.keep(value) if isinstance(value, View) else value, results)
        if plan not in self.plans:
            self.plans.append(plan)
        if _outline(plan) != _outline(self.plans[0]):
            raise Refusal("every path must return the same kind of value")
        results = [cast(x, c.unify(("return", k), x)) for k, x in enumerate(results)]
        c.has_returned = True
        # The results are filled in once all returns are known.
        self._returns.append((f"\x04{len(self._returns)}\x04", results, self.plans.index(plan)))
        c.emit(f"return{self._returns[-1][0]};")

    def _plan(self, value: Value, results: list[Scalar]) -> Plan:
        c = self.context
        if isinstance(value, tuple):
            return [type(value), *(self._plan(part, results) for part in value)]
        if isinstance(value, Scalar):
            results.append(value)
            return len(results) - 1
        if is_none(value):
            return None
        if not isinstance(value, View) or value.memory.is_constant:
            raise Refusal(f"{describe(value)} that is a constant cannot be returned")
        axes = [axis for _, axis in value.open_steps]
        if len(axes) < len(value.steps) or value.transposed or any(a.start for a in axes[1:]):
            raise Refusal("only a whole array or a slice of its first axis can be returned")
        if not value.memory.is_parameter and value.memory.site not in c.lessons.returned:
            c.lessons.returned.add(value.memory.site)
            c.learnt = True
        if not axes or axes[0].start is None:
            return value.memory.name, None
        results += [axes[0].start, axes[0].extent]
        return value.memory.name, len(results) - 2

    def _kernel(self) -> str:
        c = self.context
        parameters = [
            f"{name}: {'mut ' if memory and memory.is_written else ''}{kind}"
            for name, memory, kind in self._declarations
        ]
        parameters += [declaration for _, declaration, _ in c.outputs]
        self.inputs = [name for name, _, _ in self._declarations]
        # Paths that return different arrays add a last result, which says which they took.
        longest = max((results for _, results, _ in self._returns), key=len, default=[])
        types = [type_name(result.dtype) for result in longest] + ["i64"] * (len(self.plans) > 1)
        self.result_count = len(types)
        ends_in_return = c.lines[-1].endswith("\x04;\x03")
        # A kernel that has a `return` is not divided among threads.
        body = "\n".join(c.lines[:-1] if ends_in_return and not types else c.lines)
        for hole, results, choice in self._returns:
            parts = [result.text for result in results] + ["0"] * (len(longest) - len(results))
            parts += [str(choice)] * (len(self.plans) > 1)
            body = body.replace(hole, f" ({', '.join(parts)})" if parts else "")
        # The language does not know that a path ends at a `raise`.
        zeros = ", ".join("false" if name == "bool" else "0" for name in types)
        if types and not ends_in_return:
            body += f"\nreturn ({zeros});"
        results_text = f" -> ({', '.join(types)})" if types else ""
        kernel = f"kernel {self.name}({', '.join(parameters)}){results_text} {{\n{body}\n}}"
        return "\n".join([*(text for _, text in c.items.values()), c.mark(kernel)])

    def _unmark(self, marked: str) -> tuple[str, tuple[str, list[tuple[int, int, int, int]]]]:
        """The source, and the Python functions on their own lines with the origin of each mark."""
        c = self.context
        numbered = {
            source.first_line + k: line
            for source in c.sources
            if source.path == c.root.path
            for k, line in enumerate(source.lines)
        }
        lines = self.lines = [numbered.get(k + 1, "\n") for k in range(max(numbered))]
        starts = [0, 0, *accumulate(len(line.encode()) for line in lines)]
        origins, opened, removed = list[list[int]](), list[list[int]](), 0
        for mark in MARKS.finditer(marked):
            at, removed = mark.start() - removed, removed + len(mark[0])
            if mark[1] is None:
                opened.pop()[1] = at
                continue
            node = c.marked[int(mark[1])]
            last: Any = getattr(node, "iter", None) or node
            last = node.test if isinstance(node, ast.If | ast.While) else last
            start = starts[node.lineno] + node.col_offset
            end = starts[last.end_lineno] + last.end_col_offset
            origins.append([at, at, start, end])
            opened.append(origins[-1])
        return MARKS.sub("", marked), ("".join(lines), [(a, b, x, y) for a, b, x, y in origins])


def _outline(plan: Plan) -> Any:
    return [_outline(part) for part in plan[1:]] if isinstance(plan, list) else type(plan)
