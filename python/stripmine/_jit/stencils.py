"""`@stencil`: a kernel whose subscripts are relative to each element of an array in turn."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, update_wrapper
from typing import Any

from . import arrays, broadcasting, calls, constants, extents, indexing, views
from .context import Block, Context
from .foreign import Compiled
from .options import Options
from .values import NONE, Refusal, Scalar, Static, Value, View, describe, is_none, number
from .views import Index, Slice

# For each axis, the least and the greatest offset that a kernel reads.
Reach = list[tuple[int, int]]


class Stencil:
    """Applies a kernel wherever all that it reads exists. The border of the result holds `cval`."""

    def __init__(
        self,
        kernel: Any,
        cval: complex | None = None,
        neighborhood: Iterable[tuple[int, int]] | None = None,
        standard_indexing: Iterable[str] = (),
    ) -> None:
        update_wrapper(self, kernel, updated=())
        self.kernel, self.cval = kernel, cval
        self.neighborhood = None if neighborhood is None else list(neighborhood)
        self.standard_indexing = tuple(standard_indexing)

    @cached_property
    def _compiled(self) -> Any:
        from .function import decorated

        return decorated(_apply, Options())

    def __call__(self, *args: Any, out: Any = None) -> Any:
        return self._compiled(self, out, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stencil, (self.kernel, self.cval, self.neighborhood, self.standard_indexing)


def _apply(stencil: Stencil, out: Any, *args: Any) -> Any:
    return stencil(*args, out=out)


def stencil(function: Callable[..., Any] | str = "constant", /, **options: Any) -> Any:
    """Makes a function of arrays from a kernel with relative subscripts, as `numba.stencil` does.

    The options are `cval`, `neighborhood` and `standard_indexing`.
    """
    from .function import decorated

    if callable(function):
        return Stencil(decorated(function, Options()), **options)
    if function != "constant":
        raise ValueError(f"the only mode of a stencil is 'constant', not {function!r}")
    return lambda kernel: stencil(kernel, **options)


@dataclass
class Neighbours:
    """An array as a kernel sees it, from the element at `centre`."""

    array: View
    centre: Sequence[Scalar]
    # It grows with each subscript. It is `None` if the stencil declares its neighborhood.
    reach: Reach | None

    def read(self, c: Context, offsets: Sequence[Index]) -> Value:
        if len(offsets) != len(self.centre):
            raise Refusal(f"this stencil needs {len(self.centre)} subscripts")
        indices = [self._index(c, axis, offset) for axis, offset in enumerate(offsets)]
        return indexing.read(c, indexing.locate(c, self.array, indices))

    def _index(self, c: Context, axis: int, offset: Index) -> Index:
        def moved(by: Value) -> Scalar:
            # A negative one is out of bounds, and does not count from the end.
            return extents.extent(c, extents.plus(c, self.centre[axis], extents.as_index(c, by)))

        if self.reach is not None:
            if not isinstance(offset, Scalar) or offset.constant is None:
                raise Refusal(
                    "a stencil needs a `neighborhood` unless its subscripts are constants"
                )
            least, most = self.reach[axis]
            self.reach[axis] = min(least, offset.constant), max(most, offset.constant)
        if not isinstance(offset, Slice):
            return moved(offset)
        if offset.start is None or offset.stop is None:
            raise Refusal("a slice in a stencil needs both of its bounds")
        return replace(offset, start=moved(offset.start), stop=moved(offset.stop))


def call(c: Context, stencil: Stencil, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    args, out = c.keep(tuple(args)), c.keep(kwargs.get("out", NONE))
    if not args or not isinstance(args[0], View) or kwargs.keys() - {"out"}:
        raise Refusal("a stencil takes an array, any further arguments by position, and `out`")
    shape, kernel = args[0].shape, Compiled(stencil.kernel, stencil.kernel._options)
    if not is_none(out) and not (isinstance(out, View) and len(out.axes) == len(shape)):
        raise Refusal(f"`out` must be a {len(shape)}-d array, but it is {describe(out)}")
    reach = stencil.neighborhood or [(0, 0)] * len(shape)
    if len(reach) != len(shape):
        raise Refusal(f"the neighborhood has {len(reach)} dimensions, and the array {len(shape)}")
    names = kernel.definition().text.body.positional
    absolute = {k for k, name in enumerate(names) if name in stencil.standard_indexing}

    def element(centre: Sequence[Scalar]) -> Value:
        given = [
            Static(Neighbours(it, centre, None if stencil.neighborhood else reach))
            if isinstance(it, View) and k not in absolute
            else it
            for k, it in enumerate(args)
        ]
        return calls.inline(c, kernel, given, {}, c.node)

    # A first translation, which is dropped, finds the reach and the type of an element.
    with c.into(Block()), c.nest(shape) as at:
        dtype = number(element(at)).dtype
    result = out if isinstance(out, View) else arrays.allocate(c, shape, dtype, zeroed=True)
    if stencil.cval is not None:
        broadcasting.assign(c, result, constants.constant(c, "cval", stencil.cval))

    margins = [(max(-least, 0), max(most, 0)) for least, most in reach]
    interior = [
        extents.extent(c, extents.at_least_zero(c, extents.plus(c, extent, -before - after)))
        for extent, (before, after) in zip(shape, margins)
    ]
    with c.nest(interior) as at:
        centre = [extents.plus(c, k, before) for k, (before, _) in zip(at, margins)]
        value = c.keep(element(centre))
        arrays.store(c, views.subscript(c, result, centre), value)
    return result
