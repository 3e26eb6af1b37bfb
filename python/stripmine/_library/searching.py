"""Binary search in a sorted array."""

from typing import Any

import numpy as np

from .._jit.intrinsics import elementwise, known, refuse
from .._jit.registry import implements
from .sorting import bit_length


def _count_leading(ordered: Any, holds: Any, is_alone: Any = False) -> Any:
    """A binary search with the same number of steps for every value, so that it can take lanes."""
    first, size = 0, len(ordered)
    # A lone search waits for each probe, so it makes three at once in place of two in turn.
    if is_alone:
        for _ in range(bit_length(size >> 4) >> 1):
            start, quarter = first, size >> 2
            for probe in (start + quarter, start + 2 * quarter, start + 3 * quarter):
                if holds(ordered[probe]):
                    first = probe
            size -= 3 * quarter
    for _ in range(bit_length(max(size - 1, 0))):
        half = size >> 1
        if holds(ordered[first + half]):
            first += half
        size -= half
    return first + (size == 1 and holds(ordered[first]))


def position_in(ordered: Any, value: Any, is_right: Any, is_alone: Any = False) -> Any:
    """Where `value` would go. NaN comes last."""
    position = _count_leading(ordered, lambda it: it <= value if is_right else it < value, is_alone)
    if value != value:
        position = len(ordered) if is_right else _count_leading(ordered, lambda it: it == it)
    return position


@implements("np.searchsorted", ".searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    a = np.asarray(a)
    if a.ndim != 1 or side not in ("left", "right"):
        refuse("`searchsorted` takes a vector, and a side of 'left' or 'right'")
    is_alone = np.ndim(v) == 0
    return elementwise(lambda value: np.int64(position_in(a, value, side == "right", is_alone)), v)


@implements("np.digitize")
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins, side = np.asarray(bins), "left" if known(right) else "right"
    if np.all(bins[1:] >= bins[:-1]):
        return searchsorted(bins, x, side)
    if not np.all(bins[1:] <= bins[:-1]):
        raise ValueError("the bins must rise or fall throughout")
    return len(bins) - searchsorted(bins[::-1], x, side)


@implements("np.isin", "np.in1d")
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    ordered = np.sort(test_elements, None)

    def is_there(value: Any) -> Any:
        position = position_in(ordered, value, False)
        return (position < len(ordered) and ordered[position] == value) != invert

    return elementwise(is_there, element)
