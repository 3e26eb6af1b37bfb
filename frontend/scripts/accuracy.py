"""Measures the worst errors of the compiled math functions, for docs/math.md.

    pip install numpy mpmath
    python3 frontend/scripts/accuracy.py target/release/stripmine [SAMPLES]

The reference is NumPy's long double, which must have a 64-bit significand or a longer one.
NumPy has no erf, so mpmath gives that for a hundredth of the samples.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from mpmath import mp  # type: ignore[import-untyped]
from numpy.typing import NDArray

Array = NDArray[Any]

mp.prec = 80
rng = np.random.default_rng(1)

# The range in which each function is sampled evenly, beside the samples of every magnitude.
RANGES = {
    "exp": (-10, 10),
    "exp2": (-10, 10),
    "expm1": (-2, 2),
    "log": (0.25, 4),
    "log2": (0.25, 4),
    "log10": (0.25, 4),
    "log1p": (-1, 3),
    "pow": (0.5, 2),
    "sin": (-10, 10),
    "cos": (-10, 10),
    "tan": (-10, 10),
    "asin": (-1, 1),
    "acos": (-1, 1),
    "atan": (-3, 3),
    "atan2": (-3, 3),
    "tanh": (-2, 2),
    "erf": (-3, 3),
}


def arguments(name: str, dtype: type[Any], count: int) -> list[Array]:
    def draw() -> Array:
        even = rng.uniform(*RANGES[name], count // 2)
        moderate = rng.choice([-1, 1], count // 4) * np.exp2(rng.uniform(-10, 45, count // 4))
        any_bits = np.frombuffer(rng.bytes(count // 4 * np.dtype(dtype).itemsize), dtype)
        return np.concatenate([even.astype(dtype), moderate.astype(dtype), any_bits])

    x = draw()
    if name == "pow":
        # Exponents for which the results cover the whole range.
        info = np.finfo(dtype)
        powers = rng.uniform(info.minexp - info.nmant, info.maxexp, len(x))
        return [abs(x), (powers / np.log2(abs(x))).astype(dtype)]
    return [x, draw()] if name == "atan2" else [x]


def reference(name: str, inputs: list[Array]) -> Array:
    if name == "erf":
        return np.array([np.longdouble(str(mp.erf(float(x)))) for x in inputs[0]])
    aliases = {"pow": "power", "asin": "arcsin", "acos": "arccos", "atan": "arctan"}
    function = np.arctan2 if name == "atan2" else getattr(np, aliases.get(name, name))
    return np.asarray(function(*(values.astype(np.longdouble) for values in inputs)))


def compiled(command: str, name: str, inputs: list[Array]) -> Array:
    ty = f"f{inputs[0].itemsize * 8}"
    names = "ab"[: len(inputs)]
    params = "".join(f"{param}: {ty}[n], " for param in names)
    call = f"{name}({', '.join(f'{param}[i]' for param in names)})"
    source = f"kernel k({params}y: out {ty}[n]) {{ for i in 0..n {{ y[i] = {call}; }} }}"
    with tempfile.TemporaryDirectory() as folder:
        for param, values in zip(names, inputs, strict=True):
            np.save(Path(folder, param), values)
        files = [f"{param}={folder}/{param}.npy" for param in names]
        run = [command, "run", "-", *files, "--save", f"y={folder}/y.npy"]
        subprocess.run(run, input=source.encode(), stdout=subprocess.DEVNULL, check=True)
        return np.asarray(np.load(Path(folder, "y.npy")))


def worst_error(command: str, name: str, dtype: type[Any], count: int) -> float:
    inputs = arguments(name, dtype, count // 100 if name == "erf" else count)
    found, exact = compiled(command, name, inputs), reference(name, inputs)
    info = np.finfo(dtype)
    exponents = np.clip(np.frexp(exact)[1] - 1, info.minexp, info.maxexp - 1)
    exponents[exact == 0] = info.minexp
    errors = abs(found - exact) / np.ldexp(np.longdouble(1), exponents - info.nmant)
    both_nan = np.isnan(found) & np.isnan(exact)
    errors[both_nan | (np.isinf(found) & (found == exact.astype(dtype)))] = 0
    return float(errors.max())


def main() -> None:
    command, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 4_000_000
    if np.finfo(np.longdouble).nmant < 63:
        sys.exit("this machine's long double is too short to be the reference")
    np.seterr(all="ignore")
    print("| Function | `f32` | `f64` |\n|---|---|---|")
    for name in RANGES:
        errors = (worst_error(command, name, dtype, count) for dtype in (np.float32, np.float64))
        print(f"| `{name}` | {' | '.join(f'{error:.2f}' for error in errors)} |", flush=True)


if __name__ == "__main__":
    main()
