"""How many threads a function with `parallel=True` may use, under Numba's names."""

import os

_limit: int | None = None


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_num_threads() -> int:
    """The number that a function gets which is compiled now."""
    return _limit or _cpus()


def set_num_threads(n: int) -> None:
    """Sets it for the functions that are compiled from now on."""
    global _limit
    if not 1 <= n <= _cpus():
        raise ValueError(f"the number of threads must lie between 1 and {_cpus()}")
    _limit = n


def get_thread_id() -> int:
    """A loop is shared among threads only where that cannot show, so this is always 0."""
    return 0


def prange(*bounds: int) -> range:
    """The same as `range`. The compiler itself works out which iterations are independent."""
    return range(*bounds)


def thread_count(parallel: bool) -> int:
    return get_num_threads() if parallel else 1
