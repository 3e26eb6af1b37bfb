import ast
import itertools
import runpy

import pytest
from agreement import OPERANDS, assert_agrees

PRELUDE = "import cmath, heapq, math\nimport numpy as np\nfrom stripmine import jit\n"


@pytest.fixture
def define(tmp_path):
    """Runs source from a file, as `jit` needs one, and gives its `f`."""
    numbers = itertools.count()

    def run(source, **names):
        path = tmp_path / f"source{next(numbers)}.py"
        path.write_text(PRELUDE + source)
        return runpy.run_path(str(path), names)["f"]

    return run


@pytest.fixture
def snippet(define):
    """Makes a function of some statements. Gives it with those of `OPERANDS` that they name.

    It returns the value of the last one, if that is an expression.
    """

    def make(source):
        tree = ast.parse(source)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        names = [name for name in OPERANDS if name in used]
        if isinstance(tree.body[-1], ast.Expr):
            tree.body[-1] = ast.Return(tree.body[-1].value)
        body = "".join(f"    {line}\n" for line in ast.unparse(tree).splitlines())
        return define(f"@jit\ndef f({', '.join(names)}):\n{body}"), *map(OPERANDS.get, names)

    return make


@pytest.fixture
def check(snippet):
    """Asserts that a snippet does the same compiled as it does in Python."""
    return lambda source: assert_agrees(*snippet(source))
