"""`@jit`: Python functions, translated to loop IR when they are first called.

| Modules | Their job |
|---|---|
| `function`, `vectorize`, `stencils`, `options` | The decorators |
| `definition`, `foreign`, `flow` | The source of a function, and the liveness of its names |
| `translate`, `specialization` | One translation, from the arguments to the results |
| `statements`, `loops`, `expressions`, `calls` | The walk over the syntax tree |
| `values`, `kinds`, `merges` | What an expression stands for, also where paths meet |
| `operators`, `numbers`, `ufuncs` | Arithmetic and its types |
| `arrays`, `views`, `indexing`, `broadcasting` | Memory, subscripts, and operations on whole arrays |
| `sequences`, `lists`, `appends`, `comprehensions` | Tuples, ranges and lists |
| `registry`, `builtins`, `intrinsics` | What the routines in `_library` rest on |
"""

from .. import _library  # noqa: F401
from . import builtins  # noqa: F401
from .function import Function, jit
from .function import load_function as _load_function  # Pickles of format 1 name it so.
from .stencils import stencil
from .vectorize import guvectorize, vectorize

njit = jit

__all__ = ["Function", "_load_function", "guvectorize", "jit", "njit", "stencil", "vectorize"]
