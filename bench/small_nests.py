"""Looks for small sizes at which a loop nest loses to `-O0`.

A loss is a call that is slower by more than 10% and by more than 3 ns. Run it on a quiet machine.
"""

import dataclasses
import re

import corpus

SIZES = [3, 8, 30]
TRIES = 3


def resized(kernel: corpus.Kernel, size: int) -> corpus.Kernel:
    """The kernel with this value for every size and count."""
    arguments = [re.sub(r"=\d+$", f"={size}", each) for each in kernel.arguments]
    return dataclasses.replace(kernel, arguments=arguments)


def is_loss(ours: float, plain: float) -> bool:
    return ours - plain > max(3, 0.1 * plain)


def times(kernel: corpus.Kernel) -> tuple[float, float]:
    """The nanoseconds of a call with the default options, and with `-O0`."""
    ours = plain = float("inf")
    for _ in range(TRIES):
        ours = min(ours, corpus.time(kernel, ["--time", "0.02"]).nanoseconds["stripmine"])
        plain = min(plain, corpus.time(kernel, ["--time", "0.02", "-O0"]).nanoseconds["stripmine"])
        if not is_loss(ours, plain):
            break
    return ours, plain


def main() -> None:
    corpus.build()
    print(f"{'ns, ours / -O0':16}" + "".join(f"{size:>26} " for size in SIZES))
    losses = 0
    for kernel in corpus.kernels():
        if kernel.group == "nests":
            row = [times(resized(kernel, size)) for size in SIZES]
            losses += sum(is_loss(*pair) for pair in row)
            cells = (f"{f'{a:.1f} / {b:.1f}':>26}{'!' if is_loss(a, b) else ' '}" for a, b in row)
            print(f"{kernel.name:16}{''.join(cells)}", flush=True)
    print(f"{losses} losses")


if __name__ == "__main__":
    main()
