"""AGL's cells with the protobuf library and NumPy, in as few steps as they allow."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import deflate
import numpy as np
import pybase64

from benchmarks.measure import median_run
from benchmarks.records import RECORDS_A_BATCH, folder_of
from graphfeed.records import protos


def merged(cells):
    x, src, dst, start = [], [], [], 0
    for cell in cells:
        message = protos.new("GraphFeature")
        message.ParseFromString(deflate.gzip_decompress(pybase64.b64decode(cell, validate=True)))
        (nodes,), (edges,) = message.nodes.values(), message.edges.values()
        x.append(np.array(nodes.features.dfs["x"].f32s.value, np.float32).reshape(-1, 128))
        src.append(np.array(edges.csr.nbrs_indices.value, np.int64) + start)
        degrees = np.diff(np.array(edges.csr.indptr.value, np.int64), prepend=0)
        dst.append(np.arange(start, start + len(degrees)).repeat(degrees))
        start += len(x[-1])
    return np.concatenate(x), np.concatenate(src), np.concatenate(dst)


def read_agl(workload, size, epochs, spread):
    pool = (ProcessPoolExecutor if spread == "processes" else ThreadPoolExecutor)(2)
    mapper = map if spread == "none" else pool.map

    def run():
        nodes = 0
        for _ in range(epochs):
            with (folder_of(size) / "agl.csv").open("rb", 1 << 20) as file:
                next(file)
                cells = [line[: line.index(b",")] for line in file]
            starts = range(0, len(cells), RECORDS_A_BATCH)
            for x, _, _ in mapper(merged, (cells[at : at + RECORDS_A_BATCH] for at in starts)):
                nodes += len(x)
        return {"nodes": nodes}

    with pool:
        return median_run(run, runs=1 if epochs > 1 else 3)
