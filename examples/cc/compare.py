"""Times network.c as a C compiler builds it, with and without `stripmine cc`.

python3 examples/cc/compare.py [COMPILER]     # with `stripmine` on the path
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).with_name("network.c")
FLAGS = [["-O2"], ["-O3"], ["-O3", "-march=native", "-ffp-contract=off"]]
RUNS = 5


def measure(command: list[str]) -> tuple[float, bytes]:
    """The least time of the program that the command builds, and what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "network")
        subprocess.run([*command, SOURCE, "-o", program], check=True)
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            output = subprocess.run([program], check=True, capture_output=True).stdout
            times.append(time.perf_counter() - start)
    return min(times), output


def main() -> None:
    compiler = sys.argv[1] if len(sys.argv) > 1 else "gcc"
    print("| Flags | Plain, s | With `stripmine cc`, s | Ratio |\n|---|--:|--:|--:|")
    for flags in FLAGS:
        plain, expected = measure([compiler, *flags])
        ours, output = measure(["stripmine", "cc", compiler, *flags])
        if output != expected:
            sys.exit(f"the outputs differ with {flags}")
        print(f"| `{compiler} {' '.join(flags)}` | {plain:.3f} | {ours:.3f} | {plain / ours:.1f} |")


if __name__ == "__main__":
    main()
