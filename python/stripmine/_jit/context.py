"""The state of one translation: the statements so far, the variables, and the inlined calls."""

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from .. import _native
from .._native import Expr
from ..types import Type
from .definition import Body, Definition, Text
from .options import Options
from .values import (
    BOOL,
    I64,
    U64,
    UNBOUND,
    WEAK_INT,
    Complex,
    Dtype,
    List,
    Memory,
    Promotion,
    Refusal,
    Scalar,
    Set,
    Unreachable,
    Value,
    View,
    make_tuple,
    type_name,
)

if TYPE_CHECKING:
    from .appends import Tail
    from .kinds import Kind

T = TypeVar("T")
V = TypeVar("V", bound=Value)

# Statements and further blocks. An empty block can be filled later.
Block = list[Any]
# Where a path leaves for a merge, and the values that it takes along.
Edge = tuple[Block, dict[str, Value]]

# A larger expression gets a name, which keeps the IR shallow.
_LARGEST_EXPRESSION = 48
# Integer arithmetic up to this size is repeated where it is used, for the analyses to read.
_LARGEST_REPEATED = 12


@dataclass
class Loop:
    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)


@dataclass(eq=False)
class Frame:
    """One function, which is the compiled one or is inlined by the `calls` that lead to it."""

    body: Body
    definition: Definition
    options: Options
    calls: tuple[ast.AST, ...]
    values: dict[str, Value]
    # The function in which this one is defined.
    parent: "Frame | None" = None
    # The mutable variable in which the numbers of a name meet, in the loops around this point.
    homes: dict[str, Scalar] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)
    returns: list[Edge] = field(default_factory=list)
    # The number of conditions and loops around this point.
    depth: int = 0
    ends_in_return: bool = False
    # What its signature declares.
    result_type: Type | None = None
    # Whether its lines are those of the compiled function's file.
    has_origins: bool = False

    def find(self, name: str) -> Value | None:
        """The value of a variable of this function or of one around it. `None` for a global."""
        if name in self.body.locals:
            return self.values.get(name, UNBOUND)
        return self.parent.find(name) if self.parent else None


@dataclass
class Site:
    """Where an operation on arrays is written, and why it needs its array if that is certain."""

    node: Any
    reason: str | None
    # Whether the user asked for a new array, or gets it as a result.
    is_explicit: bool = False


class Context:
    def __init__(
        self,
        text: Text,
        example: _native.Example,
        item_kinds: dict[Hashable, "Kind"],
        inline_routine: Callable[["Context", str, Sequence[Value]], Value],
    ) -> None:
        self.text, self._inline_routine = text, inline_routine
        self.file = text.whole_file
        sizes = map(
            len, self.file if all(map(str.isascii, self.file)) else map(str.encode, self.file)
        )
        self._line_starts = [0, 0, *accumulate(sizes)]
        self.node: Any = text.body.tree
        self.b = _native.Builder(text.body.name, self._origin(self.node), example)
        # What lists hold may show only after they are used. Then the function is translated again.
        self.item_kinds, self.must_repeat = item_kinds, False
        self.frames: list[Frame] = []
        self.block: Block = []
        # What runs before all else, and the values that are made once for the whole function.
        self.prologue: Block = []
        self.shared: dict[Hashable, Any] = {}
        self.loop_depth = self.store_count = self.check_count = 0
        # Whether this is the right side of an assignment to an array.
        self.is_assigning = False
        # The variables that must be positive for the loops around this point to run.
        self.positive: list[Expr] = []
        # Each loop variable, with the immutable number that it stays below.
        self.limits: dict[Expr, Expr] = {}
        # The lists that the loops around this point only append to, by their headers.
        self.tails: dict[Expr, Tail] = {}
        self.errors: list[Callable[[list[int]], BaseException]] = []
        self.callbacks: list[Callable[[list[int]], None]] = []
        self.sites: dict[int, Site] = {}

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def is_fast(self) -> bool:
        options = self.frame.options
        return options.fastmath and (options.is_library or self.frames[0].options.fastmath)

    def _origin(self, node: Any) -> tuple[int, int]:
        last: Any = getattr(node, "test" if isinstance(node, ast.If | ast.While) else "iter", node)
        start = self._line_starts[node.lineno] + node.col_offset
        return start, self._line_starts[last.end_lineno] + last.end_col_offset

    def begin_assignment(self, node: ast.stmt) -> None:
        """Reports show the stores within `node` as that whole statement."""
        if self.frame.has_origins and not self.frame.options.is_library:
            self.b.assignment = self._origin(node)

    def has_lines_of(self, text: Text) -> bool:
        first = text.first_line - 1
        return (
            text.path == self.text.path and self.file[first : first + len(text.lines)] == text.lines
        )

    def at(self, node: Any, translate: Callable[..., T], *args: Any) -> T:
        """Gives `translate(self, *args)`, with `node` as its origin and blamed for its refusals.

        Code from another file counts as part of its call, and so do the refusals of the library.
        """
        frame, outer = self.frames[-1], self.node
        if frame.options.is_library:
            return translate(self, *args)
        if frame.has_origins:
            self.node, self.b.origin = node, self._origin(node)
        try:
            result = translate(self, *args)
            if frame.has_origins and isinstance(result, View):
                result.node = node
            return result
        except Refusal as refusal:
            text = frame.definition.text
            line = text.lines[node.lineno - text.first_line].strip()
            raise TypeError(f"{text.path}:{node.lineno}: {refusal}\n    {line}") from None
        finally:
            if frame.has_origins:
                self.node, self.b.origin = outer, self._origin(outer)

    def quoting(self, view: View, translate: Callable[..., T], *args: Any) -> T:
        """Gives `translate(self, *args)`, with the expression that gave `view` as its origin."""
        self.b.origin = self._origin(view.node or self.node)
        result = translate(self, *args)
        self.b.origin = self._origin(self.node)
        return result

    # Statements.

    def emit(self, statement: Any) -> None:
        self.block.append(statement)

    def gap(self) -> Block:
        """A place for statements that are known only later."""
        self.block.append(gap := Block())
        return gap

    @contextmanager
    def into(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    @contextmanager
    def only_if(self, test: Scalar) -> Iterator[None]:
        self.emit(self.b.branch(test.expr, then := Block(), []))
        with self.into(then):
            yield

    @contextmanager
    def nest(self, shape: Sequence[Scalar], assigns: bool = False) -> Iterator[list[Scalar]]:
        """Loops over `shape`, and gives their counters."""
        counters = [self.counter(f"i{k}", extent) for k, extent in enumerate(shape)]
        outer = self.block
        for counter, extent in zip(counters, shape):
            label, bounds = self.b.label(), (self.integer(0).expr, extent.expr, 1)
            if assigns and self.block is outer:
                self.b.mark_assignment(label)
            self.emit(self.b.for_loop(label, counter.expr, bounds, body := Block()))
            self.block = body
        try:
            yield counters
        finally:
            self.block = outer

    def routine(self, name: str, *args: Value) -> Value:
        """Calls a routine of the library."""
        return self._inline_routine(self, name, args)

    def keep_whole(self, memory: Memory) -> None:
        """Keeps a temporary from being fused."""
        if memory.is_temporary:
            memory.is_temporary = False
            self.b.forbid_fusion(memory.id)
            self.sites[memory.id].reason = "its elements are used one by one"

    def call_host(self, function: str, *args: Scalar) -> Scalar:
        result = self.variable(function, I64, mutable=False)
        self.emit(self.b.call(result.expr, function, [arg.expr for arg in args]))
        return result

    # Numbers.

    def scalar(
        self, expr: Expr, dtype: Dtype, least: int | None = None, modest: bool = False
    ) -> Scalar:
        if dtype.kind in "iub":
            if (constant := expr.value) is not None:
                least, modest = int(constant), abs(constant) < 2**24
            elif dtype.kind != "i" and least is None:
                least = 0
        made = Scalar(expr, dtype, least, modest)
        return self.name(made, "part") if expr.size > _LARGEST_EXPRESSION else made

    def literal(self, value: Any, dtype: Dtype, promotion: Promotion | None = None) -> Scalar:
        made = self.scalar(self.b.number(value, type_name(dtype)), dtype)
        made.promotion = promotion
        return made

    def integer(self, value: int) -> Scalar:
        if not -(2**63) <= value < 2**64:
            raise Refusal(f"{value} does not fit in 64 bits")
        return self.literal(value, I64 if value < 2**63 else U64, WEAK_INT)

    def truth(self, value: object) -> Scalar:
        return self.literal(value, BOOL)

    def variable(self, name: str, dtype: Dtype, mutable: bool) -> Scalar:
        """One that is not declared yet."""
        return Scalar(self.b.variable(name, type_name(dtype), mutable), dtype)

    def counter(self, name: str, limit: Scalar) -> Scalar:
        counter = Scalar(self.b.variable(name, "i64", False), I64, 0, True, promotion=WEAK_INT)
        self.limits[counter.expr] = limit.expr
        return counter

    def name(self, value: Scalar, name: str) -> Scalar:
        """The same number in a new variable."""
        variable = self.b.variable(name, type_name(value.dtype), False)
        self.emit(self.b.declare(variable, value.expr))
        return value.held_in(variable)

    def pin(self, value: Scalar, name: str = "t") -> Scalar:
        """The same number, computed here and now, in a form that may be repeated."""
        largest = _LARGEST_REPEATED if value.dtype.kind == "i" else 1
        return (
            value if value.expr.is_stable and value.expr.size <= largest else self.name(value, name)
        )

    def keep(self, value: V, name: str = "t") -> V:
        """The same value, safe from later statements, with any fault in it raised here."""
        kept: Value = value
        if isinstance(value, Scalar):
            kept = self.pin(value, name)
        elif isinstance(value, tuple):
            kept = make_tuple(type(value), [self.keep(part, name) for part in value])
        elif isinstance(value, View):
            for index, extent in value.unchecked:
                self.require_in_bounds(value.memory.name, index, extent)
            kept = replace(value, starts=self.keep(value.starts, "index"), unchecked=())
        elif isinstance(value, Complex):
            kept = Complex(self.pin(value.real, name), self.pin(value.imag, name), value.promotion)
        elif isinstance(value, List):
            kept = List(self.pin(value.header, name), value.items)
        elif isinstance(value, Set):
            kept = Set(self.keep(value.entries, name))
        return cast(V, kept)

    def after(self, earlier: V, translate: Callable[[], T]) -> tuple[V, T]:
        """`earlier` as it is now, and what `translate` gives.

        A number is computed where it is used. By then a call in `translate` may have written an
        array that it reads, so in that case it is computed first.
        """
        count, gap = self.store_count, self.gap()
        later = translate()
        if self.store_count != count:
            with self.into(gap):
                earlier = self.keep(earlier)
        return earlier, later

    def specialize(self, value: Scalar) -> int | None:
        """Its value if it is a constant, or if the arguments decide it. That then becomes a guard."""
        return self.b.specialize(value.expr) if value.constant is None else int(value.constant)

    # Errors.

    def require_in_bounds(self, subject: str, index: Scalar, extent: Scalar) -> None:
        if index.is_natural and self.limits.get(index.expr) == extent.expr:
            return
        k, n, b = index.expr, extent.expr, self.b
        inside = b.select(
            b.compare(">=", k, self.integer(0).expr), b.compare("<", k, n), self.truth(False).expr
        )
        if inside.value is not True:
            self.check_count += 1
            self.emit(b.require(inside, "out_of_bounds", subject, [k, n]))

    def require(self, test: Scalar, error: type[Exception], message: str, *values: Scalar) -> None:
        """Raises `error` unless `test` holds. The message has a `{}` for each of two integers at most."""
        self.require_with(test, lambda numbers: error(message.format(*numbers)), *values)

    def require_with(
        self, test: Scalar, make: Callable[[list[int]], BaseException], *values: Scalar
    ) -> None:
        if test.constant is not True:
            self.check_count += 1
            self.errors.append(make)
            numbers = [self.pin(value).expr for value in values]
            self.emit(
                self.b.require(test.expr, "shape_mismatch", f"#{len(self.errors) - 1}", numbers)
            )

    def fail(self, error: type[Exception], message: str) -> NoReturn:
        self.require_with(self.truth(False), lambda _: error(message))
        raise Unreachable


def is_empty(block: Block) -> bool:
    return all(isinstance(item, list) and is_empty(item) for item in block)
