"""Record writing on one and two workers, and the traffic of sampling from partitions.

python -m benchmarks.cluster
"""

import itertools
import statistics
import tempfile
import time

import numpy as np
from distributed import Client, LocalCluster

import graphfeed as gf
from benchmarks import workloads
from benchmarks.measure import BATCH_SIZE
from benchmarks.sides.ours import stored

RECORDS, STEPS = 32_768, 32


def cluster(workers):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, threads_per_worker=1, processes=True, **loopback)


def writing(compression):
    """The two clusters take turns, so that the machine's drift falls on both."""
    sampler = gf.Neighbors([10, 10])
    task = gf.NodeTask(gf.open(stored("small")), np.arange(RECORDS), sampler)
    times = {1: [], 2: []}
    with cluster(1) as one, cluster(2) as two, Client(one) as first, Client(two) as second:
        for _, (workers, client) in itertools.product(range(6), enumerate((first, second), 1)):
            with tempfile.TemporaryDirectory() as folder:
                began = time.perf_counter()
                gf.write_tfgnn(task, f"{folder}/train@16", compression=compression, client=client)
                times[workers].append(time.perf_counter() - began)
    alone, shared = (statistics.median(each[1:]) for each in times.values())
    print(
        f"{RECORDS:,} records, compression {compression}: {alone:.2f} s on one worker, "
        f"{shared:.2f} s on two: {alone / shared:.2f}x (target 1.7)\n"
    )


def traffic():
    print(
        "| Partitions | Batch | Nodes | Edges | Requests | Sent, MB | Received, MB | ms "
        "|\n|--:|---|--:|--:|--:|--:|--:|--:|"
    )
    for workers in (2, 4):
        with cluster(workers) as own, Client(own, direct_to_workers=True) as client:
            graph = gf.open(stored("large"), client=client)
            for fanouts, columns in itertools.product(([10, 10], [15, 10, 5]), ([], ["x"])):
                seeds = np.random.default_rng(0).choice(graph.node.size, STEPS * BATCH_SIZE, False)
                task = gf.NodeTask(graph, seeds, gf.Neighbors(fanouts), columns=columns)
                task.take(np.arange(BATCH_SIZE))
                graph.backend.traffic.clear()
                began = time.perf_counter()
                sizes = np.mean(
                    [(b.node.size, b.edge.size) for b in gf.Loader(task, BATCH_SIZE)], 0
                )
                milliseconds = (time.perf_counter() - began) / STEPS * 1e3
                requests, sent, received = (
                    graph.backend.traffic[n] / STEPS for n in ("requests", "sent", "received")
                )
                title = ",".join(map(str, fanouts)) + ", with features" * len(columns)
                print(
                    f"| {workers} | {title} | {sizes[0]:,.0f} | {sizes[1]:,.0f} | {requests:.0f} "
                    f"| {sent / 1e6:.2f} | {received / 1e6:.1f} | {milliseconds:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    for workload in ("small", "large"):
        workloads.prepare(workload)
    writing(None)
    writing("gzip")
    traffic()
