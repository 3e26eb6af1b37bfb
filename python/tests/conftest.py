import itertools
import runpy

import pytest

PRELUDE = "import math\nimport numpy as np\nfrom stripmine import jit\n"


@pytest.fixture
def define(tmp_path):
    """Runs source from a file, as `jit` needs one, and gives its `f`."""
    numbers = itertools.count()

    def run(source, **names):
        path = tmp_path / f"source{next(numbers)}.py"
        path.write_text(PRELUDE + source)
        return runpy.run_path(str(path), names)["f"]

    return run
