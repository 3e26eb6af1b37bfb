"""Times the corpus with each pair of arguments overlapping, beside the C loop without `restrict`.

A loss is a call that takes more than 1.5 times as long as the C. Run it on a quiet machine.
"""

import argparse
import dataclasses
import itertools
import re
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import corpus

SHIFTS = [1, 40]
"""The elements from the start of one array to that of the other: less than a vector, and more."""
LIMIT = 1.5
TRIES = 3


def overlaps(kernel: corpus.Kernel) -> Iterator[tuple[str, str, str]]:
    """Each two arrays of one type of which one is written, in both orders, with a source in which
    the first has room for the second to start inside it."""
    source = kernel.path.read_text()
    signature = re.search(rf"kernel {kernel.name}\((.*?)\)\s*(->|{{)", source, re.DOTALL)
    assert signature
    arrays = re.finditer(r"(\w+): (mut |out )?(\w+)\[[^],]+", signature[1])
    for first, second in itertools.permutations(arrays, 2):
        if first[3] == second[3] and (first[2] or second[2]):
            end = signature.start(1) + first.end()
            yield first[1], second[1], f"{source[:end]} + {max(SHIFTS)}{source[end:]}"


def slowdown(kernel: corpus.Kernel, source: str, compiler: str) -> float:
    ours = theirs = float("inf")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "overlap.loop"
        path.write_text(source)
        for _ in range(TRIES):
            times = corpus.time(kernel, ["--time", "0.01", "--against", compiler], path).nanoseconds
            ours, theirs = min(ours, times["stripmine"]), min(theirs, list(times.values())[-1])
            if ours <= LIMIT * theirs:
                break
    return ours / theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="only these groups of the corpus")
    parser.add_argument("--against", default="gcc -O3 -march=native -ffp-contract=off")
    parser.add_argument("--command", type=Path, help="use this build instead of making one")
    options = parser.parse_args()
    corpus.use(options.command)
    ratios, refused = [], 0
    for kernel in corpus.kernels():
        if options.groups and kernel.group not in options.groups:
            continue
        for (first, second, source), shift in itertools.product(overlaps(kernel), SHIFTS):
            others = [each for each in kernel.arguments if not each.startswith(f"{second}=")]
            shared = f"{second}=@{first}+{shift}"
            try:
                call = dataclasses.replace(kernel, arguments=[*others, shared])
                ratio = slowdown(call, source, options.against)
            except RuntimeError:
                # Indices that are overwritten lead out of bounds, for instance.
                refused += 1
                continue
            ratios.append(ratio)
            if ratio > LIMIT:
                print(f"{kernel.name} {shared}: {ratio:.2f} times the time of C", flush=True)
    losses = sum(ratio > LIMIT for ratio in ratios)
    mean = statistics.geometric_mean(ratios)
    print(f"{losses} losses in {len(ratios)} calls, at a mean of {mean:.2f}; {refused} calls fail")


if __name__ == "__main__":
    main()
