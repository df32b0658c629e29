"""Dask clusters of worker processes on the loopback address."""

import logging
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster


@contextmanager
def local_cluster(workers, **options):
    options = {
        "threads_per_worker": 1,
        "memory_limit": 0,
        "dashboard_address": "127.0.0.1:0",
        **options,
    }
    with (
        # Dask's profiler can deadlock Python 3.11, in a worker or in this process.
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=workers,
            processes=True,
            host="127.0.0.1",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
