"""What the functions of Python and NumPy are in compiled code.

Most are *routines* of the library, which are written in the subset and inlined like any function.
They rest on a few *intrinsics*, which work on the translator's values.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_LIBRARY = "stripmine._library."
# Where a function is looked for, each with the prefix of its names here.
_MODULES = {
    "builtins": "",
    "numpy": "np.",
    "numpy.lib.stride_tricks": "np.",
    "numpy.linalg": "np.linalg.",
    "numpy.random": "np.random.",
    "stripmine": "numba.",
    **{name: f"{name}." for name in ("math", "cmath", "heapq", "random", "operator", "numba")},
}


@dataclass(frozen=True)
class Intrinsic:
    """A function of the context and of values."""

    translate: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("only compiled code can call this")


@dataclass(frozen=True)
class AtCompileTime:
    """A plain function of constants, which Python runs during the translation."""

    function: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


# By names such as `np.sum`, `.sum` for a method of arrays, and `list.pop`.
FUNCTIONS: dict[str, Any] = {}
# By their own names, for the translator to call.
ROUTINES: dict[str, Any] = {}


def implements(*names: str) -> Callable[[F], F]:
    """Makes a routine, which stands for the functions with these names."""

    def register(function: F) -> F:
        assert function.__name__ not in ROUTINES
        ROUTINES[function.__name__] = function
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


routine = implements()


def intrinsic(*names: str) -> Callable[[Callable[..., Any]], Intrinsic]:
    def register(translate: Callable[..., Any]) -> Intrinsic:
        FUNCTIONS.update(dict.fromkeys(names, made := Intrinsic(translate)))
        return made

    return register


def reassociates(function: F) -> F:
    """Lets the compiler reorder the float arithmetic of a routine, whatever the options."""
    vars(function)["reassociates"] = True
    return function


def is_routine(function: Any) -> bool:
    """Whether it is a function of the library, with or without a name here."""
    return isinstance(function, FunctionType) and f"{function.__module__}".startswith(_LIBRARY)


def name_of(function: Any) -> str | None:
    """Its name here, if it belongs to one of the modules."""
    own = str(getattr(function, "__name__", ""))
    for module, prefix in _MODULES.items() if own else ():
        if vars(sys.modules.get(module, object)).get(own) is function:
            return f"{prefix}{own}"
    return None
