"""Programs in the `.loop` language, and their kernels."""

import os
import pickle
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _native
from ._reports import Dependences, Explanation
from ._subclasses import check_class
from ._threads import thread_count

Simd = Literal["off", "native", 128, 256, 512]
Constants = Mapping[str, Any]

PICKLE_FORMAT = 1

# The exact test for overlap is NP-complete. Past this effort, two arrays are taken to overlap.
_OVERLAP_EFFORT = 100_000

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.start_process)

EXCEPTIONS: dict[str, type[Exception]] = {
    "out_of_bounds": IndexError,
    "zero_divisor": ZeroDivisionError,
    "allocation": MemoryError,
}


def check_pickle_format(found: int, newest: int = PICKLE_FORMAT) -> None:
    if not 1 <= found <= newest:
        raise pickle.UnpicklingError(
            f"this kernel was pickled in format {found}, and stripmine {_native.__version__} "
            f"reads formats up to {newest}: install the same version on both sides"
        )


class Recipe(NamedTuple):
    """All that it takes to compile a program again, on any CPU."""

    source: str
    path: str
    constants: tuple[tuple[str, str], ...]
    fastmath: bool
    simd: str
    parallel: bool


class Kernel(_native.Kernel):
    """A compiled kernel.

    Call it with its parameters by position or by name, and any sizes by name. It gives its results
    and then each `out` array that was left out: `None`, one value, or a tuple.
    """

    _recipe: Recipe
    path: str

    def __init__(self, program: _native.Program, name: str) -> None:
        self.__name__ = name

    # The extension calls these for whatever is unusual about a call.

    _check_class = staticmethod(check_class)

    def _as_array(self, name: str, value: Any, dtype: np.dtype[Any]) -> Any:
        """A view of `value`, never a copy, that has this very `dtype` object."""
        if not isinstance(value, np.ndarray | np.void):
            try:
                value = memoryview(value)
            except TypeError:
                found = type(value).__name__
                message = f"`{name}` must be an array of {dtype}, but its type is {found}"
                raise TypeError(message) from None
        array = np.asarray(value)
        if array.dtype != dtype:
            raise TypeError(f"`{name}` must be an array of {dtype}, but it holds {array.dtype}")
        return array.view(dtype)

    def _check_apart(self, name: str, line: int, a: Any, b: Any) -> None:
        """Strided arrays may interleave without sharing a byte, which only NumPy can tell."""
        with suppress(RuntimeError, OverflowError):
            if not np.shares_memory(a, b, _OVERLAP_EFFORT):  # type: ignore[arg-type]
                return
        raise ValueError(
            f"{self.path}:{line}: `{name}` is `restrict`, but it overlaps another argument"
        )

    def _fault(
        self, kind: str, message: str, line: int, subject: str, values: list[int]
    ) -> Exception:
        return EXCEPTIONS.get(kind, ValueError)(f"{self.path}:{line}: {message}")

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What was done to each loop, and with arguments, which version each nest takes for them."""
        call = (args, kwargs) if args or kwargs else None
        warnings = self._report("warnings", call)
        return Explanation(lambda form: self._report(form, call), [warnings] if warnings else [])

    def deps(self) -> Dependences:
        """The dependence graph of the kernel as written."""
        return Dependences(self._report)

    def optimized(self) -> str:
        """The kernel after the loop passes, as source."""
        return self._report("optimized")

    def assembly(self) -> str:
        """The machine code."""
        return self._report("assembly")

    def __repr__(self) -> str:
        return f"<kernel {self._report('signature')}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_kernel, (PICKLE_FORMAT, tuple(self._recipe), self.__name__)


class Program:
    """The kernels of one source, as attributes and by subscript, and the dtypes of its records.

    A kernel is compiled when it is first asked for.
    """

    def __init__(self, recipe: Recipe) -> None:
        source, path, constants, fastmath, simd, parallel = self._recipe = recipe
        threads = thread_count(parallel)
        self._parsed = _native.Program(source, path, list(constants), fastmath, simd, threads)
        self._members: dict[str, Any] = dict(self._parsed.records())

    def __getitem__(self, name: str) -> Any:
        if name not in self._members:
            if name not in self._parsed.kernels():
                raise KeyError(name)
            kernel = Kernel(self._parsed, name)
            kernel._recipe, kernel.path = self._recipe, self._recipe.path
            self._members[name] = kernel
        return self._members[name]

    def __getattr__(self, name: str) -> Any:
        if name not in dir(self):
            raise AttributeError(f"there is no kernel `{name}`: choose from {', '.join(dir(self))}")
        return vars(self).setdefault(name, self[name])

    def __dir__(self) -> list[str]:
        return list({*self._parsed.kernels(), *self._members})

    def __repr__(self) -> str:
        return f"<stripmine.Program with {', '.join(self._parsed.kernels()) or 'no kernels'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_program, (PICKLE_FORMAT, tuple(self._recipe))


# A worker gets the same kernel with each of its tasks, and should compile it once.
@lru_cache(maxsize=64)
def _load_program(version: int, recipe: tuple[Any, ...]) -> Program:
    check_pickle_format(version)
    return Program(Recipe(*recipe))


def _load_kernel(version: int, recipe: tuple[Any, ...], name: str) -> Any:
    return _load_program(version, recipe)[name]


def compile(
    source: str,
    *,
    constants: Constants | None = None,
    fastmath: bool = False,
    parallel: bool = False,
    simd: Simd = "native",
    path: str = "<source>",
) -> Program:
    """Checks `.loop` source, and gives its kernels as attributes.

    `constants` fixes sizes and scalar parameters, or overrides a `const`. `fastmath` puts `@fast`
    on every kernel. `simd` limits the width of vectors. `path` names the source in messages.
    """
    fixed = tuple((name, str(value).lower()) for name, value in (constants or {}).items())
    return Program(Recipe(source, path, fixed, fastmath, str(simd), parallel))


def load(
    path: str | os.PathLike[str],
    *,
    constants: Constants | None = None,
    fastmath: bool = False,
    parallel: bool = False,
    simd: Simd = "native",
) -> Program:
    """Like `compile`, for the source in a file."""
    source, name = _native.Program.decode(Path(path).read_bytes()), os.fspath(path)
    return compile(
        source, constants=constants, fastmath=fastmath, parallel=parallel, simd=simd, path=name
    )
