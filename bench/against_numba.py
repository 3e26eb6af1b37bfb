"""Runs the same functions under Numba, NumPy and stripmine, checks that they agree, and times them."""

import time
from statistics import geometric_mean

import numba
import numpy as np
import stripmine
from array_functions import CASES
from functions import define

ROUNDS = 15


def seconds(function, arguments, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function(*arguments)
    return (time.perf_counter() - start) / calls


def best_times(functions, arguments):
    """Taking turns spreads any disturbance over all the functions."""
    calls = max(1, int(1e-3 / seconds(functions[0], arguments, 3)))
    rounds = [[seconds(f, arguments, calls) for f in functions] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0)


def check_agreement(functions, make):
    outcomes = []
    for function in functions:
        arguments = make(np.random.default_rng(0))
        result = function(*arguments)
        outcomes.append([*arguments, 0 if result is None else result])
    # Only these may differ in the last bits: one is reordered, and the other calls `exp`.
    tolerance = 1e-13 if functions[0].__name__ in ("dot", "sigmoid") else 0
    for theirs, ours in zip(*outcomes):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance)


def first(x, y):
    y[0] = x[0]


def race_whole_arrays() -> None:
    print("| Function | NumPy, µs | Numba, µs | stripmine, µs | Speed | First call, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    speeds = []
    for plain, make in CASES.items():
        theirs, ours = numba.njit(plain), stripmine.jit(plain)
        cold = seconds(ours, make(np.random.default_rng(0))) * 1e3
        found, expected = (f(*make(np.random.default_rng(0))) for f in (ours, plain))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
        arguments = make(np.random.default_rng(0))
        try:
            theirs(*arguments)
            *peers, own = best_times([plain, theirs, ours], arguments) * 1e6
        except numba.TypingError:
            *peers, own = best_times([plain, ours], arguments) * 1e6
        speeds.append(min(peers) / own)
        shown = [*(f"{it:.0f}" for it in peers), "refused"][:2]
        print(
            f"| `{plain.__name__}` | {' | '.join(shown)} | {own:.0f} | {speeds[-1]:.2f}× "
            f"| {cold:.0f} |"
        )
    print(f"| Geometric mean | | | | {geometric_mean(speeds):.2f}× | |")


def main():
    # This also keeps each compiler's start-up out of the first row.
    trivial, pair = [numba.njit(first), stripmine.jit(first)], (np.zeros(4), np.zeros(4))
    for function in trivial:
        function(*pair)
    print("| Function | Numba, µs | stripmine, µs | Speed | First call, ms | Quicker |")
    print("|---|--:|--:|--:|--:|--:|")
    speeds, starts = [], []
    for (theirs, make), (ours, _) in zip(define(numba.njit), define(stripmine.jit)):
        arguments = make(np.random.default_rng(0))
        cold = [seconds(function, arguments) * 1e3 for function in (theirs, ours)]
        check_agreement([theirs, ours], make)
        warm = best_times([theirs, ours], arguments) * 1e6
        speeds.append(warm[0] / warm[1])
        starts.append(cold[0] / cold[1])
        print(
            f"| `{ours.__name__}` | {warm[0]:.1f} | {warm[1]:.1f} | {speeds[-1]:.2f}× "
            f"| {cold[0]:.0f} → {cold[1]:.1f} | {starts[-1]:.0f}× |"
        )
    print(
        f"| Geometric mean | | | {geometric_mean(speeds):.2f}× | | {geometric_mean(starts):.0f}× |"
    )
    overhead = best_times(trivial, pair) * 1e9
    print(f"\nA call with two arrays: Numba {overhead[0]:.0f} ns, stripmine {overhead[1]:.0f} ns\n")
    race_whole_arrays()


if __name__ == "__main__":
    main()
