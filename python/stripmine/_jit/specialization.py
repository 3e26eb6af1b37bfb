"""A function that is compiled for one list of argument types."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._kernel import EXCEPTIONS, NativeKernel, thread_count
from .._reports import Explanation
from .definition import Definition
from .translate import Plan, Translation, flatten
from .values import make_tuple


class _SizeFound(Exception):
    """A run got as far as making a result, and so found one of its extents."""


class _Kernel(NativeKernel):
    translation: Translation

    def _fault(
        self, kind: str, message: str, line: int, subject: str, values: list[int]
    ) -> Exception:
        context, (first, second) = self.translation.context, values
        if subject in context.late_sizes:
            if second >= 0:
                return _SizeFound(subject, second)
            message = f"an array cannot have a negative extent, {second}"
        elif kind == "out_of_bounds":
            # An index that is still negative had the extent added to it.
            index = first - second if first < 0 else first
            message = f"index {index} is out of bounds for `{subject}`, whose extent is {second}"
        where = f"{self.path}:{line}"
        if subject in context.raises:
            error, arguments = context.raises[subject]
            raised = error(*arguments)
            vars(raised)["__notes__"] = [f"raised at {where}"]
            return raised
        text = self.translation.lines[line - 1].strip()
        return EXCEPTIONS.get(kind, ValueError)(f"{where}: {message}\n    {text}")


class Specialization:
    def __init__(
        self, definition: Definition, types: tuple[Any, ...], fastmath: bool, parallel: bool
    ) -> None:
        self.translation = made = Translation(definition, types, fastmath)
        outputs, path = made.context.outputs, definition.path
        try:
            threads = thread_count(parallel)
            program = _native.Program(
                made.source, path, [], fastmath, "native", threads, made.original
            )
            empty = [memory.name for memory, _, zeroed in outputs if not zeroed]
            items = made.context.items.items()
            dtypes = {name: key for key, (name, _) in items if isinstance(key, np.dtype)}
            self.kernel = _Kernel(program, made.name, empty, dtypes)
        except _native.CompileError as error:
            raise TypeError(str(error)) from None
        self.kernel.translation, self.kernel.path = made, path
        self._outputs = [memory.name for memory, _, _ in outputs]
        # Most functions return just what their kernel does, which then needs no Python around it.
        given: list[Plan] = [*range(made.result_count), *((name, None) for name in self._outputs)]
        natural = [tuple, *given] if len(given) > 1 else given[0] if given else None
        self.has_tuples = any(kind[0] == "tuple" for kind in types)
        is_plain = made.plans == [natural] and not made.context.late_sizes
        is_plain = is_plain and not self.has_tuples and ("none",) not in types
        self.call: Callable[..., Any] = self.kernel if is_plain else self._call

    def _call(self, *args: Any) -> Any:
        made, flat = self.translation, list(flatten(args))
        sizes = dict.fromkeys(made.context.late_sizes, 0)
        while True:
            try:
                given = self.kernel(*flat, **sizes)
                break
            except _SizeFound as found:
                sizes[found.args[0]] = found.args[1]
        given = given if isinstance(given, tuple) else (given,)
        named = dict(zip([*made.inputs, *self._outputs], [*flat, *given[made.result_count :]]))

        def build(plan: Plan) -> Any:
            if isinstance(plan, list):
                return make_tuple(plan[0], map(build, plan[1:]))
            if not isinstance(plan, tuple):
                return None if plan is None else given[plan]
            name, bounds = plan
            return (
                named[name] if bounds is None else named[name][given[bounds] :][: given[bounds + 1]]
            )

        return build(made.plans[given[made.result_count - 1] if len(made.plans) > 1 else 0])

    def explain(self) -> Explanation:
        def render(form: str) -> str:
            return self.kernel._report(form).replace("`@fast`", "`fastmath=True`")

        notes = [
            f"line {line}: {cause} widens this float32 work to float64, which halves the lanes and "
            "adds conversions; write np.float32(...) around it to stay in float32"
            for line, cause in sorted(self.translation.context.widenings.items())
        ]
        return Explanation(render, notes)
