"""Starts the `stripmine` command, which the extension module holds.

This is apart from the package `stripmine`, because importing that and NumPy takes longer than most
commands do.
"""

import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def main() -> int:
    package = find_spec("stripmine")
    spec = package and PathFinder.find_spec("stripmine._native", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        sys.exit("error: the extension module of stripmine is missing; install the package again")
    native = module_from_spec(spec)
    spec.loader.exec_module(native)
    # Python's own handler would leave Ctrl-C unanswered until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    status: int = native.command(["stripmine", *sys.argv[1:]])
    return status
