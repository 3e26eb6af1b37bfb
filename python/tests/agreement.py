"""Compares what compiled code does with what Python and NumPy do."""

import copy
import warnings

import numpy as np

_random = np.random.default_rng(7)
_holes = _random.standard_normal((5, 6))
_holes[[0, 2, 2, 4], [1, 0, 5, 1]] = np.nan

# What a snippet may name.
OPERANDS = {
    "x": _random.standard_normal(21),
    "y": _random.random(21) + 0.5,
    "x32": _random.standard_normal(21, np.float32),
    "z": _random.standard_normal(21) + 1j * _random.standard_normal(21),
    "ints": _random.integers(-9, 9, 21, np.int32),
    "octets": _random.integers(0, 256, 21, np.uint8),
    "picks": np.array([3, 0, -1, 3, 2]),
    "a": _random.standard_normal((5, 6)),
    "b": _random.standard_normal((6, 4)),
    "fortran": np.asfortranarray(_random.standard_normal((5, 6))),
    "strided": _random.standard_normal((11, 20))[::-2, 1::3][:5, :6],
    "holes": _holes,
    "cube": _random.standard_normal((3, 5, 6), np.float32),
    "empty": np.zeros((0, 6)),
    "point": np.array(2.5),
    "days": np.array(["2024-02-28", "1969-12-31", "NaT", "2100-03-01"], "M8[D]"),
    "waits": np.array([90, -30, 7, "NaT"], "m8[m]"),
    "n": 3,
    "h": 0.75,
}


def fresh(value):
    """A copy that keeps the strides."""
    if not isinstance(value, np.ndarray) or value.base is None or not value.size:
        return copy.deepcopy(value)
    base = value.base.copy("A")
    offset = value.ctypes.data - value.base.ctypes.data
    return np.ndarray(value.shape, value.dtype, base.ravel("A"), offset, value.strides)


def assert_same(found, expected):
    """Arrays have the same dtype too. Numbers come back as Python's own."""
    if isinstance(expected, tuple | list):
        assert isinstance(found, list) == isinstance(expected, list)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
        return
    assert np.shape(found) == np.shape(expected)
    dtype = np.asarray(expected).dtype
    if np.ndim(expected):
        assert found.dtype == dtype
    if dtype.kind in "fc":
        tolerance = 2e-5 if np.finfo(dtype).bits == 32 else 1e-12
        np.testing.assert_allclose(found, expected, tolerance, tolerance)
    else:
        np.testing.assert_array_equal(found, expected)


def assert_agrees(function, *arguments, plain=None):
    """In its result, and in what it does to its arguments."""
    ours, theirs = (tuple(map(fresh, arguments)) for _ in range(2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = (plain or function.py_func)(*theirs)
    assert_same(function(*ours), expected)
    for pair in zip(ours, theirs):
        if isinstance(pair[0], np.ndarray):
            assert_same(*pair)
