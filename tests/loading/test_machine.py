"""A rank's share of the cores and the memory, on made-up hosts."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from helpers import random_graph

import graphfeed as gf
from graphfeed.arrays import cgroups
from graphfeed.loading import machine

LAUNCHER = 4321


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Sets up 128 cores, with these variables, affinity masks and files of cgroups."""

    def set_up(variables=(), own=128, launcher=128, files=(), cgroup="0::/", launchers=None):
        for name in (*machine.RANK_VARIABLES, "SLURM_CPUS_ON_NODE", "SLURM_NODEID"):
            monkeypatch.delenv(name, raising=False)
        for name, value in dict(variables).items():
            monkeypatch.setenv(name, str(value))
        masks = {0: set(range(own)), LAUNCHER: set(range(launcher))}
        monkeypatch.setattr(os, "sched_getaffinity", masks.get, raising=False)
        monkeypatch.setattr(machine, "_launcher", lambda variable: LAUNCHER)
        monkeypatch.setattr(cgroups, "PROC", tmp_path)
        mounts = [
            "20 1 8:1 / / rw - ext4 /dev/sda1 rw",
            f"30 20 0:30 / {tmp_path}/v2 rw shared:9 - cgroup2 cgroup2 rw",
            f"31 20 0:31 /docker/abc {tmp_path}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
            f"32 20 0:32 / {tmp_path}/memory rw - cgroup cgroup rw,memory",
        ]
        texts = {"self/cgroup": cgroup, f"{LAUNCHER}/cgroup": launchers or cgroup, **dict(files)}
        for name, text in {"self/mountinfo": "\n".join(mounts), **texts}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return set_up


def threads(**options):
    return gf.Loader(gf.NodeTask(random_graph(), None, gf.Neighbors([1])), 4, **options).threads


@pytest.mark.parametrize("variable", machine.RANK_VARIABLES)
def test_eight_ranks_share_128_cores(host, variable):
    host({variable: 8})
    assert threads() == 16 and threads(threads=40) == 40
    assert machine.usable_cores() == 128  # one rank may build a store while the others wait


@pytest.mark.parametrize(
    ("own", "launcher", "expected"),
    [(16, 128, 16), (4, 128, 4), (64, 128, 16), (32, 32, 4), (2, 2, 1)],
    ids=["bound to its share", "to less", "to a socket", "the job is confined", "too few cores"],
)
def test_affinity_masks_are_divided_once(host, own, launcher, expected):
    host({"LOCAL_WORLD_SIZE": 8}, own, launcher)
    assert threads() == expected


@pytest.mark.parametrize(
    ("node", "own", "expected"), [(0, 32, 8), (2, 32, 8), (3, 32, 16), (0, 8, 8)]
)
def test_slurm_counts_this_nodes_tasks_and_cores(host, node, own, expected):
    host({machine.SLURM_RANKS: "4(x3),2", "SLURM_NODEID": node, "SLURM_CPUS_ON_NODE": 32}, own)
    assert threads() == expected


def test_torchrun_within_a_slurm_step_counts(host):
    host({machine.SLURM_RANKS: "1(x2)", "LOCAL_WORLD_SIZE": 4}, own=32, launcher=32)
    assert threads() == 8


@pytest.mark.parametrize("value", ["", "0", "-1", "many"])
def test_a_variable_without_a_count_is_ignored(host, value):
    host({"LOCAL_WORLD_SIZE": value, machine.SLURM_RANKS: "x"})
    assert threads() == 128


@pytest.mark.parametrize(
    ("gpus", "world_size", "expected"), [(8, 1, 128), (8, 2, 64), (8, 32, 16), (0, 32, 128)]
)
def test_without_a_launcher_each_gpu_has_a_rank(host, monkeypatch, gpus, world_size, expected):
    host()
    cuda = SimpleNamespace(device_count=lambda: gpus)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert machine.cores_of_rank(world_size) == expected


V1 = "3:cpu,cpuacct:/docker/abc/job\n2:cpuset:/other\n0::/"


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/", {"v2/cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"v2/a/cpu.max": "600000 100000", "v2/a/b/cpu.max": "max 100000"}, 6),
        ("0::/a/b", {"v2/a/cpu.max": "600000 100000", "v2/a/b/cpu.max": "100000 50000"}, 2),
        ("0::/a", {"v2/other/cpu.max": "100000 100000"}, 128),
        (V1, {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        (V1, {"cpu/job/cpu.cfs_quota_us": 50000, "cpu/job/cpu.cfs_period_us": 100000}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 128),
    ],
)
def test_the_tightest_quota_holds(host, cgroup, files, expected):
    host(cgroup=cgroup, files=files)
    assert threads() == expected


@pytest.mark.parametrize(("launchers", "expected"), [("0::/job/rank", 2), ("0::/job", 8)])
def test_only_a_quota_that_ranks_share_is_divided(host, launchers, expected):
    files = {"v2/job/cpu.max": "9600000 100000", "v2/job/rank/cpu.max": "800000 100000"}
    host({"LOCAL_WORLD_SIZE": 4}, files=files, cgroup="0::/job/rank", launchers=launchers)
    assert threads() == expected


@pytest.mark.parametrize(
    ("cgroup", "files"),
    [
        ("0::/a/b", {"v2/a/memory.max": 4 << 20, "v2/a/b/memory.max": "max"}),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": 4 << 20}),
    ],
)
def test_ranks_share_a_containers_memory(host, cgroup, files):
    host({"LOCAL_WORLD_SIZE": 4}, cgroup=cgroup, files=files)
    assert machine.memory_of_rank() == 1 << 20


def test_the_launcher_is_found_behind_a_shell_script():
    code = "from graphfeed.loading import machine; print(machine._launcher('RANKS_HERE'))"
    printed = subprocess.check_output(
        ["sh", "-c", '"$0" -c "$1"; true', sys.executable, code],
        env={**os.environ, "RANKS_HERE": "2"},
    )
    assert int(printed) == os.getpid()
