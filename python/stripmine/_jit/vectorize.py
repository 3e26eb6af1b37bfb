"""`@vectorize` and `@guvectorize`, which make NumPy ufuncs.

The inner loop of such a ufunc is a compiled function that calls the user's for each element.
"""

import copyreg
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, update_wrapper
from typing import Any

import numpy as np

from .. import _native, types
from .definition import Definition
from .foreign import Compiled, has_numba_class
from .options import Options
from .ufuncs import Loop
from .values import Dtype

# NumPy's codes for the identity of a reduction.
_IDENTITIES = {None: -1, 0: 0, 1: 1, -1: 2, "reorderable": -2}
_CORE = r"\(([^()]*)\)"


@dataclass(frozen=True)
class Recipe:
    """All that it takes to make a ufunc again."""

    # Of one element, or of one core of each operand.
    function: Any
    # The dtypes of the inputs and the outputs. Without any, each call adds the loop that it needs.
    loops: tuple[Loop, ...] = ()
    identity: int | str | None = None
    # As `(n),()->(n)`, for a generalized ufunc.
    layout: str | None = None
    # For each loop, whether each operand is passed as an array even if its core is `()`.
    as_arrays: tuple[tuple[bool, ...], ...] = ()
    doc: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    @property
    def scalar(self) -> Compiled:
        return Compiled(self.function, self.function._options)

    @property
    def cores(self) -> list[list[str]]:
        """The names of each operand's core dimensions."""
        if self.layout is None:
            return [[]] * (self.inputs + 1)
        return [re.findall(r"\w+", core) for core in re.findall(_CORE, self.layout)]

    @property
    def inputs(self) -> int:
        if self.layout is not None:
            return len(re.findall(_CORE, self.layout.partition("->")[0]))
        return len(self.loops[0]) - 1 if self.loops else int(self.function._parameters()[2])

    def inner_loop(self, as_arrays: Sequence[bool]) -> Any:
        """The function that NumPy calls with a run of elements."""
        from .function import Function

        text = self.function._read_definition().text
        # Messages then name an operand as the function does.
        names = text.body.positional[: len(self.cores) if self.layout else self.inputs]
        names += [f"_operand{k}" for k in range(len(names), len(self.cores))]
        parts = [
            f"{name}[_k{', None' * (is_array and not core)}]"
            for name, core, is_array in zip(names, self.cores, as_arrays)
        ]
        if self.layout is None:
            statement = f"{parts[-1]} = _function({', '.join(parts[:-1])})"
        else:
            statement = f"_function({', '.join(parts)})"
        lines = [
            f"def inner_loop({', '.join(names)}):\n",
            f"    for _k in _range({names[0]}.shape[0]):\n",
            f"        {statement}\n",
        ]
        # It is in the file of the function, so that a fault there has its own line.
        definition = Definition(
            text.followed_by(lines), {"_function": self.function, "_range": range}, {}
        )
        extents = tuple(("count", *(f"core_{name}" for name in core)) for core in self.cores)
        return Function(definition, replace(self.function._options, locals={}, extents=extents))


@lru_cache(maxsize=64)
def _ufunc(recipe: Recipe) -> np.ufunc:
    """A worker gets the same recipe with each of its tasks, and should compile it once."""
    dimensions = list(dict.fromkeys(name for core in recipe.cores for name in core))
    cores = [[dimensions.index(name) for name in core] for core in recipe.cores]
    forms = recipe.as_arrays or [[False] * len(cores)] * len(recipe.loops)
    loops = [(recipe.inner_loop(form), list(loop)) for loop, form in zip(recipe.loops, forms)]
    identity = _IDENTITIES[recipe.identity]
    return _native.make_ufunc(
        recipe, (recipe.name, recipe.doc), loops, recipe.inputs, cores, recipe.layout, identity
    )


def _reduce_ufunc(ufunc: np.ufunc, numpys: Any = copyreg.dispatch_table[np.ufunc]) -> Any:
    """NumPy pickles a ufunc as its name, which a worker may not know."""
    recipe = _native.recipe_of(ufunc)
    return numpys(ufunc) if recipe is None else (_ufunc, (recipe,))


copyreg.pickle(np.ufunc, _reduce_ufunc)


class DynamicUFunc:
    """A ufunc without signatures. It makes a real one for each list of dtypes that it is called with."""

    def __init__(self, recipe: Recipe) -> None:
        update_wrapper(self, recipe.function, updated=())
        self._recipe, self._ufuncs = recipe, dict[tuple[Any, ...], np.ufunc]()
        self.nin, self.nout = recipe.inputs, len(recipe.cores) - recipe.inputs

    def _for(self, operands: Sequence[Any]) -> np.ufunc:
        plain = [
            it if hasattr(it, "dtype") or type(it) in (int, float, complex) else np.asarray(it)
            for it in operands
        ]
        key = tuple(getattr(it, "dtype", None) or type(it).__name__ for it in plain)
        if key not in self._ufuncs:
            self._ufuncs[key] = _ufunc(self._with_loop([np.dtype(it) for it in key], plain))
        return self._ufuncs[key]

    def _with_loop(self, dtypes: list[Dtype], operands: Sequence[Any]) -> Recipe:
        recipe = self._recipe
        if recipe.layout is not None:
            if len(dtypes) != len(recipe.cores):
                raise TypeError(
                    f"{recipe.name}() has no signatures, so it must be given its outputs"
                )
            as_arrays = tuple(k >= self.nin for k in range(len(dtypes)))
            return replace(recipe, loops=(tuple(dtypes),), as_arrays=(as_arrays,))
        result = recipe.function._result_dtype(*(np.zeros((), dtype)[()] for dtype in dtypes))
        return replace(recipe, loops=((*dtypes, result),))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._recipe.layout is None:
            return self._for(args[: self.nin])(*args, **kwargs)
        out = kwargs.get("out", ())
        return self._for([*args, *(out if isinstance(out, tuple) else [out])])(*args, **kwargs)

    def _closed(self, array: Any) -> np.ufunc:
        """One whose result can be its next operand."""
        dtype = array.dtype if hasattr(array, "dtype") else np.asarray(array).dtype
        result = np.empty(0, self._for([np.empty(0, dtype)] * 2).types[0][-1])
        return self._for([result] * 2)

    def reduce(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        return self._closed(array).reduce(array, *args, **kwargs)

    def accumulate(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        return self._closed(array).accumulate(array, *args, **kwargs)

    def reduceat(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        return self._closed(array).reduceat(array, *args, **kwargs)

    def outer(self, a: Any, b: Any, **kwargs: Any) -> Any:
        return self._for([a, b]).outer(a, b, **kwargs)

    def at(self, array: Any, indices: Any, *other: Any) -> None:
        self._for([array, *other]).at(array, indices, *other)

    def __reduce__(self) -> tuple[Any, ...]:
        return DynamicUFunc, (self._recipe,)

    def __repr__(self) -> str:
        return f"<stripmine.DynamicUFunc {self._recipe.name}>"


def recipe_of(function: Any) -> Recipe | None:
    """That of a vectorized function, be it ours or Numba's."""
    if isinstance(function, DynamicUFunc):
        return function._recipe
    if has_numba_class(function, "DUFunc"):
        codes = function.types if function._frozen else ()
        loops = tuple(tuple(map(np.dtype, each.replace("->", ""))) for each in codes)
        return Recipe(_decorated(function._dispatcher.py_func, {}), loops)
    found: Recipe | None = _native.recipe_of(function)
    return found


def _decorated(function: Any, options: Mapping[str, Any]) -> Any:
    from .function import decorated

    given = {"error_model": "numpy"} | {
        key: it for key, it in options.items() if key not in ("target", "writable_args")
    }
    if (target := options.get("target", "cpu")) not in ("cpu", "parallel"):
        raise ValueError(f"`target` is 'cpu' or 'parallel', not {target!r}")
    return decorated(function, Options.of(None, given | {"parallel": target == "parallel"}))


def _signatures(given: Any) -> list[types.Signature]:
    return [
        types.as_signature(it)
        for it in (given if isinstance(given, list | tuple) else [given] if given else [])
    ]


def _dtype(declared: types.Type) -> Dtype:
    element = declared.dtype if isinstance(declared, types.Array) else declared
    if not isinstance(element, types.Number) or element.dtype.kind not in "biufc":
        raise TypeError(f"the operands of a ufunc are numbers, not {declared!r}")
    return element.dtype


def vectorize(
    signatures: Any = None, /, *, identity: int | str | None = None, **options: Any
) -> Any:
    """Makes a NumPy ufunc of a function of numbers, as `numba.vectorize` does."""
    signatures = options.pop("ftylist_or_function", signatures)
    if hasattr(getattr(signatures, "py_func", signatures), "__code__"):
        return vectorize(identity=identity, **options)(signatures)
    if identity not in _IDENTITIES:
        raise ValueError(f"`identity` is 0, 1, -1, 'reorderable' or None, not {identity!r}")
    declared = _signatures(signatures)

    def decorate(plain: Callable[..., Any]) -> Any:
        function, loops = _decorated(plain, options), list[Loop]()
        for each in declared:
            inputs = tuple(map(_dtype, each.args))
            is_open = type(each.return_type) is types.Type
            examples = (np.zeros((), dtype)[()] for dtype in inputs)
            result = function._result_dtype(*examples) if is_open else _dtype(each.return_type)
            loops.append((*inputs, result))
        recipe = Recipe(function, tuple(loops), identity, doc=plain.__doc__ or "")
        return _ufunc(recipe) if loops else DynamicUFunc(recipe)

    return decorate


def guvectorize(
    signatures: Any, layout: str | None = None, /, **options: Any
) -> Callable[[Callable[..., Any]], Any]:
    """Makes a generalized ufunc of a function that writes its last arguments, as `numba.guvectorize` does."""
    if layout is None:
        signatures, layout = (
            (signatures, options.pop("signature")) if "signature" in options else (None, signatures)
        )
    declared = _signatures(signatures)
    layout, cores = "".join(layout.split()).removesuffix("->"), rf"{_CORE}(,{_CORE})*"
    if not re.fullmatch(rf"{cores}(->{cores})?", layout):
        raise ValueError(f"expected a layout such as '(n),()->(n)', but this is {layout!r}")

    def decorate(plain: Callable[..., Any]) -> Any:
        loops = tuple(tuple(map(_dtype, each.args)) for each in declared)
        as_arrays = tuple(
            tuple(isinstance(it, types.Array) for it in each.args) for each in declared
        )
        recipe = Recipe(
            _decorated(plain, options), loops, None, layout, as_arrays, plain.__doc__ or ""
        )
        for each in declared:
            ranks = [max(getattr(it, "ndim", 0), 1) for it in each.args]
            if ranks != [max(len(core), 1) for core in recipe.cores]:
                raise TypeError(f"the signature {each!r} does not fit the layout {layout!r}")
        return _ufunc(recipe) if loops else DynamicUFunc(recipe)

    return decorate
