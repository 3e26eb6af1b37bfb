"""An auto-vectorizing loop optimizer and JIT compiler that explains its decisions.

`jit`, `njit`, `vectorize`, `guvectorize` and `stencil` compile Python functions, as Numba's do.
`compile` and `load` take source in the `.loop` language.
"""

from typing import TYPE_CHECKING, Any

from . import config, types
from ._kernel import Kernel, Program, compile, load
from ._native import CompileError, __version__
from ._reports import Dependences, Explanation
from ._threads import get_num_threads, get_thread_id, prange, set_num_threads
from .types import *  # noqa: F403

_DECORATORS = "Function", "guvectorize", "jit", "njit", "stencil", "vectorize"

if TYPE_CHECKING:
    from ._jit import Function, jit, njit, stencil
    from ._jit.vectorize import guvectorize, vectorize
else:

    def __getattr__(name: str) -> Any:
        """Loads the translator on first use, since a program in `.loop` does not need it."""
        if name not in _DECORATORS:
            raise AttributeError(f"module 'stripmine' has no attribute {name!r}")
        from . import _jit

        return globals().setdefault(name, getattr(_jit, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_DECORATORS})


__all__ = [
    "CompileError",
    "Dependences",
    "Explanation",
    "Function",
    "Kernel",
    "Program",
    "__version__",
    "compile",
    "config",
    "get_num_threads",
    "get_thread_id",
    "guvectorize",
    "jit",
    "load",
    "njit",
    "prange",
    "set_num_threads",
    "stencil",
    "types",
    "vectorize",
]
