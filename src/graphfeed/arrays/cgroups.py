"""Find Linux's control groups, by which containers and clusters' jobs limit cores and memory."""

from functools import lru_cache
from pathlib import Path, PurePosixPath

PROC = Path("/proc")


def cgroups_of(process: int | str, controller: str) -> list[Path]:
    """The folders of a process's cgroup and of those around it, whose limits hold too.

    `process` is an id or `"self"`, and `controller` is such as `"cpu"` or `"memory"`.
    """
    return _folders(PROC / str(process), controller)


@lru_cache
def _folders(process: Path, controller: str) -> list[Path]:
    try:
        memberships = (process / "cgroup").read_text(errors="replace").splitlines()
        mounts = (PROC / "self/mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return []
    paths = {}  # by the type of file system
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    folders = []
    for line in mounts:
        if " - cgroup" not in line:
            continue
        mount, _, file_system = line.partition(" - ")
        root, mount_point = mount.split()[3:5]
        kind, *_, options = file_system.split()
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            # A container may have only its own part of the tree mounted.
            is_mounted = paths[kind].is_relative_to(root)
            inner = paths[kind].relative_to(root) if is_mounted else PurePosixPath()
            folders += [Path(mount_point, each) for each in (inner, *inner.parents)]
    return folders
