"""Times the corpus beside C compilers, and writes docs/speed.md and docs/speed.svg.

    python3 bench/compare.py gcc clang-19

Run it on a quiet machine. With `--only`, it prints the rows of those kernels and writes nothing.
"""

import argparse
import math
import shlex
import subprocess
from dataclasses import dataclass
from statistics import geometric_mean, median

import corpus

SECONDS = 0.1
ROW, LEFT, OCTAVE, LOWEST, HIGHEST = 14, 150, 64, -3, 6
TUNINGS = {
    "-mprefer-vector-width=512": "512 bits",
    "-falign-loops=64": "aligned loops",
    "-fno-tree-vectorize": "scalar",
    "-polly": "Polly",
}


@dataclass(frozen=True)
class Row:
    kernel: corpus.Kernel
    timing: corpus.Timing

    @property
    def peers(self) -> list[str]:
        return list(self.timing.commands)

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.timing.nanoseconds.__getitem__)

    @property
    def best_build(self) -> str:
        flags = self.timing.commands[self.best_peer].split()
        return ", ".join([self.best_peer, *(TUNINGS[flag] for flag in flags if flag in TUNINGS)])

    @property
    def ratio(self) -> float:
        return self.timing.nanoseconds[self.best_peer] / self.timing.nanoseconds["stripmine"]


def version(build: str) -> str:
    command = [build.split()[0], "--version"]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[0]


def measure(kernel: corpus.Kernel, compilers: list[str]) -> Row:
    against = (word for name in compilers for word in ("--against", name))
    return Row(kernel, corpus.time(kernel, ["--time", str(SECONDS), *against]))


def summary(group: str, rows: list[Row]) -> str:
    worst = min(rows, key=lambda row: row.ratio)
    ours = median(row.timing.compile_ms["stripmine"] for row in rows)
    theirs = median(min(row.timing.compile_ms[peer] for peer in row.peers) for row in rows)
    mean = geometric_mean(row.ratio for row in rows)
    return (
        f"| `{group}` | {len(rows)} | {mean:.2f} | {worst.ratio:.2f} (`{worst.kernel.name}`) "
        f"| {ours:.1f} | {theirs:.0f} |"
    )


def detail(row: Row) -> str:
    times = row.timing.nanoseconds
    ratio = f"**{row.ratio:.2f}**" if row.ratio < 1 else f"{row.ratio:.2f}"
    return (
        f"| `{row.kernel.name}` | {times['stripmine'] / 1e3:.3f} "
        f"| {times[row.best_peer] / 1e3:.3f} | {row.best_build} | {ratio} |"
    )


def page(rows: list[Row], compilers: list[str]) -> str:
    groups = dict.fromkeys(row.kernel.group for row in rows)
    versions = "; ".join(dict.fromkeys(map(version, rows[0].timing.commands.values())))
    rounded = ", ".join(f"`{row.kernel.name}`" for row in rows if row.timing.differences)
    lines = [
        "# Speed",
        "",
        f"`python3 bench/compare.py {shlex.join(compilers)}` writes this page.",
        f"CPU: {rows[0].timing.cpu}, one thread. Compilers: {versions}.",
        "",
        "Each kernel of `tests/cases/corpus` is timed by [`stripmine bench`](command.md#bench), at the",
        "sizes in `bench/sizes.toml`. A ratio is the best C compiler's time over ours, so above 1 is a",
        "win; losses are in bold. Figures near 1 move by several percent from run to run.",
        "Each compiler gets `restrict`, no checks, the best of several sets of flags, and under",
        "`@fast` the vector math library.",
        "",
        "| Group | Kernels | Mean ratio | Worst | Median compile, ms | Quickest C compiler, ms |",
        "|---|--:|--:|---|--:|--:|",
        *(summary(group, [row for row in rows if row.kernel.group == group]) for group in groups),
        "",
        "![The ratio for each kernel](speed.svg)",
        "",
        "| Kernel | stripmine, µs | Best C, µs | Compiler | Ratio |",
        "|---|--:|--:|---|--:|",
        *map(detail, rows),
        "",
        f"Kernels in which a compiler's floats differ from ours, within the tolerance: {rounded or 'none'}.",
    ]
    return "\n".join(lines) + "\n"


def chart(rows: list[Row]) -> str:
    def x(octaves: float) -> float:
        return LEFT + OCTAVE * (min(max(octaves, LOWEST), HIGHEST) - LOWEST)

    width, height = x(HIGHEST) + 30, ROW * (len(rows) + 3)
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for octave in range(LOWEST, HIGHEST + 1):
        colour = "#333" if octave == 0 else "#ddd"
        parts.append(f'<path d="M{x(octave)} {ROW * 1.5}V{height}" stroke="{colour}"/>')
        parts.append(
            f'<text x="{x(octave)}" y="{ROW}" text-anchor="middle">{2.0**octave:g}×</text>'
        )
    for index, row in enumerate(rows):
        y, end = ROW * (index + 2), x(math.log2(row.ratio))
        colour = "#2a6fb0" if row.ratio >= 1 else "#c8501e"
        parts.append(f'<path d="M{x(0)} {y + 6}H{end:.1f}" stroke="{colour}" stroke-width="10"/>')
        parts.append(
            f'<text x="{LEFT - 8}" y="{y + 10}" text-anchor="end">{row.kernel.name}</text>'
        )
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="11">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compilers", nargs="*", default=["gcc"], metavar="CC")
    parser.add_argument("--only", nargs="+", metavar="KERNEL")
    options = parser.parse_args()
    kernels = list(corpus.kernels())
    if options.only:
        if unknown := set(options.only) - {kernel.name for kernel in kernels}:
            parser.error(f"bench/sizes.toml has no {', '.join(sorted(unknown))}")
        kernels = [kernel for kernel in kernels if kernel.name in options.only]
    corpus.build()
    rows = []
    for kernel in kernels:
        rows.append(measure(kernel, options.compilers))
        print(detail(rows[-1]), flush=True)
    if not options.only:
        (corpus.ROOT / "docs" / "speed.md").write_text(page(rows, options.compilers))
        (corpus.ROOT / "docs" / "speed.svg").write_text(chart(rows))


if __name__ == "__main__":
    main()
