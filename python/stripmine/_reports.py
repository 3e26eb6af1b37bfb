"""Explanations and dependence graphs, as text, as data and for Jupyter."""

import html
import json
from collections.abc import Callable, Sequence
from typing import Any


class _Report:
    _subject: str

    def __init__(self, render: Callable[[str], str], notes: Sequence[str] = ()) -> None:
        self._render = render
        self.notes = list(notes)

    @property
    def data(self) -> dict[str, Any]:
        """This kernel's entry in the JSON that the command prints."""
        document = json.loads(self._render(f"{self._subject} json"))
        return dict(document["kernels"][0])

    def _remarks(self) -> list[str]:
        return [f"  note: {note}" for note in self.notes]

    def __repr__(self) -> str:
        return "\n\n".join([self._render(f"{self._subject} text").rstrip(), *self._remarks()])


class Explanation(_Report):
    """How each nest runs, what limits it, and which changes would speed it up."""

    _subject = "explain"

    def __init__(
        self,
        render: Callable[[str], str],
        notes: Sequence[str] = (),
        arrays: Sequence[dict[str, Any]] = (),
    ) -> None:
        super().__init__(render, notes)
        # One entry for each operation on arrays, with `line`, `expression`, and in `temporary` why
        # it needs one. That is `None` if it is fused.
        self.arrays = list(arrays)

    def _remarks(self) -> list[str]:
        def fate(entry: dict[str, Any]) -> str:
            return (
                f"has a temporary array: {entry['temporary']}" if entry["temporary"] else "is fused"
            )

        lines = [f"  line {it['line']}: `{it['expression']}` {fate(it)}" for it in self.arrays]
        return (["\n".join(lines)] if lines else []) + super()._remarks()

    @property
    def verbose(self) -> str:
        """The text, with each loop's passes and accesses, why a pass declined, and the guards."""
        return "\n\n".join([self._render("explain verbose").rstrip(), *self._remarks()])

    @property
    def nests(self) -> list[dict[str, Any]]:
        """One entry for each outermost loop, with its `verdicts` and its `advice`."""
        return list(self.data["nests"])

    @property
    def loops(self) -> list[dict[str, Any]]:
        """One entry for each loop of the source, with `line`, `vectorized`, `reason` and more."""
        return list(self.data["loops"])

    @property
    def call(self) -> dict[str, Any] | None:
        """If arguments were given: their `version`, the tests that `failed`, and the `nests`."""
        found: dict[str, Any] | None = self.data["call"]
        return found

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script away from the notebook's.
        page = html.escape(self._render("explain html"))
        notes = "".join(f"<pre>{html.escape(remark)}</pre>" for remark in self._remarks())
        style = "width: 100%; height: 40em; border: 0"
        return f'{notes}<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


class Dependences(_Report):
    """The dependence graph of a kernel as written."""

    _subject = "deps"

    @property
    def dependences(self) -> list[dict[str, Any]]:
        """One entry for each edge, with `kind`, `on`, `distance` and more."""
        return list(self.data["dependences"])

    def _repr_svg_(self) -> str:
        return self._render("deps svg")
