"""`@jit`, and the functions that it gives."""

import importlib
import os
from collections.abc import Callable, Mapping
from enum import Enum
from functools import update_wrapper
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, overload

import numpy as np

from .. import _native
from .._kernel import check_pickle_format
from .._reports import Dependences, Explanation
from . import registry
from .definition import Definition, Text, file_of
from .foreign import as_compiled
from .kinds import NumberKind
from .options import TARGET_OPTIONS, Options
from .specialization import Specialization
from .translate import Translation
from .values import Dtype

# Format 1 had only `fastmath` and `parallel` for its options.
PICKLE_FORMAT = 2

# The functions that this process unpickled last. A worker gets the same one with each of its tasks.
_unpickled: dict[bytes, "Function"] = {}
_UNPICKLED_LIMIT = 64


class Function(_native.Dispatcher):
    """A Python function that is compiled for each list of argument types that it is called with.

    `py_func` is the plain function. It is `None` in an unpickled copy.
    """

    def __init__(self, source: FunctionType | Definition, options: Options) -> None:
        self.py_func = None if isinstance(source, Definition) else source
        self._options, self._identity = options, os.urandom(16)
        # With the globals as they were when it was last compiled.
        self._definition = source if isinstance(source, Definition) else None
        self._text: Text | None = None
        self._last: Specialization | None = None
        if isinstance(source, Definition):
            self.__name__ = source.text.body.name
        else:
            update_wrapper(self, source, updated=())
            self._file = file_of(source)

    @property
    def targetoptions(self) -> Mapping[str, Any]:
        """The options in effect, under Numba's name for them."""
        return MappingProxyType({name: getattr(self._options, name) for name in TARGET_OPTIONS})

    def _read_definition(self) -> Definition:
        """With the globals as they are now."""
        if self.py_func is None:
            assert self._definition
            return self._definition
        self._text = self._text or Text.of(self.py_func.__code__, self._file)
        return Definition.of(self.py_func, self._text)

    # What the extension calls.

    def _parameters(self) -> tuple[list[str], dict[str, Any], int, bool]:
        definition = self._read_definition()
        body = definition.text.body
        return body.named, definition.defaults, len(body.positional), body.rest is not None

    def _check_arguments(self, /, *args: Any, **kwargs: Any) -> None:
        definition = self._read_definition()
        definition.text.body.bind(args, kwargs, definition.defaults)

    def _check_constant(self, value: object) -> None:
        if not (callable(value) or isinstance(value, str | Enum | np.dtype)):
            advice = ": pass `np.asarray` of it" if hasattr(value, "__array__") else ""
            raise TypeError(
                f"{self.__name__}() takes numbers, arrays, tuples, lists of numbers, functions "
                f"and constants, but an argument is a {type(value).__name__}{advice}"
            )

    def _compile(self, example: _native.Example) -> Specialization:
        self._definition = self._read_definition()
        if self.py_func:
            # The globals may have changed, so a worker must not reuse an earlier copy.
            self._identity = os.urandom(16)
        self._last = Specialization.of(self._definition, self._options, example)
        return self._last

    def _result_dtype(self, *numbers: Any) -> Dtype:
        kind = Translation(self._read_definition(), self._options, self._example(*numbers)).kind
        if not isinstance(kind, NumberKind):
            raise TypeError(f"{self.__name__}() must return a number to be a ufunc")
        return kind.dtype

    # Reports.

    def _chosen(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Specialization:
        if args or kwargs or not self._last and not self._parameters()[0]:
            self._last = Specialization.of(
                self._read_definition(), self._options, self._example(*args, **kwargs)
            )
        if self._last is None:
            raise TypeError(
                "the types are not known yet: call the function, or pass example arguments"
            )
        return self._last

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What was done to each loop for these arguments, and which version each nest takes.

        Without any, it is about the types that were compiled last.
        """
        return self._chosen(args, kwargs).explain(of_example=bool(args or kwargs))

    def deps(self, /, *args: Any, **kwargs: Any) -> Dependences:
        """The dependence graph for such arguments, or for the types that came last."""
        return self._chosen(args, kwargs).deps()

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The translation to the `.loop` language."""
        return self._chosen(args, kwargs)._report("source")

    def __repr__(self) -> str:
        return f"<stripmine.Function {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._definition = self._definition or self._read_definition()
        modules = {k: v.__name__ for k, v in source.names.items() if isinstance(v, ModuleType)}
        names = {
            name: portable(value) for name, value in source.names.items() if name not in modules
        }
        defaults = {name: portable(value) for name, value in source.defaults.items()}
        text = source.text.path, source.text.first_line, source.text.lines
        state = self._identity, vars(self._options), text, modules, names, defaults
        return load_function, (PICKLE_FORMAT, state)


def portable(value: Any) -> Any:
    """A function that compiled code calls is pickled as its source too."""
    compiled = (
        None if isinstance(value, Function) or registry.name_of(value) else as_compiled(value)
    )
    if compiled is None or compiled.function.__module__.startswith("stripmine."):
        return value
    return Function(compiled.definition(), compiled.options)


def load_function(version: int, state: tuple[Any, ...]) -> Function:
    check_pickle_format(version, newest=PICKLE_FORMAT)
    identity, options, (path, first_line, lines), modules, names, defaults = state
    function = _unpickled.get(identity)
    if function is None:
        names |= {name: importlib.import_module(module) for name, module in modules.items()}
        options = Options(*options) if version == 1 else Options(**options)
        function = Function(Definition(Text(path, first_line, lines), names, defaults), options)
        function._identity = identity
        if len(_unpickled) >= _UNPICKLED_LIMIT:
            _unpickled.clear()
        _unpickled[identity] = function
    return function


def decorated(function: Any, options: Options) -> Function:
    """`function` may have been decorated before, here or by Numba."""
    plain = getattr(function, "py_func", function)
    if not isinstance(plain, FunctionType):
        raise TypeError(f"expected a Python function, but this is {function!r}")
    return Function(plain, options)


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Function: ...
@overload
def jit(signatures: Any = None, /, **options: Any) -> Callable[[Callable[..., Any]], Function]: ...
def jit(first: Any = None, /, **options: Any) -> Any:
    """Compiles a function of numbers and NumPy arrays, as `numba.njit` does.

    It may be given a signature or a list of them. The options are Numba's: `fastmath`, `parallel`,
    `error_model` and `locals` have an effect, and those such as `cache` and `nogil` need none.
    """
    first = options.pop("signature_or_function", options.pop("function", first))
    if isinstance(getattr(first, "py_func", first), FunctionType):
        return decorated(first, Options.of(None, options))
    chosen = Options.of(first, options)
    return lambda function: decorated(function, chosen)
