"""The methods of lists, and `heapq`. Unlike those of arrays, their subscripts are always checked."""

from typing import Any

import numpy as np

from .._jit.intrinsics import holds_tuples, items_of, list_append, refuse, resize
from .._jit.registry import implements, routine


@implements("list.extend")
def list_extend(whole: Any, values: Any) -> None:
    if isinstance(values, (list, np.ndarray)) and not isinstance(values, tuple):
        # The two may be one list.
        for k in range(len(values)):
            list_append(whole, values[k])
    else:
        for value in values:
            list_append(whole, value)


@implements("list", "list.copy", ".tolist")
def list_of(values: Any = ()) -> Any:
    made: Any = []
    list_extend(made, values)
    return made


@routine
def list_take(whole: Any, positions: Any) -> Any:
    return [whole[k] for k in positions]


@routine
def list_add(a: Any, b: Any) -> Any:
    made = list_of(a)
    list_extend(made, b)
    return made


@routine
def list_repeat(whole: Any, times: Any) -> Any:
    return [value for _ in range(times) for value in whole]


@routine
def list_multiply(whole: Any, times: Any) -> None:
    """`whole *= times`"""
    repeated = list_repeat(whole, times)
    list_clear(whole)
    list_extend(whole, repeated)


@implements("list.clear")
def list_clear(whole: Any) -> None:
    resize(whole, 0)


@implements("list.pop")
def list_pop(whole: Any, index: Any = -1) -> Any:
    count = len(whole)
    if not -count <= index < count:
        raise IndexError("pop from an empty list, or with an index out of range")
    value = whole[index]
    if index != -1:
        for k in range(index + count if index < 0 else index, count - 1):
            whole[k] = whole[k + 1]
    resize(whole, count - 1)
    return value


@implements("list.insert")
def list_insert(whole: Any, index: Any, value: Any) -> None:
    count = len(whole)
    position = max(index + count, 0) if index < 0 else min(index, count)
    list_append(whole, value)
    for k in range(count, position, -1):
        whole[k] = whole[k - 1]
    whole[position] = value


@implements("list.index")
def list_index(whole: Any, wanted: Any) -> Any:
    for position, value in enumerate(whole):
        if value == wanted:
            return position
    raise ValueError("the value is not in the list")


@implements("list.remove")
def list_remove(whole: Any, wanted: Any) -> None:
    list_pop(whole, list_index(whole, wanted))


@implements("list.count")
def list_count(whole: Any, wanted: Any) -> Any:
    count = 0
    for value in whole:
        count += value == wanted
    return count


@implements("list.reverse")
def list_reverse(whole: Any) -> None:
    for k in range(len(whole) // 2):
        whole[k], whole[-1 - k] = whole[-1 - k], whole[k]


@implements("list.sort")
def list_sort(whole: Any, *, key: Any = None, reverse: Any = False) -> None:
    # Reversing before and after keeps equal items in their order.
    if reverse:
        list_reverse(whole)
    if key is None and holds_tuples(whole):
        heap = list_of(whole)
        heapify(heap)
        for position in range(len(whole)):
            whole[position] = heappop(heap)
    elif key is None:
        items_of(whole).sort()
    else:
        keys = np.array([key(value) for value in whole])
        if keys.ndim != 1:
            refuse("the key of a sort must be a number")
        before = list_of(whole)
        for position, k in enumerate(np.argsort(keys)):
            whole[position] = before[k]
    if reverse:
        list_reverse(whole)


@implements("sorted")
def sorted_(iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    made = list_of(iterable)
    list_sort(made, key=key, reverse=reverse)
    return made


def _rise(heap: Any, item: Any, hole: Any, top: Any) -> None:
    """Puts `item` at `hole` or above it, but not above `top`."""
    while hole > top and item < heap[(hole - 1) >> 1]:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = item


def _sink(heap: Any, item: Any, top: Any) -> None:
    """Puts `item` at `top` or below it. The hole first goes down to a leaf, which saves tests."""
    hole, size = top, len(heap)
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole] = heap[child]
        hole = child
    _rise(heap, item, hole, top)


@implements("heapq.heapify")
def heapify(heap: Any) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, heap[top], top)


@implements("heapq.heappush")
def heappush(heap: Any, item: Any) -> None:
    list_append(heap, item)
    _rise(heap, item, len(heap) - 1, 0)


@implements("heapq.heapreplace")
def heapreplace(heap: Any, item: Any) -> Any:
    least = heap[0]
    _sink(heap, item, 0)
    return least


@implements("heapq.heappop")
def heappop(heap: Any) -> Any:
    last = list_pop(heap)
    return heapreplace(heap, last) if heap else last


@implements("heapq.heappushpop")
def heappushpop(heap: Any, item: Any) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item
