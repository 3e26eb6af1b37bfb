"""Checks that ten times the source costs about ten times the compile time.

Each shape is compiled at growing sizes, under a cap on memory and time. The figures are CPU
milliseconds, and the last is the ratio between the two largest sizes. `--show SHAPE SIZE` prints a
source instead, for a profiler.

`deps` lists every pair of references to one array, up to a limit, so its time follows its output on the
shapes that keep writing one. Ask for it with `--commands deps`.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MEMORY_CAP = 4 << 30
# Twice what a linear compiler would give, since large programs miss the caches.
WORST_RATIO = 20
# Less than this is mostly the start of the process.
FLOOR_MS = 5

ARRAYS = "a: mut f32[n], b: f32[n], p: i32[n]"


def each(count: int, text: str, separator: str = "\n") -> str:
    """`text` for each `#` from 0 on, in which `$` is the number after it."""
    return separator.join(text.replace("#", str(k)).replace("$", str(k + 1)) for k in range(count))


def kernel(body: str, parameters: str = ARRAYS, results: str = "") -> str:
    return f"kernel k({parameters}) {results} {{\n{body}\n}}\n"


def loop(body: str) -> str:
    return f"for i in 0..n {{\n{body}\n}}"


def nest(depth: int, body: str) -> str:
    return each(depth, "for x# in 0..n {") + body + "}" * depth


def c_function(name: str, body: str) -> str:
    return f"void {name}(int n, float *a, const float *b) {{\n{body}\n}}\n"


def c_loop(body: str) -> str:
    return f"for (int i = 0; i < n; i++) {{\n{body}\n}}"


SHAPES: dict[str, Callable[[int], str]] = {
    "statements": lambda n: kernel(each(n, "a[#] = b[#] * 2.0;")),
    "checked_loads": lambda n: kernel(
        loop(f"let mut s = 0.0;\n{each(n, 's += b[i + #];')}\na[i] = s;")
    ),
    "gathers": lambda n: kernel(loop(each(n, "a[i] += b[p[i] + #];"))),
    "stores": lambda n: kernel(loop(each(n, "a[i + #] = b[i] + #.0;"))),
    "lets": lambda n: kernel(
        loop(f"let t0 = b[i];\n{each(n, 'let t$ = t# * t# + 1.0;')}\na[i] = t{n};")
    ),
    "sum": lambda n: kernel(loop(f"a[i] = {each(n, 'b[i] * #.5', ' + ')};")),
    "conditions": lambda n: kernel(loop(each(n, "if p[i] > # { a[i] += b[i]; }"))),
    "flags": lambda n: kernel(loop(each(n, "if n > # { a[i] += b[i]; }"))),
    "else_if": lambda n: kernel(loop(each(n, "if p[i] == # { a[i] = #.0; }", " else "))),
    "choice": lambda n: kernel(loop(f"a[i] = {each(n, 'if p[i] == # { #.0 } else')} {{ 0.0 }};")),
    "exits": lambda n: kernel(loop(each(n, "if p[i] == # { return; }") + "a[i] = 0.0;")),
    "divisions": lambda n: kernel(loop(each(n, "a[i] += (# / (p[i] + #)) as f32;"))),
    "reductions": lambda n: kernel(
        each(n, "let mut s# = 0;") + loop(each(n, "s# += p[i] ^ #;")) + each(n, "a[#] = s# as f32;")
    ),
    "counters": lambda n: kernel(
        each(n, "let mut j# = 0;") + loop(each(n, "a[i] += b[j#]; j# += 1;"))
    ),
    "loops": lambda n: kernel(each(n // 10, "for i in 0..n { a[i] += b[i] * #.0; }")),
    "unlike_loops": lambda n: kernel(each(n // 10, "for i in #..n { a[i] += b[i - #]; }")),
    "recurrences": lambda n: kernel(each(n // 10, "for i in $..n { a[i] *= a[i - $]; }")),
    "inner_loops": lambda n: kernel(
        f"for t in 0..n {{ {each(n // 10, 'for i in #..n { a[i] += b[t]; }')} }}"
    ),
    "while_loops": lambda n: kernel(
        each(n // 10, "let mut i = #; while i < n && b[i] > 0.0 { a[i] = 0.0; i += 1; }")
    ),
    "products": lambda n: kernel(
        each(n // 100, nest(3, "c[x0, x1] += a[x0, x2] * b[x2, x1];")),
        "a: f32[n, n], b: f32[n, n], c: mut f32[n, n]",
    ),
    "deep_nests": lambda n: kernel(each(n // 100, nest(32, "a[x31] += b[x0];"))),
    "deep_blocks": lambda n: kernel(
        each(n // 100, loop(each(250, "if p[i] > # {") + "a[i] = 0.0;" + "}" * 250))
    ),
    "inputs": lambda n: kernel(
        loop(each(n, "a[i] += x#[i];")), f"{ARRAYS}, {each(n, 'x#: f32[n],')}"
    ),
    "outputs": lambda n: kernel(
        loop(each(n, "y#[i] = b[i];")), f"{ARRAYS}, {each(n, 'y#: mut f32[n],')}"
    ),
    "restricted": lambda n: kernel(
        loop(each(n // 10, "y#[i] = b[i];")),
        f"{ARRAYS}, {each(n // 10, 'y#: mut restrict f32[n],')}",
    ),
    "cells": lambda n: kernel(
        loop(each(n, "y#[0] += b[i];")), f"{ARRAYS}, {each(n, 'y#: mut f32[1],')}"
    ),
    "sizes": lambda n: kernel(
        each(n // 10, "for i in 0..m# { y#[i] = 1.0; }"), each(n // 10, "y#: mut f32[m#],")
    ),
    "scalars": lambda n: kernel(loop(each(n, "a[i] += c#;")), f"{ARRAYS}, {each(n, 'c#: f32,')}"),
    "local_arrays": lambda n: kernel(
        each(n // 10, "let mut t: f32[n]; for i in 0..n { t[i] = b[i]; } a[#] = t[p[#]];")
    ),
    "fields": lambda n: (
        f"record R {{ {each(n, 'x#: f32,')} }}"
        + kernel(loop(each(n, "r[i].x# += 1.0;")), "r: mut R[n]")
    ),
    "kernels": lambda n: each(n // 10, f"kernel k#({ARRAYS}) {{ {loop('a[i] += b[i] * #.0;')} }}"),
    "call_chain": lambda n: (
        "fn g0(x: f32) -> f32 { x }"
        + each(n, "fn g$(x: f32) -> f32 { g#(x) + 1.0 }")
        + kernel(loop(f"a[i] = g{n}(b[i]);"))
    ),
    "math": lambda n: kernel(loop(each(n // 10, "a[i] += exp(b[i] + #.0);"))),
    "constants": lambda n: (
        "const C0: f32 = 1.0;"
        + each(n, "const C$: f32 = C# + 1.0;")
        + kernel(loop(f"a[i] = C{n};"))
    ),
    "records": lambda n: (
        each(n, "record R# { x: f32, y: u8[$] }") + kernel(loop("r[i].x = 0.0;"), "r: mut R0[n]")
    ),
    "c_statements": lambda n: c_function("k", c_loop(each(n, "a[i] = a[i] * b[i + #] + #;"))),
    "c_variables": lambda n: c_function(
        "k", c_loop(f"float t0 = b[i]; {each(n, 'float t$ = t# * t#;')} a[i] = t{n};")
    ),
    "c_loops": lambda n: c_function("k", each(n // 10, c_loop("*a++ += b[i] * #;"))),
    "c_functions": lambda n: each(n // 10, c_function("k#", c_loop("a[i] += b[i] * #;"))),
    "table": lambda n: (
        f"const T: f32[{10 * n}] = [{each(10 * n, '#.0,')}];" + kernel(loop("a[i] = T[p[i]];"))
    ),
}


def milliseconds(command: list[str], seconds: int) -> float | None:
    """The CPU time of a command, or None if it fails or passes a cap."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, stdout=quiet, stderr=quiet, preexec_fn=cap)
    _, status, usage = os.wait4(child.pid, 0)
    return 1e3 * (usage.ru_utime + usage.ru_stime) if status == 0 else None


def measure(shape: str, command: str, options: argparse.Namespace) -> bool:
    """Prints a row, and tells whether the time grew as it should."""
    times: list[float] = []
    suffix = ".c" if shape.startswith("c_") else ".loop"
    for size in options.sizes:
        with tempfile.NamedTemporaryFile("w", suffix=suffix) as file:
            print(SHAPES[shape](size), file=file, flush=True)
            time = milliseconds([options.stripmine, *command.split(), file.name], options.seconds)
        if time is None:
            break
        times.append(time)
    finished = len(times) == len(options.sizes)
    ratio = times[-1] / max(times[-2], FLOOR_MS) if finished else float("inf")
    cells = "".join(f"{time:9.0f}" for time in times).ljust(9 * len(options.sizes))
    verdict = f"{ratio:6.1f}x" if finished else " failed"
    print(f"{shape:14}{command:9}{cells}{verdict}", flush=True)
    return ratio <= WORST_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--commands", nargs="+", default=["compile", "explain"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 1000, 10_000])
    parser.add_argument("--seconds", type=int, default=20, help="the cap on each run")
    parser.add_argument("--stripmine", default=str(ROOT / "target/release/stripmine"))
    parser.add_argument("--show", nargs=2, metavar=("SHAPE", "SIZE"))
    options = parser.parse_args()
    if options.show:
        return print(SHAPES[options.show[0]](int(options.show[1])))
    print(" " * 23 + "".join(f"{size:9}" for size in options.sizes))
    rows = [measure(shape, each, options) for shape in options.shapes for each in options.commands]
    print(f"{rows.count(False)} of {len(rows)} grow by more than {WORST_RATIO}x")
    sys.exit(not all(rows))


if __name__ == "__main__":
    main()
