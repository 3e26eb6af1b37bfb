"""Derives the constants and polynomials of the math functions.

    pip install mpmath
    python3 frontend/scripts/coefficients.py

writes frontend/src/math/f32.loop and f64.loop. Each polynomial is the shortest one whose
error is within its budget, found by Remez's exchange algorithm on a grid.
"""

import itertools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

mp.prec = 200

Real = Any  # mpmath has no type annotations.
Function = Callable[[Real], Real]
Sample = tuple[Real, Real, Real]  # A point, the value wanted there, and the weight of an error.

GRID_POINTS = 300
MAX_EXCHANGES = 20
ROUNDED_IN_TURN = 3
MAX_ERROR = 0.4
TANH_SPLIT = 0.625
ATAN_SPLIT = 0.578125


@dataclass(frozen=True)
class Format:
    """A float type, and how its largest angles are reduced."""

    width: int
    fraction_bits: int
    huge_angle: int
    block_bits: int

    @property
    def bias(self) -> int:
        return (1 << (self.width - self.fraction_bits - 2)) - 1

    @property
    def epsilon(self) -> Real:
        return mp.ldexp(1, -self.fraction_bits)

    def round(self, value: Real) -> Real:
        with mp.workprec(self.fraction_bits + 1):
            return +value

    def bits(self, value: Real) -> int:
        packed = struct.pack("<f" if self.width == 32 else "<d", float(self.round(value)))
        return int.from_bytes(packed, "little")

    def literal(self, value: Real) -> str:
        """The shortest decimal that rounds to the same float."""
        value = self.round(value)
        texts = (repr(float(f"{float(value):.{digits}e}")) for digits in range(17))
        return next(text for text in texts if self.round(mp.mpf(text)) == value)

    def erf_max(self) -> Real:
        """From here on, erf rounds to 1."""
        return mp.ceil(16 * mp.erfinv(1 - self.epsilon / 8)) / 16


@dataclass(frozen=True)
class Approximation:
    """`weight` turns an error in the polynomial into the relative error of its user."""

    name: str
    formula: str
    target: Function
    weight: Function
    low: Real
    high: Real
    budget: float  # In units of half an epsilon, which is the relative error of one rounding.


def horner(coefficients: list[Real], x: Real) -> Real:
    return mp.polyval(coefficients[::-1], x)


def remez(samples: list[Sample], terms: int) -> tuple[list[Real], Real]:
    """The polynomial with the least greatest weighted error, and that error."""
    chosen = [round((i + 0.5) * (len(samples) - 1) / (terms + 1)) for i in range(terms + 1)]
    fits = []
    for _ in range(MAX_EXCHANGES):
        reference = [samples[i] for i in chosen]
        rows = [
            [x**power for power in range(terms)] + [(-1) ** i / weight]
            for i, (x, _, weight) in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [value for _, value, _ in reference])
        errors = [(horner(coefficients, x) - value) * weight for x, value, weight in samples]
        worst = max(map(abs, errors))
        fits.append((coefficients, worst))
        if worst < 1.02 * abs(level):
            break
        chosen = alternating_peaks(errors, terms + 1)
    return min(fits, key=lambda fit: fit[1])


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    runs = itertools.groupby(range(len(errors)), key=lambda i: bool(errors[i] > 0))
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        # Dropping either end, or two neighbours, keeps the signs alternating.
        pairs = [peaks[i : i + 2] for i in range(len(peaks) - 1) if len(peaks) > count + 1]
        choices = [peaks[:1], peaks[-1:], *pairs]
        dropped = min(choices, key=lambda choice: max(abs(errors[i]) for i in choice))
        peaks = [peak for peak in peaks if peak not in dropped]
    return peaks


def rounded_fit(samples: list[Sample], terms: int, fmt: Format) -> list[Real]:
    """Rounds the leading coefficients one by one, so that the rest can make up for it."""
    # Dividing by x, as below, would put a pole inside an interval around zero.
    in_turn = min(ROUNDED_IN_TURN, terms - 1) if samples[0][0] > 0 else 0
    fixed: list[Real] = []
    while True:
        coefficients, _ = remez(samples, terms - len(fixed))
        if len(fixed) == in_turn:
            return fixed + [fmt.round(coefficient) for coefficient in coefficients]
        fixed.append(fmt.round(coefficients[0]))
        samples = [(x, (value - fixed[-1]) / x, weight * abs(x)) for x, value, weight in samples]


def derive(problem: Approximation, fmt: Format) -> tuple[list[Real], Real]:
    """The shortest polynomial within the budget, and its error in the units of the budget."""
    middle, radius = (problem.high + problem.low) / 2, (problem.high - problem.low) / 2
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    grid = [middle - radius * mp.cos(angle) for angle in angles]
    samples = [(x, problem.target(x), abs(problem.weight(x)) * 2 / fmt.epsilon) for x in grid]
    terms = 2
    while (excess := remez(samples, terms)[1] / problem.budget) > 1:
        # No term gains more than a factor of 10,000.
        terms += max(1, int(mp.log10(excess) / 4))
    coefficients = rounded_fit(samples, terms, fmt)
    error = max(abs(horner(coefficients, x) - value) * weight for x, value, weight in samples)
    if error > MAX_ERROR:
        raise ArithmeticError(f"{problem.name} errs by {error} once it is rounded")
    return coefficients, error


def odd(name: str, function: Function, reach: Real, budget: float) -> Approximation:
    """For a function that is computed as x + x³ p(x²), where |x| ≤ reach."""
    return Approximation(
        f"{name}_poly",
        f"({name}(x) - x) / x³, for z = x²",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        mp.zero,
        mp.mpf(reach) ** 2,
        budget,
    )


def approximations(fmt: Format) -> Iterator[Approximation]:
    # A reduced argument may overshoot a little, since its multiple was chosen after rounding.
    half_ln2, quarter_pi = 1.001 * mp.ln2 / 2, 1.01 * mp.pi / 4
    log_reach = (3 - 2 * mp.sqrt(2)) ** 2

    def exp_rest(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    def log_rest(z: Real) -> Real:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    formula = "(exp(z) - 1 - z) / z²"
    yield Approximation(
        "exp_poly", formula, exp_rest, lambda r: r**2 / mp.exp(r), -half_ln2, half_ln2, 0.3
    )
    yield Approximation(
        "expm1_poly", formula, exp_rest, lambda r: r**2 / mp.expm1(r), -half_ln2, half_ln2, 0.1
    )
    yield Approximation(
        "exp2_poly",
        "(2^z - 1) / z",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        mp.mpf(-0.5),
        mp.mpf(0.5),
        0.3,
    )
    yield odd("tanh", mp.tanh, TANH_SPLIT, 0.3)
    yield Approximation(
        "erf_poly",
        "erf(x) / x - 1, for z = x²",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        mp.zero,
        mp.one,
        0.3,
    )
    yield Approximation(
        "log_erfc_poly",
        "log(1 - erf(1 + z))",
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t) + 4 * fmt.epsilon,
        mp.zero,
        fmt.erf_max() - 1,
        0.3,
    )
    yield Approximation(
        "log_poly",
        "(2 atanh(s) - 2s) / s³, for z = s²",
        log_rest,
        lambda z: z / 2,
        mp.zero,
        log_reach,
        0.1,
    )
    yield Approximation(
        "precise_log_poly",
        "(2 atanh(s) - 2s - 2s³/3) / s⁵, for z = s²",
        lambda z: (log_rest(z) - mp.mpf(2) / 3) / z,
        lambda z: z**2 / 2 * fmt.bias * mp.ln2,  # As magnified by the largest power.
        mp.zero,
        log_reach,
        0.1,
    )
    yield odd("sin", mp.sin, quarter_pi, 0.15)
    yield Approximation(
        "cos_poly",
        "(cos(x) - 1 + x²/2) / x⁴, for z = x²",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / mp.cos(mp.sqrt(z)),
        mp.zero,
        quarter_pi**2,
        0.3,
    )
    yield odd("tan", mp.tan, quarter_pi, 0.15)
    yield odd("asin", mp.asin, 0.5, 0.15)
    yield odd("atan", mp.atan, 1.001 * ATAN_SPLIT, 0.1)


def polynomial(problem: Approximation, fmt: Format) -> str:
    coefficients, error = derive(problem, fmt)
    literals = [fmt.literal(coefficient) for coefficient in coefficients]

    def chain(name: str, variable: str, terms: list[str]) -> list[str]:
        steps = enumerate(reversed(terms[:-1]))
        return [f"let {name} = fma({name if i else terms[-1]}, {variable}, {c});" for i, c in steps]

    # A long chain is split in two that run side by side. Its first term is still added last.
    if len(literals) < 8:
        lines = [*chain("p", "z", literals[1:]), f"fma(p, z, {literals[0]})"]
    else:
        halves = chain("odd", "w", literals[1::2]) + chain("even", "w", literals[2::2])
        lines = ["let w = z * z;", *halves, f"fma(fma(even, z, odd), z, {literals[0]})"]
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f"// {problem.formula}. It errs by {float(error):.2f} roundings.\n"
        f"fn {problem.name}(z: float) -> float {{\n{body}}}\n"
    )


def truncated(value: Real, bits: int) -> Real:
    """The leading bits of a positive number."""
    scale = bits - int(mp.floor(mp.log(value, 2))) - 1
    return mp.ldexp(mp.floor(mp.ldexp(value, scale)), -scale)


def constants(fmt: Format) -> Iterator[str]:
    def real(name: str, value: Real) -> str:
        return f"const {name}: float = {fmt.literal(mp.mpf(value))};"

    def word(name: str, value: int) -> str:
        return f"const {name}: word = {hex(value) if value > 999 else value};"

    def parts(name: str, value: Real, head: Real | None = None) -> Iterator[str]:
        head = fmt.round(value) if head is None else head
        yield real(name, head)
        yield real(f"{name}_LO", value - head)

    fraction, bias = fmt.fraction_bits, fmt.bias
    yield "// The format."
    yield word("WIDTH", fmt.width)
    yield word("FRACTION_BITS", fraction)
    yield word("FRACTION", (1 << fraction) - 1)
    yield word("LEAST_NORMAL", 1 << fraction)
    yield word("SQRT_HALF", fmt.bits(mp.sqrt(0.5)))
    yield real("ONE", 1)
    yield real("BIAS", bias)
    yield real("EPSILON", fmt.epsilon)
    yield real("TWO_TO_FRACTION", 1 << fraction)
    yield real("MAGIC", 3 << (fraction - 1))

    yield "\n// Where a result stops changing, or another formula takes over."
    yield real("EXP_MIN", -(bias + fraction + 1) * mp.ln2)
    yield real("EXP_MAX", (bias + 1.25) * mp.ln2)
    yield real("EXP2_MIN", -(bias + fraction + 1))
    yield real("EXP2_MAX", bias + 1)
    yield real("EXPM1_MIN", -(fraction + 4) * mp.ln2)
    yield real("ERF_MAX", fmt.erf_max())
    yield real("TANH_SPLIT", TANH_SPLIT)
    yield real("ATAN_SPLIT", ATAN_SPLIT)
    yield real("HUGE_ANGLE", fmt.huge_angle)

    yield "\n// Each `_LO` is what the constant before it lacks."
    yield from parts("LN2", mp.ln2)
    yield from parts("LOG2_E", 1 / mp.ln2)
    yield from parts("LOG10_E", 1 / mp.ln10)
    yield from parts("TWO_THIRDS", mp.mpf(2) / 3)
    yield from parts("HALF_PI", mp.pi / 2)
    lacking = mp.pi / 2 - fmt.round(mp.pi / 2)
    yield real("HALF_PI_LOWER", lacking - fmt.round(lacking))
    yield real("TWO_OVER_PI", 2 / mp.pi)
    yield "// Short enough for its product with an exponent to be exact."
    yield from parts("SHORT_LN2", mp.ln2, truncated(mp.ln2, 2 * fraction + 2 - fmt.width))
    yield "// Both positive, so that an infinite exponent gives no NaN."
    yield from parts("LOG10_2", mp.log10(2), truncated(mp.log10(2), fraction + 1))

    block, window_bits = 1 << fmt.block_bits, 3 << fmt.block_bits
    first, last = (bias + fmt.huge_angle.bit_length() - 1) // block, (2 * bias + 1) // block
    yield "\n// For each block of exponents, 2/π times its least unit in the last place, modulo 4."
    yield "// A window is three blocks wide."
    yield word("BLOCK_BITS", fmt.block_bits)
    yield word("FIRST_BLOCK", first)
    yield word("LAST_ROW", last - first)
    yield real("WINDOW", mp.ldexp(1, -window_bits))
    with mp.workprec(3 * bias + 8 * window_bits):
        shifts = (
            row * block - bias - fraction + window_bits - 2 for row in range(first, last + 10)
        )
        windows = [int(mp.ldexp(2 / mp.pi, shift)) % (1 << window_bits) for shift in shifts]
    literals = [fmt.literal(mp.ldexp(window, 2 - window_bits)) for window in windows]
    yield f"const WINDOWS: float[{len(literals)}] = ["
    for start in range(0, len(literals), 4):
        yield f"    {', '.join(literals[start : start + 4])},"
    yield "];\n"


def main() -> None:
    folder = Path(__file__).resolve().parent.parent / "src" / "math"
    for fmt in (Format(32, 23, 1 << 17, 3), Format(64, 52, 1 << 40, 4)):
        header = f"// For f{fmt.width}. Written by frontend/scripts/coefficients.py.\n"
        polynomials = (polynomial(problem, fmt) for problem in approximations(fmt))
        text = "\n".join([header, *constants(fmt), *polynomials])
        (folder / f"f{fmt.width}.loop").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
