"""Kernels in the `.loop` language, called with NumPy arrays."""

import itertools
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import stripmine
from numpy.lib.stride_tricks import as_strided

SOURCE = """
record Particle { tag: u8, position: f32[3], mass: f64 }
kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) { for i in 0..n { y[i] += a * x[i]; } }
kernel add(x: i64[h, w], y: mut i64[h, w]) {
    for i in 0..h { for j in 0..w { y[i, j] += 3 * x[i, j] + j; } }
}
kernel iota(y: out i32[n]) -> i64 { for i in 0..n { y[i] = i as i32; } n }
kernel pick(x: u8[n], at: i64, by: u8) -> u8 { x[at] / by }
kernel weigh(p: mut Particle[n], sum: mut Particle) {
    for i in 0..n { p[i].position[1] = 2; sum.mass += p[i].mass; }
}
kernel churn(rounds: i64) -> u64 {
    let mut x = 1;
    for i in 0..rounds { x = (x ^ x >> 7) * 6364136223846793005 + 1; }
    x
}
"""
program = stripmine.compile(SOURCE)


def singles(n=40):
    return np.arange(n, dtype=np.float32)


def test_arguments_go_by_position_or_name():
    x, y = singles(), singles()
    assert program.saxpy(2, x, y) is None
    program["saxpy"](y=y, a=np.float32(1), x=x, n=40)
    assert (y == 4 * x).all()


def test_out_arrays_are_returned_only_if_left_out():
    count, made = program.iota(n=5)
    assert (count, made.dtype, made.tolist()) == (5, np.int32, [0, 1, 2, 3, 4])
    assert program.iota(made[::-2]) == 3
    assert made.tolist() == [2, 1, 1, 3, 0]


def test_constants_are_fixed(tmp_path):
    (tmp_path / "all.loop").write_text(SOURCE)
    fixed = stripmine.load(tmp_path / "all.loop", constants={"n": 3})
    assert fixed.iota()[0] == 3
    with pytest.raises(ValueError, match="fixed"):
        fixed.iota(n=4)


VIEWS = [
    lambda a: a[:36].reshape(6, 6),
    lambda a: a[1:37].reshape(6, 6),
    lambda a: a[:36].reshape(6, 6).T,
    lambda a: a.reshape(12, 12)[::2, 1::2],
    lambda a: a.reshape(12, 12)[5::-1, 2:8].T,
    lambda a: a.reshape(12, 12)[6:, 6:],
    lambda a: as_strided(a, (6, 6), (16, 8)),
]


@pytest.mark.parametrize("shared", [False, True])
def test_any_two_views_give_the_sequential_result(shared):
    for source, target in itertools.product(VIEWS, VIEWS):
        found, expected = np.arange(144), np.arange(144)
        program.add(source(found if shared else np.arange(144)), target(found))
        x, y = source(expected if shared else np.arange(144)), target(expected)
        for i, j in np.ndindex(6, 6):
            y[i, j] += 3 * x[i, j] + j
        np.testing.assert_array_equal(found, expected)


def test_unaligned_arrays_and_packed_fields():
    odd = np.zeros(161, np.uint8)[1:].view(np.float32)
    program.saxpy(2, singles(), odd)
    packed = np.zeros(40, [("tag", "u1"), ("x", "f4"), ("y", "f4")])
    packed["x"] = odd
    program.saxpy(2, packed["x"], packed["y"])
    assert (packed["y"] == 4 * singles()).all()
    packed["y"] = 1
    program.saxpy(1, packed["y"][:-1], packed["y"][1:])
    assert (packed["y"] == singles() + 1).all()


def test_records():
    dtype = np.dtype([("tag", "u1"), ("position", "f4", 3), ("mass", "f8")], align=True)
    assert program.Particle == dtype
    particles, total = np.ones(9, dtype), np.zeros(2, dtype)
    program.weigh(particles[::2], total[1])
    assert total["mass"].tolist() == [0, 5]
    assert particles["position"][:3, 1].tolist() == [2, 1, 2]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: program.saxpy(1, singles(), np.zeros(40)), TypeError, "`y`.*float32.*float64"),
        (lambda: program.saxpy(1, singles(), singles().astype(">f4")), TypeError, ">f4"),
        (lambda: program.saxpy(1, singles(), [0.0] * 40), TypeError, "list"),
        (
            lambda: program.saxpy(1, singles(1), np.frombuffer(b"abcd", "f4")),
            ValueError,
            "read-only",
        ),
        (lambda: program.saxpy(1, singles(), singles(3)), ValueError, "shape"),
        (lambda: program.saxpy(1, singles()), TypeError, "`y` is missing"),
        (lambda: program.saxpy(1, a=1), TypeError, "twice"),
        (lambda: program.pick(b"ab", 0.5, 1), TypeError, "`at` must be i64"),
        (lambda: program.pick(b"ab", 0, 256), OverflowError, "`by` must fit u8"),
        (lambda: program.pick(b"ab", 2, 1), IndexError, ":8: index 2"),
        (lambda: program.pick(b"ab", 1, 0), ZeroDivisionError, ":8:"),
        (lambda: program.missing, AttributeError, "saxpy"),
        (lambda: stripmine.compile("kernel f() { x = 1; }"), stripmine.CompileError, "`x`"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_long_call_releases_the_gil():
    wait = stripmine.compile(
        """kernel wait(flag: mut i64[2], other: mut i64[2]) -> bool {
            flag[1] = 1;
            for i in 0..5000000000 { other[i & 1] += 2; if flag[0] != 0 { return true; } }
            false
        }""",
        simd="off",
    ).wait
    flag, seen = np.zeros(3, np.int64), []
    # The overlap keeps the load of the flag inside the loop.
    thread = threading.Thread(target=lambda: seen.append(wait(flag[:2], flag[1:])))
    thread.start()
    while not flag[1]:
        pass
    flag[0] = 1
    thread.join()
    assert seen == [True]


def test_restrict_is_checked_for_strided_arrays():
    source = "kernel copy(x: f32[n], y: mut restrict f32[n]) { for i in 0..n { y[i] = x[i]; } }"
    copy, both = stripmine.compile(source).copy, singles(8)
    copy(both[::2], both[1::2])
    assert both.tolist() == [0, 0, 2, 2, 4, 4, 6, 6]
    with pytest.raises(ValueError, match="overlaps"):
        copy(both[:6:2], both[2::2])


def test_reports_print_and_draw():
    explanation, graph = program.saxpy.explain(), program.churn.deps()
    assert explanation.loops[0]["vectorized"] and "vectorized" in str(explanation)
    assert explanation._repr_html_().count("<") == 2
    assert any(edge["on"] == "x" and edge["level"] == 1 for edge in graph.dependences)
    assert ElementTree.fromstring(graph._repr_svg_()).tag.endswith("svg")


def test_explain_tells_which_version_a_call_takes():
    @stripmine.jit
    def saxpy(a, x, y):
        for i in range(len(x)):
            y[i] += a * x[i]

    @stripmine.jit
    def with_result(a, x, y):
        saxpy(a, x, y)
        return np.ones(len(y))

    for function in (program.saxpy, saxpy, with_result):
        x, y = singles(), singles()
        apart, overlapping = function.explain(2, x, y), function.explain(2, x[:-1], x[1:])
        assert apart.call["nests"][0]["version"] == "fast"
        assert overlapping.call["nests"][0]["version"] == "plain"
        assert "`y` overlaps `x`" in " ".join(str(overlapping).split())
        assert function.explain(2, x[::2], y[::2]).call["version"] == "fast"
        assert (x == y).all() and function.explain().call is None


def test_kernels_pickle_as_source():
    data = pickle.dumps(program.iota)
    assert b"kernel iota" in data
    assert pickle.loads(data)(n=2)[1].tolist() == [0, 1]
    load, (version, *rest) = program.iota.__reduce__()
    with pytest.raises(pickle.UnpicklingError, match="format"):
        load(version + 1, *rest)


def test_dask_workers_agree_with_one_process():
    example = Path(__file__).parents[2] / "examples/python/dask_stencil.py"
    assert "agree" in subprocess.check_output([sys.executable, example], text=True, timeout=300)
