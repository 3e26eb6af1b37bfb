"""Times the obvious matrix product beside OpenBLAS, both on one thread and on the same arrays.

It needs a C compiler to link with, `numpy` and `threadpoolctl`. Run it on a quiet machine.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import corpus

SIZES = [1024, 2500]
FACTORS = {"matmul": "", "scaled": "1.5 * "}
TYPES = {"f32": "float32", "f64": "float64"}
LEAST_TURNS = 3
SECONDS = 2.0

SOURCE = """
@fast
kernel KIND_TYPE(a: TYPE[m, k], b: TYPE[k, n], c: out TYPE[m, n]) {
    for i in 0..m {
        for j in 0..n {
            let mut sum: TYPE = 0.0;
            for p in 0..k { sum += FACTOR a[i, p] * b[p, j]; }
            c[i, j] = sum;
        }
    }
}
"""


def load(folder: Path) -> ctypes.CDLL:
    source, code, library = (folder / f"matmul.{end}" for end in ["loop", "o", "so"])
    kinds = [SOURCE.replace("KIND", kind).replace("FACTOR ", by) for kind, by in FACTORS.items()]
    source.write_text("".join(text.replace("TYPE", name) for text in kinds for name in TYPES))
    subprocess.run([corpus.COMMAND, "compile", source, "--emit", "obj", "-o", code], check=True)
    subprocess.run(["cc", "-shared", code, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def least_seconds(calls: list[Callable[[], object]]) -> list[float]:
    """The calls take turns, so that a slow spell of the machine falls on them all."""
    best, turns, start = [float("inf")] * len(calls), 0, time.perf_counter()
    while turns < LEAST_TURNS or time.perf_counter() - start < SECONDS:
        for index, call in enumerate(calls):
            before = time.perf_counter()
            call()
            best[index] = min(best[index], time.perf_counter() - before)
        turns += 1
    return best


def rates(library: ctypes.CDLL, name: str, size: int) -> list[float]:
    """The GFLOP/s of OpenBLAS, and ours without and with a scalar factor."""
    import numpy as np

    a, b = np.random.default_rng(0).random((2, size, size)).astype(TYPES[name])
    c = np.zeros_like(a)
    arrays = [ctypes.c_void_p(each.ctypes.data) for each in [a, b, c]]

    def ours(kind: str) -> None:
        if status := library[f"{kind}_{name}"](*arrays, *[ctypes.c_int64(size)] * 3):
            raise RuntimeError(f"the kernel failed with the code {status}")

    ours("matmul")
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)
    seconds = least_seconds(
        [lambda: np.matmul(a, b, out=c), *(partial(ours, it) for it in FACTORS)]
    )
    return [2 * size**3 / each / 1e9 for each in seconds]


def main() -> None:
    corpus.set_up(__doc__)
    # OpenBLAS reads these when it is loaded, and they may hold it to narrower kernels.
    for name in ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]:
        os.environ.pop(name, None)
    import numpy  # noqa: F401
    import threadpoolctl  # type: ignore[import-untyped,import-not-found,unused-ignore]

    threadpoolctl.threadpool_limits(1)
    found = [it for it in threadpoolctl.threadpool_info() if it["internal_api"] == "openblas"]
    if not found:
        sys.exit("this NumPy does not use OpenBLAS")
    print("OpenBLAS {version}, {architecture} kernels, {num_threads} thread".format(**found[0]))

    print("\n| Type | Size | OpenBLAS | stripmine | With a factor |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        library = load(Path(folder))
        for size in SIZES:
            for name in TYPES:
                theirs, *ours = rates(library, name, size)
                cells = " | ".join(f"{each:.1f} ({each / theirs:.0%})" for each in ours)
                print(f"| `{name}` | {size}³ | {theirs:.1f} | {cells} |")


if __name__ == "__main__":
    main()
