"""Calls with arrays that are not dense and row-major.

An array in Fortran order is passed as its transpose, to a variant of the kernel with the subscripts
reversed. Any other is copied, and what the kernel changed is copied back. A copy would hide an
overlap with a written argument, so such an array goes to a variant that looks up
the offset of each subscript.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Array = NDArray[Any]

# The exact test for overlap is NP-complete. Past this effort, two arrays are taken to overlap.
_OVERLAP_EFFORT = 100_000


def run(
    variant: Callable[[tuple[str, ...]], Callable[..., Any]],
    parameters: Sequence[tuple[str, bool]],
    arguments: Sequence[Any],
    sizes: dict[str, int],
) -> Any:
    """Calls the `variant` that suits the arguments, and gives what it returns."""
    passed, tables, copied = list(arguments), [], []
    layouts = ["dense"] * len(passed)
    arrays = {k: np.asarray(a) for k, a in enumerate(arguments) if isinstance(a, np.ndarray)}
    for k, array in arrays.items():
        name, written = parameters[k]
        if array.flags.c_contiguous:
            continue
        rivals = (b for j, b in arrays.items() if j != k and (written or parameters[j][1]))
        if array.flags.f_contiguous:
            layouts[k], passed[k] = "transposed", array.T
        elif (written and _may_overlap_itself(array)) or any(_overlap(array, b) for b in rivals):
            passed[k], offsets = _scatter(name, array)
            layouts[k] = "scattered"
            tables += offsets
        else:
            passed[k] = array.copy()
            copied += [(k, passed[k].copy())] if written else []
    try:
        return variant(tuple(layouts))(*passed, *tables, **sizes)
    finally:
        for k, before in copied:
            _write_changes(arrays[k], before, passed[k])


def _write_changes(array: Array, before: Array, after: Array) -> None:
    """Leaves the other elements alone, as another thread may have written them meanwhile."""
    # A kernel never writes a reference to an object.
    if array.dtype.names is None and array.itemsize and not array.dtype.hasobject:
        bits = f"{'u' if array.itemsize in (1, 2, 4, 8) else 'V'}{array.itemsize}"
        np.copyto(array, after, where=before.view(bits) != after.view(bits))
    for name in array.dtype.names or ():
        _write_changes(array[name], before[name], after[name])


def _overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, _OVERLAP_EFFORT))  # type: ignore[arg-type]
    except (RuntimeError, OverflowError):
        return True


def _may_overlap_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def _scatter(name: str, array: Array) -> tuple[Array, list[Array]]:
    """All the memory that `array` spans, and for each dimension the offset of each subscript."""
    size = array.itemsize
    if any(stride % size for stride, extent in zip(array.strides, array.shape) if extent > 1):
        raise ValueError(
            f"`{name}` overlaps memory that the kernel writes, and its strides {array.strides} "
            f"are not multiples of its item size, {size}: pass a copy"
        )
    directions = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
    tables = [
        (np.arange(extent, dtype=np.int64) * (abs(stride) // size))[direction].copy()
        for extent, stride, direction in zip(array.shape, array.strides, directions)
    ]
    span = 1 + sum(int(table.max()) for table in tables)
    return as_strided(array[directions], (span,), (size,)), tables
