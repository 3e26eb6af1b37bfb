"""An auto-vectorizing loop optimizer and JIT compiler that explains its decisions.

`jit`, `njit`, `vectorize` and `guvectorize` compile Python functions, as Numba's do. `compile` and
`load` take source in the `.loop` language.
"""

from . import config, types
from ._jit import Function, guvectorize, jit, vectorize
from ._kernel import Kernel, Program, compile, load
from ._native import CompileError, __version__
from ._reports import Dependences, Explanation
from ._threads import get_num_threads, get_thread_id, prange, set_num_threads
from .types import *  # noqa: F403

njit = jit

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
    "types",
    "vectorize",
]
