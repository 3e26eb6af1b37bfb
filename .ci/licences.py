"""Writes LICENSE-THIRD-PARTY: the licences of the crates that the Python extension links."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NAMES = ("licen", "copying", "copyright", "notice", "unlicense")


def output(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    """Those for this platform, less our own and those that only run during the build."""
    options = ["--locked", "--edges=normal,no-proc-macro", "--prefix=none"]
    tree = output("cargo", "tree", "--package=stripmine-python", *options)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(output("cargo", "metadata", "--locked", "--format-version=1"))["packages"]
    return [it for it in crates if it["source"] and (it["name"], f"v{it['version']}") in linked]


def licence_texts(crate: dict[str, Any]) -> list[str]:
    files = sorted(Path(crate["manifest_path"]).parent.iterdir())
    chosen = [file for file in files if file.is_file() and file.name.lower().startswith(NAMES)]
    return [file.read_text(encoding="utf-8").strip() for file in chosen]


def copyright_notices(crate: dict[str, Any]) -> list[str]:
    root = Path(crate["manifest_path"]).parent / "src" / "lib.rs"
    return re.findall(r"(?m)^// (Copyright .*)", root.read_text(encoding="utf-8"))


def main() -> None:
    lines = ["The extension module contains Rust's standard library (MIT OR Apache-2.0), and:", ""]
    users: dict[str, list[str]] = {}
    for crate in linked_crates():
        name, texts = f"{crate['name']} {crate['version']}", licence_texts(crate)
        lines.append(f"{name}: {crate['license']}")
        # A few crates only name their licence, whose text other crates supply.
        lines += [] if texts else [f"    {notice}" for notice in copyright_notices(crate)]
        for text in texts:
            users.setdefault(text, []).append(name)
    for text, names in users.items():
        lines += ["", "=" * 80, ", ".join(names), "=" * 80, "", text]
    (ROOT / "LICENSE-THIRD-PARTY").write_text("\n".join([*lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
