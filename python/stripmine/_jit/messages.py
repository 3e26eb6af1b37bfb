"""What goes back to Python as text: the arguments of `raise` and `print`, and f-strings."""

import ast
import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import addresses, arrays, broadcasting, constants, expressions, merges, numbers, views
from .context import Block, Context, is_empty
from .values import (
    I64,
    U64,
    Complex,
    FixedList,
    Memory,
    Refusal,
    Scalar,
    Static,
    Unreachable,
    Value,
    View,
    describe,
    make_tuple,
    type_name,
)

# Makes an object from the words that the code hands over.
Decoder = Callable[[list[int]], Any]
# How many words a fault has room for.
_FAULT_WORDS = 2


class Formatted(tuple[Any, ...]):
    """An f-string: a template, and then what goes into it."""


def formatted(c: Context, node: ast.JoinedStr) -> Value:
    template, nodes = "", list[ast.expr]()
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
            spec = (
                constants.known(c, expressions.evaluate(c, part.format_spec))
                if part.format_spec
                else ""
            )
            template, nodes = f"{template}{{{conversion}:{spec}}}", [*nodes, part.value]
        else:
            template += str(getattr(part, "value")).replace("{", "{{").replace("}", "}}")
    return (
        Formatted((Static(template), *expressions.evaluate_all(c, nodes)))
        if nodes
        else Static(template.format())
    )


def _encode(c: Context, value: Value, words: list[Scalar]) -> Decoder:
    value = merges.definite(c, value)
    if isinstance(value, Static):
        return lambda _: value.value
    if isinstance(value, tuple | Complex):
        parts = [
            _encode(c, it, words)
            for it in (value if isinstance(value, tuple) else (value.real, value.imag))
        ]
        makers: dict[type, Callable[..., Any]] = {
            Formatted: str.format,
            Complex: complex,
            FixedList: lambda *all: list(all),
        }
        kind: Any = type(value)
        make: Callable[..., Any] = makers.get(kind, lambda *all: make_tuple(kind, all))
        return lambda found: make(*(part(found) for part in parts))
    if not isinstance(value, Scalar):
        raise Refusal(
            f"a message may have numbers, tuples and constant strings, but this is {describe(value)}"
        )
    dtype, enum, position = value.dtype, value.enum, len(words)
    if value.constant is not None and dtype.kind not in "mM":
        constant = value.constant
        return lambda _: enum(constant) if enum else constant
    bits = np.dtype(f"u{dtype.itemsize}")
    word = c.b.bitcast(value.expr, type_name(bits)) if dtype.kind == "f" else value.expr
    words.append(Scalar(c.b.cast(word, "i64"), I64))

    def decode(found: list[int]) -> Any:
        held = np.array(found[position] % 2**64, U64).astype(bits).view(dtype)[()]
        return held if dtype.kind in "mM" else enum(held.item()) if enum else held.item()

    return decode


def _encode_array(c: Context, value: Any, words: list[Scalar]) -> Decoder:
    """By the address of a copy, so it must be decoded while the call runs."""
    copy = arrays.allocate(c, c.keep(value).shape, value.dtype, zeroed=True)
    broadcasting.assign(c, copy, value)
    first, dtype = len(words), value.dtype
    words += [addresses.address(c, copy)[1], *copy.shape]
    end = len(words)

    def decode(found: list[int]) -> Any:
        address, *shape = found[first:end]
        data = ctypes.string_at(address, math.prod(shape) * dtype.itemsize)
        return np.frombuffer(data, dtype).reshape(shape)

    return decode


def _call_back(c: Context, words: Sequence[Scalar], callback: Callable[[list[int]], None]) -> None:
    words, count = c.keep(tuple(words)), c.integer(len(words))
    frame = arrays.at_address(c, c.call_host("frame", count), Memory(0, "frame", I64, (count,)))
    for position, word in enumerate(words):
        arrays.store(c, views.element(c, frame, [c.integer(position)]), word)
    c.callbacks.append(callback)
    status = c.call_host("invoke", c.integer(len(c.callbacks) - 1))
    c.require(numbers.test(c, "==", status, 0), RuntimeError, "a call back into Python failed")


def print_values(c: Context, values: Sequence[Value], **options: Any) -> None:
    words = list[Scalar]()
    parts = [(_encode_array if isinstance(it, View) else _encode)(c, it, words) for it in values]
    _call_back(c, words, lambda found: print(*(part(found) for part in parts), **options))


def raise_unless(
    c: Context, test: Scalar, error: type[BaseException], arguments: Sequence[ast.expr]
) -> None:
    """The arguments are evaluated only if it is raised."""
    if test.constant is True:
        return
    words = list[Scalar]()
    with c.into(failing := Block()):
        decode = _encode(c, tuple(expressions.evaluate_all(c, arguments)), words)

        def throw(found: list[int]) -> None:
            raise error(*decode(found))

        if len(words) > _FAULT_WORDS:
            _call_back(c, words, throw)
        elif not is_empty(failing) or not all(word.expr.is_stable for word in words):
            c.require_with(c.truth(False), lambda found: error(*decode(found)), *words)
    if is_empty(failing):
        c.require_with(test, lambda found: error(*decode(found)), *words)
    else:
        c.emit(c.b.branch(numbers.apply_to(c, "not", test).expr, failing, []))
    if test.constant is False:
        raise Unreachable
