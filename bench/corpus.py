"""The benchmark corpus, and a way to time one of its kernels with `stripmine bench`."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "target" / "release" / "stripmine"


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
