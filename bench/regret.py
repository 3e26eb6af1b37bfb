"""Checks the cost model: forces each candidate plan for the corpus, and times it beside the chosen one.

The candidates are scalar code, and lanes on each loop of the source, at the number that the
vectorizer would pick and at half and twice that of the chosen plan. Run it on a quiet machine.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import corpus

TOLERANCE = 1.1
WANTED_SHARE = 0.95
RETRIES = 4
"""A candidate that seems to win is timed so many more times, in turn with the chosen plan."""

Candidate = tuple[str, list[str]]
"""The source, and the options."""


def candidates(kernel: corpus.Kernel) -> Iterator[tuple[str, Candidate]]:
    source = kernel.path.read_text()
    yield "scalar", (source, ["--disable", "vectorize"])
    command = [str(corpus.COMMAND), "explain", str(kernel.path), "--kernel", kernel.name]
    report = subprocess.run([*command, "--format", "json"], capture_output=True, check=True)
    lines = source.splitlines(keepends=True)
    for loop in json.loads(report.stdout)["kernels"][0]["loops"]:
        column = lines[loop["line"] - 1].find(f"for {loop['var']} in")
        if column < 0:
            continue
        start = sum(map(len, lines[: loop["line"] - 1])) + column
        lanes = loop["lanes"] if loop["vectorized"] else 0
        for directive in [f"({lanes // 2})", f"({lanes * 2})"] if lanes > 2 else [""]:
            forced = f"{source[:start]}@vectorize{directive} {source[start:]}"
            yield f"@vectorize{directive} on {loop['var']}", (forced, [])


def time(kernel: corpus.Kernel, candidate: Candidate, path: Path) -> float:
    """Infinite if the plan is not legal."""
    path.write_text(candidate[0])
    try:
        return corpus.time(kernel, corpus.BRIEFLY + candidate[1], path).nanoseconds["stripmine"]
    except RuntimeError:
        return float("inf")


def regret(kernel: corpus.Kernel, path: Path) -> tuple[float, str]:
    """The time of the chosen plan over that of the best other one, and the name of that."""
    chosen: Candidate = kernel.path.read_text(), []
    others = dict(candidates(kernel))
    times = {name: time(kernel, candidate, path) for name, candidate in others.items()}
    best = min(times, key=lambda name: times[name])
    own, other = time(kernel, chosen, path), times[best]
    for _ in range(RETRIES):
        if own > TOLERANCE * other:
            own = min(own, time(kernel, chosen, path))
            other = min(other, time(kernel, others[best], path))
    return own / other, best


def main() -> None:
    groups = corpus.set_up(__doc__)
    kernels = [it for it in corpus.kernels() if it.group in (groups or [it.group])]
    close = 0
    with tempfile.TemporaryDirectory() as folder:
        for kernel in kernels:
            ratio, best = regret(kernel, Path(folder) / "candidate.loop")
            close += ratio <= TOLERANCE
            print(f"{kernel.name:24} {ratio:5.2f} times as long as {best}", flush=True)
    print(f"{close} of {len(kernels)} chosen plans are within {TOLERANCE - 1:.0%} of the best")
    sys.exit(close < WANTED_SHARE * len(kernels))


if __name__ == "__main__":
    main()
