"""Times the corpus beside C compilers, and writes docs/speed.md and docs/speed.svg.

    python3 bench/compare.py gcc clang-19 'clang-19 -mllvm -polly'

Run it on a quiet machine.
"""

import math
import subprocess
import sys
from dataclasses import dataclass
from statistics import geometric_mean, median

import corpus

SECONDS = 0.2
ROW, LEFT, OCTAVE, LOWEST, HIGHEST = 14, 150, 64, -3, 6


@dataclass(frozen=True)
class Row:
    kernel: corpus.Kernel
    timing: corpus.Timing
    disqualified: list[str]
    """The compilers whose results differ from the reference."""

    @property
    def peers(self) -> list[str]:
        return [name for name in self.timing.nanoseconds if name not in ("stripmine", "scalar")]

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.timing.nanoseconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.timing.nanoseconds[self.best_peer] / self.timing.nanoseconds["stripmine"]


def version(compiler: str) -> str:
    command = [compiler.split()[0], "--version"]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[0]


def measure(kernel: corpus.Kernel, compilers: list[str]) -> Row:
    def against(names: list[str], seconds: float) -> corpus.Timing:
        flags = (word for name in names for word in ("--against", name))
        return corpus.time(kernel, ["--time", str(seconds), *flags])

    def disagrees(names: list[str]) -> bool:
        try:
            against(names, 0.001)
        except RuntimeError as error:
            if "the results differ" not in str(error):
                raise
            return True
        return False

    try:
        return Row(kernel, against(compilers, SECONDS), [])
    except RuntimeError:
        wrong = [name for name in compilers if disagrees([name])]
        return Row(
            kernel, against([name for name in compilers if name not in wrong], SECONDS), wrong
        )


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
        f"| {times[row.best_peer] / 1e3:.3f} | {row.best_peer} | {ratio} |"
    )


def page(rows: list[Row], compilers: list[str]) -> str:
    groups = dict.fromkeys(row.kernel.group for row in rows)
    versions = "; ".join(dict.fromkeys(map(version, compilers)))
    arguments = " ".join(f"'{each}'" if " " in each else each for each in compilers)
    lines = [
        "# Speed",
        "",
        f"`python3 bench/compare.py {arguments}` writes this page.",
        f"CPU: {rows[0].timing.cpu}, one thread. Compilers: {versions}.",
        "",
        "Each kernel of `tests/cases/corpus` is timed by [`stripmine bench`](command.md#bench), at the",
        "sizes in `bench/sizes.toml`. A ratio is the best C compiler's time over ours, so above 1 is a",
        "win; losses are in bold. Figures near 1 move by several percent from run to run.",
        "The compilers get stripmine's own math code rather than their vector libraries, which can",
        "flatter us in the kernels that call math functions.",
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
        *(
            f"{name} is left out of `{row.kernel.name}`, where its results differ from the reference."
            for row in rows
            for name in row.disqualified
        ),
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
    compilers = sys.argv[1:] or ["gcc"]
    corpus.build()
    rows = []
    for kernel in corpus.kernels():
        rows.append(measure(kernel, compilers))
        print(detail(rows[-1]), flush=True)
    (corpus.ROOT / "docs" / "speed.md").write_text(page(rows, compilers))
    (corpus.ROOT / "docs" / "speed.svg").write_text(chart(rows))


if __name__ == "__main__":
    main()
