"""How much of this machine a process may use: its cores and memory, and one rank's share."""

import math
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from graphfeed.arrays.cgroups import cgroups_of

# How launchers say how many ranks they started on this host. Slurm's comes last, since a job
# step may itself run one of the others.
SLURM_RANKS = "SLURM_STEP_TASKS_PER_NODE"
RANK_VARIABLES = (
    "LOCAL_WORLD_SIZE",  # torchrun, and with it Accelerate
    "OMPI_COMM_WORLD_LOCAL_SIZE",  # Open MPI
    "MPI_LOCALNRANKS",  # MPICH and Intel MPI
    "MV2_COMM_WORLD_LOCAL_SIZE",  # MVAPICH
    "PALS_LOCAL_SIZE",  # Cray
    SLURM_RANKS,
)


def usable_cores() -> int:
    """The cores that this process may use, within a container's CPU quota."""
    return min([len(_affinity(0)), *map(math.ceil, _cpu_quotas("self").values())])


def cores_of_rank(world_size: int = 1) -> int:
    """This process's share of the cores, where the host runs other ranks too."""
    ranks, variable = _ranks_here(world_size)
    if ranks == 1:
        return usable_cores()
    # What the launcher may use is what all of its ranks have together. Dividing our own affinity
    # mask would be wrong where the launcher has bound each rank to cores of its own.
    launcher = _launcher(variable)
    own = _affinity(0)
    together = len(own | _affinity(launcher))
    if variable == SLURM_RANKS:  # its daemon is not confined to the job's cores
        together = number_in("SLURM_CPUS_ON_NODE") or together
    shares = [len(own), together // ranks]
    shared_quotas = _cpu_quotas(launcher)
    for cgroup, quota in _cpu_quotas("self").items():
        shares.append(math.ceil(quota / ranks if cgroup in shared_quotas else quota))
    return max(min(shares), 1)


def memory_of_rank(world_size: int = 1) -> int:
    """This process's share of the bytes of the host, or of its container."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for cgroup in cgroups_of("self", "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # of cgroups v2 and v1
            with suppress(OSError, ValueError):  # no such file, or no limit
                limits.append(int((cgroup / name).read_text()))
    return min(limits) // _ranks_here(world_size)[0]


def _ranks_here(world_size: int) -> tuple[int, str | None]:
    """How many ranks this host runs, and the variable that says so."""
    for variable in RANK_VARIABLES:
        ranks = _slurm_ranks() if variable == SLURM_RANKS else number_in(variable)
        if ranks:
            return ranks, variable
    # `torch.multiprocessing.spawn` and Lightning say nothing, and start a rank for each GPU.
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    gpus = cuda.device_count() if cuda is not None and world_size > 1 else 0
    return max(min(world_size, gpus), 1), None


def number_in(variable: str) -> int | None:
    """What an environment variable holds, or None if that is no number."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _slurm_ranks() -> int:
    """Slurm lists every host's: `2(x3),1` is three hosts with two tasks, and then one with one."""
    host = number_in("SLURM_NODEID") or 0
    for tasks, hosts in re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get(SLURM_RANKS, "")):
        host -= int(hosts or 1)
        if host < 0:
            return int(tasks)
    return 0


def _launcher(variable: str | None) -> int:
    """The process that set the variable. Shell scripts may stand between it and this one."""
    import psutil

    launcher = os.getppid()
    with suppress(psutil.Error):  # such as another user's process
        for parent in psutil.Process().parents():
            launcher = parent.pid
            if variable not in parent.environ():
                break
    return launcher


def _affinity(process: int) -> set[int]:
    """The cores that a process may run on; 0 is this one."""
    with suppress(AttributeError, OSError):  # only Linux tells
        return os.sched_getaffinity(process)
    return set(range(os.cpu_count() or 1))


def _cpu_quotas(process: int | str) -> dict[Path, float]:
    """In cores, for each of a process's cgroups that has one."""
    quotas = {}
    for cgroup in cgroups_of(process, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2 and v1
            with suppress(OSError, ValueError):  # no such file, or "max"
                words = " ".join((cgroup / name).read_text() for name in names).split()
                quota, period = map(int, words)
                if quota > 0:
                    quotas[cgroup] = quota / period
    return quotas
