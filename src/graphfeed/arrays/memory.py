"""How much memory the page cache can have."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from graphfeed.arrays.cgroups import cgroups_of


class _Names(NamedTuple):
    """What one version of Linux's control groups calls things."""

    limits: tuple[str, ...]
    used: str
    cached: tuple[str, ...]  # entries of memory.stat


_VERSION_1 = _Names(
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_VERSION_2 = _Names(
    ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
)


def room_for_files() -> int:
    """Bytes that are free or hold files, within the limits of a container or a cluster's job."""
    import psutil  # only once a file is found not to be cached

    rooms = [psutil.virtual_memory().available]
    for folder in cgroups_of("self", "memory"):
        names = _VERSION_2 if os.path.exists(folder / _VERSION_2.used) else _VERSION_1
        with suppress(OSError):  # the group is not visible here, or does not count memory
            rooms += _rooms_in(folder, names)
    return int(min(rooms))


def _rooms_in(folder: Path, names: _Names) -> list[int]:
    """What each of a group's limits leaves."""
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    cached = sum(int(counts.get(name, 0)) for name in names.cached)
    taken = int((folder / names.used).read_text()) - cached
    limits = [(folder / name).read_text().strip() for name in names.limits]
    return [int(limit) - taken for limit in limits if limit != "max"]
