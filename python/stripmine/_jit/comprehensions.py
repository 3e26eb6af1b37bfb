"""List comprehensions and generator expressions, as the functions that they stand for."""

import ast
from typing import Any

from . import arrays, calls, expressions, merges, sequences
from .context import Context
from .values import FixedList, Value, is_fixed

Comprehension = ast.ListComp | ast.GeneratorExp

# No program can spell these.
_SOURCE, _RESULT = ".source", ".list"


def _function(c: Context, node: ast.expr, role: str, parameters: list[str], body: list[Any]) -> Any:
    """A closure with this body. Its tree is made once, as lists are told apart by their nodes."""
    if role not in vars(node):
        tree = ast.parse(
            f"def comprehension({', '.join(f'p{k}' for k in range(len(parameters)))}): pass"
        ).body[0]
        assert isinstance(tree, ast.FunctionDef)
        for argument, name in zip(tree.args.args, parameters):
            argument.arg = name
        tree.body = body
        vars(node)[role] = ast.fix_missing_locations(ast.copy_location(tree, node))
    return calls.closure(c, vars(node)[role]).value


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _element_function(
    c: Context, node: ast.expr, targets: list[ast.expr], element: ast.expr
) -> Any:
    """From one item for each target to the element."""
    parameters = [f"{_SOURCE}{k}" for k in range(len(targets))]
    body = [ast.Assign([target], _name(name)) for target, name in zip(targets, parameters)]
    return _function(c, node, f"_element{len(targets)}", parameters, [*body, ast.Return(element)])


def translate(c: Context, node: Comprehension) -> Value:
    first = node.generators[0]
    source = c.keep(merges.definite(c, expressions.argument(c, first.iter)))
    is_plain = len(node.generators) == 1 and not first.ifs
    if is_plain and isinstance(node, ast.GeneratorExp) and is_fixed(source):
        element = _element_function(c, node, [first.target], node.elt)
        return FixedList(c.keep(calls.apply(c, element, [item], {}, node)) for item in source)
    inner: ast.stmt = ast.Expr(
        ast.Call(ast.Attribute(_name(_RESULT), "append", ast.Load()), [node.elt], [])
    )
    for generator in reversed(node.generators):
        for test in reversed(generator.ifs):
            inner = ast.If(test, [inner], [])
        items = (
            ast.copy_location(_name(_SOURCE), first.iter) if generator is first else generator.iter
        )
        inner = ast.For(generator.target, items, [inner], [])
    start = ast.Assign([ast.Name(_RESULT, ast.Store())], ast.List([], ast.Load()))
    return calls.apply(
        c,
        _function(c, node, "_list", [_SOURCE], [start, inner, ast.Return(_name(_RESULT))]),
        [source],
        {},
        node,
    )


def as_array(c: Context, node: ast.expr) -> Value:
    """The argument of `np.array`. Comprehensions that keep every item fill the array at once."""
    generators, element, bound = list[ast.comprehension](), node, set[str]()
    while isinstance(element, ast.ListComp) and len(element.generators) == 1:
        (generator,), flow = element.generators, c.frame.body.flow
        if generator.ifs or bound & flow.names(generator.iter)[0]:
            break
        generators.append(generator)
        element, bound = element.elt, bound | flow.names(generator.target)[1]
    if not generators or isinstance(element, ast.Tuple | ast.List | ast.ListComp):
        return expressions.argument(c, node)
    sources = [
        sequences.in_one_loop(c, sequences.items(c, c.keep(expressions.operand(c, it.iter))))
        for it in generators
    ]
    function = _element_function(c, node, [it.target for it in generators], element)

    def compute(at: list[Any]) -> Value:
        return calls.apply(
            c, function, [source.item([k]) for source, k in zip(sources, at)], {}, node
        )

    return arrays.tabulate(
        c, [source.shape[0] for source in sources], compute, stays_because="it is a comprehension"
    )
