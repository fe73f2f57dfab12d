"""Settings that suit a process of our own, and that a library should not impose on its caller."""

import ctypes
import gc
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# eth-account and the EVM import these, and each works out tables as it loads: a fifth of a second
# in all. Nothing that we do needs a pairing.
_PAIRINGS = (
    "py_ecc.bls12_381.bls12_381_pairing",
    "py_ecc.optimized_bls12_381.optimized_pairing",
    "py_ecc.optimized_bn128.optimized_pairing",
)
# For glibc's mallopt: one heap for all threads, which serves arrays of up to 30 MB and keeps 128 MB
# that are free. Otherwise the arrays of each row block go back to the kernel, and are zeroed anew.
_ALLOCATOR = {-8: 1, -3: 30 << 20, -1: 128 << 20}  # M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD


class _Deferred(ModuleType):
    """Stands in for a module of functions, and loads it when one of them is first called."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)

        def call(*arguments: object, **keywords: object) -> Any:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
            return getattr(import_module(self.__name__), name)(*arguments, **keywords)

        return call


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would spin against our own
    gc.set_threshold(200_000)  # or the collector would walk the libraries again and again
    for name in _PAIRINGS:
        sys.modules.setdefault(name, _Deferred(name))
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for setting, value in _ALLOCATOR.items():
            mallopt(setting, value)
