"""Looks for trip counts at which vector code loses to `--simd off`.

A loss is a call that is slower by more than 10% and by more than 3 ns. Run it on a quiet machine.
"""

import dataclasses

import corpus

COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 65, 127]
GROUPS = ["stream", "restructure", "hard", "math"]
TRIES = 3


def excess(kernel: corpus.Kernel) -> float:
    """The nanoseconds by which a call is slower than scalar code, if that is a loss, or else 0."""
    ours = scalar = float("inf")
    for _ in range(TRIES):
        times = corpus.time(kernel, ["--time", "0.004"]).nanoseconds
        ours, scalar = min(ours, times["stripmine"]), min(scalar, times["scalar"])
        if ours - scalar <= max(3, 0.1 * scalar):
            return 0
    return ours - scalar


def main() -> None:
    corpus.build()
    timed = lost = 0
    for kernel in corpus.kernels():
        others = [each for each in kernel.arguments if not each.startswith("n=")]
        if kernel.group not in GROUPS or others == kernel.arguments:
            continue
        losses = []
        for count in COUNTS:
            short = dataclasses.replace(kernel, arguments=[f"n={count}", *others])
            if nanoseconds := excess(short):
                losses.append(f"n={count} +{nanoseconds:.0f} ns")
        timed, lost = timed + len(COUNTS), lost + len(losses)
        if losses:
            print(f"{kernel.name}: {', '.join(losses)}", flush=True)
    print(f"{lost} losses in {timed} timings")


if __name__ == "__main__":
    main()
