"""Times the primitive operations on this machine, for the tables in `legalize/cost/cores.rs`.

An operation's price is the difference between a kernel with a chain of 8 and one with a chain of 24.
Its throughput comes from many independent chains, and its latency from one. An access is timed in a
loop that does nothing else. Run it on a quiet machine.
"""

import argparse
import tempfile
from pathlib import Path

import corpus

ELEMENTS = 1024
SHORT, LONG = 8, 24
OPERATIONS = {
    "simple": ("i32", "abs(v - w)", 2),
    "shift": ("u32", "v << (w & 31)", 1),
    "multiply": ("i32", "v * w", 1),
    "long_multiply": ("i64", "v * w", 1),
    "float_add": ("f32", "v + w", 1),
    "float_multiply": ("f32", "v * w", 1),
    "fma": ("f32", "fma(v, w, w)", 1),
    "float_extreme": ("f32", "min(max(v, w), 2.0)", 2),
    "convert": ("f32", "floor(v)", 1),
    "divide f32": ("f32", "v / w", 1),
    "divide f64": ("f64", "v / w", 1),
    "sqrt f32": ("f32", "sqrt(v)", 1),
}
"""The type, the next value of `v`, and the instructions that this takes."""

ACCESSES = {
    "copy": ("f32", "y[i] = x[i];"),
    "gather": ("f32", "y[i] = x[at[i] & 1023];"),
    "scatter": ("f32", "y[at[i] & 1023] = x[i];"),
    "strided load": ("f32", "y[i] = x[i * 9 & 1023];"),
    "strided store": ("f32", "y[i * 9 & 1023] = x[i];"),
    "masked store": ("f32", "if at[i] & 1 == 0 { y[i] = x[i]; }"),
    "conditional byte store": ("u8", "if at[i] & 1 == 0 { y[i] = x[i]; }"),
    "rare byte store": ("u8", "if at[i] & 31 == 0 { y[i] = x[i]; }"),
}


def kernel(name: str, ty: str, body: str) -> str:
    arrays = f"at: i32[{ELEMENTS}], x: {ty}[{ELEMENTS}], y: mut {ty}[{ELEMENTS}]"
    return f"kernel {name}(n: i64, {arrays}) {{ {body} }}\n"


def chain(ty: str, step: str, length: int, lanes: int, is_serial: bool) -> str:
    steps = f"let mut v = y[i]; let w = x[i]; {f'v = {step}; ' * length}y[i] = v;"
    vector = f"@vectorize({lanes}) for i in 0..{lanes if is_serial else 'n'} {{ {steps} }}"
    return kernel("k", ty, f"for r in 0..n / {lanes} {{ {vector} }}" if is_serial else vector)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, default=256, choices=[128, 256, 512])
    parser.add_argument("--command", type=Path, help="use this build instead of making one")
    options = parser.parse_args()
    corpus.use(options.command)
    arguments = [f"n={ELEMENTS}", "x=ones", "y=ones", "at=perm", "--simd", str(options.bits)]
    sources = {}
    for name, (ty, step, _) in OPERATIONS.items():
        for length in SHORT, LONG:
            for is_serial in False, True:
                source = chain(ty, step, length, options.bits // int(ty[1:]), is_serial)
                sources[f"{name} {length} {is_serial}"] = source
    for name, (ty, body) in ACCESSES.items():
        for directive in "@vectorize", "@scalar":
            loop = f"{directive} for i in 0..n {{ {body} }}"
            sources[f"{name} {directive}"] = kernel("k", ty, loop)
    with tempfile.TemporaryDirectory() as folder:
        runs = {}
        for number, (key, source) in enumerate(sources.items()):
            path = Path(folder) / f"{number}.loop"
            path.write_text(source)
            runs[key] = corpus.Kernel("", "k", arguments), path
        cycles = corpus.cycles(runs, Path(folder))

    print(f"{'cycles per instruction':24} throughput  latency")
    for name, (ty, _, instructions) in OPERATIONS.items():
        count = (LONG - SHORT) * instructions * ELEMENTS * int(ty[1:]) / options.bits
        throughput, latency = (
            (cycles[f"{name} {LONG} {it}"] - cycles[f"{name} {SHORT} {it}"]) / count
            for it in (False, True)
        )
        print(f"{name:24} {throughput:10.2f} {latency:8.1f}")
    print(f"\n{'cycles per element':24}   in lanes   scalar")
    for name in ACCESSES:
        lanes, scalar = (cycles[f"{name} {it}"] / ELEMENTS for it in ("@vectorize", "@scalar"))
        print(f"{name:24} {lanes:10.2f} {scalar:8.2f}")


if __name__ == "__main__":
    main()
