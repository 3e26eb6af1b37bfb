"""`@jit`, against the same functions run by Python."""

import itertools
import math
import multiprocessing
import os
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from agreement import assert_agrees, assert_same
from stripmine import jit, prange

TABLE = np.array([[1.5, -np.inf], [2.0, 4.0]])
STEPS = ((0, 1), (2, -1))
PARTICLE = np.dtype([("tag", "u1"), ("v", "f8", 2)], align=True)
random = np.random.default_rng(1)
X, GRID, INTS = random.standard_normal(37), random.random((7, 9)), random.integers(-9, 9, 30)
CASES = []


def case(*calls):
    def register(plain):
        CASES.extend(pytest.param(jit(plain), call, id=plain.__name__) for call in calls)
        return plain

    return register


@jit
def clip(value, low=-0.5, high=0.5):
    if value < low:
        return low
    elif value > high:
        return high
    return value


@jit
def bump(x, at):
    x[at] += 1
    return x[at], at


@jit
def doubled(x):
    y = np.empty_like(x)
    for i in prange(x.size):
        y[i] = 2 * x[i]
    return y


@case((X,), (X[::-3],))
def calls(x):
    total = x[0] + bump(x, 0)[0]
    for value in doubled(x):
        total += clip(value, high=1) if value and bump(x, -1)[1] else 0
    return doubled(x), total


@case((X, 3), (X, -40), (X, 0))
def negative_indices(x, shift):
    for i in range(len(x)):
        x[i] += x[i - 1] + x[(i + shift) % len(x)] + x[-1 - i]
    return x[shift:], x[:shift], x


@case(*((a, b) for a in (7, -7, 7.5, -1e300, 0.0) for b in (2, -2, 0.3)))
def division(a, b):
    return a // b, a % b, a / b, b**3, 2.0**b, b ** (a > 0), -a, not a, a or b, 0 < b <= a


@case((1, 20, 3), (20, 1, -4), (5, 5, 1), (5, 9, -1))
def ranges(start, stop, step):
    total = i = 0
    for i in range(start, stop, step):
        total = total * 3 + i
    last = i
    for i in range(stop, start, -2):
        if i % 3 == 0:
            continue
        total += i
    while True:
        total //= 2
        if total < 10:
            break
    return total, last


@case((GRID,), (GRID.T,), (GRID[1:, ::2],))
def views(a):
    sums = np.full(a.shape[1], 0.5)
    for i, row in enumerate(a):
        row[0], row[-1] = row[-1], row[0]
        for u, v in zip(row[1:], a.T[:, i]):
            sums[i % len(sums)] += u * v
    a[2, 1:-1] = 7
    return sums


@case((INTS,), (INTS[:0],))
def computed_shape(x):
    count = 0
    for value in x:
        count += value > 0
    if count == 0:
        return np.ones((1, 1), np.int64)
    table = np.zeros((count, count + 1), dtype=x.dtype)
    table[-1, -1] = x[0]
    return table


@case((0, (1.5, 2)), (1, (2, 3), 4))
def constants(k, pair, extra=None):
    total = TABLE[k, 0] + STEPS[1][k] + math.pi + pair[0] * pair[1] + np.iinfo(np.int8).max
    if extra is not None:
        total += extra
    return total, max(k, 0.5, TABLE[0, 1])


@case((X,), (X, 2))
def optional(x, scale=None):
    x[0] += bump(x, 0)[0]
    if scale is None:
        return x[0]
    return x[0] * scale


@case((0.3,), (2,))
def functions(x):
    rounded = math.floor(x), round(x), int(-x), np.ceil(x), abs(-x), np.isnan(x)
    return rounded, math.exp(x), np.arctan2(x, 2), math.sqrt(x), np.maximum(x, 1), np.float32(x)


@case((np.ones(5, PARTICLE),))
def records(p):
    for i in range(1, len(p)):
        one = p[i]
        one["v"][1] += p["v"][i - 1, 1] + p[i]["tag"]
    p[0] = p[-1]


@case((X,))
def carried(x):
    for i in range(len(x)):
        if i > 0:
            x[i] -= previous  # noqa: F821
        previous = x[i] * 2  # noqa: F841


@pytest.mark.parametrize(("function", "arguments"), CASES)
def test_agrees_with_python(function, arguments):
    for compiled in (function, function, pickle.loads(pickle.dumps(function))):
        assert_agrees(compiled, *arguments, plain=function.py_func)


def test_the_benchmark_functions_agree_with_python():
    define = runpy.run_path(Path(__file__).parents[2] / "bench/functions.py")["define"]
    for function, make in define(jit):
        # Python's own `uint8` arithmetic wraps where Numba's widens.
        plain, ours = (make(np.random.default_rng(0)) for _ in range(2))
        if function.__name__ == "grey":
            plain = plain[0].astype(int), plain[1]
        assert_same(function(*ours), function.py_func(*plain))
        assert_same(ours[1:], plain[1:])
        np.testing.assert_allclose(ours[0], plain[0], rtol=1e-12)


def test_tuples_are_sliced():
    def shapes(x):
        return x.shape[:1], np.zeros(x.shape[::-1])

    assert_same(jit(shapes)(GRID), shapes(GRID))


def test_explain_needs_types():
    with pytest.raises(TypeError, match="example arguments"):
        jit(from_slice).explain()


def test_parallel_gives_the_same_bits(monkeypatch):
    def waves(x):
        y = np.empty_like(x)
        for i in prange(len(x)):
            y[i] = math.sin(x[i])
        return y

    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3), raising=False)
    x, threaded = np.linspace(0, 9, 1_000_000), jit(parallel=True, cache=True)(waves)
    np.testing.assert_array_equal(threaded(x), jit(waves)(x))
    assert "parallelize" in threaded.explain().loops[0]["transforms"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parallel_works_after_fork(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3), raising=False)

    @jit(parallel=True)
    def waves(x):
        y = np.empty_like(x)
        for i in prange(len(x)):
            y[i] = math.sin(x[i])
        return y

    x = np.linspace(0, 9, 1_000_000)
    expected = waves(x)
    assert "parallelize" in waves.explain().loops[0]["transforms"]
    # The child has the pool that this call started, but none of its threads.
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(waves(x), expected), daemon=True
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_an_index_that_wrapped_counts_from_the_end():
    @jit
    def buckets(data, counts):
        part, state = counts[2:14], 5381
        for byte in data:
            state = state * 1000003 + byte
            part[state >> 60] += 1

    data, counts, expected = np.arange(50, dtype=np.uint8), np.zeros(16), np.zeros(16)
    buckets(data, counts)
    state = 5381
    for byte in data.tolist():
        state = (state * 1000003 + byte + 2**63) % 2**64 - 2**63
        expected[2:14][state >> 60] += 1
    assert_same(counts, expected)
    with pytest.raises(IndexError):
        jit(from_slice)(X, np.uint64(2**64 - 1))


def from_slice(x, at):
    return x[5:][at]


def test_only_values_that_meet_decide_a_type():
    def halve(x):
        at, total = len(x), np.float32(0)
        while at > 0:
            at = at / 2
            at = int(at)
            total = np.float64(total + x[at]) * 0.1
            if at == 9:
                x[at] = total
            total = np.float32(total)
        return total, x[at]

    singles = X.astype(np.float32)
    assert jit(halve)(singles.copy()) == halve(singles.copy())


def test_arrays_are_assigned_as_if_they_did_not_overlap():
    def shift(x, y):
        x[1:] = x[:-1]
        x[2:] = y

    for make in (X.copy, GRID.copy):
        found, expected = make(), make()
        jit(shift)(found, found[:-2])
        shift(expected, expected[:-2])
        assert_same(found, expected)
    with pytest.raises(ValueError, match="shape"):
        jit(shift)(X.copy(), X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_composed_functions_agree_with_numpy(dtype):
    def many(a, b):
        exact = np.sign(a), np.square(a), np.round(a), np.fmod(a, b), divmod(a, b)
        return exact, np.hypot(a, b), np.sinh(a), np.cosh(a), np.power(a, b)

    compiled, tolerance = jit(many), 4 * np.finfo(dtype).eps
    with np.errstate(all="ignore"):
        edges = np.array([0, 1e-200, -1e-9, 0.3, -2.5, 30, -710, 1e200, np.inf, np.nan], dtype)
        for a, b in itertools.product(edges, edges):
            found, expected = (np.hstack([*r[0], *r[1:]]) for r in (compiled(a, b), many(a, b)))
            np.testing.assert_allclose(found, expected, rtol=tolerance, err_msg=f"{a}, {b}")


def test_faults_name_the_python_line():
    @jit
    def pick(x, at, by):
        assert by != 1, "not one"
        value = x[at]
        return value // by

    line = pick.py_func.__code__.co_firstlineno
    with pytest.raises(IndexError, match=f"test_jit.py:{line + 3}: index -31 .* 30\n *value = "):
        pick(INTS, -31, 2)
    with pytest.raises(ZeroDivisionError, match=f"test_jit.py:{line + 4}:"):
        pick(INTS, at=0, by=0)
    with pytest.raises(AssertionError, match="not one"):
        pick(INTS, 0, 1)
    with pytest.raises(ValueError, match="read-only"):
        bump(np.broadcast_to(X, X.shape), 0)


def test_explanations_speak_python():
    @jit
    def scale(x):
        total = np.float32(0)
        for i in range(1, len(x)):
            x[i - 1] = x[i] * 0.1
        for i in range(len(x)):
            total += x[i]
        return total

    line = scale.py_func.__code__.co_firstlineno
    explanation = scale.explain(np.ones(1000, np.float32))
    assert [(loop["line"], loop["vectorized"]) for loop in explanation.loops] == [
        (line + 3, True),
        (line + 5, False),
    ]
    for words in (
        "for i in range(1, len(x))",
        "`total` carries a floating-point sum",
        "fastmath=True",
        "`np.float32(…)` around `0.1`",
    ):
        assert words in str(explanation)
    changes = [[advice["change"] for advice in nest["advice"]] for nest in explanation.nests]
    assert changes == [["float32"], ["fast"]]
    assert "x[i - 1]" in str(scale.deps())


def test_pickles_of_format_1_load():
    blend, twice, program = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    assert blend(np.array([4.0, 4.0, 20.0])).tolist() == [4, 8]
    assert twice(4) == program.twice(4) == 8
