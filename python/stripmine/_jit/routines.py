"""Operations that the `.loop` language lacks, written in it."""

from .context import Context
from .values import Dtype, Scalar, type_name

# `$` stands for the type of the first argument.
_SOURCES = {
    # NaN, and whatever does not fit, gives the least integer, as on x86-64.
    "to_int64": """(x: $) -> i64 {
if x < 9223372036854775808.0 { x as i64 } else { -9223372036854775808 }
}""",
    "to_uint64": """(x: $) -> u64 {
if x < 0.0 { x as i64 as u64 } else if x < 18446744073709551616.0 { x as u64 } else { 1 << 63 }
}""",
    "power": """(base: $, exponent: u64) -> $ {
let mut square = base; let mut bits = exponent; let mut product: $ = 1;
while bits != 0 { if bits & 1 != 0 { product *= square; } square *= square; bits >>= 1; }
product
}""",
    # The distance between the bounds may need all 64 bits.
    "range_length": """(start: $, stop: $, by: i64) -> i64 {
let low = if by > 0 { start } else { stop }; let high = if by > 0 { stop } else { start };
let steps = ((high - low) as u64 - 1) / abs(by) as u64;
if low < high { min(steps, 9223372036854775806) as i64 + 1 } else { 0 }
}""",
    # Each step takes off at most 40 bits of the quotient, so that the `fma` is exact.
    "fmod": """(a: f64, b: f64) -> f64 {
let mut r = abs(a); let d = abs(b);
if !(r < inf && d > 0.0) { return nan; }
while r >= d {
let mut s = d;
while r > s * 1099511627776.0 { s *= 1099511627776.0; }
r = fma(-trunc(r / s), s, r);
if r < 0.0 { r += s; }
}
copysign(r, a)
}""",
    # These three overflow only where their results do.
    "hypot": """(a: f64, b: f64) -> f64 {
let most = max(abs(a), abs(b));
let power = 4.149515568880993e+180f64;
let scale = if most > 1e150 { 1.0 / power } else if most < 1e-150 { power } else { 1.0 };
let x = a * scale; let y = b * scale;
if abs(a) == inf || abs(b) == inf { inf } else { sqrt(x * x + y * y) / scale }
}""",
    "sinh": """(x: f64) -> f64 {
let t = expm1(abs(x)); let root = exp(0.5 * abs(x));
copysign(if abs(x) < 700.0 { 0.5 * (t + t / (t + 1.0)) } else { 0.5 * root * root }, x)
}""",
    "cosh": """(x: f64) -> f64 {
let t = exp(if abs(x) < 700.0 { abs(x) } else { 0.5 * abs(x) });
if abs(x) < 700.0 { 0.5 * t + 0.5 / t } else { 0.5 * t * t }
}""",
}


def call(c: Context, routine: str, result: Dtype, *args: Scalar) -> Scalar:
    """A call that `fastmath` leaves alone. The first one adds the routine to the program."""
    key = routine, type_name(args[0].dtype)
    if key not in c.items:
        name = c.fresh(routine)
        c.items[key] = name, c.mark(f"fn {name}{_SOURCES[routine].replace('$', key[1])}")
    return Scalar(f"strict({c.items[key][0]}({', '.join(arg.text for arg in args)}))", result)
