"""Structured dtypes, as records of the `.loop` language with the same layout."""

import re
from dataclasses import replace

import numpy as np

from .context import Context
from .values import Axis, Dtype, Refusal, View, integer, is_supported, type_name


def element_name(c: Context, dtype: Dtype) -> str:
    """The type in the `.loop` language. A structured dtype is declared as a record."""
    if dtype.names is None:
        return type_name(dtype)
    if dtype not in c.items:
        members, name = ", ".join(_members(c, dtype)), c.fresh("Record")
        c.items[dtype] = name, c.mark(f"packed record {name} {{ {members} }}")
    return c.items[dtype][0]


def _members(c: Context, dtype: Dtype) -> list[str]:
    """The fields in the order of their offsets, with every gap spelt out."""
    offsets = {name: field[1] for name, field in dict(dtype.fields or ()).items()}
    members, end = list[str](), 0

    def skip_to(offset: int) -> None:
        if offset < end:
            raise Refusal(f"the fields of {dtype} overlap")
        if offset > end:
            members.append(f"gap{end}: u8[{offset - end}]")

    for name in sorted(_stored_names(dtype), key=offsets.__getitem__):
        skip_to(offsets[name])
        kind, end = _stored_type(dtype[name]), offsets[name] + dtype[name].itemsize
        element = element_name(c, kind.base)
        members.append(f"{_identifier(dtype, name)}: {element}{list(kind.shape) or ''}")
    skip_to(dtype.itemsize)
    return members


def _stored_names(dtype: Dtype) -> list[str]:
    return [name for name in dtype.names or () if dtype[name].itemsize]


def _stored_type(kind: Dtype) -> Dtype:
    """A field of a type that the language lacks is declared as its bytes."""
    is_usable = kind.base.names is not None or is_supported(kind.base)
    return kind if is_usable else np.dtype(("u1", (kind.itemsize,)))


def _identifier(dtype: Dtype, name: str) -> str:
    """The position keeps apart names that differ only in what the language cannot spell."""
    return f"field{(dtype.names or ()).index(name)}_{re.sub('[^A-Za-z0-9]', '_', name)}"


def _field(view: View, name: str) -> View:
    kind = _stored_type(view.dtype[name])
    axes = (Axis(integer(extent)) for extent in kind.shape)
    return replace(view, dtype=kind.base, steps=(*view.steps, _identifier(view.dtype, name), *axes))


def member(view: View, name: str) -> View:
    if name not in (view.dtype.names or ()) or view.transposed:
        raise Refusal(f"`{name}` is neither a field nor a supported attribute of an array")
    kind = view.dtype[name]
    if _stored_type(kind) != kind or not kind.itemsize:
        raise Refusal(f"the field `{name}` has the type {kind}, which is not supported")
    return _field(view, name)


def copied_fields(record: View) -> list[View]:
    """What assigning a record copies. Its gaps may hold the other fields of a wider array."""
    if record.dtype.hasobject:
        raise Refusal("a record that holds Python objects cannot be copied: assign its numbers")
    return [_field(record, name) for name in _stored_names(record.dtype)]
