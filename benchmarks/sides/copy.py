"""A plain copy of as many bytes as a batch has, on two threads: the floor for large rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.measure import BATCH_SIZE
from benchmarks.sides import ours


def _copies(size, counts):
    source, targets = np.ones(max(8 * size, 1 << 29), np.uint8), np.ones((4, size), np.uint8)
    starts = range(0, len(source) - size, size)

    def copy(at):
        targets[at % 4] = source[starts[at % len(starts)] :][:size]

    with ThreadPoolExecutor(2) as threads:
        while True:
            for _ in threads.map(copy, range(32)):
                yield {**counts, "bytes": size}


def sample(workload, fanouts, **options):
    batch = ours.task_of(workload, "memory", fanouts, **options).take(np.arange(BATCH_SIZE))
    return _copies(ours.count_batch(batch)["batch_bytes"], {})


def molecules(workload, batch_size):
    batch = ours.gf.GraphTask(ours.molecule_graph(workload)).take(np.arange(batch_size))
    size = ours.count_batch(batch)["batch_bytes"] + batch.edge["edge_attr"].nbytes
    return _copies(size, {"graphs": batch_size})
