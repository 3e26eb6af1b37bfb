"""Which subclasses of arrays and tuples can be read as their base class is."""

from functools import lru_cache

import numpy as np

_PLAIN = np.ndarray, np.memmap, np.recarray, tuple, *np.record.__mro__
_ELEMENT_METHODS = "__getitem__", "__setitem__", "__iter__", "__len__", "__array_ufunc__"


def check_class(name: str, kind: type) -> None:
    """Compiled code reads the stored elements, so it would skip a mask or a unit."""
    if _redefines_elements(kind):
        raise TypeError(
            f"`{name}` is a {kind.__name__}, whose class changes what an element means: "
            f"pass a plain {'tuple' if issubclass(kind, tuple) else 'array'}"
        )


@lru_cache(maxsize=64)
def _redefines_elements(kind: type) -> bool:
    bases = (base for base in kind.__mro__ if base not in _PLAIN)
    return any(method in vars(base) for base in bases for method in _ELEMENT_METHODS)
