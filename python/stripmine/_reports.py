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

    def __repr__(self) -> str:
        notes = (f"  note: {note}" for note in self.notes)
        return "\n\n".join([self._render(f"{self._subject} text").rstrip(), *notes])


class Explanation(_Report):
    """What was done to each loop, what was not, and why."""

    _subject = "explain"

    @property
    def loops(self) -> list[dict[str, Any]]:
        """One entry for each loop of the source, with `line`, `vectorized`, `reason` and more."""
        return list(self.data["loops"])

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script away from the notebook's.
        page = html.escape(self._render("explain html"))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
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
