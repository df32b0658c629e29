"""AGL's cells with the protobuf library and NumPy, in as few steps as they allow."""

import base64
import zlib

import numpy as np

from benchmarks.measure import median_run
from benchmarks.records import RECORDS_A_BATCH, folder_of
from graphfeed.records import protos


def merged(cells):
    x, src, dst, start = [], [], [], 0
    for cell in cells:
        message = protos.new("GraphFeature")
        message.ParseFromString(zlib.decompress(base64.b64decode(cell), 31))
        (nodes,), (edges,) = message.nodes.values(), message.edges.values()
        x.append(np.array(nodes.features.dfs["x"].f32s.value, np.float32).reshape(-1, 128))
        src.append(np.array(edges.csr.nbrs_indices.value, np.int64) + start)
        degrees = np.diff(np.array(edges.csr.indptr.value, np.int64), prepend=0)
        dst.append(np.arange(start, start + len(degrees)).repeat(degrees))
        start += len(x[-1])
    return np.concatenate(x), np.concatenate(src), np.concatenate(dst)


def read_agl(workload, size, epochs):
    def run():
        nodes = 0
        for _ in range(epochs):
            with (folder_of(size) / "agl.csv").open("rb") as file:
                next(file)
                cells = [line[: line.index(b",")] for line in file]
            for at in range(0, len(cells), RECORDS_A_BATCH):
                nodes += len(merged(cells[at : at + RECORDS_A_BATCH])[0])
        return {"nodes": nodes}

    return median_run(run, runs=1)
