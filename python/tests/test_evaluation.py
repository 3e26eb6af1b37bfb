"""When `@jit` reads a value: from left to right, and only once it is assigned."""

import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from stripmine import jit

# The elements of `p` stay below 4, so that each is a subscript of `p` and of `a`.
CALLEES = """
@jit
def step(p):
    for k in range(4):
        p[k] = (p[k] + k + 1) % 4
    return np.int64(p[1])

@jit
def early(p, k):
    p[k] = (p[k] + 1) % 4
    if p[0] > 1:
        return np.int64(p[2])
    return 1

@jit
def same(a, p):
    step(p)
    return a

@jit
def pair(x, y):
    return (2 * x + y) % 4
"""
# Each `#` is another expression.
LEAVES = ["p[0]", "p[1]", "p[3]", "step(p)", "early(p, 0)", "2"]
EXPRESSIONS = (
    "p[#]; a[#, #]; a[#][#]; a.T[#, #]; a[:, #][#]; a[(#, #)]; same(a, p)[#, #]; len(p[#:#]) % 4;"
    "(# + #) % 4; max(#, #); pair(#, #); pair(y=#, x=#); early(p, #); (# if # > 1 else #);"
    "(# and #); (# or #); int(# < # <= #); (#, #)[1]; (int(#) + 0, int(#) + 0)[# % 2]"
).split(";")
STATEMENTS = [
    "a[#, #] = #",
    "a[#, #] ^= #",
    "p[#] ^= #",
    "a[#][#] ^= #",
    "rows['k'][#] ^= #",
    "rows[#]['v'][#] ^= #",
    "rows[#] = rows[#]",
    "a[#, #:#] = #",
    "a[#, #]: int = #",
    "p[#] = a[#, #] = #",
    "p[#], p[#] = #, #",
    "total = total * 5 + # + 4 * #",
    "for i in range(#, # + 2): total += i * #",
    "for i, v in zip(range(#), a[#]): total += v + #",
]


def fill(choose, template, depth):
    def operand():
        forms = EXPRESSIONS if depth and choose.random() < 0.4 else LEAVES
        return fill(choose, choose.choice(forms).strip(), depth - 1)

    first, *rest = template.split("#")
    return first + "".join(operand() + text for text in rest)


@pytest.mark.parametrize("dtype", ["i8", "u4"])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_calls_that_write_keep_pythons_order(define, statement, dtype):
    choose = random.Random(statement + dtype)
    body = "".join(f"    {fill(choose, statement, 2)}\n" for _ in range(6))
    source = f"{CALLEES}\n@jit\ndef f(a, p, rows):\n    total = 0\n{body}    return total"
    outcomes = []
    for f in (define(source), define(source.replace("@jit", ""))):
        a, p = np.arange(16).reshape(4, 4) * 7 // 3 % 4, np.array([0, 3, 1, 2], dtype)
        rows = np.zeros(4, [("k", "i8"), ("v", "i8", 4)])
        rows["v"] = a
        outcomes.append((f(a, p, rows), a.tolist(), p.tolist(), rows.tobytes()))
    assert outcomes[0] == outcomes[1], body


@pytest.mark.parametrize(
    "source", Path(__file__).with_name("aliasing.txt").read_text().strip().split("\n\n")[1:]
)
def test_a_value_stays_as_it_was_read(check, source):
    check(source)


def test_the_message_of_an_assert_is_evaluated_only_if_it_fails(define):
    f = define(f"{CALLEES}\n@jit\ndef f(p):\n    assert p[0] == 0, (step(p), 'no')[1]")
    p = np.zeros(4, int)
    f(p)
    assert not p.any()
    with pytest.raises(AssertionError, match="no"):
        f(p + 1)


def test_a_variable_that_was_not_assigned_is_an_error():
    @jit
    def last_positive(x):
        for i in range(len(x)):
            if x[i] > 0:
                found = x[i]
        x[:] = 0
        copy = np.ones(len(x))
        return i, found, copy

    assert last_positive(np.array([3.0, 4.0, -1.0]))[:2] == (2, 4.0)
    with pytest.raises(UnboundLocalError, match="`found`"):
        last_positive(np.array([-1.0]))
    with pytest.raises(UnboundLocalError, match="`i`"):
        last_positive(np.zeros(0))


def test_each_compilation_reads_the_globals():
    @jit
    def scaled(x):
        return x * factor

    factor = 2
    assert scaled(1) == pickle.loads(pickle.dumps(scaled))(1) == 2
    factor = 3
    assert scaled(1.0) == pickle.loads(pickle.dumps(scaled))(1.0) == 3


def test_a_compiled_function_may_have_the_name_of_a_built_in():
    @jit
    def enumerate(x):
        return x[1:]

    @jit
    def total(x):
        result = 0
        for value in enumerate(x):
            result += value
        return result

    assert total(np.array([1, 2, 3])) == 5
