"""Every Numba option that the kernels use."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba import njit
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from graphfeed.kernels.cache import KernelCache

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index skips Numba's wraparound check, and makes a negative id fail `id < limit`.
U: Any = np.uint64
I: Any = np.int64  # noqa: E741

LONG_PASS = 1 << 21  # items
OK = -1  # what a checking kernel returns in place of the position of a bad item


def record_of(fields: str) -> np.dtype[Any]:
    """The dtype of a table for a kernel: an int64 for each of these names."""
    return np.dtype([(name, np.int64) for name in fields.split()])


def hold_over_fork(lock: Any) -> None:
    """Wait for a lock before each fork: a thread that held it would not exist in the child."""
    if hasattr(os, "register_at_fork"):
        release = lock.release
        os.register_at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)


hold_over_fork(global_compiler_lock)


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable."""
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = KernelCache(function)  # as `cache=True` does, with Numba's own class
    return cast(Function, compiled)


def interruptible(function: Function) -> Function:
    """Let Ctrl-C through while a pass over large arrays runs: Python hears it only between calls.

    The pass goes on to its end on a thread that nothing waits for.
    """

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        quick = sum(getattr(each, "size", 0) for each in arguments) < LONG_PASS
        if quick or threading.current_thread() is not threading.main_thread():
            return function(*arguments, **options)
        outcome: Future[Any] = Future()

        def run() -> None:
            try:
                outcome.set_result(function(*arguments, **options))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="graphfeed-pass", daemon=True).start()
        while not wait([outcome], 0.1).done:  # on Windows an endless wait is deaf
            pass
        return outcome.result()

    return cast(Function, call)


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. Unlike a `helper`, it may allocate."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(error_model="numpy", **options)(function))


def helper(function: Function) -> Function:
    """Compile a piece of a kernel. It is inlined, counts no references and may not allocate."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(forceinline=True, error_model="numpy", **options)(function))
