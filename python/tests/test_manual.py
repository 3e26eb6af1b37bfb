"""The examples of docs/python.md."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run_in_order(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    # In a file, because a function without source cannot be compiled.
    script = tmp_path / "manual.py"
    script.write_text("\n".join(blocks))
    names = runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert "vectorized" in printed
    assert "is fused" in printed
    np.testing.assert_array_equal(names["y"], np.arange(1, 9, dtype=np.float32))
