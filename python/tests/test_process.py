"""What needs a process of its own."""

import subprocess
import sys

import pytest

CHILD = """
import ctypes
import stripmine

@stripmine.jit
def double(x):
    return 2 * x

PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, [PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0])):
    raise SystemExit(77)
for call in [lambda: stripmine.compile("kernel k() {}").k(), lambda: double(1)]:
    try:
        call()
    except PermissionError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="MDWE is Linux's")
def test_forbidden_executable_memory_is_an_ordinary_error(tmp_path):
    script = tmp_path / "child.py"
    script.write_text(CHILD)
    child = subprocess.run([sys.executable, script], capture_output=True, text=True)
    if child.returncode == 77:
        pytest.skip("this needs Linux 6.3 or later")
    assert (child.returncode, child.stderr) == (0, "")
    assert child.stdout.count("does not let this process make memory executable") == 2


def test_a_kernel_does_not_load_the_translator():
    script = """
import sys, stripmine
stripmine.compile("kernel k() {}").k()
assert "stripmine._jit" not in sys.modules and "njit" in dir(stripmine)
from stripmine import njit
"""
    subprocess.run([sys.executable, "-c", script], check=True)
