"""Estimates the corpus's speed on AArch64 beside clang's, on a machine that is not one.

    python3 bench/aarch64.py [--only KERNEL ...] [--show]

Each kernel runs once under QEMU, which logs the instructions that it executes. llvm-mca then gives
the cycles for stretches of that trace. It takes every load to hit the cache and every branch to be
predicted, so this compares instructions, and says nothing of tiling or of branch-free code.

It needs clang-19, llvm-19, qemu-user and gcc-aarch64-linux-gnu.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from statistics import geometric_mean

import corpus

CORES = ["neoverse-v2", "apple-m1"]
TRIPLE = "aarch64-unknown-linux-gnu"
STRETCHES, STRETCH = 4, 1500

DRIVER = """#include <stdio.h>
#include <stdlib.h>
#include "kernel.h"
__attribute__((noinline)) void finished(int status) {{ exit(status); }}
static void *load(const char *name) {{
    char *bytes = aligned_alloc(64, 1 << 24);
    FILE *file = fopen(name, "rb");
    if (file) fread(bytes, 1, 1 << 24, file);
    return bytes;
}}
int main(void) {{ finished({call}); }}
"""


def run(folder: Path, *command: object) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command}: {done.stderr}")
    return done.stdout


def arguments(kernel: corpus.Kernel, defaults: str) -> dict[str, str]:
    """Those of the benchmark, with sizes small enough for a trace."""
    words = [
        word for word in [*defaults.split(), *kernel.arguments] if re.match(r"\w+=[^=]+$", word)
    ]
    values = dict(word.split("=") for word in words)
    values.pop("misalign", None)
    limit, size = (96, 96) if kernel.group == "nests" else (32768, 8192)
    large = [name for name, value in values.items() if value.isdigit() and int(value) > limit]
    return values | dict.fromkeys(large, str(size))


def write_driver(folder: Path, kernel: corpus.Kernel) -> bool:
    """Also saves the inputs, through a kernel that takes the same arrays and does nothing.

    Tells whether the kernel is `@fast`.
    """
    source = kernel.path.read_text()
    preamble = source[: source.index(f"kernel {kernel.name}(")].rsplit("\n}", 1)[-1]
    values = arguments(kernel, " ".join(re.findall(r"// args:(.*)", preamble)[-1:]))
    compile = [corpus.COMMAND, "compile", kernel.path, "--kernel", kernel.name, "--prefix", "k_"]
    run(folder, *compile, "-o", "kernel.h")
    run(folder, *compile, "-o", "kernel.c")
    header = (folder / "kernel.h").read_text()
    signature, prototype = re.findall(
        r"/\* k_\w+(\(.*?\))(?: -> [^\n]*)? \*/\nint32_t k_\w+\((.*)\);", header
    )[0]
    parameters = re.findall(r"(\*?)(\w+)(?:,|$)", prototype)
    arrays = [name for star, name in parameters if star and not name.startswith("return")]
    for name in arrays:
        signature = re.sub(rf"\b{name}: (?!mut |out )", f"{name}: mut ", signature)
    (folder / "inputs.loop").write_text(f"{source}\nkernel inputs{signature} {{}}")
    saves = [f"--save={name}=raw:{name}" for name in arrays]
    given = [f"{name}={value}" for name, value in values.items()]
    run(folder, corpus.COMMAND, "run", "inputs.loop", "--kernel=inputs", "--random", *given, *saves)
    passed = [f'load("{name}")' if star else values[name] for star, name in parameters]
    (folder / "main.c").write_text(DRIVER.format(call=f"k_{kernel.name}({', '.join(passed)})"))
    return "@fast" in preamble


def trace(folder: Path, symbol: str) -> list[str]:
    """The instructions that one call of the kernel in `kernel.o` executes."""
    run(folder, "aarch64-linux-gnu-gcc", "-w", "-O1", "-static", "main.c", "kernel.o", "-lm")
    table = map(str.split, run(folder, "llvm-nm-19", "--defined-only", "a.out").splitlines())
    symbols = {name: int(address, 16) for address, _, name in table}
    run(folder, "qemu-aarch64", "-d", "in_asm,exec,nochain", "-D", "log", "a.out")
    # The log has the addresses in each block when it is translated, and its start whenever it runs.
    log = (folder / "log").read_text()
    translated = (re.findall(r"(?m)^0x(\w+):", text) for text in log.split("\nIN:")[1:])
    blocks = {int(block[0], 16): [int(it, 16) for it in block] for block in translated if block}
    starts = [int(start, 16) for start in re.findall(r"(?m)^Trace [^/]*/(\w+)/", log)]
    starts = starts[starts.index(symbols[symbol]) : starts.index(symbols["finished"])]

    span = [f"--start-address={min(starts)}", f"--stop-address={blocks[max(starts)][-1] + 4096}"]
    listing = run(folder, "llvm-objdump-19", "-d", "--no-show-raw-insn", *span, "a.out")
    # llvm-mca needs no addresses, and would charge a hundred cycles for a call.
    listing = re.sub(r"\t(bl|blr|ret)\b.*", "\tb here", re.sub(r"0x\w+ <.*>", "here", listing))
    code = {int(at, 16): text for at, text in re.findall(r"(?m)^ +(\w+): +\t([^/\n]*)", listing)}
    return [code[address] for start in starts for address in blocks[start]]


def cycles(folder: Path, instructions: list[str], core: str) -> float:
    """Scales up the cycles of a few stretches, which are spread evenly over the trace."""
    part = len(instructions) // STRETCHES
    starts = [k * part + max(part - STRETCH, 0) // 2 for k in range(STRETCHES)]
    sample = [text for start in starts for text in instructions[start : start + min(part, STRETCH)]]
    (folder / "sample.s").write_text("\n".join(["here:", *sample]))
    options = ["-mtriple=aarch64", f"-mcpu={core}", "-iterations=1", "-all-views=false"]
    report = run(folder, "llvm-mca-19", *options, "-summary-view", "sample.s")
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) * len(instructions) / len(sample)


def estimate(
    folder: Path, kernel: corpus.Kernel, core: str, command: list[str], show: bool
) -> float:
    """The cycles of the kernel as `command` compiles it."""
    run(folder, *command, "-o", "kernel.o")
    instructions = trace(folder, f"k_{kernel.name}")
    total = cycles(folder, instructions, core)
    if show:
        mix = Counter(text.split()[0] for text in instructions).most_common(14)
        listed = ", ".join(f"{count} {name}" for name, count in mix)
        print(f"  {Path(command[0]).name}, {core}: {total:.0f} cycles for {listed}")
    return total


def ratios(kernel: corpus.Kernel, show: bool) -> list[float]:
    """For each core, clang's cycles over ours."""
    results = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        is_fast = write_driver(folder, kernel)
        for core in CORES:
            ours = [str(corpus.COMMAND), "compile", str(kernel.path), f"--kernel={kernel.name}"]
            ours += ["--prefix=k_", f"--target={TRIPLE},{core}"]
            clang = ["clang-19", f"--target={TRIPLE}", f"-mcpu={core}+nosve", "-O3"]
            clang += ["-c", "kernel.c", "-DSTRIPMINE_IN_RANGE", "-fno-math-errno"]
            clang += ["-ffast-math" if is_fast else "-ffp-contract=off"]
            own, other = (estimate(folder, kernel, core, it, show) for it in [ours, clang])
            results.append(other / own)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="KERNEL")
    parser.add_argument("--show", action="store_true", help="print the commonest instructions")
    options = parser.parse_args()
    corpus.build()
    print(f"{'clang over stripmine':22}", *(f"{core:>12}" for core in CORES))
    groups: dict[str, list[list[float]]] = {}
    for kernel in corpus.kernels():
        if not options.only or kernel.name in options.only:
            row = ratios(kernel, options.show)
            groups.setdefault(kernel.group, []).append(row)
            print(f"{kernel.name:22}", *(f"{ratio:12.2f}" for ratio in row), flush=True)
    groups["all"] = [row for rows in groups.values() for row in rows]
    for group, rows in groups.items():
        print(f"{'mean of ' + group:22}", *(f"{geometric_mean(it):12.2f}" for it in zip(*rows)))


if __name__ == "__main__":
    main()
