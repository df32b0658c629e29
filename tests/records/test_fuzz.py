"""Damaged records give errors, and never a read out of bounds."""

import base64
import gzip
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import random_graph, random_schema_graph, run_python
from test_agl import rows_of
from test_tfgnn import raw_records, write_raw

import graphfeed as gf
from graphfeed.records.agl.read import AglRecords


def damaged(rng, message):
    data = bytearray(message)
    for at in rng.integers(0, len(data), rng.integers(1, 4)):
        noise = rng.choice([rng.bytes(1), rng.bytes(1), b"", b"\xff" * 9 + b"\x01"], shuffle=False)
        data[at : at + 1] = bytes(noise)
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.1 else data)


def refused(task):
    try:
        batch = task.take([0, 1])
    except ValueError:
        return True
    for edges in batch.edges.values():
        for ids, of in ((edges.src, edges.src_set), (edges.dst, edges.dst_set)):
            assert ((ids >= 0) & (ids < batch.nodes[of].size)).all()
    return False


def fuzz(folder, rounds):
    rng, errors = np.random.default_rng(0), [0, 0]
    gf.write_agl(gf.NodeTask(random_graph(9, 30), None, gf.Neighbors([2])), folder / "t.csv")
    spec = gf.read_agl(folder / "t.csv").spec
    cell = gzip.decompress(base64.b64decode(rows_of(folder / "t.csv")[0]["graph_feature"]))
    for at in range(rounds):
        if at % 50 == 0:
            path = folder / str(at) / "r"
            gf.write_tfgnn(gf.GraphTask(random_schema_graph(rng)), path)
            record = raw_records(path)[0]
        write_raw(path, damaged(rng, record), record)
        errors[0] += refused(gf.read_tfgnn(path))
        data = np.frombuffer(damaged(rng, cell) + cell, np.uint8)
        offsets = np.array([0, len(data) - len(cell), len(data)])
        errors[1] += refused(AglRecords(data, offsets, str, spec, {}, False))
    assert min(errors) > rounds // 4


@pytest.mark.slow
def test_decoders_with_bounds_checks_on(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": os.environ["NUMBA_CACHE_DIR"] + "-safe"}
    assert "done" in run_python(
        __file__,
        str(tmp_path),
        "400",
        env=os.environ | checked | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )


if __name__ == "__main__":
    fuzz(Path(sys.argv[1]), int(sys.argv[2]))
    print("done")
