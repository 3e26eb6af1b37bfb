"""Sets of real numbers, as hash tables with chains.

A set is a list of entries, so it takes one allocation. Entry `k` holds a member, the entry after it
in its chain, and the first entry in the chain of bucket `k`. The number of buckets is the largest
power of two that is at most its length.
"""

from typing import Any

import numpy as np

from .._jit.intrinsics import (
    empty_set,
    entries_of,
    list_append,
    primitive,
    refuse,
    reinterpret,
    resize,
)
from .._jit.registry import implements, routine

_END = -1
# 2^64 over the golden ratio, for Knuth's multiplicative hashing.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _bucket(entries: Any, value: Any) -> Any:
    """Equal numbers have one bucket, whatever their types and the sign of a zero."""
    if not isinstance(value, (int, float)):
        refuse("a set holds real numbers")
    bits = reinterpret(np.float64(value) + 0.0, np.uint64)
    mixed = (bits ^ bits >> 32) * _MULTIPLIER
    return np.int64(mixed >> 1 >> primitive("clz", np.uint64(len(entries))))


def _find(entries: Any, value: Any) -> Any:
    k = entries[_bucket(entries, value)][2] if entries else _END
    while k != _END and entries[k][0] != value:
        k = entries[k][1]
    return k


def _set_first(entries: Any, bucket: Any, first: Any) -> None:
    entries[bucket] = entries[bucket][:2] + (first,)


def _link(entries: Any, k: Any) -> None:
    member, _, first = entries[k]
    bucket = _bucket(entries, member)
    entries[k] = member, entries[bucket][2], first
    _set_first(entries, bucket, k)


def _unlink(entries: Any, k: Any) -> None:
    member, following, _ = entries[k]
    bucket = _bucket(entries, member)
    earlier = entries[bucket][2]
    if earlier == k:
        return _set_first(entries, bucket, following)
    while entries[earlier][1] != k:
        earlier = entries[earlier][1]
    entries[earlier] = entries[earlier][0], following, entries[earlier][2]


def _link_from(entries: Any, start: Any) -> None:
    """From 0, this makes all the chains anew."""
    for k in range(len(entries) if start == 0 else 0):
        _set_first(entries, k, _END)
    for k in range(start, len(entries)):
        _link(entries, k)


@routine
def set_contains(whole: Any, value: Any) -> Any:
    return _find(entries_of(whole), value) != _END


@implements("set.add")
def set_add(whole: Any, value: Any) -> None:
    entries = entries_of(whole)
    if _find(entries, value) == _END:
        count = len(entries)
        list_append(entries, (value, _END, _END))
        _link_from(entries, 0 if count & (count + 1) == 0 else count)


@implements("set.discard")
def set_discard(whole: Any, value: Any) -> None:
    entries = entries_of(whole)
    k, last = _find(entries, value), len(entries) - 1
    if k == _END:
        return
    # The last member takes the place of this one.
    _unlink(entries, k)
    if k != last:
        _unlink(entries, last)
        entries[k] = entries[last][0], _END, entries[k][2]
        _link(entries, k)
    resize(entries, last)
    _link_from(entries, 0 if last & (last + 1) == 0 else last)


@implements("set.remove")
def set_remove(whole: Any, value: Any) -> None:
    if value not in whole:
        raise KeyError(value)
    set_discard(whole, value)


@implements("set.update")
def set_update(whole: Any, values: Any) -> None:
    for value in values:
        set_add(whole, value)


@implements("set", "set.copy")
def set_of(values: Any = ()) -> Any:
    made = empty_set()
    set_update(made, values)
    return made


@implements("set.union")
def set_union(whole: Any, values: Any) -> Any:
    made = set_of(whole)
    set_update(made, values)
    return made


def _filtered(whole: Any, values: Any, are_wanted: Any) -> Any:
    others, made = values if isinstance(values, set) else set_of(values), set_of()
    for member in whole:
        if (member in others) == are_wanted:
            set_add(made, member)
    return made


@implements("set.intersection")
def set_intersection(whole: Any, values: Any) -> Any:
    return _filtered(whole, values, True)


@implements("set.difference")
def set_difference(whole: Any, values: Any) -> Any:
    return _filtered(whole, values, False)
