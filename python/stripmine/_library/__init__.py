"""NumPy's functions and Python's, written in the subset that `@jit` compiles.

Python never runs these routines. They differ from a user's functions in three ways:

- A subscript is not counted from the end unless it is a constant, and it is checked only against
  the whole memory. So a routine checks the shapes that it relies on.
- An element of a temporary may be fused into the loop that reads it.
- A refusal or a fault has the line of the user's call.

Conditions on dtypes, on `ndim` and on `None` are decided when compiling, and so cost nothing.
"""

from . import (  # noqa: F401
    complexes,
    creation,
    draws,
    lists,
    products,
    reductions,
    scalars,
    searching,
    selection,
    sets,
    shapes,
    signals,
    sorting,
    statistics,
    times,
)
