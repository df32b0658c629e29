"""Dask clusters of worker processes on the loopback address."""

import logging
from contextlib import contextmanager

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
