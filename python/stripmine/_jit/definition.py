"""The source of a Python function, and the objects that its free names stand for."""

import ast
import builtins
import linecache
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeVar

from . import flow

T = TypeVar("T")


class Body:
    """What the syntax tree of a `def` or a `lambda` says by itself."""

    def __init__(self, tree: ast.FunctionDef | ast.Lambda) -> None:
        self.tree, args = tree, tree.args
        if isinstance(tree, ast.Lambda):
            self.name = "<lambda>"
            self.statements: list[ast.stmt] = [ast.copy_location(ast.Return(tree.body), tree.body)]
        else:
            self.name, self.statements = tree.name, tree.body
        self.positional = [arg.arg for arg in (*args.posonlyargs, *args.args)]
        self.named = self.positional + [arg.arg for arg in args.kwonlyargs]
        self.rest = args.vararg.arg if args.vararg else None
        self.parameters = self.named + ([self.rest] if self.rest else [])

    @cached_property
    def flow(self) -> flow.Flow:
        return flow.Flow(self.statements)

    @cached_property
    def locals(self) -> frozenset[str]:
        return self.flow.assigned.union(self.parameters)

    def bind(
        self, args: Sequence[T], kwargs: Mapping[str, T], defaults: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The arguments that were given, by name. Each of the others has a default."""
        most = len(self.positional)
        if len(args) > most and not self.rest:
            raise TypeError(f"{self.name}() takes {most} positional arguments, not {len(args)}")
        given: dict[str, Any] = dict(zip(self.positional, args))
        for key in kwargs:
            if key in given or key not in self.named:
                raise TypeError(f"{self.name}() got an unexpected or repeated argument `{key}`")
        given.update(kwargs)
        for key in self.named:
            if key not in given and key not in defaults:
                raise TypeError(f"{self.name}() is missing the argument `{key}`")
        return given | ({self.rest: tuple(args[most:])} if self.rest else {})


@dataclass(eq=False)
class Text:
    """The lines of one `def`."""

    path: str
    first_line: int
    lines: list[str]
    # Those of the whole file, if they are known.
    file: list[str] | None = None

    @cached_property
    def body(self) -> Body:
        tree = _parse(self.lines, self.first_line)
        if not isinstance(tree, ast.FunctionDef):
            raise TypeError(f"{self.path}:{self.first_line}: this is not a plain `def`")
        return Body(tree)

    @property
    def whole_file(self) -> list[str]:
        """Lines that are not known are blank."""
        return self.file or ["\n"] * (self.first_line - 1) + self.lines

    def followed_by(self, lines: list[str]) -> "Text":
        """Another `def`, as if it came at the end of the same file."""
        file = [*self.whole_file, "\n"]
        return Text(self.path, len(file) + 1, lines, file + lines)

    @staticmethod
    def of(code: CodeType, file: list[str]) -> "Text":
        first, file = code.co_firstlineno, file or _cell_of(code)
        if len(file) < first:
            raise TypeError(
                f"`{code.co_name}` needs a `def` in a file or a notebook to be compiled"
            )
        if code.co_name == "<lambda>":
            return Text(code.co_filename, first, [_lambda_as_def(code, file)])
        last = max(line or first for part in _nested(code) for _, _, line in part.co_lines())
        # Lines that make no code may follow. This is ten times quicker than `inspect.getsource`.
        while last <= len(file):
            text = Text(code.co_filename, first, file[first - 1 : last], file)
            with suppress(SyntaxError):
                if text.body.name == code.co_name:
                    return text
                break
            last += 1
        raise TypeError(f"{code.co_filename} has changed since it was run")


@dataclass(eq=False)
class Definition:
    text: Text
    names: dict[str, Any]
    defaults: dict[str, Any]

    @staticmethod
    def of(function: FunctionType, text: Text | None = None) -> "Definition":
        """Reads the globals and the closure as they are now."""
        code, visible = function.__code__, function.__globals__
        text = text or _text_of(function)
        used = text.body.flow.read
        names = {name: visible[name] for name in used - text.body.locals if name in visible}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):
                names[name] = cell.cell_contents
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1]))
        return Definition(text, names, defaults | (function.__kwdefaults__ or {}))

    def lookup(self, name: str) -> Any:
        return self.names[name] if name in self.names else vars(builtins)[name]


def file_of(function: FunctionType) -> list[str]:
    """The lines of the file or the notebook cell, to be read before anyone edits them."""
    linecache.checkcache(function.__code__.co_filename)
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


@lru_cache(maxsize=512)
def _text_of(function: FunctionType) -> Text:
    """That of a function which no decorator has seen, so that its file may have been edited."""
    text = Text.of(function.__code__, file_of(function))
    if (
        text.file
        and not function.__module__.startswith("stripmine.")
        and not _defines(text.file, function.__code__)
    ):
        raise TypeError(f"{text.path} has changed since it was run")
    return text


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _defines(file: list[str], code: CodeType) -> bool:
    """Whether compiling `file` gives a function that has the names and the numbers of `code`."""
    return _outline(code) in _outlines("".join(file))


def _outline(code: CodeType) -> tuple[Any, ...]:
    # Tools such as pytest rewrite an `assert`, which adds names and strings.
    names = frozenset(name for name in code.co_varnames if name.isidentifier())
    numbers = frozenset(repr(it) for it in code.co_consts if type(it) in (int, float, complex))
    return code.co_name, code.co_firstlineno, names, numbers


@lru_cache(maxsize=16)
def _outlines(source: str) -> set[tuple[Any, ...]]:
    try:
        module = compile(source, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
        return set(map(_outline, _nested(module)))
    except SyntaxError:
        return set()


def _cell_of(code: CodeType) -> list[str]:
    """The body of a cell such as `%%time`, which IPython keeps only as the string in a call."""
    for entry in reversed(list(linecache.cache.values())):
        lines = entry[2] if len(entry) == 4 else []
        if lines and lines[0].startswith("get_ipython().run_cell_magic("):
            call: Any = ast.parse(lines[0]).body[0]
            cell = str(call.value.args[2].value).lstrip("\n").splitlines(keepends=True)
            if _defines(cell, code):
                return cell
    return []


def _lambda_as_def(code: CodeType, file: list[str]) -> str:
    names = list(code.co_varnames[: code.co_argcount])
    found = [
        node
        for node in ast.walk(ast.parse("".join(file)))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and Body(node).positional == names
    ]
    if len(found) != 1:
        raise TypeError(
            f"{code.co_filename}:{code.co_firstlineno}: put this `lambda` on a line of its own"
        )
    return f"def function({ast.unparse(found[0].args)}): return {ast.unparse(found[0].body)}\n"


def _parse(lines: list[str], first_line: int) -> ast.stmt:
    if lines[0][0].isspace():
        wrapped: Any = ast.parse("\n" * (first_line - 2) + "if 1:\n" + "".join(lines)).body[0]
        statement: ast.stmt = wrapped.body[0]
        return statement
    return ast.parse("\n" * (first_line - 1) + "".join(lines)).body[0]
