"""Run Python's parser on text from outside, as NumPy does on each `.npy` header."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from graphfeed.kernels.jit import Array, hold_over_fork

_BAD_TEXT = SyntaxError, TokenError, TypeError, IndexError, OverflowError, RecursionError
_lock = threading.RLock()
hold_over_fork(_lock)


@contextmanager
def parsing_literal() -> Iterator[None]:
    """Within this, good text parses on any thread, and bad text is a `ValueError`.

    Before Python 3.11.8, a parse fails if a garbage collection in its middle lets another one
    start (CPython's gh-106905). So collections wait.
    """
    with _lock:
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        except _BAD_TEXT as error:
            raise ValueError(f"its text is not valid: {error}") from None
        finally:
            if collecting:
                gc.enable()


def open_npy(path: Path) -> Array:
    """A user's `.npy` file, mapped. One that holds pickled objects is refused."""
    try:
        with parsing_literal():
            return np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as an array of numbers: {error}") from None
