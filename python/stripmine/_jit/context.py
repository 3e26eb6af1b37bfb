"""The state of one translation: the text so far, the variables, and what earlier rounds learnt."""

import ast
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np

from .definition import Definition
from .values import Dtype, Memory, Refusal, Scalar, Value, View, make_tuple, type_name

T = TypeVar("T")
V = TypeVar("V", bound=Value)

_RESERVED = frozenset(
    "as break const continue else false fn for if in inf let mut nan return true while "
    "i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 bool out restrict step "
    "min max abs sqrt floor ceil trunc round copysign fma exp exp2 expm1 log log2 log10 log1p pow "
    "sin cos tan asin acos atan atan2 tanh erf floor_div floor_rem require strict".split()
)

# Text between these marks came from the Python node whose number follows the first.
MARKS = re.compile("\x01([0-9]+)\x02|\x03")


@dataclass
class Lessons:
    """What only shows later in a function. It is translated again until nothing new is learnt."""

    # The type of each merged variable, whether it is never negative, and its `Scalar.from_int`.
    merged: dict[Hashable, tuple[Dtype, bool, bool]] = field(default_factory=dict)
    returned: set[Hashable] = field(default_factory=set)


@dataclass(frozen=True)
class Home:
    """The mutable variable in which the values of one name meet."""

    key: Hashable
    name: str


@dataclass
class Frame:
    """One function, which is the compiled one or is inlined by the `calls` that lead to it."""

    definition: Definition
    calls: tuple[ast.AST, ...]
    values: dict[str, Value]
    merges: dict[ast.stmt, list[tuple[str, bool]]]
    on_return: Callable[[ast.AST, Value], None]
    fastmath: bool
    # For each name that some path may read before assigning it, the flag that an assignment sets.
    assigned_flags: dict[str, str]
    homes: dict[str, Home] = field(default_factory=dict)
    # The names whose values from the current statement never get to where paths meet.
    passing: frozenset[str] = frozenset()


class Context:
    def __init__(self, root: Definition, lessons: Lessons) -> None:
        self.root, self.lessons, self.learnt = root, lessons, False
        self.frames: list[Frame] = []
        self.lines: list[str] = []
        # Records, tables and helper functions, each by what it was made for: its name and text.
        self.items: dict[Hashable, tuple[str, str]] = {}
        self.node: Any = root.tree
        self.marked: list[Any] = []
        self.sources = {root}
        self.loop_depth = self.branch_depth = self.store_count = 0
        self.has_returned = self.has_written_parameter = False
        # The variables that must be positive for the loops around this point to run.
        self.positive: list[str] = []
        # Each loop variable, with the immutable number that it stays below.
        self.limits: dict[str, str] = {}
        # The arrays that are returned: each with its declaration, and whether it starts as zeros.
        self.outputs: list[tuple[Memory, str, bool]] = []
        # Sizes of such arrays that only running the function shows.
        self.late_sizes: list[str] = []
        self.raises: dict[str, tuple[type[Exception], tuple[Any, ...]]] = {}
        self.widenings: dict[int, str] = {}
        self._names = set(_RESERVED)

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def fresh(self, wish: str) -> str:
        name = stem = re.sub(r"[^A-Za-z0-9_]", "u", wish).lstrip("_0123456789") or "unused"
        count = 1
        while name in self._names:
            count += 1
            name = f"{stem}_{count}"
        self._names.add(name)
        return name

    @contextmanager
    def at(self, node: Any) -> Iterator[None]:
        """Blames `node` for refusals. Code from another file counts as part of its call."""
        outer, definition = self.node, self.frame.definition
        if definition.path == self.root.path:
            self.node = node
        try:
            yield
        except Refusal as refusal:
            text = definition.lines[node.lineno - definition.first_line].strip()
            raise TypeError(f"{definition.path}:{node.lineno}: {refusal}\n    {text}") from None
        finally:
            self.node = outer

    def mark(self, text: str) -> str:
        self.marked.append(self.node)
        return f"\x01{len(self.marked) - 1}\x02{text}\x03"

    def emit(self, line: str) -> None:
        self.lines.append(self.mark(line))

    def capture(self, translate: Callable[[], T]) -> tuple[list[str], T]:
        """The statements that `translate` emits, which go nowhere yet, and what it gives."""
        outer, self.lines = self.lines, []
        result = translate()
        captured, self.lines = self.lines, outer
        return captured, result

    def after(self, earlier: V, translate: Callable[[], T]) -> tuple[V, T]:
        """`earlier` as it is now, and what `translate` gives.

        A value is text that is computed where it is used. By then a call in `translate` may have
        written an array that the text reads, so in that case it is computed first.
        """
        count = self.store_count
        lines, later = self.capture(translate)
        if self.store_count != count:
            earlier = cast(V, self.keep(earlier))
        self.lines += lines
        return earlier, later

    def round_as_written(self, text: str) -> str:
        """Shields the float arithmetic of a function from the `fastmath` of its caller."""
        return f"strict({text})" if self.frames[0].fastmath and not self.frame.fastmath else text

    def pin(self, value: Scalar, wish: str = "t") -> Scalar:
        """The same number, computed here and now."""
        if value.stable:
            return value
        name = self.fresh(wish)
        self.emit(f"let {name}: {type_name(value.dtype)} = {value.text};")
        return replace(value, text=name, stable=True)

    def keep(self, value: Value, wish: str = "t") -> Value:
        """The same value, safe from later statements, with any fault in it raised here."""
        if isinstance(value, tuple):
            return make_tuple(type(value), (self.keep(part, wish) for part in value))
        if isinstance(value, View):
            for index, extent in value.unchecked:
                self.require_in_bounds(value, index, extent)
            steps = (self.pin(k, "index") if isinstance(k, Scalar) else k for k in value.steps)
            return replace(value, steps=tuple(steps), unchecked=())
        return self.pin(value, wish) if isinstance(value, Scalar) else value

    def require_in_bounds(self, view: View, index: Scalar, extent: Scalar) -> None:
        k, n = index.text, extent.text
        if index.is_natural and self.limits.get(k) == n:
            return
        self.emit(f"require({k} >= 0 && {k} < {n}, out_of_bounds, {view.memory.name}, {k}, {n});")

    def require(self, test: str, error: type[Exception], *arguments: Any) -> None:
        name = self.fresh("error")
        self.raises[name] = error, arguments
        self.emit(f"require({test}, shape_mismatch, {name});")

    def unify(self, key: Hashable, value: Scalar) -> Dtype:
        """The type that holds `value` and all the others that meet under `key`."""
        known = self.lessons.merged.get(key)
        dtype, natural, from_int = known or (value.dtype, True, True)
        dtype = np.promote_types(dtype, value.dtype)
        merged = dtype, natural and value.is_natural, from_int and value.from_int
        if known is None or merged != known:
            self.lessons.merged[key], self.learnt = merged, True
        return merged[0]

    def read(self, home: Home) -> Scalar | None:
        """The variable, unless nothing is known to be assigned to it."""
        if home.key not in self.lessons.merged:
            return None
        dtype, natural, from_int = self.lessons.merged[home.key]
        return Scalar(home.name, dtype, least=0 if natural else None, from_int=from_int)

    def declare(self, home: Home) -> None:
        if variable := self.read(home):
            self.emit(f"let mut {home.name}: {type_name(variable.dtype)};")
