"""The rest of the Python that Numba compiles, and what is refused."""

import enum
import math
import random
import subprocess
import sys
from collections import namedtuple

import numba
import numpy as np
import pytest
from agreement import OPERANDS, assert_agrees, assert_same
from stripmine import jit

SNIPPETS = [
    "w = complex(h, n); w * w - 1 / w, abs(w), w.conjugate(), cmath.exp(w), cmath.phase(w), w**2",
    "p, q, r = x[:3]; (s, t), *rest = a[:, :2][0], n, h; p + q * r, s - t, rest",
    "n in ints, h in x, 2 not in (1, n), n in range(0, 9, 3), (1, n) < (1, 4)",
    "[v * v for v in x if v > 0], [(i, j) for i in range(n) for j in range(i)]",
    "np.array([[i * j for j in range(4)] for i in range(n)]), sum(v * v for v in x)",
    "t = [1, 2]; t.append(h); t += [7]; t.insert(0, t.pop()); t.reverse(); t, t[1:], t.index(2)",
    "t = sorted(ints, key=lambda v: -abs(v)); t.remove(t[0]); t, len(t), max(t), [0] * n",
    "t = []\nu = t\nfor v in x:\n    if v > 0: u.append(v)\nnp.array(t)",
    "t = set(ints); u = {1, n, -0.0}; len(t), 0 in u, h in t, t & u, t | u, t.difference(picks)",
    "t = set()\nfor k in range(3000):\n    t.add(k * k % 257)\n    t.discard(k * 7 % 263)\nsorted(t)",
    "t = set(range(40))\nfor k in range(39): t.remove(k * 7 % 40)\nt, bool(t), 0 in t",
    "for k in range(n):\n    if x[k] > 9: break\nelse:\n    k = -1\nk",
    "k = 0\nwhile k < n:\n    k += 1\n    if y[k] > 0: break\nelse:\n    k = -1\nk",
    "for at in np.ndindex(cube.shape):\n    cube[at] += at[0] * at[-1]",
    "t = 0.0\nfor (i, j), v in np.ndenumerate(strided):\n    t += i * v - j\nt",
    "t = 0.0\nfor u, v in zip(reversed(x), a.flat):\n    t = t / 2 + u * v\nt",
    "best = None\nfor v in x:\n    if best is None or v > best: best = v\nbest",
    "def scaled(v, by=2): return v * by * h\nscaled(x), scaled(n, by=1)",
    "math.gamma(h), math.lgamma(n + h), math.erfc(n), math.asinh(h), math.log(n, 2), round(h, 1)",
    "t = [1, n]; u = t; t *= 2; u, sorted([(ints[k], x[k]) for k in range(21)], reverse=True)",
    "t = list(ints); heapq.heapify(t); heapq.heappush(t, 2); heapq.heappushpop(t, 6), t",
    "t = [(h, 0)]\nfor k in range(21): heapq.heappush(t, (x[k], k))\n[heapq.heappop(t) for _ in x]",
    "with np.errstate(divide='ignore'):\n    t = x\n    if n > 1: t = x / 0\nt",
]


@pytest.mark.parametrize("source", SNIPPETS)
def test_agrees_with_python(check, source):
    check(source)


Limits = namedtuple("Limits", "low high", defaults=[1.0])


class Edge(enum.IntEnum):
    WRAP = 0
    CLAMP = 1


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


def test_named_tuples_and_enums():
    @jit
    def choose(limits, edge, colour):
        wider = Limits(low=limits.low - edge)
        return wider, Colour.RED if colour is Colour.BLUE else colour, edge == Edge.CLAMP, Edge(0)

    for arguments in [(Limits(0.5), Edge.CLAMP, Colour.BLUE), (Limits(2.0), Edge.WRAP, Colour.RED)]:
        assert repr(choose(*arguments)) == repr(choose.py_func(*arguments))


def spread(window, scale=1):
    return (window.max() - window.min()) * scale


def test_functions_as_arguments():
    @jit
    def rolling(x, statistic, *extra):
        return np.array([statistic(x[k : k + 4], *extra) for k in range(len(x) - 3)])

    for arguments in [(spread,), (jit(spread), 2.5), (np.mean,)]:
        assert_agrees(rolling, OPERANDS["x"], *arguments)


def test_tests_of_none_and_ndim_are_decided_when_compiling():
    @jit
    def total(a, weights=None, mode="plain"):
        if a.ndim == 2:
            a = a[:, 0]
        if mode == "squares":
            a = a * a
        return a.sum() if weights is None else a @ weights

    assert_agrees(total, OPERANDS["a"])
    assert_agrees(total, OPERANDS["x"], OPERANDS["y"], "squares")


def test_a_list_may_be_passed_but_not_changed():
    assert jit(lambda values: sum(values) + values[-1])([1.5, 2.0]) == 5.5
    with pytest.raises(TypeError, match="passed in cannot be changed"):
        jit(lambda values: values.append(1))([1])


def test_a_loop_that_appends_is_vectorized():
    positives = jit(lambda x: [v for v in x if v > 0])
    assert_agrees(positives, np.sin(np.arange(9000)))
    assert any(loop["vectorized"] for loop in positives.explain().loops)


def test_constant_powers_need_no_pow():
    @jit
    def powers(x):
        return x**2.0, x**0.5, x**-1.0, x**1.5

    with np.errstate(all="ignore"):
        for x in map(np.float64, (2.7, 0.0, -0.0, -3.0, math.inf, -math.inf)):
            assert_same(powers(x), tuple(np.float_power([x] * 4, [2, 0.5, -1, 1.5])))
    assert len(powers.source()) < len(jit(lambda x: x**2.7).source(1.0)) / 2


@pytest.mark.parametrize(
    "draws",
    [
        "r.random(700), r.rand(2, 2), r.uniform(1, 3), r.randint(5, 900, 9), r.randint(2**40)",
        "r.randn(5), r.normal(1, 2), r.exponential(2, 3), r.lognormal()",
        "r.permutation(9), r.choice(x, 4), r.choice(21, 3, p=y / y.sum())",
        "r.gamma(0.5, 2, 9), r.beta(2, 3, 9), r.poisson(3, 9), r.poisson(40, 9)",
        "r.geometric(0.6, 9), r.geometric(0.1, 9), r.laplace(1, 2, 9), r.standard_t(3), r.chisquare(2)",
    ],
)
def test_seeded_draws_are_numpys(check, draws):
    check(f"r = np.random; r.seed(n); {draws}")


def test_the_draws_of_random():
    @jit
    def reals():
        random.seed(3)
        return random.random(), random.uniform(1, 2), random.gauss(1, 2), random.expovariate(2.0)

    @jit
    def integers():
        return random.randint(1, 3), random.randrange(9, 0, -4), random.choice((7, 8))

    assert_same(reals(), numba.njit(reals.py_func)())
    assert list(map(set, zip(*(integers() for _ in range(200))))) == [{1, 2, 3}, {9, 5, 1}, {7, 8}]


def test_arrays_are_printed(snippet, capsys):
    function, *arguments = snippet("print(a.T, n, ints[::-2] + 1, empty)")
    function.py_func(*arguments)
    expected = capsys.readouterr().out
    function(*arguments)
    assert capsys.readouterr().out == expected


def test_draws_go_on_from_call_to_call():
    draw = jit(lambda: np.random.binomial(100, 0.3, 4000))
    first, second = draw(), draw()
    assert (first != second).any()
    assert abs(first.mean() - 30) < 0.5 and abs(first.var() - 21) < 4


def test_exceptions_take_values():
    @jit
    def checked(x, limit):
        if x.max() > limit:
            raise ValueError(f"{x.max():.1f} of {len(x)} is above {limit}")

    with pytest.raises(ValueError, match="2.5 of 2 is above 1"):
        checked(np.array([0, 2.5]), 1)


def test_a_function_in_a_timed_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    script = """
from IPython import InteractiveShell
cell = "%%time\\nimport stripmine\\n@stripmine.jit\\ndef f(x):\\n    return 2 * x\\n"
shell = InteractiveShell.instance()
shell.run_cell(cell, store_history=True).raise_error()
shell.run_cell("print('gives', f(21))").raise_error()
"""
    assert "gives 42" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("t = {n: h}", "dictionaries are not supported"),
        ("np.linalg.inv(a)", "`np.linalg.inv` is not supported: call it outside"),
        ("math.sqrt(x)", "for arrays, write `np.sqrt`"),
        ("f(n)", "recursion is not supported|`f` is not defined"),
        ("ints += x", "float64, which an array of int32 cannot take"),
        ("(x if n > 2 else a) + 1", "every path must give it one type"),
        ("strided.ravel()[0] = 1", "may be a copy"),
        ("x.sum(ints[0])", "expected a constant or an argument"),
        ("x.sum(where=y > 1)", "the argument `where` of `.sum` is not supported"),
        ("np.r_[x, y]", "a subscript of `np.r_` is not supported"),
        ("with np.errstate(all='raise'): x / 0", "`with` is not supported"),
        ("try: pass\nexcept Exception: pass", "cannot catch exceptions"),
    ],
)
def test_refusals_give_the_line_and_the_reason(snippet, source, words):
    function, *arguments = snippet(source)
    line = function.py_func.__code__.co_firstlineno + 2
    with pytest.raises(TypeError, match=f"py:{line}: .*({words})"):
        function(*arguments)
