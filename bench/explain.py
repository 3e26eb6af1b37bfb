"""Checks what `explain` says about the corpus against the clock.

It compares the estimated cycles of each kernel whose arrays fit the first cache with the measured
ones, and it follows every piece of advice as a reader would. Run it on a quiet machine.
"""

import dataclasses
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpus
from corpus import Run

FIRST_CACHE = 32 << 10
TOLERANCE = 1.5
WANTED_SHARE = 0.8

HEADING = re.compile(r"^(?:// args:(.*)\n(?:(?://|@).*\n)*)?kernel (\w+)", re.MULTILINE)
CONDITIONAL_STORE = re.compile(r"if ([^{]*) {\s*([^=]*?) ([-+*/|&^]?)= ([^;]*);\s*}")


def kernels() -> Iterator[corpus.Kernel]:
    """Those that have benchmark sizes, and then the others, which take their defaults.

    Where a default is a range for the tests to draw from, they take its end.
    """
    sized = list(corpus.kernels())
    yield from sized
    for path in sorted(sized[0].path.parent.glob("*.loop")):
        for defaults, name in HEADING.findall(path.read_text()):
            if all((each.group, each.name) != (path.stem, name) for each in sized):
                ends = re.findall(r"(\w+=)-?\d+\.\.(\d+)", defaults)
                yield corpus.Kernel(path.stem, name, ["".join(end) for end in ends])


def explain(kernel: corpus.Kernel, arguments: list[str]) -> dict[str, Any]:
    command = [str(corpus.COMMAND), "explain", str(kernel.path), "--kernel", kernel.name]
    done = subprocess.run(
        [*command, *arguments, "--format", "json"], capture_output=True, text=True, check=True
    )
    return dict(json.loads(done.stdout)["kernels"][0])


def follow(kernel: corpus.Kernel, advice: dict[str, Any]) -> tuple[str, list[str]]:
    """The source after the change, and the options that it takes."""
    source = kernel.path.read_text()
    lines = source.splitlines(keepends=True)
    starts = [sum(map(len, lines[: it["line"] - 1])) + it["column"] - 1 for it in advice["places"]]
    for start in sorted(starts, reverse=True):
        before, after = source[:start], source[start:]
        match advice["change"]:
            case "fast" | "ivdep":
                source = f"{before}@{advice['change']} {after}"
            case "restrict":
                source = before + re.sub(r": (mut|out) ", r": \1 restrict ", after, count=1)
            case "store":
                opening = before.rindex("if ")
                store = CONDITIONAL_STORE.match(source, opening)
                assert store
                condition, place, operator, value = store.groups()
                value = f"{place} {operator} ({value})" if operator else value
                always = f"{place} = if {condition} {{ {value} }} else {{ {place} }};"
                source = source[:opening] + always + source[store.end() :]
    return source, ["--const", advice["constant"]] if advice["constant"] else []


def all_advice(kernel: corpus.Kernel, of_call: dict[str, Any]) -> list[dict[str, Any]]:
    """That for the call, and what else there is without one."""
    nests = [*of_call["nests"], *explain(kernel, [])["nests"]]
    found: dict[str, dict[str, Any]] = {}
    for advice in (advice for nest in nests for advice in nest["advice"]):
        found.setdefault(f"{advice['change']} {advice['places']}", advice)
    return list(found.values())


def before_and_after(kernel: corpus.Kernel, advice: dict[str, Any], path: Path) -> tuple[Run, Run]:
    source, options = follow(kernel, advice)
    path.write_text(source)
    if advice["constant"]:
        name = advice["constant"].split("=")[0]
        others = [each for each in kernel.arguments if not each.startswith(f"{name}=")]
        kernel = dataclasses.replace(kernel, arguments=[*others, advice["constant"]])
    changed = dataclasses.replace(kernel, arguments=[*kernel.arguments, *options])
    return (kernel, kernel.path), (changed, path)


def main() -> None:
    groups = corpus.set_up(__doc__)
    runs: dict[str, Run] = {}
    estimates: dict[str, float] = {}
    promises: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for kernel in kernels():
            if groups and kernel.group not in groups:
                continue
            report = explain(kernel, kernel.arguments)
            if report["call_cycles"] and report["call_bytes"] <= FIRST_CACHE:
                estimates[kernel.name] = report["call_cycles"]
                runs[kernel.name] = kernel, kernel.path
            for advice in all_advice(kernel, report):
                key = f"{kernel.name} {advice['constant'] or advice['change']} {len(promises)}"
                promises[key], path = advice["gain"], Path(folder) / f"{len(promises)}.loop"
                runs[f"{key} before"], runs[key] = before_and_after(kernel, advice, path)
        cycles = corpus.cycles(runs, Path(folder))
    ratios = [cycles[name] / estimate for name, estimate in estimates.items()]
    for name, ratio in zip(estimates, ratios, strict=True):
        print(f"{name:32} {cycles[name]:9.0f} cycles, {ratio:.2f} times the estimate")
    gains = [cycles[f"{key} before"] / cycles[key] for key in promises]
    for (key, promise), gain in zip(promises.items(), gains, strict=True):
        print(f"{key.rpartition(' ')[0]:32} {gain:9.2f} times as fast, estimated {promise:.2f}")
    close = sum(1 / TOLERANCE <= ratio <= TOLERANCE for ratio in ratios)
    losses = sum(each < 1 for each in gains)
    print(f"{close} of {len(ratios)} estimates are within a factor of {TOLERANCE}")
    print(f"{losses} of {len(gains)} pieces of advice make their kernel slower")
    sys.exit(losses > 0 or close < WANTED_SHARE * len(ratios))


if __name__ == "__main__":
    main()
