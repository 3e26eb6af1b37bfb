"""Numba's decorators: signatures, options and ufuncs."""

import math
import pickle

import numba
import numpy as np
import pandas as pd
import pytest
import stripmine
import xarray as xr
from agreement import OPERANDS, assert_agrees, assert_same
from stripmine import guvectorize, jit, njit, vectorize

X, A = OPERANDS["x"], OPERANDS["a"]


def scaled(x, k):
    return x[0] * k


@pytest.mark.parametrize(
    "signature",
    [
        "i2(f8[:], i1)",
        ["i2(f4[:], i1)", "int16(float64[::1], int8)"],
        stripmine.int16(stripmine.float64[:], stripmine.int8),
        numba.int16(numba.float64[::1], numba.int8),
    ],
    ids=["string", "list", "ours", "numba's"],
)
def test_a_signature_converts_arguments_and_results(signature):
    function, x = njit(signature, inline="always", cache=True)(scaled), np.array([1000.75])
    assert function(x, 300) == jit(lambda x: function(x, 300))(x) == 44033 - 2**16
    with pytest.raises(TypeError, match="takes .* but it is given a 1-d array of int64"):
        function(np.ones(1, int), 1)


def test_the_signature_that_fits_best_is_taken():
    third = njit(["f4(f4)", "f8(f8)", "i8(i8)"])(lambda x: x / 3)
    assert [third(np.float32(1)), third(1.0), third(np.int8(7))] == [np.float32(1 / 3), 1 / 3, 2]


def test_locals_have_their_declared_types():
    @njit(locals={"total": stripmine.uint8})
    def checksum(values):
        total = 0
        for value in values:
            total += value
        return total

    assert checksum(np.arange(100)) == 4950 % 256


def test_error_models():
    def divide(a, b):
        return a / b, int(a) // int(b)

    assert njit(error_model="numpy")(divide)(1.0, 0.0) == (math.inf, 0)
    with pytest.raises(ZeroDivisionError):
        njit(error_model="python")(lambda a, b: a / b)(1.0, 0.0)
    assert njit(error_model="numpy")(divide).targetoptions["error_model"] == "numpy"
    with pytest.raises(TypeError, match="no option `fast`"):
        njit(fast=True)


def test_plain_and_numba_functions_are_compiled_from_their_source():
    theirs = numba.njit(locals={"k": numba.int8})(scaled)

    @njit
    def both(x):
        return scaled(x, 300), theirs(x, 300)

    for function in (both, pickle.loads(pickle.dumps(both))):
        assert function(np.ones(1)) == (300, 44)
    assert not theirs.signatures


@vectorize(["f4(f4, f4)", "f8(f8, f8)"], identity=0)
def norm(a, b):
    """Of two components."""
    return math.sqrt(a * a + b * b)


@guvectorize(["void(f8[:], f8, f8[:], f8[:])"], "(n),()->(n),()")
def shares(x, power, out, total):
    total[0] = (np.abs(x) ** power).sum()
    out[:] = np.abs(x) ** power / total[0]


def test_vectorize_gives_a_ufunc():
    assert isinstance(norm, np.ufunc) and "two components" in norm.__doc__
    for operands in [(A, A[0]), (OPERANDS["x32"], 2), (OPERANDS["strided"], A[:, :1]), (3, 4)]:
        assert_same(norm(*operands), np.hypot(*operands))
    for method in ("reduce", "accumulate"):
        assert_same(getattr(norm, method)(abs(A)), getattr(np.hypot, method)(abs(A)))
    assert_same(norm.reduce(X), np.hypot.reduce(X))
    assert_same(norm(X, 1, out=np.zeros(21), where=X > 0), np.hypot(X, 1) * (X > 0))
    assert_agrees(jit(lambda x: norm(x, 2) + norm(x[0], x[1])), X)


def test_vectorize_without_signatures():
    @vectorize
    def quotient(a, b):
        if b < 0:
            raise ValueError("negative")
        return a // b

    for operands in [(np.arange(9), 2), (X, 0.5)]:
        assert_same(quotient(*operands), np.floor_divide(*operands))
    with pytest.raises(ValueError, match="negative"):
        quotient(np.arange(9), -1)


def test_guvectorize_gives_a_generalized_ufunc():
    assert shares.signature == "(n),()->(n),()"
    for axis in (0, 1):
        total = (A * A).sum(axis, keepdims=True)
        found = shares(A, 2, axes=[axis, (), axis, ()])
        assert_same(found, (A * A / total, total.ravel()))


@guvectorize(["void(f8[:], i8[:], f8[:])"], "(n),(n),(m)")
def add_by_label(values, labels, totals):
    for k in range(len(values)):
        totals[labels[k]] += values[k]


def test_a_generalized_ufunc_without_outputs_writes_its_inputs():
    totals = np.zeros((5, 2))
    add_by_label(A, np.arange(6) % 2, totals)
    assert_same(totals, A.reshape(5, 3, 2).sum(1))


def test_a_fault_in_a_ufunc_has_its_line_and_its_names():
    with pytest.raises(IndexError, match=r"test_decorators.py:.*`totals`.*\n +totals\[labels"):
        add_by_label(X, np.arange(21), np.zeros(2))


def laplacian(a, scale):
    return scale * (a[0, 1] + a[1, 0] + a[0, -1] + a[-2, 0] - 4 * a[0, 0])


def weighted(a, weights):
    total = a[-1:1, 0:2].sum()
    for k in range(-1, 2):
        total += a[k, 0] * weights[k + 1]
    return total


@pytest.mark.parametrize(
    ("kernel", "options", "argument"),
    [
        (laplacian, {}, 0.5),
        (laplacian, {"cval": 7.0}, 2),
        (weighted, {"neighborhood": ((-1, 1), (0, 1)), "standard_indexing": ("weights",)}, X),
    ],
)
def test_stencils_are_numbas(kernel, options, argument):
    ours, theirs = (module.stencil(**options)(kernel) for module in (stripmine, numba))
    assert_same(ours(A, argument), expected := theirs(A, argument))
    caller = pickle.loads(pickle.dumps(jit(lambda a, other: ours(a, other) + 1)))
    assert_same(caller(A, argument), expected + 1)
    assert_same(ours(A, argument, out=np.ones((5, 6))), theirs(A, argument, out=np.ones((5, 6))))


def test_a_stencil_reads_nothing_outside_its_array():
    assert_same(stripmine.stencil(laplacian)(A[:2], 1), np.zeros((2, 6)))
    with pytest.raises(IndexError):
        stripmine.stencil(neighborhood=((-1, 1), (-1, 1)))(laplacian)(A[1:], 1)
    with pytest.raises(TypeError, match="needs a `neighborhood`"):
        stripmine.stencil(standard_indexing=("weights",))(weighted)(A, X)


def test_ufuncs_work_in_pandas_and_xarray():
    frame = pd.DataFrame(A, columns=list("abcdef"))
    pd.testing.assert_frame_equal(norm(frame, 1.0), np.hypot(frame, 1.0))
    labelled = xr.DataArray(A, dims=["t", "x"])
    xr.testing.assert_allclose(norm(labelled, labelled[0]), np.hypot(labelled, labelled[0]))
    cores = {"input_core_dims": [["t"], []], "output_core_dims": [["t"], []]}
    xr.testing.assert_allclose(
        xr.apply_ufunc(shares, labelled, 1, **cores)[1], abs(labelled).sum("t")
    )


def test_ufuncs_work_on_a_dask_cluster():
    import dask.array as da
    from distributed import Client

    blocks = da.from_array(A, (2, 6))
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        found = da.compute(norm(blocks, 1.0), shares(blocks, 1.0)[1])
    assert_same(found, (np.hypot(A, 1), abs(A).sum(1)))
