#!/usr/bin/env python3
"""Plants bugs in a copy of the compiler, and shows that the campaign catches each.

A bug replaces one expression. The copy has all of them, each behind a test of the environment
variable BUG, so that one build serves. Arguments select bugs by a part of their name.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "target" / "planted"
MOST_SEEDS = 5000


class Bug(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str


BUGS = [
    Bug(
        "a masked tail is one lane too long",
        "passes/vectorize/src/lower/vector/steps.rs",
        "self.first_lanes(count, lanes, this.body.widths.0)",
        "let more = self.b.binary_with(BinOp::Add, count, 1);"
        "self.first_lanes(more, lanes, this.body.widths.0)",
    ),
    Bug(
        "an overlapping tail starts one iteration early",
        "passes/vectorize/src/lower/vector/stages.rs",
        "this.step * i64::from(this.plan.lanes)",
        "this.step * i64::from(this.plan.lanes + 1)",
    ),
    Bug(
        "a run-time distance may be one too short",
        "passes/vectorize/src/lower/vector/stages.rs",
        "self.is_below(safe_lanes, stage.lanes - 1)",
        "self.is_below(safe_lanes, stage.lanes.max(2) - 2)",
    ),
    Bug(
        "the guard lets through an array that is passed twice",
        "passes/analysis/src/assumptions.rs",
        "test(Relation::Disjoint, [a, b])",
        "test(Relation::Disjoint, [a, b]).or(test(Relation::Identical, [a, b]))",
    ),
    Bug(
        "a reordered nest drops its overlap guard",
        "passes/loops/src/nest/schedule/commit.rs",
        "rewriter.assume_apart(whole, whole)",
        "",
    ),
    Bug(
        "a distance is reversed in a loop that counts down",
        "passes/analysis/src/dependence/quick.rs",
        "self.region.loops[self.common[depth]].sign()",
        "1",
    ),
    Bug(
        "interchange may reverse a dependence",
        "passes/loops/src/nest/schedule/check.rs",
        "edge.least(depth)",
        "edge.least(depth).abs()",
    ),
    Bug(
        "the alignment mask lacks its highest bit",
        "passes/vectorize/src/lower/vector/edges.rs",
        "self.alignment(this.plan, place) - 1",
        "self.alignment(this.plan, place) / 2 - 1",
    ),
    Bug(
        "an odd address is taken for one that peeling can align",
        "passes/vectorize/src/lower/vector/edges.rs",
        "self.b.exit_if(has_part, never)",
        "",
    ),
    Bug(
        "the last of the best elements wins, not the first",
        "passes/vectorize/src/lower/vector/selection.rs",
        "selection.last_tie_wins",
        "true",
    ),
    Bug(
        "a float minimum forgets the sign of zero",
        "passes/vectorize/src/lower/vector/selection.rs",
        "self.b.compare(CmpOp::Ne, own, others)",
        "self.b.compare(CmpOp::Ne, own, own)",
    ),
    Bug(
        "AVX-512 shifts 64-bit lanes without their sign",
        "jit/src/wide/x86/tables.rs",
        "integer_or_evex(lane, 0x66_0f_38_46)",
        "integer_or_evex(lane, 0x66_0f_38_45)",
    ),
    Bug(
        "AVX-512 rotates the wrong way",
        "jit/src/wide/x86/tables.rs",
        "Opcode::evex(0x66_0f_38_15)",
        "Opcode::evex(0x66_0f_38_14)",
    ),
    Bug(
        "each tile runs one past its edge",
        "passes/loops/src/nest/band.rs",
        "self.range.clip(tiles.var, tiles.step)",
        "self.range.clip(tiles.var, tiles.step + 1)",
    ),
    Bug(
        "an unrolled loop that counts down gets its copies going up",
        "passes/loops/src/classic/unroll.rs",
        "copy * range.step",
        "copy * range.step.abs()",
    ),
    Bug(
        "a fault on a thread is lost",
        "passes/vectorize/src/lower/parallel.rs",
        "self.b.compare_with(CmpOp::Ne, status, 0)",
        "self.b.compare_with(CmpOp::Lt, status, 0)",
    ),
]


def build(bugs: list[Bug]) -> Path:
    tree = COPY / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tree / name)
    for bug in bugs:
        text = (tree / bug.file).read_text()
        if bug.right not in text:
            sys.exit(f"{bug.file} no longer has `{bug.right}`")
        is_on = f'std::env::var("BUG").is_ok_and(|bug| bug == "{bug.name}")'
        either = f"(if {is_on} {{ {bug.wrong} }} else {{ {bug.right} }})"
        (tree / bug.file).write_text(text.replace(bug.right, either, 1))

    # The dependencies of an earlier build save most of the time.
    if (ROOT / "target" / "release").exists() and not (COPY / "release").exists():
        shutil.copytree(ROOT / "target" / "release", COPY / "release")
    cargo = ["cargo", "build", "--release", "-p", "stripmine-tests", "--bin", "campaign"]
    built = subprocess.run([*cargo, "--target-dir", COPY], cwd=tree, capture_output=True, text=True)
    if built.returncode:
        sys.exit(built.stderr)
    return COPY / "release" / "campaign"


def first_failure(campaign: Path, bug: str, first: int, count: int) -> tuple[int, str] | None:
    options = f"--seed {first} --count {count} --failures 1 --jobs 1 --shrink 0".split()
    environment = {**os.environ, "BUG": bug}
    run = subprocess.run(
        [campaign, *options], cwd=COPY, env=environment, capture_output=True, text=True
    )
    found = re.search(r"^seed (\d+) fails: (.*)", run.stderr, re.MULTILINE)
    if run.returncode and not found:
        sys.exit(run.stderr)
    return (int(found[1]), found[2]) if found else None


def verdict(campaign: Path, bug: Bug) -> str | None:
    """Only a seed that passes without the bug counts."""
    first = 0
    while failure := first_failure(campaign, bug.name, first, MOST_SEEDS - first):
        seed, culprit = failure
        if not first_failure(campaign, "", seed, 1):
            return f"seed {seed}, blaming {culprit}"
        first = seed + 1
    return None


def main() -> None:
    bugs = [bug for bug in BUGS if any(word in bug.name for word in sys.argv[1:] or [""])]
    campaign = build(bugs)
    survivors = 0
    for bug in bugs:
        found = verdict(campaign, bug)
        survivors += found is None
        print(f"{bug.name}: {found or f'SURVIVES {MOST_SEEDS} seeds'}", flush=True)
    print(f"{len(bugs) - survivors} of {len(bugs)} bugs were caught")
    sys.exit(survivors > 0)


if __name__ == "__main__":
    main()
