"""Explanations and dependence graphs speak only of what the function says."""

import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from stripmine import jit

BENCHMARKS = runpy.run_path(str(Path(__file__).parents[2] / "bench/functions.py"))["define"](jit)
ADVICE = re.compile(r"`(fastmath=True|np\.float32\(…\))`")
CODE = {"var", "on", "reads", "writes", "assumes", "assumes_disjoint", "vanishes_if"}


@jit
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@jit
def jacobi(u, steps):
    for _ in range(steps):
        u[1:-1] = (u[:-2] + u[2:]) / 2


@jit
def smooth(x, a):
    for i in range(1, len(x)):
        x[i] = a * x[i] + (1 - a) * x[i - 1]


@jit
def column_norms(m):
    return np.sqrt((m * m).sum(axis=0))


ARRAYS = [
    (softmax, lambda r: (r.random((40, 50)),)),
    (jacobi, lambda r: (r.random(500), 10)),
    (smooth, lambda r: (r.random(500)[::2], 0.5)),
    (column_norms, lambda r: (r.random((40, 50)),)),
]


def code_in(data, field=""):
    """The parts of a report that are code: quotes, witnesses, schedules and statements."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield from code_in(value, name)
    elif isinstance(data, list):
        for item in data:
            yield from code_in(item, field)
    elif isinstance(data, str):
        yield from [data] * (field in CODE)
        yield from re.findall(r"`([^`]*)`", ADVICE.sub("", data))
        yield from re.findall(r"\w+(?==-?\d|\[)", ADVICE.sub("", data))
        yield from re.findall(r"\(.*?\) → \(.*?\)", data)


@pytest.mark.parametrize("function, make", BENCHMARKS + ARRAYS)
def test_reports_have_only_the_names_of_the_source(function, make):
    explanation = function.explain(*make(np.random.default_rng(0)))
    graph = function.deps().data
    assert all(nest["verdicts"] for nest in explanation.nests) and explanation.nests
    source = inspect.getsource(function.py_func)
    quoted = " ".join(code_in([explanation.data, graph]))
    assert set(re.findall(r"\b[A-Za-z_]\w*", quoted)) <= set(re.findall(r"\w+", source))
    assert "@" not in explanation.verbose.replace(" @ ", "")


def test_the_graph_has_only_the_statements_of_the_source():
    smooth.explain(np.ones(500), 0.5)
    assert [statement["text"] for statement in smooth.deps().data["statements"]] == [
        "for i in range(1, len(x))",
        "x[i] = a * x[i] + (1 - a) * x[i - 1]",
    ]
