"""Times large nests on one thread and on several: `threads.py [THREADS]`, by default 2.

Run it on a quiet machine.
"""

import sys

import corpus

KERNELS = {
    "matmul": "m=1024 k=1024 n=1024",
    "gravity": "n=10000",
    "gram": "n=1000 k=800",
    "convolve": "h=2000 w=2000 kh=5 kw=5",
    "lu": "n=1500 a=dominant",
    "heat": "n=2500 steps=16",
    "gauss_seidel": "n=3000 steps=4",
    "edit_distance": "n=4000 m=4000 a=random:0:4 b=random:0:4 cost=random:0:100",
}


def milliseconds(kernel: corpus.Kernel, threads: int) -> float:
    timing = corpus.time(kernel, ["--threads", str(threads), "--time", "1"])
    return timing.nanoseconds["stripmine"] / 1e6


def main() -> None:
    threads = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    corpus.build()
    print(f"| Kernel | Sizes | ms on 1 | ms on {threads} | Speed-up |\n|---|---|---|---|---|")
    for name, arguments in KERNELS.items():
        kernel = corpus.Kernel("nests", name, arguments.split())
        sizes = " ".join(each for each in kernel.arguments if each.split("=")[1].isdigit())
        alone, shared = milliseconds(kernel, 1), milliseconds(kernel, threads)
        row = f"| `{name}` | {sizes} | {alone:.1f} | {shared:.1f} | {alone / shared:.2f} |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
