"""The settings of Numba's that programs read."""

from ._threads import get_num_threads

NUMBA_NUM_THREADS = NUMBA_DEFAULT_NUM_THREADS = get_num_threads()
DISABLE_JIT = False
