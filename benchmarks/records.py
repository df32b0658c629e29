"""The files that the reading cases share. graphfeed writes them, once."""

from pathlib import Path

from benchmarks.peers import CACHE

RECORDS, RECORDS_A_BATCH = 8192, 128
FANOUTS = {"51kB": (10, 10), "2kB": (2,)}  # by about how large that makes a record


def folder_of(size: str) -> Path:
    """It holds `records`, `graph_schema.pbtxt` and `agl.csv`."""
    return CACHE / "workloads" / f"records-{size}"


def prepare(workload: str, size: str) -> None:
    """Write both formats, unless they are there."""
    import numpy as np

    import graphfeed as gf
    from benchmarks.sides.ours import in_memory

    if not (folder_of(size) / "agl.csv").exists():
        task = gf.NodeTask(in_memory(workload), np.arange(RECORDS), gf.Neighbors(FANOUTS[size]))
        gf.write_tfgnn(task, folder_of(size) / "records")
        gf.write_agl(task, folder_of(size) / "agl.csv")
