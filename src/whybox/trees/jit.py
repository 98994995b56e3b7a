"""Numba's ``njit``, as every kernel here needs it."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "whybox is compiling its tree kernels, which takes a few seconds{}."
# Kernels in other files compile code from these into themselves, which Numba's cache does not notice.
SHARED_FILES = ("jit.py", "lanes.py", "lowering.py", "matching.py", "patterns.py")


def kernel(function: Function) -> Function:
    """Compile on first use, say so, keep the code on disk if possible, and release the GIL.

    Call a kernel with one dtype and layout per argument, since each new one is compiled afresh.
    """
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A :func:`kernel` that allocates nothing, and so need not count references to its arrays."""
    return _cached(function, _nrt=False)


def helper(function: Function) -> Function:
    """A function that only kernels call. It allocates nothing, and is compiled into its caller."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def _cached(function: Function, **options: bool) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with contextlib.suppress(RuntimeError, OSError):  # nowhere is writable
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


@functools.cache
def _stamp() -> tuple[int, ...]:
    return tuple(zlib.crc32(Path(__file__).with_name(name).read_bytes()) for name in SHARED_FILES)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A full disk or a damaged file costs a compilation, and not the user's call."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _stamp()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, compiled)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once per process that the wait is for the compiler. Loading from the cache is silent."""

    said = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if not self.said and str(dispatcher.py_func.__module__).startswith("whybox.") and sys.stderr:
            self.said = True
            kept = isinstance(dispatcher._cache, _Cache)
            tail = " the first time" if kept else "; set NUMBA_CACHE_DIR to a writable folder to keep them"
            print(COMPILING.format(tail), file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
