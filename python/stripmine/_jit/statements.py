"""Translates statements, and inlines calls.

An assignment makes a new immutable variable, so a name can change its type as it can in Numba. Only
where paths meet does a name live in a mutable variable, its home, which has the unified type.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from . import arrays, expressions, flow, numbers, records, routines
from .context import Context, Frame, Home
from .definition import Definition, names_in
from .numbers import SYMBOLS, cast
from .values import (
    I64,
    U64,
    Refusal,
    Scalar,
    Static,
    Value,
    View,
    array,
    describe,
    integer,
    is_none,
    make_tuple,
    scalar,
)


def function(
    c: Context,
    definition: Definition,
    fastmath: bool,
    calls: tuple[ast.AST, ...],
    values: dict[str, Value],
    on_return: Callable[[ast.AST, Value], None],
) -> None:
    tree = definition.tree
    live, merges = flow.liveness(tree.body)
    unsure = sorted(live & definition.locals - values.keys())
    flags = {name: c.fresh(f"has_{name}") for name in unsure}
    c.frames.append(Frame(definition, calls, values, merges, on_return, fastmath, flags))
    c.sources.add(definition)
    with c.at(tree):
        if tree.args.vararg or tree.args.kwarg:
            raise Refusal("`*args` and `**kwargs` are not supported")
        for flag in flags.values():
            c.emit(f"let mut {flag} = false;")
        if not block(c, tree.body):
            on_return(tree, Static(None))
    c.frames.pop()


def inline(
    c: Context,
    call: ast.Call,
    callee: Definition,
    fastmath: bool,
    args: list[Value],
    kwargs: dict[str, Value],
) -> Value:
    if any(frame.definition is callee for frame in c.frames):
        raise Refusal("recursion is not supported")
    try:
        given = callee.bind(tuple(args), kwargs)
    except TypeError as error:
        raise Refusal(error) from None
    values = {name: c.keep(value, name) for name, value in given.items()}
    for name in callee.parameters:
        if name not in values:
            values[name] = expressions.constant(c, name, callee.defaults[name])
    calls, body = (*c.frame.calls, call), callee.tree.body
    results: list[Value] = []
    if not any(isinstance(node, ast.Return) for early in body[:-1] for node in ast.walk(early)):
        if not isinstance(body[-1], ast.If | ast.For | ast.While | ast.Raise):
            function(c, callee, fastmath, calls, values, lambda _, x: results.append(c.keep(x)))
            return results[0]
    label, homes = c.fresh(callee.tree.name), dict[int, Home]()

    def leave(_: ast.AST, value: Value) -> None:
        results.append(value)
        parts = value if isinstance(value, tuple) else () if is_none(value) else (value,)
        if len(results) > 1 and (len(parts) != len(homes) or type(value) is not type(results[0])):
            raise Refusal("every path must return the same kind of value")
        for k, part in enumerate(parts):
            if k not in homes:
                homes[k] = Home((calls, k), c.fresh("result"))
            _send(c, homes[k], scalar(part))
        c.emit(f"break '{label};")

    c.branch_depth += 1
    lines, _ = c.capture(lambda: function(c, callee, fastmath, calls, values, leave))
    c.branch_depth -= 1
    for home in homes.values():
        c.declare(home)
    c.lines += [c.mark(f"'{label}: {{"), *lines, "}"]
    parts = tuple(filter(None, map(c.read, homes.values())))
    if results and isinstance(results[0], tuple):
        return make_tuple(type(results[0]), parts)
    return parts[0] if parts else Static(None)


def block(c: Context, body: list[ast.stmt]) -> bool:
    """Gives whether no path reaches the end. What cannot be reached is not translated."""
    for node, passing in zip(body, flow.passing(body)):
        c.frame.passing = passing
        with c.at(node):
            if isinstance(node, ast.If):
                if _branch(c, node):
                    return True
                continue
            _statement(c, node)
        if flow.leaves(node):
            return True
    return False


def _statement(c: Context, node: ast.stmt) -> None:
    match node:
        case ast.Assign(targets, source):
            value = expressions.evaluate(c, source)
            if len(targets) > 1:
                value = c.keep(value)
            for target in targets:
                _assign(c, target, value)
        case ast.AnnAssign(target, _, source) if source:
            _assign(c, target, expressions.evaluate(c, source))
        case ast.AugAssign(ast.Name(name) as target, op, source) if type(op) in SYMBOLS:
            old = ast.copy_location(ast.Name(name, ast.Load()), target)
            a, b = map(scalar, expressions.evaluate_all(c, [old, source]))
            _bind(c, name, numbers.binary(c, SYMBOLS[type(op)], a, b))
        case ast.AugAssign(target, op) if type(op) in SYMBOLS:
            with c.at(target):
                place = _place(c, target)
                a = scalar(arrays.load(c, place))
            (place, a), b = c.after((place, a), lambda: scalar(expressions.evaluate(c, node.value)))
            result = numbers.binary(c, SYMBOLS[type(op)], a, b)
            arrays.store(c, place, result, target)
        case ast.For(orelse=[]) | ast.While(orelse=[]):
            _loop(c, node)
        case ast.Break() | ast.Continue():
            c.emit("break;" if isinstance(node, ast.Break) else "continue;")
        case ast.Return(source):
            c.frame.on_return(node, expressions.evaluate(c, source) if source else Static(None))
        case ast.Expr(source):
            c.keep(expressions.evaluate(c, source))
        case ast.Assert(test, message):
            lines, words = c.capture(lambda: [_constant(c, message)] if message else [])
            if lines:
                raise Refusal("the message of an `assert` must be a constant")
            c.require(expressions.condition(c, test).text, AssertionError, *words)
        case ast.Raise(ast.Call(kind, words)):
            c.require("false", _exception(c, kind), *(_constant(c, word) for word in words))
        case ast.Raise(kind) if kind:
            c.require("false", _exception(c, kind))
        case ast.Pass() | ast.AnnAssign():
            pass
        case ast.For() | ast.While():
            raise Refusal("`else` after a loop is not supported")
        case _:
            raise Refusal(f"`{ast.unparse(node).split()[0].rstrip(':')}` is not supported")


def _constant(c: Context, node: ast.expr) -> object:
    value = expressions.evaluate(c, node)
    if isinstance(value, Static):
        return value.value
    if scalar(value).constant is None:
        raise Refusal("an exception takes only constants")
    return scalar(value).constant


def _exception(c: Context, node: ast.expr) -> type[Exception]:
    kind = _constant(c, node)
    if isinstance(kind, type) and issubclass(kind, Exception):
        return kind
    raise Refusal("expected the class of an exception")


def _place(c: Context, target: ast.expr) -> View:
    if isinstance(target, ast.Subscript):
        return expressions.subscript(c, expressions.evaluate(c, target.value), target.slice)
    if isinstance(target, ast.Attribute):
        if isinstance(owner := expressions.evaluate(c, target.value), View):
            return records.member(owner, target.attr)
    raise Refusal(f"`{ast.unparse(target)}` cannot be assigned")


def _assign(c: Context, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        _bind(c, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        parts = c.keep(value)
        if not isinstance(parts, tuple) or len(parts) != len(target.elts):
            raise Refusal(f"expected a tuple of {len(target.elts)}, but this is {describe(value)}")
        for each, part in zip(target.elts, parts):
            _assign(c, each, part)
    else:
        value, place = c.after(value, lambda: _place(c, target))
        arrays.store(c, place, value, target)


def _send(c: Context, home: Home, value: Scalar) -> None:
    c.emit(f"{home.name} = {cast(value, c.unify(home.key, value)).text};")


def _bind(c: Context, name: str, value: Value) -> None:
    home = c.frame.homes.get(name)
    if name in c.frame.assigned_flags:
        c.emit(f"{c.frame.assigned_flags[name]} = true;")
    if home is None or name in c.frame.passing:
        c.frame.values[name] = c.keep(value, name)
        return
    if not isinstance(value, Scalar):
        raise Refusal(
            f"`{name}` is {describe(value)} that depends on the path taken: only a number can"
        )
    if value.stable or c.unify(home.key, value) != value.dtype:
        c.frame.values[name] = value = c.pin(value, name)
    else:
        c.frame.values[name] = Scalar(
            home.name, value.dtype, least=value.least, from_int=value.from_int
        )
    _send(c, home, value)


@contextmanager
def _merging(c: Context, node: ast.stmt) -> Iterator[Callable[[], None]]:
    """Gives homes to the names that need them, and a function to call wherever paths meet."""
    frame, own = c.frame, []
    for name, is_live in frame.merges[node]:
        if name not in frame.homes:
            home = frame.homes[name] = Home((frame.calls, node, name), c.fresh(name))
            own.append(name)
            c.declare(home)
            if is_live and name in frame.values:
                if not isinstance(frame.values[name], Scalar):
                    raise Refusal(
                        f"`{name}` is rebound here, and only a number can be: "
                        "copy the elements, or index one more dimension"
                    )
                _send(c, home, scalar(frame.values[name]))
    before, assigned = dict(frame.values), set(names_in([node], ast.Store))

    def meet() -> None:
        frame.values = {name: value for name, value in before.items() if name not in assigned}
        for name in assigned & frame.homes.keys():
            if variable := c.read(frame.homes[name]):
                old = before.get(name)
                flag = (
                    old.assigned_flag if isinstance(old, Scalar) else frame.assigned_flags.get(name)
                )
                frame.values[name] = replace(variable, assigned_flag=flag)

    c.branch_depth += 1
    yield meet
    c.branch_depth -= 1
    meet()
    for name in own:
        del frame.homes[name]


def _branch(c: Context, node: ast.If) -> bool:
    test = expressions.condition(c, node.test)
    if test.constant is not None:
        return block(c, node.body if test.constant else node.orelse)
    with _merging(c, node):
        before = dict(c.frame.values)
        c.emit(f"if {test.text} {{")
        leaves = block(c, node.body)
        if node.orelse:
            c.frame.values = before
            c.emit("} else {")
        leaves &= block(c, node.orelse)
        c.emit("}")
    return leaves


def _loop(c: Context, node: ast.For | ast.While) -> None:
    outer = len(c.positive)
    if isinstance(node, ast.For):
        counter = c.fresh(node.target.id if isinstance(node.target, ast.Name) else "k")
        header, item = _iteration(c, node.iter, counter)
    with _merging(c, node) as meet:
        meet()
        c.loop_depth += 1
        if isinstance(node, ast.For):
            c.emit(f"for {counter} in {header} {{")
            _assign(c, node.target, item())
        else:
            lines, test = c.capture(lambda: expressions.condition(c, node.test))
            c.emit(f"while {'true' if lines else test.text} {{")
            if lines:
                c.lines += [*lines, c.mark(f"if !{test.text} {{ break; }}")]
        block(c, node.body)
        c.emit("}")
        c.loop_depth -= 1
    del c.positive[outer:]


def _iteration(c: Context, node: ast.expr, counter: str) -> tuple[str, Callable[[], Value]]:
    """The range of the loop's `counter`, and a function that gives the item of one iteration."""
    if _iterator(c, node) != "range":
        count, item = _sequence(c, node)
    else:
        start, stop, step = _range(c, node)
        if step.constant and start.dtype == I64:
            least = start.least if step.constant > 0 else None
            if step.constant < 0 and stop.least is not None:
                least = stop.least + 1
            if step.constant > 0 and start.is_natural and stop.stable:
                c.positive.append(stop.text)
                c.limits[counter] = stop.text
            variable = Scalar(counter, I64, stable=True, least=least, modest=True)
            return f"{start.text}..{stop.text} step {step.constant}", lambda: variable
        count, item = _progression(c, start, stop, step)
    c.limits[counter] = count.text
    return f"0..{count.text}", lambda: item(Scalar(counter, I64, stable=True, least=0, modest=True))


def _iterator(c: Context, node: ast.expr) -> str:
    """The name of what `node` calls, unless that is a function which the user compiles."""
    if not isinstance(node, ast.Call) or node.keywords:
        return ""
    _, callee = c.capture(lambda: expressions.evaluate(c, node.func))
    if not isinstance(callee, Static) or hasattr(callee.value, "_definition"):
        return ""
    name = str(getattr(callee.value, "__name__", ""))
    return "range" if name == "prange" else name


def _range(c: Context, node: ast.expr) -> tuple[Scalar, Scalar, Scalar]:
    """The start, the stop and the step. The first two stay `uint64` if both are."""
    args = [scalar(arg) for arg in expressions.evaluate_all(c, getattr(node, "args"))]
    if not 1 <= len(args) <= 3:
        raise Refusal("`range` takes one to three integers")
    start, stop, step = [*[integer(0)] * (len(args) == 1), *args, integer(1)][:3]
    step = arrays.as_bound(c, step)
    if start.dtype == stop.dtype == U64:
        return start, stop, step
    stop = arrays.as_bound(c, stop) if start.is_natural else arrays.as_index(stop)
    return arrays.as_index(start), stop, step


Items = tuple[Scalar, Callable[[Scalar], Value]]


def _progression(c: Context, *bounds: Scalar) -> Items:
    start, stop, step = map(c.pin, bounds)
    if not step.constant:
        c.require(f"{step.text} != 0", ValueError, "range() arg 3 must not be zero")

    def item(k: Scalar) -> Scalar:
        return numbers.binary(c, "+", start, cast(numbers.binary(c, "*", k, step), start.dtype))

    return routines.call(c, "range_length", I64, start, stop, step), item


def _sequence(c: Context, node: ast.expr) -> Items:
    """The length of something that a loop can run over, and its items by position."""
    kind, args = _iterator(c, node), getattr(node, "args", [])
    if kind == "range":
        return _progression(c, *_range(c, node))
    if kind == "enumerate" and len(args) == 1:
        count, item = _sequence(c, args[0])
        return count, lambda k: (k, item(k))
    if kind == "zip" and args:
        counts, items = zip(*(_sequence(c, arg) for arg in args))
        count = counts[0]
        for other in counts[1:]:
            count = numbers.extremum(c, "min", count, other)
        return count, lambda k: tuple(each(k) for each in items)
    whole = c.keep(expressions.evaluate(c, node))
    if isinstance(whole, tuple):
        return integer(len(whole)), lambda k: arrays.from_tuple(c, whole, k)
    view = array(whole)
    return view.shape[0], lambda k: arrays.load(
        c, replace(arrays.select(c, view, [k]), unchecked=())
    )
