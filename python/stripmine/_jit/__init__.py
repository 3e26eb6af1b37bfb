"""`@jit`: Python functions, translated to the `.loop` language when they are first called.

`translate` drives a translation. `statements`, `expressions` and `calls` walk the syntax tree, and
`numbers`, `arrays` and `records` hold the rules for types, subscripts and fields.
"""

import importlib
import os
from collections.abc import Callable
from functools import cached_property, update_wrapper
from types import FunctionType, ModuleType
from typing import Any, overload

from .. import _native
from .._kernel import PICKLE_FORMAT, check_pickle_format
from .._reports import Dependences, Explanation
from .definition import Definition, file_of
from .specialization import Specialization
from .translate import type_of

# The functions that this process unpickled last. A worker gets the same one with each of its tasks.
_unpickled: dict[bytes, "Function"] = {}
_UNPICKLED_LIMIT = 64


def prange(*bounds: int) -> range:
    """The same as `range`. The compiler itself works out which iterations are independent."""
    return range(*bounds)


class Function(_native.Dispatcher):
    """A Python function that is compiled for each list of argument types that it is called with.

    `py_func` is the plain function. It is `None` in an unpickled copy.
    """

    def __init__(self, function: FunctionType | None, fastmath: bool, parallel: bool) -> None:
        if function is not None:
            update_wrapper(self, function)
            self._file = file_of(function)
        self.py_func = function
        self._options = fastmath, parallel
        self._compiled: dict[tuple[Any, ...], Specialization] = {}

    @cached_property
    def _definition(self) -> Definition:
        assert self.py_func is not None
        return Definition.of(self.py_func, self._file)

    @cached_property
    def _identity(self) -> bytes:
        return os.urandom(16)

    def _specialize(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Specialization, tuple[Any, ...]]:
        is_new, definition = "_definition" not in vars(self), self._definition
        given = definition.defaults | definition.bind(args, kwargs)
        types = tuple(type_of(name, given[name]) for name in definition.parameters)
        if types not in self._compiled:
            if self.py_func is not None and not is_new:
                # The globals may have changed since they were read.
                vars(self).pop("_definition", None)
                vars(self).pop("_identity", None)
            self._compiled[types] = Specialization(self._definition, types, *self._options)
        return self._compiled[types], tuple(given[name] for name in definition.parameters)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        compiled, ordered = self._specialize(args, kwargs)
        # The class of a tuple or of a record does not tell its type.
        has_records = any(type(arg).__name__ in ("void", "record") for arg in args)
        if len(ordered) == len(args) and not compiled.has_tuples and not has_records:
            self._remember(args, compiled.call)
        return compiled.call(*ordered)

    def _chosen(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Specialization:
        if args or kwargs or not self._compiled and not self._definition.parameters:
            return self._specialize(args, kwargs)[0]
        if not self._compiled:
            raise TypeError(
                "the types are not known yet: call the function, or pass example arguments"
            )
        return next(reversed(self._compiled.values()))

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What was done to each loop for such arguments, or for the types that came last."""
        return self._chosen(args, kwargs).explain()

    def deps(self, /, *args: Any, **kwargs: Any) -> Dependences:
        """The dependence graph for such arguments, or for the types that came last."""
        return Dependences(self._chosen(args, kwargs).kernel._report)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The translation to the `.loop` language."""
        return self._chosen(args, kwargs).translation.source

    def __repr__(self) -> str:
        return f"<stripmine.Function {vars(self)['__name__']}>"

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._definition
        modules = {k: v.__name__ for k, v in source.names.items() if isinstance(v, ModuleType)}
        names = {name: value for name, value in source.names.items() if name not in modules}
        text = source.path, source.first_line, source.lines
        state = self._identity, self._options, text, modules, names, source.defaults
        return _load_function, (PICKLE_FORMAT, state)


def _load_function(version: int, state: tuple[Any, ...]) -> Function:
    check_pickle_format(version)
    identity, options, (path, first_line, lines), modules, names, defaults = state
    function = _unpickled.get(identity)
    if function is None:
        names |= {name: importlib.import_module(module) for name, module in modules.items()}
        definition = Definition(path, first_line, lines, names, defaults)
        function = Function(None, *options)
        vars(function).update(_definition=definition, _identity=identity)
        vars(function)["__name__"] = definition.tree.name
        if len(_unpickled) >= _UNPICKLED_LIMIT:
            _unpickled.clear()
        _unpickled[identity] = function
    return function


@overload
def jit(
    function: Callable[..., Any],
    *,
    fastmath: bool = ...,
    parallel: bool = ...,
    cache: bool = ...,
    nogil: bool = ...,
    nopython: bool = ...,
) -> Function: ...
@overload
def jit(
    *,
    fastmath: bool = ...,
    parallel: bool = ...,
    cache: bool = ...,
    nogil: bool = ...,
    nopython: bool = ...,
) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    function: Callable[..., Any] | None = None,
    *,
    fastmath: bool = False,
    parallel: bool = False,
    cache: bool = False,
    nogil: bool = False,
    nopython: bool = True,
) -> Any:
    """Compiles a function of loops over NumPy arrays, with Numba's typing.

    `fastmath` lets float sums and products be reordered. `cache`, `nogil` and `nopython` are
    accepted and change nothing: compiling is quick, and long calls always release the GIL.
    """

    def decorate(plain: Callable[..., Any]) -> Function:
        if not isinstance(plain, FunctionType):
            raise TypeError(f"`jit` takes a Python function and no signature, not {plain!r}")
        return Function(plain, bool(fastmath), parallel)

    return decorate if function is None else decorate(function)
