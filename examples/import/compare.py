"""Times each kernel of twins.c beside the same one in twins.loop.

Usage: python3 examples/import/compare.py [PATH_TO_STRIPMINE]
"""

import json
import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
STRIPMINE = sys.argv[1] if len(sys.argv) > 1 else "target/release/stripmine"


def nanoseconds(file: str, kernel: str) -> float:
    command = [
        STRIPMINE,
        "bench",
        str(FOLDER / file),
        "--kernel",
        kernel,
        "--format",
        "json",
    ]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return float(report["kernels"][0]["runs"][0]["contenders"][0]["min_ns"])


print("| Kernel | `.loop`, µs | C, µs | Ratio |\n|---|---|---|---|")
for name in re.findall(r"^kernel (\w+)", (FOLDER / "twins.loop").read_text(), re.MULTILINE):
    loop, c = nanoseconds("twins.loop", name), nanoseconds("twins.c", name)
    print(
        f"| `{name}` | {loop / 1000:.3g} | {c / 1000:.3g} | {c / loop:.2f} |",
        flush=True,
    )
