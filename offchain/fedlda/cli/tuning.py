"""Settings that suit a process of our own, and that a library should not impose on its caller."""

import ctypes
import gc
import os
import sys

_RECURSION_LIMIT = 1000  # Python's own
# For glibc's mallopt: one heap for all threads, which serves arrays of up to 30 MB and keeps 128 MB
# that are free. Otherwise the arrays of each row block go back to the kernel, and are zeroed anew.
_ALLOCATOR = {-8: 1, -3: 30 << 20, -1: 128 << 20}  # M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would spin against our own
    gc.set_threshold(200_000)  # or the collector would walk the libraries again and again
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for setting, value in _ALLOCATOR.items():
            mallopt(setting, value)


def limit_recursion() -> None:
    """Loading eth-account raises the limit so far that deeply nested JSON would crash us."""
    sys.setrecursionlimit(_RECURSION_LIMIT)
