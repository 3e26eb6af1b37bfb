"""The options of the decorators."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import types

TARGET_OPTIONS = "fastmath", "parallel", "error_model"
# These ask for what is done anyway, or steer parts of Numba that have no counterpart.
_WITHOUT_EFFECT = "boundscheck cache debug forceinline inline looplift nogil nopython".split()


@dataclass(frozen=True)
class Options:
    fastmath: bool = False
    parallel: bool = False
    # "python" or "numpy". Without one, floats divide as in NumPy and integers as in Python.
    error_model: str | None = None
    locals: Mapping[str, types.Type] = field(default_factory=dict)
    signatures: tuple[types.Signature, ...] = ()
    # For each parameter, a name for each extent. The caller vouches that equal names are equal.
    extents: tuple[tuple[str, ...], ...] = ()
    # The library's subscripts are never negative, and its arithmetic is its own affair.
    is_library: bool = False

    @staticmethod
    def of(signatures: Any, given: Mapping[str, Any]) -> "Options":
        """From the arguments of a decorator."""
        if given.get("forceobj"):
            raise TypeError("there is no object mode: leave such a function without a decorator")
        if unknown := given.keys() - {"locals", "forceobj", *TARGET_OPTIONS, *_WITHOUT_EFFECT}:
            raise TypeError(f"there is no option `{min(unknown)}`")
        fastmath, error_model = given.get("fastmath", False), given.get("error_model")
        if error_model not in (None, "python", "numpy"):
            raise ValueError(f"`error_model` is 'python' or 'numpy', not {error_model!r}")
        if isinstance(fastmath, dict):
            fastmath = {flag for flag, is_set in fastmath.items() if is_set}
        if isinstance(fastmath, set | frozenset):
            fastmath = {"fast", "reassoc"} & fastmath
        if not isinstance(signatures, list):
            signatures = [] if signatures is None else [signatures]
        return Options(
            bool(fastmath),
            bool(given.get("parallel")),
            error_model,
            {name: types.as_type(kind) for name, kind in (given.get("locals") or {}).items()},
            tuple(map(types.as_signature, signatures)),
        )
