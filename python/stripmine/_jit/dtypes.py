"""What may stand for a dtype."""

from typing import Any

import numpy as np

from .. import types
from .values import Dtype, Refusal, Static, Value, describe, is_none


def from_object(value: Any) -> Dtype:
    if types.is_numba_type(value) or isinstance(value, types.Type):
        value = getattr(types.as_type(value), "dtype", value)
    dtype: Dtype = np.dtype(value)
    return dtype


def required(value: Value) -> Dtype:
    try:
        if isinstance(value, Static):
            return from_object(value.value)
    except TypeError:
        pass
    raise Refusal(f"expected a dtype, but this is {describe(value)}")


def optional(value: Value) -> Dtype | None:
    return None if is_none(value) else required(value)
