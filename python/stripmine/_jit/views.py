"""Views of an array: subscripts, slices, and other orders of its axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import extents, numbers
from .context import Context
from .extents import at_least_zero, minus, plus, times
from .numbers import select, test
from .values import Axis, Memory, Refusal, Scalar, Value, View


@dataclass
class Slice:
    start: Scalar | None = None
    stop: Scalar | None = None
    step: Scalar | None = None


# `None` is a new axis.
Subscript = Scalar | Slice | None
# A part of a subscript as it is written.
Index = Value | Slice


def whole(c: Context, memory: Memory) -> View:
    zero, one = c.integer(0), c.integer(1)
    axes = tuple(Axis(extent, ((k, one),)) for k, extent in enumerate(memory.shape))
    return View(memory, memory.dtype, (zero,) * len(axes), axes)


def _advance(c: Context, starts: list[Scalar], axis: Axis, index: Scalar) -> None:
    for dimension, step in axis.moves:
        distance = index if step.constant == 1 else times(c, index, step)
        starts[dimension] = (
            distance if starts[dimension].constant == 0 else plus(c, starts[dimension], distance)
        )


def element(c: Context, view: View, at: Sequence[Scalar]) -> View:
    """What the first subscripts lead to, which are known to be valid."""
    starts = list(view.starts)
    for axis, index in zip(view.axes, at):
        _advance(c, starts, axis, index)
    axes = view.axes[len(at) :]
    return View(
        view.memory,
        view.dtype,
        tuple(starts),
        axes,
        view.fields,
        view.offset,
        view.inner,
        view.read_only,
    )


def dimension_of(c: Context, view: View, axis: Axis) -> int | None:
    """The dimension of the memory of which `axis` is the whole."""
    if len(axis.moves) != 1 or axis.moves[0][1].constant != 1:
        return None
    dimension, shape = axis.moves[0][0], view.memory.shape
    extent = (
        shape[dimension]
        if dimension < len(shape)
        else c.integer(view.inner[dimension - len(shape)][0])
    )
    is_shared = any(
        other is not axis and moved == dimension for other in view.axes for moved, _ in other.moves
    )
    is_whole = view.starts[dimension].constant == 0 and axis.extent.expr == extent.expr
    return dimension if is_whole and not is_shared else None


def wrap(c: Context, index: Scalar, extent: Scalar) -> Scalar:
    """Counts a negative index from the end. The compiler drops the test where it can decide it."""
    if index.is_natural:
        return index
    index = c.pin(index, "index")
    return select(c, test(c, "<", index, 0), plus(c, index, extent), index)


def subscript(
    c: Context, view: View, subscripts: Sequence[Subscript], checked: bool = True
) -> View:
    """NumPy's basic indexing. Only a negative constant is counted from the end unless it is `checked`."""
    taken = sum(each is not None for each in subscripts)
    if taken > len(view.axes):
        raise Refusal(f"there are {taken} subscripts for {len(view.axes)} dimensions")
    is_element = taken == len(view.axes) and view.dtype.names is None
    is_element = is_element and all(isinstance(each, Scalar) for each in subscripts)
    if checked and (is_element or view.memory.may_fail):
        c.keep_whole(view.memory)
    starts, axes = list(view.starts), list[Axis]()
    unchecked, remaining = view.unchecked, iter(view.axes)
    for each in subscripts:
        if each is None:
            axes.append(Axis(c.integer(1)))
            continue
        axis = next(remaining)
        if isinstance(each, Slice):
            first, sliced = _slice(c, axis, each)
            _advance(c, starts, axis, first)
            axes.append(sliced)
            continue
        index = wrap(c, each, axis.extent) if checked or each.constant is not None else each
        if not is_element or len(axis.moves) != 1:
            index = c.pin(index, "index")
        if checked and (view.memory.is_temporary or dimension_of(c, view, axis) is None):
            index = c.pin(index, "index")
            c.require_in_bounds(view.memory.name, index, axis.extent)
        elif checked and not is_element:
            unchecked += ((index, axis.extent),)
        _advance(c, starts, axis, index)
    c.check_count += checked
    return replace(view, starts=tuple(starts), axes=(*axes, *remaining), unchecked=unchecked)


def _slice(c: Context, axis: Axis, bounds: Slice) -> tuple[Scalar, Axis]:
    """The first subscript that the slice takes, which is valid unless it takes none, and its axis."""
    start, stop = (it and c.pin(it, "bound") for it in (bounds.start, bounds.stop))
    step, size, zero = c.pin(bounds.step or c.integer(1), "step"), axis.extent, c.integer(0)
    if step.constant == 1 and not start and not stop:
        return zero, axis
    c.require(test(c, "!=", step, 0), ValueError, "slice step cannot be zero")

    def clip(bound: Scalar, least: int | None, most: Scalar | None) -> Scalar:
        inside = numbers.apply(c, "min", bound, most) if most else bound
        if bound.is_natural:
            return inside
        wrapped = plus(c, bound, size)
        wrapped = wrapped if least is None else numbers.apply(c, "max", wrapped, c.integer(least))
        return c.pin(select(c, test(c, "<", bound, 0), wrapped, inside), "bound")

    def upwards() -> tuple[Scalar, Scalar]:
        # A bound that makes the slice empty is left unclipped, so that `a[1:]` starts at 1 for certain.
        first = clip(start, 0, None if start.is_natural else size) if start else zero
        end = clip(stop, None if stop.modest and first.modest else 0, size) if stop else size
        return first, minus(c, end, first)

    def downwards() -> tuple[Scalar, Scalar]:
        last = plus(c, size, -1)
        first = clip(start, -1, last) if start else last
        return first, minus(c, first, clip(stop, -1, last) if stop else c.integer(-1))

    if step.constant is None:
        first, distance = (
            select(c, test(c, ">", step, 0), *pair) for pair in zip(upwards(), downwards())
        )
    else:
        first, distance = upwards() if step.constant > 0 else downwards()
    if step.constant not in (1, -1):
        # The least step would be its own negative.
        stride = numbers.apply_to(c, "abs", numbers.apply(c, "max", step, c.integer(1 - 2**63)))
        stride = numbers.apply(c, "max", stride, c.integer(1))
        distance = plus(c, numbers.apply(c, "//", plus(c, distance, -1), stride), 1)
    is_short = bool(start and stop and step.constant == 1 and minus(c, stop, start).constant == 1)
    moves = tuple((dimension, c.pin(times(c, old, step), "step")) for dimension, old in axis.moves)
    count = extents.extent(c, at_least_zero(c, distance))
    return c.pin(first, "start"), Axis(count, moves, is_short or axis.is_at_most_one)


def transpose(view: View, order: Sequence[int]) -> View:
    return replace(view, axes=tuple(view.axes[k] for k in order))


def memory_order(view: View) -> list[int]:
    """The axes, from that with the longest stride to that with the shortest."""
    moving = [k for k, axis in enumerate(view.axes) if axis.moves]
    ranked = iter(sorted(moving, key=lambda k: view.axes[k].moves[0][0]))
    return [next(ranked) if k in moving else k for k in range(len(view.axes))]
