"""Files mapped as arrays. Each map knows its file, and can hand its pages back."""

import mmap
import os
import sys
import weakref
from contextlib import suppress
from typing import IO, Any

import numpy as np

from graphfeed.kernels.jit import Array

SMALLEST_MAPPED = 1 << 16  # bytes; smaller files are read, since a map may hold a file descriptor
_UNTRACKED = {"trackfd": False} if sys.version_info >= (3, 13) and os.name == "posix" else {}


class Map(mmap.mmap):
    """`path` is None for a file without a name."""

    path: str | None


_maps: dict[int, "weakref.ref[Map]"] = {}


def mapped(file: IO[bytes], *, writable: bool = False, scattered: bool = False) -> Array:
    """A file's bytes. With `scattered` they will be read at random, where huge pages gain much."""
    size = file.seek(0, os.SEEK_END)
    if size < SMALLEST_MAPPED and not writable:
        file.seek(0)
        return np.frombuffer(file.read(), np.uint8)
    access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
    own = Map(file.fileno(), size, access=access, **_UNTRACKED)
    own.path = os.path.abspath(file.name) if isinstance(file.name, str) else None
    key, forget = id(own), _maps.pop
    _maps[key] = weakref.ref(own, lambda _: forget(key, None))
    if scattered:
        with suppress(AttributeError, OSError):
            own.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(own, np.uint8)


def map_of(array: Array) -> tuple[Map, int] | None:
    """The map that a contiguous array lies in, and the offset of its first byte there."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    own = getattr(base, "obj", base)
    if not isinstance(own, Map) or not array.flags.c_contiguous:
        return None
    return own, array.ctypes.data - np.frombuffer(own, np.uint8).ctypes.data


def open_maps() -> list[Map]:
    """Every map of this process."""
    return [own for ref in _maps.copy().values() if (own := ref()) is not None]


def release_pages() -> None:
    """Take mapped pages out of the resident set. They stay in the system's cache, changes too."""
    for own in open_maps() if hasattr(mmap, "MADV_DONTNEED") else ():
        own.madvise(mmap.MADV_DONTNEED)
