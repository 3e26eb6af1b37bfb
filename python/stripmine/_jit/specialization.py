"""A function that is compiled for one list of argument types."""

import ast
from typing import Any

from .. import _native
from .._kernel import EXCEPTIONS
from .._reports import Dependences, Explanation
from .._threads import thread_count
from .context import Site
from .definition import Definition
from .options import Options
from .translate import Translation

_REASONS = {
    "needed": "it is written, reshaped or kept in a variable that changes",
    "reused": "its elements are read several times, and are costly to compute",
    "overwritten": "what it is computed from is overwritten before it has been read",
}
_LONGEST_QUOTE = 60


class Specialization(_native.Specialization):
    # It keeps the classes of the arguments alive, since a call is matched by their addresses.
    _example: _native.Example
    _path: str
    _file: list[str]
    _errors: list[Any]
    _sites: dict[int, Site]

    @staticmethod
    def of(definition: Definition, options: Options, example: _native.Example) -> "Specialization":
        made = Translation(definition, options, example)
        c, results = made.context, [result.expr for result in made.results]
        source = definition.text.path, "".join(c.file)
        try:
            threads = thread_count(options.parallel)
            self = Specialization(
                example, c.b, (made.body, results, made.plan), source, c.callbacks, threads
            )
        except _native.CompileError as error:
            raise TypeError(str(error)) from None
        self._path, self._file, self._errors = definition.text.path, c.file, c.errors
        self._example, self._sites = example, c.sites
        return self

    def _fault(
        self, kind: str, message: str, line: int, subject: str, values: list[int]
    ) -> BaseException:
        where, text = f"{self._path}:{line}", self._file[line - 1].strip()
        if subject.startswith("#"):
            raised: BaseException = self._errors[int(subject[1:])](values)
            vars(raised)["__notes__"] = [f"raised at {where}\n    {text}"]
            return raised
        if kind == "out_of_bounds":
            # An index that is still negative had the extent added to it.
            index = values[0] - values[1] if values[0] < 0 else values[0]
            message = f"index {index} is out of bounds for `{subject}`, whose extent is {values[1]}"
        return EXCEPTIONS.get(kind, ValueError)(f"{where}: {message}\n    {text}")

    def explain(self, of_example: bool) -> Explanation:
        return Explanation(lambda form: self._report(form, of_example), arrays=self._arrays())

    def deps(self) -> Dependences:
        return Dependences(self._report)

    def _arrays(self) -> list[dict[str, Any]]:
        """For each operation on arrays, whether it is fused and what temporary it leaves."""
        found = dict[ast.AST, dict[str, Any]]()
        for array, fate in self._fates():
            node, reason = self._sites[array].node, self._sites[array].reason
            if fate == "needed" and self._sites[array].is_explicit:
                continue
            text = ast.unparse(node).partition("\n")[0]
            quote = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"
            entry = found.setdefault(
                node, {"line": node.lineno, "expression": quote, "temporary": None}
            )
            if fate == "fused unless overlapping":
                entry["temporary"] = (
                    entry["temporary"] or "only in a call in which the arrays overlap"
                )
            elif fate != "fused":
                entry["temporary"] = reason or _REASONS[fate]
        return sorted(found.values(), key=lambda entry: int(entry["line"]))
