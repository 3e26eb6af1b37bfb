"""Structured and complex dtypes, as records of the loop IR with the same layout."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from .._native import Element
from .context import Context
from .values import Axis, Dtype, Refusal, View, is_supported, part_type, type_name


@lru_cache(maxsize=256)
def element(dtype: Dtype) -> Element:
    if dtype.kind == "c" and is_supported(dtype):
        part = element(part_type(dtype))
        return Element.record(str(dtype), [("real", part, []), ("imag", part, [])])
    if dtype.names is None:
        return Element(type_name(dtype))
    members = [(name, element(kind.base), list(kind.shape)) for _, name, kind in _members(dtype)]
    return Element.record("Record", members)


def _members(dtype: Dtype) -> list[tuple[str | None, str, Dtype]]:
    """The fields in the order of their offsets, each also by its name in the IR, and every gap."""
    members, end = list[tuple[str | None, str, Dtype]](), 0

    def skip_to(offset: int) -> None:
        if offset < end:
            raise Refusal(f"the fields of {dtype} overlap")
        if offset > end:
            members.append((None, f"gap{end}", np.dtype(("u1", (offset - end,)))))

    for name in sorted(_stored_names(dtype), key=lambda name: _offset(dtype, name)):
        skip_to(_offset(dtype, name))
        # The position keeps apart names that differ only in what the IR cannot spell.
        spelling = f"field{len(members)}_{re.sub('[^A-Za-z0-9]', '_', name)}"
        members.append((name, spelling, _stored_type(dtype[name])))
        end = _offset(dtype, name) + dtype[name].itemsize
    skip_to(dtype.itemsize)
    return members


def _offset(dtype: Dtype, name: str) -> int:
    return int(dict(dtype.fields or ())[name][1])


def _stored_names(dtype: Dtype) -> list[str]:
    return [name for name in dtype.names or () if dtype[name].itemsize]


def _stored_type(kind: Dtype) -> Dtype:
    """A field of a type that the IR lacks is declared as its bytes."""
    is_usable = kind.base.names is not None or is_supported(kind.base)
    return kind if is_usable else np.dtype(("u1", (kind.itemsize,)))


def _field(c: Context, view: View, name: str) -> View:
    number = [member[0] for member in _members(view.dtype)].index(name)
    kind, one = _stored_type(view.dtype[name]), c.integer(1)
    axes = [Axis(c.integer(n), ((len(view.starts) + k, one),)) for k, n in enumerate(kind.shape)]
    strides = (kind.base.itemsize * int(np.prod(kind.shape[k + 1 :])) for k in range(len(axes)))
    return replace(
        view,
        dtype=kind.base,
        starts=view.starts + (c.integer(0),) * len(axes),
        axes=(*view.axes, *axes),
        fields=(*view.fields, number),
        offset=view.offset + _offset(view.dtype, name),
        inner=(*view.inner, *zip(kind.shape, strides)),
    )


def member(c: Context, view: View, name: str) -> View:
    if name not in (view.dtype.names or ()):
        raise Refusal(f"`{name}` is neither a field nor a supported attribute of an array")
    kind = view.dtype[name]
    if _stored_type(kind) != kind or not kind.itemsize:
        raise Refusal(f"the field `{name}` has the type {kind}, which is not supported")
    return _field(c, view, name)


def part(view: View, number: int) -> View:
    """The real parts of a complex array, or its imaginary ones."""
    dtype = part_type(view.dtype)
    return replace(
        view,
        dtype=dtype,
        fields=(*view.fields, number),
        offset=view.offset + number * dtype.itemsize,
    )


def copied_fields(c: Context, record: View) -> list[View]:
    """What assigning a record copies. Its gaps may hold the other fields of a wider array."""
    if record.dtype.hasobject:
        raise Refusal("a record that holds Python objects cannot be copied: assign its numbers")
    return [_field(c, record, name) for name in _stored_names(record.dtype)]
