"""The functions that compiled code can call from their source, whoever decorated them."""

import ast
import sys
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from .definition import Definition
from .options import TARGET_OPTIONS, Options


@dataclass(frozen=True)
class Compiled:
    # A plain function, or one of ours.
    function: Any
    options: Options

    def definition(self) -> Definition:
        if not isinstance(self.function, FunctionType):
            found: Definition = self.function._read_definition()
            return found
        definition = Definition.of(self.function)
        if all(map(_does_nothing, definition.text.body.statements)):
            raise TypeError(
                f"`{self.function.__name__}` has no body, and Numba's overloads are not supported"
            )
        return definition


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return True
    return False


def has_numba_class(function: Any, *classes: str) -> bool:
    return any(
        it.__name__ in classes and it.__module__.startswith("numba.")
        for it in type(function).__mro__
    )


def as_compiled(function: Any) -> Compiled | None:
    if hasattr(type(function), "_read_definition"):
        return Compiled(function, function._options)
    if has_numba_class(function, "Dispatcher"):
        given = {
            key: value for key, value in function.targetoptions.items() if key in TARGET_OPTIONS
        }
        declared = None if function._can_compile else list(function.nopython_signatures)
        return Compiled(function.py_func, Options.of(declared, given | {"locals": function.locals}))
    if not isinstance(function, FunctionType):
        return None
    # Such source is not written to be compiled, and an error in it would not help.
    package = (function.__module__ or "").partition(".")[0]
    is_foreign = (
        package in ("numpy", "scipy", "numba", "pandas") or package in sys.stdlib_module_names
    )
    return None if is_foreign else Compiled(function, Options())
