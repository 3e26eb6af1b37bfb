"""The types and the values of arithmetic under `@jit`."""

import itertools
import math
import random
import re
from pathlib import Path

import numpy as np
import pytest
from numpy import float32, int8, int16, int32, int64, uint8, uint32, uint64
from stripmine import jit

DTYPES = [np.dtype(code) for code in "b1 i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()]
TOP = 2**64 - 1
# Numba makes a `float32` of this power, and an `int64` of a rounded `uint64`.
UNLIKE_NUMBA = {("a ** b", "b1", "i4"), ("pow(a, b)", "b1", "i4"), ("round(a)", "u8")}


def numba_types():
    """Each group of expressions, with the type that they give for each list of operand types."""
    for paragraph in Path(__file__).with_name("numba_types.txt").read_text().split("\n\n")[1:]:
        heading, _, table = paragraph.rpartition(";")
        expressions, codes = [text.strip() for text in heading.split(";")], table.split()
        operands = itertools.product(DTYPES, repeat=1 if len(codes) == len(DTYPES) else 2)
        types = {key: code for key, code in zip(operands, codes, strict=True) if code != "--"}
        yield pytest.param(expressions, types, id=expressions[0])


@pytest.mark.parametrize(("expressions", "types"), list(numba_types()))
def test_types_are_numbas_and_values_are_pythons(define, expressions, types):
    choose = random.Random(1)
    for expression in expressions:
        pool = list(types)
        singles = [operands for operands in pool if float32 in operands]
        names = "ab"[: len(pool[0])]
        f = define(f"@jit\ndef f({', '.join(names)}):\n    return np.full(1, {expression})")
        for operands in choose.sample(singles, min(6, len(singles))) + choose.sample(pool, 3):
            if (expression, *(dtype.str[1:] for dtype in operands)) in UNLIKE_NUMBA:
                continue
            is_inverse = re.search("a(rc)?(sin|cos)", expression)
            numbers = choose.random() if is_inverse else choose.uniform(3, 5), choose.uniform(1, 3)
            arguments = [dtype.type(number) for dtype, number in zip(operands, numbers)]
            plain = {name: value.item() for name, value in zip(names, arguments)}
            plain = {name: int(x) if isinstance(x, bool) else x for name, x in plain.items()}
            found, wanted = f(*arguments), np.dtype(types[operands])
            assert found.dtype == wanted, (expression, operands)
            if "exp2" not in expression or hasattr(math, "exp2"):
                expected = np.array(eval(expression, {"math": math, "np": np}, plain))
                rtol = 2e-6 if wanted == float32 else 1e-14
                np.testing.assert_allclose(
                    found, expected.astype(wanted), rtol, 0, True, expression
                )


@pytest.mark.parametrize(
    ("expression", "a", "b", "expected"),
    [
        ("int(a) >> b", uint64(0xF000000000000001), 60, 15),
        ("int(a), round(a), math.floor(a), float(a)", uint64(TOP), 0, (TOP, TOP, TOP, 2.0**64)),
        ("int(a) % b, int(a) // b, divmod(int(a), b)[1]", uint64(TOP), 10, (5, TOP // 10, 5)),
        ("int(a) % b, int(a) // b", uint64(TOP), -7, (TOP % -7, TOP // -7)),
        ("int(a) - int(b)", uint64(2**63), uint64(2**63 + 5), -5),
        ("int(a) * int(a) % b", uint32(2**32 - 1), 1009, (2**32 - 1) ** 2 % 1009),
        ("int(a) * int(b) >> 32", uint32(2**32 - 1), uint32(2**32 - 1), 2**32 - 2),
        ("a ^ int(b), a - int(b)", uint64(TOP), uint8(1), (TOP - 1, TOP - 1)),
        ("int(a) - int(b), -int(a), ~int(a)", uint8(3), uint8(200), (-197, -3, -4)),
        ("int(a) * int(a) - max(int(a), int(b))", uint8(3), uint8(200), -191),
        (
            "abs(int(a)), abs(a), -a, -b, ~b",
            int16(-32768),
            uint8(1),
            (32768, -32768, -32768, 255, 254),
        ),
        ("float(a) * b", float32(0.1), float32(3), float(float32(0.1) * float32(3))),
        ("np.minimum(a, b)", float32(1e9), 2**24 + 1, 2.0**24),
        ("np.fmod(a, b), a % b", int8(-7), int8(3), (-1, 2)),
        ("a < b, a == b", 2**63 - 1, uint64(2**63), (True, False)),
        ("a & (2**64 - 1), a & ((1 << 64) - 1), 10**-3", uint64(TOP), 0, (TOP, TOP, 0.001)),
        ("a == -9223372036854775808, a == -(2**63)", -(2**63), 0, (True, True)),
        ("a << b, a >> b, -a >> b, np.uint64(a) >> b, a << 64", 5, 64, (0, 0, -1, 0, 0)),
        ("a << b, -a >> b, np.uint64(a) << b", 1, 63, (-(2**63), -1, 2**63)),
        ("a**b", uint64(3), uint64(2**63 + 1), pow(3, 2**63 + 1, 2**64)),
        ("a**b", 0.5, uint64(2**63 + 1), 0.0),
        ("int(a), round(b), np.uint64(b)", math.nan, 1e19, (-(2**63), -(2**63), 10**19)),
    ],
)
def test_edges(define, expression, a, b, expected):
    assert define(f"@jit\ndef f(a, b):\n    return {expression}")(a, b) == expected


def test_a_shift_may_be_the_extent_of_a_result(define):
    f = define("@jit\ndef f(x, k):\n    x[0] = 1\n    return np.zeros((3 << k, 64 >> k))")
    assert f(np.zeros(1), 2).shape == (12, 16)


def test_a_difference_of_ints_is_signed_after_paths_meet():
    @jit
    def drop(x):
        low = high = int(x[0])
        for value in x:
            low, high = min(low, int(value)), max(high, int(value))
        return low - high

    assert drop(np.array([7, 250, 3], uint8)) == -247


@pytest.mark.parametrize("source", ["f4", "f8"])
@pytest.mark.parametrize("target", [dtype for dtype in DTYPES if dtype.kind in "iu"], ids=str)
def test_floats_wrap_into_integers(source, target):
    @jit
    def store(x, y):
        y[0] = x
        for i in range(len(x)):
            y[1, i] = x[i]
            y[2, i] += x[i]
            y[3, i] = y.dtype.type(x[i])
            y[4, i : i + 1] = x[i]
            y[5, i] = np.full(1, x[i], y.dtype)[0]

    x = np.tile(np.array([300.7, 256, -1, -0.9, -129.5, 70000.2, 5e9, -5e9, 2**62], source), 9)
    x[:3] = np.nan, np.inf, -1e30
    whole = [-(2**63)] * 3 + [int(value) for value in x[3:]]
    y = np.zeros((6, len(x)), target)
    store(x, y)
    assert y.tolist() == [np.array(whole, int64).astype(target).tolist()] * 6


@pytest.mark.parametrize("base", [1.0000001, -0.9999999, float32(1.000001)], ids=repr)
@pytest.mark.parametrize("n", [1000, 65536, 10**7 + 1, -(10**7)])
def test_large_integer_powers_of_a_float(define, base, n):
    f = define("@jit\ndef f(x, n):\n    return x**n, x**N, pow(x, n), np.power(x, n)", N=n)
    tolerance = 4 * np.finfo(type(base)).eps
    for exponent in (n, int32(n)):
        np.testing.assert_allclose(f(base, exponent), float(base) ** n, rtol=tolerance)


@pytest.mark.parametrize(
    "bounds",
    [
        (uint64(2**63 - 2), uint64(2**63 + 2), 1),
        (uint64(TOP), uint64(TOP - 7), -3),
        (-(2**63), 2**63 - 1, 2**62),
        (2**63 - 1, -(2**63), -(2**63)),
    ],
)
def test_ranges_span_all_64_bits(bounds):
    def last(start, stop, step):
        count, found = 0, start
        for i in range(start, stop, step):
            count, found = count + 1, i
        return count, found

    assert jit(last)(*bounds) == last(*bounds)


def test_a_huge_unsigned_bound_lies_past_the_end():
    @jit
    def clipped(x, most):
        for i in range(most):
            if x[i] > 1:
                return i, len(x[:most]), len(x[most:])
        return -1, -1, -1

    assert clipped(np.arange(5), uint64(TOP)) == (2, 5, 0)


def test_a_callee_keeps_its_own_rounding():
    @jit
    def compensated(x):
        total = error = 0.0
        for value in x:
            term = value - error
            new = total + term
            error = (new - total) - term
            total = new
        return total

    @jit
    def in_order(x):
        total = 0.0
        for value in x:
            total += value * value
        return total

    @jit(fastmath=True)
    def caller(x):
        return compensated(x), in_order(x)

    x = np.random.default_rng(0).standard_normal(5000)
    assert caller(x) == (compensated.py_func(x), in_order.py_func(x))


def test_none_for_a_dtype_means_the_default():
    @jit
    def make(x, dtype=None):
        return np.zeros_like(x, dtype), dtype is None

    @jit
    def both(x, like):
        return make(x), make(x, like.dtype)

    found = both(np.ones(2, int8), np.ones(1))
    assert [(made.dtype, was_none) for made, was_none in found] == [(int8, True), (float, False)]
