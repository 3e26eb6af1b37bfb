"""The benchmark corpus, and a way to time one of its kernels with `stripmine bench`."""

import argparse
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "target" / "release" / "stripmine"
BRIEFLY = ["--time", "0.01"]
ROUNDS = 7
"""Each timing is the least of so many, with all the others in between."""

# Each iteration of `clock` is a chain of two operations of one cycle.
RULERS = """
kernel empty(n: i64) -> i64 { return n; }
kernel clock(n: i64) -> i64 {
    let mut x = n;
    for i in 0..n { x = (x ^ i) + n; }
    return x;
}
"""
CLOCK_ITERATIONS = 100_000


@dataclass(frozen=True)
class Kernel:
    group: str
    name: str
    arguments: list[str]

    @property
    def path(self) -> Path:
        return ROOT / "tests" / "cases" / "corpus" / f"{self.group}.loop"


@dataclass(frozen=True)
class Timing:
    cpu: str
    nanoseconds: dict[str, float]
    """The least time of one call, for `stripmine`, `scalar` and each C compiler."""
    compile_ms: dict[str, float]
    commands: dict[str, str]
    """For each C compiler, that of its fastest build."""
    differences: dict[str, float]
    """For each C compiler whose floats are not exactly ours, the largest difference."""


def build() -> None:
    subprocess.run(["cargo", "build", "--release", "--quiet", "--bins"], cwd=ROOT, check=True)


def use(command: Path | None) -> None:
    """Times with `command` from now on, or else with a fresh release build."""
    global COMMAND
    if command:
        COMMAND = command
    else:
        build()


def set_up(description: str | None) -> list[str]:
    """Reads the command line and picks the build. Returns the groups that it names, if any."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("groups", nargs="*", help="only these groups of the corpus")
    parser.add_argument("--command", type=Path, help="use this build instead of making one")
    options = parser.parse_args()
    use(options.command)
    return list(options.groups)


def kernels() -> Iterator[Kernel]:
    groups = tomllib.loads((ROOT / "bench" / "sizes.toml").read_text())
    for group, members in groups.items():
        for name, arguments in members.items():
            yield Kernel(group, name, arguments.split())


def time(kernel: Kernel, options: list[str], path: Path | None = None) -> Timing:
    path = path or kernel.path
    command = [str(COMMAND), "bench", str(path), "--kernel", kernel.name, "--format", "json"]
    done = subprocess.run([*command, *kernel.arguments, *options], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{kernel.name}: {done.stderr}")
    report = json.loads(done.stdout)["kernels"][0]
    contenders = report["runs"][0]["contenders"]
    return Timing(
        report["cpu"],
        {each["name"]: each["min_ns"] for each in contenders},
        {each["name"]: each["compile_ms"] for each in contenders},
        {each["name"]: each["command"] for each in contenders[2:]},
        {each["name"]: each["difference"] for each in contenders[2:] if each["difference"]},
    )


Run = tuple[Kernel, Path]


def cycles(runs: dict[str, Run], folder: Path) -> dict[str, float]:
    """The cycles of each call, beyond those of an empty one."""
    path = folder / "rulers.loop"
    path.write_text(RULERS)
    arguments = [f"n={CLOCK_ITERATIONS}"]
    rulers = {name: (Kernel("", name, arguments), path) for name in ("empty", "clock")}
    least: dict[str, float] = {}
    for _ in range(ROUNDS):
        for key, (kernel, path) in (rulers | runs).items():
            took = time(kernel, BRIEFLY, path).nanoseconds["stripmine"]
            least[key] = min(took, least.get(key, took))
    gigahertz = 2 * CLOCK_ITERATIONS / (least["clock"] - least["empty"])
    print(f"{gigahertz:.2f} GHz, and {least['empty']:.0f} ns for an empty call")
    return {key: (least[key] - least["empty"]) * gigahertz for key in runs}
