"""An auto-vectorizing loop optimizer and JIT compiler that explains its decisions.

`jit` compiles a Python function. `compile` and `load` take source in the `.loop` language.
"""

from ._jit import Function, jit, prange
from ._kernel import Kernel, Program, compile, load
from ._native import CompileError, __version__
from ._reports import Dependences, Explanation

__all__ = [
    "CompileError",
    "Dependences",
    "Explanation",
    "Function",
    "Kernel",
    "Program",
    "__version__",
    "compile",
    "jit",
    "load",
    "prange",
]
