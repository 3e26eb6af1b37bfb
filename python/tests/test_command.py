"""The command that the package installs."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

COMMAND = Path(sysconfig.get_path("scripts")) / "stripmine"
EXAMPLES = Path(__file__).parents[2] / "examples"


def stripmine(*arguments, **options):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, **options)


def test_it_runs_a_kernel_without_importing_numpy():
    arguments = ["run", EXAMPLES / "saxpy.loop", "a=2", "x=1,2,3", "y=4,5,6"]
    done = stripmine(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, done.stdout) == (0, "y: f32[3] = [6.0, 9.0, 12.0]\n")
    assert "stripmine_command" in done.stderr and "numpy" not in done.stderr


def test_it_has_the_exit_statuses_of_the_executable():
    lines = [["--help"], ["compile", "absent.loop"], ["compile", "--absent"]]
    assert [stripmine(*line).returncode for line in lines] == [0, 1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a name that is not UTF-8")
def test_the_name_of_a_file_reaches_it_unchanged(tmp_path):
    name = os.fsencode(tmp_path) + b"/caf\xe9.o"
    assert stripmine("compile", EXAMPLES / "saxpy.loop", "-o", name).returncode == 0
    assert os.listdir(os.fsencode(tmp_path)) == [b"caf\xe9.o"]


@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and named pipes")
def test_ctrl_c_ends_it(tmp_path):
    source = tmp_path / "k.loop"
    os.mkfifo(source)
    process = subprocess.Popen(
        [COMMAND, "compile", source],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # Opening the pipe waits until the command reads from it.
    with open(source, "w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT


@pytest.mark.skipif(sys.platform != "linux", reason="the launcher makes kernels only for ELF")
def test_it_speeds_up_a_c_build(tmp_path):
    source, built, plain = EXAMPLES / "cc" / "network.c", tmp_path / "built", tmp_path / "plain"
    flags = ["cc", "-O2", "-ffp-contract=off", source, "-o"]
    done = stripmine("cc", *flags, built, env=os.environ | {"STRIPMINE_REPORT": "1"})
    assert done.returncode == 0 and "replaced a loop in `forward`" in done.stderr
    subprocess.run([*flags, plain], check=True)
    assert subprocess.check_output([built, "45", "2"]) == subprocess.check_output(
        [plain, "45", "2"]
    )
