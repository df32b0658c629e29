"""Every Numba option that the kernels use."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned index skips Numba's wraparound check, and makes a negative id fail `id < limit`.
U: Any = np.uint64
I: Any = np.int64  # noqa: E741

OK = -1  # what a checking kernel returns in place of the position of a bad item


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable."""
    try:
        return cast(Function, njit(nogil=True, error_model="numpy", cache=True)(function))
    except RuntimeError:
        return cast(Function, njit(nogil=True, error_model="numpy")(function))


def helper(function: Function) -> Function:
    """Compile a piece of a kernel. It is inlined, counts no references and may not allocate."""
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(forceinline=True, error_model="numpy", **options)(function))
