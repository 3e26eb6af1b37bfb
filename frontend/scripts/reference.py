"""Writes the exact values that the tests compare the f64 math functions with.

    pip install mpmath
    python3 frontend/scripts/reference.py

Each line of frontend/tests/frontend/math_reference.txt has a function, its arguments, the
correctly rounded result, and how many ULP the exact result lies above that.
"""

import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

mp.prec = 200

SAMPLES = 12
LEAST, GREATEST = 5e-324, 1.7976931348623157e308
# The first is the f64 that lies nearest to a multiple of π/2.
HARD_ANGLES = [math.ldexp(6381956970095103, 797), 1e22, GREATEST, math.pi, math.pi / 2, 2.0**40]

rng = random.Random(1)


def uniform(low: float, high: float) -> list[float]:
    return [rng.uniform(low, high) for _ in range(SAMPLES)]


def magnitudes(low: int, high: int) -> list[float]:
    return [math.ldexp(rng.uniform(1, 2), rng.randint(low, high)) for _ in range(SAMPLES)]


def cases() -> Iterator[tuple[str, Callable[..., Any], list[tuple[float, ...]]]]:
    def unary(*groups: list[float]) -> list[tuple[float, ...]]:
        return [(x,) for group in groups for x in group]

    def tiny() -> list[float]:
        return [LEAST, *magnitudes(-1074, -1020)[:3], *magnitudes(-60, -1)]

    yield "exp", mp.exp, unary(uniform(-2, 2), uniform(-708, 709.7), uniform(-745, -708))
    yield "exp2", lambda x: 2**x, unary(uniform(-2, 2), uniform(-1022, 1024), uniform(-1074, -1022))
    yield "expm1", mp.expm1, unary(tiny(), uniform(-1, 1), uniform(-40, 40), uniform(709, 709.78))
    for name, base in [("log", mp.e), ("log2", 2), ("log10", 10)]:
        points = unary(tiny(), uniform(0.5, 2), uniform(0.9999, 1.0001), magnitudes(-1022, 1023))
        yield name, lambda x, base=base: mp.log(x, base), points
    yield "log1p", mp.log1p, unary(tiny(), uniform(-1, 2), magnitudes(0, 1023))
    for name in ["sin", "cos", "tan"]:
        points = unary(tiny(), uniform(-7, 7), magnitudes(3, 45), magnitudes(40, 1023), HARD_ANGLES)
        yield name, getattr(mp, name), points
    for name in ["asin", "acos"]:
        yield name, getattr(mp, name), unary(tiny(), uniform(-1, 1), uniform(0.999, 1))
    yield "atan", mp.atan, unary(tiny(), uniform(-3, 3), magnitudes(0, 80))
    yield "tanh", mp.tanh, unary(tiny(), uniform(-1, 1), uniform(0, 20))
    yield "erf", mp.erf, unary(tiny(), uniform(-1.5, 1.5), uniform(1, 6))
    bases = uniform(0.6, 1.5) + uniform(0, 100) + magnitudes(-1074, 1023)
    yield "pow", mp.power, [(x, rng.uniform(-744, 709) / math.log(x)) for x in bases]
    sides = [uniform(-2, 2) + magnitudes(-1074, -1050) + magnitudes(1021, 1023) for _ in "yx"]
    yield "atan2", mp.atan2, list(zip(*sides, strict=True))


def line(name: str, function: Callable[..., Any], arguments: tuple[float, ...]) -> str:
    exact = function(*map(mp.mpf, arguments))
    rounded = float(exact)
    excess = float((exact - rounded) / math.ulp(rounded))
    return f"{name} {' '.join(map(repr, arguments))} {rounded!r} {excess:.3f}\n"


def main() -> None:
    lines = [line(name, function, point) for name, function, points in cases() for point in points]
    folder = Path(__file__).resolve().parent.parent / "tests" / "frontend"
    (folder / "math_reference.txt").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
