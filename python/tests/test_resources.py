"""The memory that calls take, and stopping a long one. Each test has a process of its own."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and signals")

PRELUDE = """
import signal, time
import numpy as np
import stripmine
from stripmine import jit

def megabytes(field):
    lines = open("/proc/self/status").read().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
"""


@pytest.fixture
def printed(tmp_path):
    """Runs a script, and gives the numbers that it prints."""

    def run(source):
        script = tmp_path / "child.py"
        script.write_text(PRELUDE + source)
        output = subprocess.check_output([sys.executable, script], text=True, timeout=120)
        return list(map(float, output.split()))

    return run


def test_a_fused_expression_needs_no_memory_but_its_result(printed):
    (growth,) = printed("""
@jit
def blend(x, y):
    y[1:] += np.abs(x[1:] - x[:-1]) // 2
    total = (x * y + 1).sum()
    return np.where(x > y, x * 2 + y, np.minimum(x, 7) - y) + np.int8(total)

x, y = np.ones(10**8, np.int8), np.ones(10**8, np.int8)
blend(x[:99], y[:99])
before = megabytes("VmRSS")
assert (blend(x, y)[::99_999] == 0).all()
print(megabytes("VmHWM") - before)
""")
    assert growth < 10**8 / 2**20 + 8


def test_calls_that_allocate_or_fail_keep_memory_flat(printed):
    calls, iterations = printed("""
@jit
def work(x, k, rounds):
    found = [1.0]
    for _ in range(rounds):
        x = np.roll(x, 1)
    found.append(x[k])
    if k == 1:
        raise ValueError(f"{k} {x[0]} {x[1]}")
    return x[::2], found

def call(count):
    for k in range(count):
        try:
            work(np.ones(200), (0, 1, 200)[k % 3], 2)
        except (IndexError, ValueError):
            pass

call(3000)
before = megabytes("VmHWM")
call(100_000)
print(megabytes("VmHWM") - before)
work(np.ones(200), 0, 100_000)
print(megabytes("VmHWM") - before)
""")
    assert calls < 2 and iterations < 2


def test_ctrl_c_stops_a_long_call(printed):
    delays = printed("""
@jit
def spin(n):
    state = 1
    while state != n:
        state = (state * 5 + 2) & 0xFFFF
    return state

@jit
def product(x):
    return (x[:, None] * x).sum()

@stripmine.vectorize(["i8(i8)"])
def spins(n):
    return spin(n)

kernel = stripmine.compile(
    "kernel k(n: i64) -> i64 { let mut x = 1; for i in 0..n { x = x * x + i; } x }"
).k
# NumPy keeps the GIL for a small ufunc, so a thread could not send the signal.
signal.signal(signal.SIGALRM, signal.default_int_handler)

calls = [(spin, 1, -1), (product, np.ones(9), np.ones(10**6)), (spins, 1, -1), (kernel, 1, 2**60)]
for function, short, long in calls:
    function(short)
    due = time.perf_counter() + 0.1
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        function(long)
    except KeyboardInterrupt:
        print(time.perf_counter() - due)
    function(short)
""")
    # A tenth of a second, with room for a busy machine.
    assert len(delays) == 4 and max(delays) < 1
