"""Subscripts of arrays as Python writes them, with NumPy's masks and index arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

from . import addresses, arrays, broadcasting, extents, numbers, views
from .context import Context
from .values import BOOL, Axis, Refusal, Scalar, Static, Value, View, is_none
from .views import Index, Slice


@dataclass
class Masked:
    """`array[mask]`, where the mask is for the first axes."""

    array: View
    mask: View


@dataclass
class Gathered:
    """An array whose first axes are taken by index arrays. Their shape goes at `position`."""

    array: View
    indices: list[Scalar | View]
    position: int


# A view is an element if the subscripts were integers, and otherwise an array even without axes.
Place = tuple[View, bool] | Masked | Gathered


def locate(c: Context, array: View, indices: Sequence[Index]) -> Place:
    parts = [_normalized(c, index) for index in indices]
    is_element = len(parts) == len(array.axes) and all(isinstance(part, Scalar) for part in parts)
    if len(parts) == 1 and isinstance(mask := parts[0], View) and mask.dtype == BOOL:
        _check_mask(c, mask, array.axes)
        return Masked(c.keep(array), c.keep(mask))
    taken = sum(
        len(it.axes) if isinstance(it, View) and it.dtype == BOOL else it not in (None, ...)
        for it in parts
    )
    if parts.count(...) > 1:
        raise Refusal("an index can have only one `...`")
    if taken > len(array.axes):
        raise Refusal(f"there are {taken} subscripts for {len(array.axes)} dimensions")
    is_advanced = any(isinstance(part, View) for part in parts)
    basic, advanced, runs, axis = list[views.Subscript](), dict[int, Scalar | View](), 0, 0
    for number, part in enumerate(parts):
        if part is ...:
            basic += [Slice()] * (len(array.axes) - taken)
        elif isinstance(part, View) or is_advanced and isinstance(part, Scalar):
            runs += number == 0 or not isinstance(parts[number - 1], Scalar | View)
            for each in _index_arrays(c, part, array.axes[axis:]):
                advanced[len(basic)] = each
                basic.append(Slice())
        else:
            basic.append(part)
        axis = sum(each is not None for each in basic)
    view = views.subscript(c, array, basic, checked=not c.frame.options.is_library)
    if not is_advanced:
        return view, is_element
    order = [*advanced, *(k for k in range(len(view.axes)) if k not in advanced)]
    return Gathered(
        c.keep(views.transpose(view, order)),
        list(c.keep(tuple(advanced.values()))),
        min(advanced) if runs == 1 else 0,
    )


def _normalized(c: Context, index: Index) -> views.Subscript | View | EllipsisType:
    if isinstance(index, Slice):
        return index
    if isinstance(index, Static) and (is_none(index) or index.value is ...):
        return None if is_none(index) else ...
    if isinstance(index, View) and index.axes:
        if index.dtype.kind not in "iub":
            raise Refusal(f"an index array holds integers or booleans, not {index.dtype}")
        return index
    return extents.as_index(c, arrays.load(c, index) if isinstance(index, View) else index)


def _check_mask(c: Context, mask: View, axes: Sequence[Axis]) -> None:
    if len(mask.axes) > len(axes):
        raise Refusal(f"the mask has {len(mask.axes)} dimensions, and the array has {len(axes)}")
    for own, axis in zip(mask.shape, axes):
        message = "the mask has an extent of {}, where the array has {}"
        c.require(numbers.test(c, "==", own, axis.extent), IndexError, message, own, axis.extent)


def _index_arrays(
    c: Context, index: Scalar | View, axes: Sequence[Axis]
) -> Sequence[Scalar | View]:
    if index.dtype != BOOL or isinstance(index, Scalar):
        return [index]
    _check_mask(c, index, axes)
    found = c.routine("nonzero", index)
    assert isinstance(found, tuple)
    return [each for each in found if isinstance(each, View)]


def read(c: Context, place: Place) -> Value:
    if isinstance(place, tuple):
        return arrays.load(c, place[0]) if place[1] else place[0]
    if isinstance(place, Masked):
        return c.routine("compress", place.array, place.mask)
    shape, indices = _gather(c, place)
    return arrays.tabulate(c, shape, lambda at: arrays.load(c, indices(at)))


def write(c: Context, place: Place, value: Value) -> None:
    if isinstance(place, tuple):
        if place[1] and not (isinstance(value, View) and value.dtype.names is None):
            return arrays.store(c, place[0], value)
        return broadcasting.assign(c, place[0], value)
    if isinstance(place, Masked):
        rest = len(place.array.axes) - len(place.mask.axes)
        if isinstance(value, View) and len(value.axes) > rest:
            c.routine("expand", place.array, place.mask, value)
        else:
            broadcasting.assign(c, place.array, value, where=spread_mask(c, place))
        return
    copies = [arrays.copy(c, it) if isinstance(it, View) else it for it in place.indices]
    shape, indices = _gather(c, replace(place, indices=copies))
    source = broadcasting.snapshot(c, value, shape)
    with c.nest(shape) as at:
        arrays.store(c, indices(at), source(at))


def spread_mask(c: Context, place: Masked) -> View:
    """The mask, with the shape of the array."""
    covered = [replace(own, extent=it.extent) for own, it in zip(place.mask.axes, place.array.axes)]
    return replace(
        place.mask, axes=(*covered, *[Axis(c.integer(1))] * (len(place.array.axes) - len(covered)))
    )


def _gather(c: Context, place: Gathered) -> tuple[list[Scalar], Callable[[list[Scalar]], View]]:
    """The shape of the selection, and the element of the array that each of its own is."""
    common = broadcasting.common_shape(
        c, [it.shape for it in place.indices if isinstance(it, View)]
    )
    indices = [
        broadcasting.stretch(c, it, common, IndexError) if isinstance(it, View) else it
        for it in place.indices
    ]
    array, first, end = place.array, place.position, place.position + len(common)
    rest = array.shape[len(indices) :]
    c.keep_whole(array.memory)

    def element(at: list[Scalar]) -> View:
        picked = [
            arrays.item(c, it, at[first:end]) if isinstance(it, View) else it for it in indices
        ]
        return views.subscript(
            c, array, [*(extents.as_index(c, it) for it in picked), *at[:first], *at[end:]]
        )

    return [*rest[:first], *common, *rest[first:]], element


def locate_flat(c: Context, array: View, indices: Sequence[Index]) -> Place:
    """In `array.flat`."""
    if addresses.is_dense(c, array) or len(array.axes) == 1:
        return locate(c, addresses.reshape(c, array, [c.integer(-1)]), indices)
    if len(indices) != 1 or not isinstance(indices[0], Scalar):
        raise Refusal("only an integer can index `.flat` of an array that may not be contiguous")
    size = extents.product(c, array.shape)
    position = c.pin(views.wrap(c, extents.as_index(c, indices[0]), size))
    c.require_in_bounds(array.memory.name, position, size)
    c.keep_whole(array.memory)
    return views.element(c, array, extents.unravel(c, position, array.shape)), True
