"""The source of a Python function, and the objects that its free names stand for."""

import ast
import builtins
import linecache
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any


@dataclass(eq=False)
class Definition:
    path: str
    first_line: int
    lines: list[str]
    names: dict[str, Any]
    defaults: dict[str, Any]

    @staticmethod
    def of(function: FunctionType, lines: list[str]) -> "Definition":
        """Reads the globals and the closure as they are now."""
        code = function.__code__
        first = code.co_firstlineno
        if len(lines) < first or code.co_name == "<lambda>":
            raise TypeError(
                f"`{code.co_name}` needs a `def` in a file or a notebook to be compiled"
            )
        last = max(line or first for _, _, line in code.co_lines())
        # Lines that make no code may follow. This is ten times quicker than `inspect.getsource`.
        while True:
            try:
                _parse(lines[first - 1 : last], first)
                break
            except SyntaxError:
                last += 1
                if last > len(lines):
                    raise TypeError(f"{code.co_filename} has changed since it was run") from None
        visible = function.__globals__
        names = {name: visible[name] for name in code.co_names if name in visible}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):
                names[name] = cell.cell_contents
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1]))
        defaults.update(function.__kwdefaults__ or {})
        found = Definition(code.co_filename, first, lines[first - 1 : last], names, defaults)
        if not isinstance(found.tree, ast.FunctionDef) or found.tree.name != code.co_name:
            raise TypeError(f"`{code.co_name}` is not a plain `def` in {code.co_filename}")
        used = set(names_in(found.tree.body, ast.Load))
        found.names = {name: value for name, value in names.items() if name in used}
        return found

    @cached_property
    def tree(self) -> Any:
        return _parse(self.lines, self.first_line)

    @cached_property
    def parameters(self) -> list[str]:
        args = self.tree.args
        return [arg.arg for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs)]

    @cached_property
    def locals(self) -> set[str]:
        return {*self.parameters, *names_in(self.tree.body, ast.Store)}

    def lookup(self, name: str) -> Any:
        return self.names[name] if name in self.names else vars(builtins)[name]

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments that were given, by name. Each of the others has a default."""
        name, most = self.tree.name, len(self.parameters) - len(self.tree.args.kwonlyargs)
        if len(args) > most:
            raise TypeError(f"{name}() takes {most} positional arguments, not {len(args)}")
        given = dict(zip(self.parameters, args))
        for key in kwargs:
            if key in given or key not in self.parameters:
                raise TypeError(f"{name}() got an unexpected or repeated argument `{key}`")
        given.update(kwargs)
        for key in self.parameters:
            if key not in given and key not in self.defaults:
                raise TypeError(f"{name}() is missing the argument `{key}`")
        return given


def file_of(function: FunctionType) -> list[str]:
    """The lines of the file or the notebook cell, to be read before anyone edits them."""
    linecache.checkcache(function.__code__.co_filename)
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


def _parse(lines: list[str], first_line: int) -> ast.stmt:
    if lines[0][0].isspace():
        wrapped: Any = ast.parse("\n" * (first_line - 2) + "if 1:\n" + "".join(lines)).body[0]
        statement: ast.stmt = wrapped.body[0]
        return statement
    return ast.parse("\n" * (first_line - 1) + "".join(lines)).body[0]


def names_in(nodes: list[Any], usage: type[ast.expr_context]) -> Iterator[str]:
    for root in nodes:
        for node in ast.walk(root):
            if isinstance(node, ast.Name) and isinstance(node.ctx, usage):
                yield node.id
