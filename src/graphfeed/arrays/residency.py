"""Decide, for each mapped file, whether it is read from memory or from disk.

A cached file wants huge pages and no system calls. A file on disk wants only the pages that are
used, asked for together. A file goes to disk when a sample shows that pages have left the cache.
It comes back when its rows stop missing, or, if all files fit in memory, once enough of it has
been read that reading the rest in large pieces is cheaper.
"""

import mmap
import os
import sys
import threading
import weakref
from contextlib import suppress
from functools import lru_cache
from time import monotonic

import numpy as np

from graphfeed.arrays.mapped_files import Map, open_maps
from graphfeed.arrays.memory import room_for_files
from graphfeed.kernels.jit import Array, hold_over_fork
from graphfeed.kernels.paging import find_cached

PAGE = mmap.PAGESIZE
SAMPLED_PAGES = 32  # of a file at each look, and of the rows that are asked for
SECONDS_A_FILE = 0.02  # between looks, for each file in use; so all looks take about 0.2%
WARM_SHARE = 0.25  # of a file; that much, page by page, takes as long as the whole in large pieces
USABLE_SHARE = 0.9  # of the room for files; the libraries and other files need some
USES_TO_SETTLE = 128  # in a row without a miss, after which a file counts as cached

_in_use: "weakref.WeakSet[Map]" = weakref.WeakSet()
_looking = threading.RLock()
hold_over_fork(_looking)


def look_at(own: Map) -> None:
    """Sample a file's pages, and change how it is read if need be."""
    # A second thread waits for the verdict. Or it would read a cold file as if it were cached,
    # a huge page for each row.
    with _looking:
        if monotonic() >= own.next_look:
            _look_at(own)


def _look_at(own: Map) -> None:
    if sys.platform == "win32":
        own.next_look = float("inf")
        return
    import resource

    _in_use.add(own)
    cached = _sampled(own)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    if own.cached_before is None:
        # A writable file is a new one. What is not cached of it is only not written yet.
        was_evicted = not own.writable
    else:
        was_evicted = bool((own.cached_before & ~cached).any())
    has_waited = faults != own.faults_before
    own.cached_before = cached
    own.faults_before = faults

    if own.hides_pages:  # then only the sizes can tell
        own.fits = all_files_fit()
        _read_from(own, disk=not own.fits)
    elif own.on_disk:
        own.fits = all_files_fit()
    elif cached.all():
        _use_huge_pages(own, True)
    elif was_evicted or has_waited:
        own.fits = all_files_fit()
        is_cold = bool(was_evicted and cached.mean() < WARM_SHARE)
        _read_from(own, disk=is_cold or not own.fits)
    own.next_look = monotonic() + SECONDS_A_FILE * len(_in_use)


def note_reading(own: Map, starts: Array, stops: Array) -> None:
    """Learn from the runs of pages that are about to be read from a file on disk."""
    step = -(-len(starts) // SAMPLED_PAGES)
    if find_cached((starts[::step] + stops[::step]) // 2, PAGE).all():
        note_no_miss(own)
    elif own.fits and _sampled(own).mean() + (stops - starts).sum() / own.size >= WARM_SHARE:
        _warm_up(own)
    else:
        own.uses_without_miss = 0
        own.has_small_pages = True


def note_no_miss(own: Map) -> None:
    """Count a use of a file on disk that read nothing. All that is used of it may be cached."""
    own.uses_without_miss += 1
    if own.uses_without_miss < USES_TO_SETTLE or own.hides_pages:
        return
    if own.fits:
        _warm_up(own)
    else:
        own.on_disk = False  # but without huge pages, which would make a miss dear


def all_files_fit() -> bool:
    """Whether the page cache can hold every file that the process has mapped."""
    sizes = {own.file_id: own.size for own in open_maps()}
    return sum(sizes.values()) <= USABLE_SHARE * _room_in(int(monotonic()))


@lru_cache(maxsize=1)
def _room_in(second: int) -> int:
    """The room for files, measured at most once a second."""
    return room_for_files()


def _sampled(own: Map) -> Array:
    """Whether some pages are cached: always the same ones, so that an eviction shows."""
    places = (2 * np.arange(SAMPLED_PAGES) + 1) * own.size // (2 * SAMPLED_PAGES)
    return find_cached(own.address + places, PAGE)


def _read_from(own: Map, *, disk: bool) -> None:
    goes_to_disk = disk and not own.on_disk
    own.on_disk = disk
    _use_huge_pages(own, not disk)
    if not goes_to_disk:
        return
    own.uses_without_miss = 0
    if not own.fits:
        # Files that are read without asking, as by a user's own code, must not flood the cache.
        for other in open_maps():
            if other.cached_before is None:
                _use_huge_pages(other, False)


def _use_huge_pages(own: Map, wanted: bool) -> None:
    """Read-ahead stays on either way. Passes over a whole file need it, and a page that was asked
    for does not set it off."""
    if own.scattered and own.has_huge_pages != wanted:
        own.has_huge_pages = wanted
        own.advise("MADV_HUGEPAGE" if wanted else "MADV_NOHUGEPAGE")


def _warm_up(own: Map) -> None:
    """From now on, let each miss read a large piece of a file that fits in memory."""
    gains_by_huge_pages = own.has_small_pages and own.scattered
    own.has_small_pages = False
    # A huge page cannot form where a small one is cached. But most of a file is too much to lose.
    if gains_by_huge_pages and _sampled(own).mean() <= 2 * WARM_SHARE:
        evict(own)
        own.cached_before = _sampled(own)
    _read_from(own, disk=False)


def evict(own: Map) -> None:
    """Drop a file's pages from the cache, but for those that another map holds."""
    if own.path is None or not hasattr(os, "posix_fadvise"):
        return
    own.advise("MADV_DONTNEED")
    with suppress(OSError), open(own.path, "rb") as file:  # it may have been deleted
        status = os.fstat(file.fileno())
        if (status.st_dev, status.st_ino) == own.file_id:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
