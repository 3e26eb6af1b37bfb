"""Calls. Every one is inlined."""

import ast
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from .. import types
from . import (
    comprehensions,
    constants,
    expressions,
    merges,
    numbers,
    registry,
    signatures,
    statements,
    stencils,
    ufunc_calls,
)
from .context import Block, Context, Edge, Frame
from .definition import Body, Definition
from .foreign import Compiled, as_compiled
from .options import Options
from .values import (
    NONE,
    Method,
    Refusal,
    Scalar,
    Static,
    Unreachable,
    Value,
    describe,
    make_tuple,
    scalar,
)

_LIBRARY = Options(is_library=True)
_REASSOCIATING = Options(is_library=True, fastmath=True)


@dataclass(eq=False)
class Closure:
    """A function that is defined inside another."""

    body: Body
    parent: Frame
    defaults: dict[str, Value]


def body_of(node: ast.FunctionDef | ast.Lambda) -> Body:
    body: Body = vars(node).get("_body") or vars(node).setdefault("_body", Body(node))
    return body


def closure(c: Context, node: ast.FunctionDef | ast.Lambda) -> Static:
    body, args = body_of(node), node.args
    nodes = [
        *zip(body.positional[::-1], args.defaults[::-1]),
        *zip(body.named[len(body.positional) :], args.kw_defaults),
    ]
    defaults = {name: c.keep(expressions.evaluate(c, it)) for name, it in nodes if it}
    return Static(Closure(body, c.frame, defaults))


def call(c: Context, node: ast.Call) -> Value:
    if any(keyword.arg is None for keyword in node.keywords):
        raise Refusal("`**` in a call is not supported: name each argument")
    callee = expressions.operand(c, node.func)
    if not isinstance(callee, Static):
        raise Refusal(f"{describe(callee)} cannot be called")
    each, name = expressions.evaluate, registry.name_of(callee.value)
    if name or isinstance(callee.value, Method):
        each = (
            comprehensions.as_array if name in ("np.array", "np.asarray") else expressions.argument
        )
    values = expressions.evaluate_all(
        c, [*node.args, *(word.value for word in node.keywords)], each
    )
    count = len(values) - len(node.keywords)
    kwargs = {str(word.arg): value for word, value in zip(node.keywords, values[count:])}
    return apply(c, callee.value, values[:count], kwargs, node)


def routine(c: Context, name: str, args: Sequence[Value]) -> Value:
    return apply(c, registry.ROUTINES[name], args, {}, c.node)


def apply(
    c: Context, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value], node: ast.AST
) -> Value:
    title = registry.name_of(function)
    if isinstance(function, Method):
        function, args, title = function.function, [*function.bound, *args], function.name
    if isinstance(function, Closure):
        parent = function.parent
        options = replace(parent.options, signatures=(), locals={})
        frame = Frame(function.body, parent.definition, options, (), {}, parent)
        return _inline(c, frame, node, _bind(function.body, args, kwargs, function.defaults))
    is_built_in = title is not None or registry.is_routine(function)
    if (compiled := None if is_built_in else as_compiled(function)) is not None:
        return inline(c, compiled, args, kwargs, node)
    function = registry.FUNCTIONS.get(title or "", function)
    if isinstance(function, type) and issubclass(function, tuple):
        return _named_tuple(c, function, args, kwargs)
    args = [merges.definite(c, it) for it in args]
    kwargs = {key: merges.definite(c, it) for key, it in kwargs.items()}
    if isinstance(function, registry.Intrinsic):
        _check_arguments(function, title, c, *args, **kwargs)
        return _or_none(function.translate(c, *args, **kwargs))
    if isinstance(function, registry.AtCompileTime):
        return _run_now(c, function, args, kwargs)
    if registry.is_routine(function):
        options = _REASSOCIATING if vars(function).get("reassociates") else _LIBRARY
        return inline(c, Compiled(function, options), args, kwargs, node, title)
    if isinstance(function, stencils.Stencil):
        return stencils.call(c, function, args, kwargs)
    if ufunc_calls.is_ufunc(function):
        return ufunc_calls.call(c, function, args, kwargs)
    if isinstance(function, type) and issubclass(function, Enum) and len(args) == 1:
        return _member(c, function, scalar(args[0]))
    is_numpys = isinstance(function, type) and issubclass(function, np.generic)
    if is_numpys or isinstance(function, types.Number) or types.is_numba_type(function):
        return c.routine("construct", Static(function), *args)
    raise Refusal(_why_not(function, title))


def _or_none(result: Value | None) -> Value:
    return NONE if result is None else result


def _check_arguments(
    intrinsic: registry.Intrinsic, title: str | None, /, *args: Any, **kwargs: Any
) -> None:
    code = intrinsic.translate.__code__
    if kwargs or len(args) != code.co_argcount:
        try:
            inspect.signature(intrinsic.translate).bind(*args, **kwargs)
        except TypeError as error:
            raise Refusal(f"this call of `{title}` is not supported: {error}") from None


def _run_now(
    c: Context, function: registry.AtCompileTime, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    plain = [constants.known(c, it) for it in args]
    named = {key: constants.known(c, it) for key, it in kwargs.items()}
    try:
        return constants.constant(c, "table", function(*plain, **named))
    except (TypeError, ValueError) as error:
        raise Refusal(error) from None


def _why_not(function: Any, title: str | None) -> str:
    name = title or getattr(function, "__name__", None) or type(function).__name__
    if name in ("dict", "frozenset", "str"):
        return (
            f"`{name}` is not supported: compiled code has numbers, arrays, tuples, lists and sets"
        )
    if f"{getattr(function, '__module__', '')}".startswith("numba.typed"):
        return f"Numba's `typed.{name}` is not supported: use a plain list, a set or an array"
    if name in ("map", "filter"):
        return f"`{name}` is not supported: write a comprehension"
    if name == "slice":
        return "`slice` is not supported: write the bounds in the subscript"
    if name == "np.random.default_rng":
        return "a `Generator` is not supported: call the functions of `np.random`"
    if isinstance(function, type) and not title:
        return f"the class `{name}` is not supported: use a named tuple or a structured array"
    return f"`{name}` is not supported: call it outside the compiled function, and pass the result"


def _named_tuple(
    c: Context, kind: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    try:
        made = kind(*args, **kwargs) if hasattr(kind, "_fields") else None
    except TypeError as error:
        raise Refusal(error) from None
    if made is None:
        raise Refusal(_why_not(kind, None))
    given = [*args, *kwargs.values()]
    return make_tuple(
        kind,
        [
            it if any(it is each for each in given) else constants.constant(c, "default", it)
            for it in made
        ],
    )


def _member(c: Context, kind: type[Enum], value: Scalar) -> Value:
    value = c.pin(value)
    members = [scalar(constants.constant(c, "member", it)) for it in kind]
    is_valid = numbers.any_of(c, *(numbers.compare(c, "==", value, it) for it in members))
    c.require_with(is_valid, lambda _: ValueError(f"this is not a valid {kind.__name__}"))
    return replace(numbers.cast(c, value, members[0].dtype), enum=kind)


def _bind(
    body: Body,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    defaults: Mapping[str, Any],
    title: str | None = None,
) -> dict[str, Any]:
    try:
        return {**defaults, **body.bind(args, kwargs, defaults)}
    except TypeError as error:
        raise Refusal(str(error).replace(f"{body.name}()", f"`{title or body.name}`", 1)) from None


def inline(
    c: Context,
    callee: Compiled,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    node: ast.AST,
    title: str | None = None,
) -> Value:
    key = "definition", callee.function
    try:
        definition: Definition = c.shared.get(key) or c.shared.setdefault(key, callee.definition())
    except TypeError as error:
        raise Refusal(error) from None
    body = definition.text.body
    if title and (unknown := [name for name in kwargs if name not in body.named]):
        raise Refusal(f"the argument `{unknown[0]}` of `{title}` is not supported")
    defaults = {name: constants.constant(c, name, it) for name, it in definition.defaults.items()}
    frame = Frame(body, definition, callee.options, (), {})
    return _inline(c, frame, node, _bind(body, args, kwargs, defaults, title))


def _inline(c: Context, frame: Frame, node: ast.AST, values: Mapping[str, Value]) -> Value:
    if not frame.options.is_library and any(outer.body is frame.body for outer in c.frames):
        raise Refusal("recursion is not supported: use a loop, with a list as its stack")
    frame.calls = (*c.frame.calls, node)
    values = {name: c.keep(values[name], name) for name in frame.body.parameters}
    merge = merges.Merge(c)
    block, edges, is_straight = run(c, frame, values)
    if is_straight or not edges:
        c.emit(block)
        if not edges:
            raise Unreachable
        return edges[0][1]["result"]
    c.emit(c.b.block(label := c.b.label(), block))
    result = merge.finish(edges, ["result"], {})["result"]
    for edge, _ in edges:
        edge.append(c.b.jump(label, False))
    return result


def run(c: Context, frame: Frame, values: Mapping[str, Value]) -> tuple[Block, list[Edge], bool]:
    """Translates the body of a function. Gives its statements, an edge for each `return`, and whether
    the only one of those comes at the very end."""
    frame.has_origins = not frame.options.is_library and c.has_lines_of(frame.definition.text)
    outer, c.is_assigning = c.is_assigning, c.is_assigning and frame.options.is_library
    c.frames.append(frame)
    try:
        with c.into(block := Block()):
            c.at(frame.body.tree, _enter, values)
            if not statements.block(c, frame.body.statements):
                c.at(frame.body.tree, leave, NONE)
    finally:
        c.frames.pop()
        c.is_assigning = outer
    return block, frame.returns, len(frame.returns) == 1 and frame.ends_in_return


def _enter(c: Context, values: Mapping[str, Value]) -> None:
    frame = c.frame
    if frame.body.tree.args.kwarg:
        raise Refusal("`**kwargs` is not supported")
    if frame.options.signatures:
        values, frame.result_type = signatures.apply(
            c, frame.body.name, frame.options.signatures, values
        )
    for name, value in values.items():
        statements.bind(c, name, value)


def leave(c: Context, value: Value) -> None:
    frame = c.frame
    if frame.result_type:
        value = signatures.conform(c, value, frame.result_type, "the result")
    value = c.keep(value, "result")
    frame.returns.append((c.gap(), {"result": value}))
    frame.ends_in_return = frame.depth == 0
