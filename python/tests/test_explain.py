"""Explanations and dependence graphs speak only of what the function says."""

import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import twins
from stripmine import jit, load

BENCHMARKS = runpy.run_path(str(Path(__file__).parents[2] / "bench/functions.py"))["define"](jit)
CORPUS = sorted(Path(__file__).parents[2].glob("tests/cases/corpus/*.loop"))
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


def assert_has_only_its_own_names(function, arguments, helpers=""):
    explanation = function.explain(*arguments)
    graph = function.deps().data
    assert all(nest["verdicts"] for nest in explanation.nests) and explanation.nests
    source = inspect.getsource(function.py_func) + helpers
    quoted = " ".join(code_in([explanation.data, graph]))
    assert set(re.findall(r"\b[A-Za-z_]\w*", quoted)) <= set(re.findall(r"\w+", source))
    assert "@" not in explanation.verbose.replace(" @ ", "")


@pytest.mark.parametrize("function, make", BENCHMARKS + ARRAYS)
def test_reports_have_only_the_names_of_the_source(function, make):
    assert_has_only_its_own_names(function, make(np.random.default_rng(0)))


@pytest.mark.parametrize(
    "path, name",
    [
        pytest.param(path, twin.name, id=f"{path.stem}-{twin.name}")
        for path in CORPUS
        for twin in twins.twins(path.read_text())
        if twin.is_kernel
    ],
)
def test_reports_on_the_twins_of_the_corpus_have_only_their_names(define, path, name):
    def argument(parameter):
        is_record = parameter.element[0].isupper()
        element = parameter.element
        dtype = load(path)[element] if is_record else getattr(np, twins.numpy_name(element))
        shape = [int(extent) if extent.isdigit() else 96 for extent in parameter.extents]
        if not shape:
            return np.zeros(1, dtype)[0] if is_record else dtype(3)
        return np.zeros(shape if len(shape) <= 3 else [9] * len(shape), dtype)

    all_twins = list(twins.twins(path.read_text()))
    (twin,) = (it for it in all_twins if it.name == name)
    helpers = twins.PRELUDE + "".join(it.source for it in all_twins if not it.is_kernel)
    function = define(f"{helpers}{twin.source}f = {name}\n")
    assert_has_only_its_own_names(function, [argument(it) for it in twin.parameters], helpers)


def test_an_operation_on_arrays_quotes_its_operands():
    explanation = jacobi.explain(np.ones(500), 10)
    accesses = [it for loop in explanation.loops for it in loop["accesses"]]
    loads = {it["text"] for it in accesses if not it["store"]}
    assert {"u[:-2]", "u[2:]"} <= loads and "u[:-2] + u[2:]" not in loads


def test_a_temporary_has_the_name_of_its_variable_and_only_the_stores_of_the_source():
    softmax.explain(np.ones((40, 50)))
    graph = softmax.deps().data
    writers = [
        graph["statements"][it["from"]["statement"]]
        for it in graph["dependences"]
        if it["on"] == "e"
    ]
    assert writers and all(it["label"].startswith("S") for it in writers)


def test_a_while_loop_that_runs_as_written_has_its_reports():
    @jit
    def halvings(x):
        while len(x) > 1:
            x = x[::2] + 1.0
        return x[0]

    assert "while len(x) > 1" in str(halvings.explain(np.ones(64)))
    assert "while len(x) > 1" in str(halvings.deps())


def test_the_graph_has_only_the_statements_of_the_source():
    smooth.explain(np.ones(500), 0.5)
    assert [statement["text"] for statement in smooth.deps().data["statements"]] == [
        "for i in range(1, len(x))",
        "x[i] = a * x[i] + (1 - a) * x[i - 1]",
    ]


def test_the_packed_operand_of_a_product_has_its_own_name():
    @jit
    def product(left, right):
        return left @ right

    text = product.explain(np.ones((64, 64)), np.ones((64, 64))).verbose
    assert "`right` is copied into contiguous panels" in text
