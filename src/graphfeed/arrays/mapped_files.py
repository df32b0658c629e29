"""Files mapped as arrays. Each map knows its file, and can hand its pages back.

Before Python 3.13, `mmap.mmap` keeps a file descriptor for as long as it lives, and a process is
often allowed only 1,024. A graph may have more arrays than that, so maps come from the C library.
"""

import ctypes
import mmap
import os
import sys
import weakref
from functools import cache
from typing import IO, Any

import numpy as np

from graphfeed.kernels.jit import Array

SMALLEST_MAPPED = 1 << 16  # bytes; smaller files are read, since a process has a limit on maps
_MAP_FAILED = ctypes.c_void_p(-1).value
_MS_SYNC = 0x10 if sys.platform == "darwin" else 4

_maps: dict[int, "weakref.ref[Map]"] = {}


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    pointer, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.restype = pointer
    libc.mmap.argtypes = [pointer, size, integer, integer, integer, ctypes.c_long]
    libc.munmap.argtypes = [pointer, size]
    libc.msync.argtypes = [pointer, size, integer]
    return libc


@cache
def _madvise() -> Any:
    """It keeps the GIL: waiting for that again after each map would make a release too slow."""
    madvise = ctypes.PyDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return madvise


def _hides_pages(path: str | None, owner: int) -> bool:
    """Linux calls every page cached, unless the user owns the file or may write to it."""
    if sys.platform != "linux" or path is None:
        return False
    return os.geteuid() not in (0, owner) and not os.access(path, os.W_OK)


class Map:
    """A file in memory, until the last array over it is gone. `path` is None if it has no name."""

    # How the file is read now, and what that was judged by. `residency.py` keeps these.
    on_disk = False
    fits = True  # in memory, with all the other files
    has_huge_pages = False
    has_small_pages = False  # whether any were asked for
    next_look = 0.0  # by the monotonic clock
    cached_before: Array | None = None  # the sample of pages at the last look
    faults_before = 0
    uses_without_miss = 0

    def __init__(self, file: IO[bytes], size: int, writable: bool, scattered: bool) -> None:
        self.size = size
        self.writable = writable
        self.scattered = scattered
        self.path = os.path.abspath(file.name) if isinstance(file.name, str) else None
        status = os.fstat(file.fileno())
        self.file_id = status.st_dev, status.st_ino
        self.hides_pages = _hides_pages(self.path, status.st_uid)
        if sys.platform == "win32":  # where a map holds a handle, of which there are millions
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            self._view = mmap.mmap(file.fileno(), size, access=access)
            self.address = np.frombuffer(self._view, np.uint8).ctypes.data
        else:
            protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
            self.address = _libc().mmap(None, size, protection, mmap.MAP_SHARED, file.fileno(), 0)
            if self.address == _MAP_FAILED:
                raise self._error()
            unmap = weakref.finalize(self, _libc().munmap, self.address, size)
            unmap.atexit = False  # threads may still be reading
        if scattered:
            self.advise("MADV_HUGEPAGE")
            self.has_huge_pages = True
        key, forget = id(self), _maps.pop
        _maps[key] = weakref.ref(self, lambda _: forget(key, None))

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """How NumPy views the bytes. Its array keeps this map alive, as its `base`."""
        data = self.address, not self.writable
        return {"version": 3, "typestr": "|u1", "shape": (self.size,), "data": data}

    def advise(self, advice: str) -> None:
        """Give the system a hint such as `"MADV_DONTNEED"`, if it knows that one."""
        if hasattr(mmap, advice):
            _madvise()(self.address, self.size, getattr(mmap, advice))

    def flush(self) -> None:
        """Write changes to the file."""
        if sys.platform == "win32":
            self._view.flush()
        elif _libc().msync(self.address, self.size, _MS_SYNC):
            raise self._error()

    def _error(self) -> OSError:
        number = ctypes.get_errno()
        return OSError(number, os.strerror(number), self.path)


def mapped(file: IO[bytes], *, writable: bool = False, scattered: bool = False) -> Array:
    """A file's bytes. With `scattered` they will be read at random, where huge pages gain much."""
    size = file.seek(0, os.SEEK_END)
    if size < SMALLEST_MAPPED and not writable:
        file.seek(0)
        return np.frombuffer(file.read(), np.uint8)
    return np.asarray(Map(file, size, writable, scattered))


def mapped_zeros(file: IO[bytes], size: int, *, scattered: bool = False) -> Array:
    """The writable bytes of a new file, which is given that size."""
    file.truncate(size)
    if hasattr(os, "posix_fallocate"):  # a full disk is an error now, not a signal later
        os.posix_fallocate(file.fileno(), 0, size)
    return mapped(file, writable=True, scattered=scattered)


def map_under(array: Array | None) -> Map | None:
    """The map that an array is a view of, if any."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base if type(base) is Map else None


def map_of(array: Array) -> tuple[Map, int] | None:
    """The map that a contiguous array lies in, and the offset of its first byte there."""
    own = map_under(array)
    if own is None or not array.flags.c_contiguous:
        return None
    return own, array.ctypes.data - own.address


def open_maps() -> list[Map]:
    """Every map of this process."""
    return [own for ref in _maps.copy().values() if (own := ref()) is not None]


def release_pages() -> None:
    """Take mapped pages out of the resident set. They stay in the system's cache, changes too."""
    for own in open_maps():
        own.advise("MADV_DONTNEED")
