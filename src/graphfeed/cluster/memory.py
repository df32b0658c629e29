"""Keep mapped files from counting against a worker's memory limit.

Dask pauses or kills a worker by its resident size, which includes the file pages that it has read.
"""

import threading
import time
from functools import cache

import psutil
from distributed import get_worker

from graphfeed.arrays.mapped_files import open_maps, release_pages

SHARE = 0.6  # of the limit; Dask pauses a worker at 0.8
BUSY_SECONDS = 0.004
IDLE_SECONDS = 0.05


def _watch(limit: int) -> None:
    process = psutil.Process()
    kept = 0  # what was still resident after the last release
    while True:
        resident = process.memory_info().rss
        kept = min(kept, resident)
        if resident > max(SHARE * limit, kept + limit / 20):  # or it would free next to nothing
            release_pages()
            kept = process.memory_info().rss
        in_reach = resident + sum(each.size for each in open_maps()) > SHARE * limit
        time.sleep(BUSY_SECONDS if in_reach else IDLE_SECONDS)


@cache
def stay_under_limit() -> None:
    """Start, once a worker, a thread that releases mapped pages as the limit comes near."""
    if limit := get_worker().memory_manager.memory_limit:
        threading.Thread(target=_watch, args=(limit,), name="graphfeed-pages", daemon=True).start()
