"""Builds and records larger than the memory they may use, and builds that are killed."""

import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from helpers import contents, random_graph, run_python

import graphfeed as gf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA binds on Linux only"),
]

CAP, NODES, EDGES, WIDTH = 750_000_000, 2_000_000, 50_000_000, 224

UNDER_THE_CAP = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import numpy as np, graphfeed as gf
graph = gf.from_tables(
    {{"node": gf.NodeTable("nodes.parquet", "id")}},
    {{
        "edge": gf.EdgeTable("edges.parquet", "a", "b", reverse="back"),
        "listed": gf.EdgeTable("edges.csv", "a", "b", undirected=True),
    }},
    "g.gf",
    memory={CAP},
)
task = gf.NodeTask(graph, None, gf.Neighbors([3, 3]))
for _, batch in zip(range(200), gf.Loader(task, 256, shuffle=True, threads=2)):
    keys, edges = np.array(batch.node.keys.tolist(), int), batch.edges["edge"]
    assert np.array_equal(batch.node["x"][:, 7], keys)
    assert np.array_equal(keys[edges.src], edges.ids.astype(int) * 7 % {NODES})
print(sum(array.nbytes for array in graph.files.arrays.values()))
"""


LEAVES_THE_ENVIRONMENT = f"""
import importlib, os, pkgutil, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({4 * CAP}, {4 * CAP}))
before = dict(os.environ)
import graphfeed as gf
assert os.environ == before and "pyarrow" not in sys.modules
gf.from_tables(edges={{"edge": gf.EdgeTable({{"a": [1], "b": [2]}}, "a", "b")}})
for module in pkgutil.walk_packages(gf.tables.__path__, "graphfeed.tables."):
    importlib.import_module(module.name)
assert os.environ == before
print(sys.modules["pyarrow"].default_memory_pool().backend_name)
"""


def test_under_a_cap_arrow_reserves_nothing_and_the_environment_stays(monkeypatch):
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    assert run_python("-c", LEAVES_THE_ENVIRONMENT).strip() == "system"


def edge_chunks(count, step=1_000_000):
    for start in range(0, count, step):
        rows = np.arange(start, min(start + step, count))
        yield pa.table({"a": rows * 7 % NODES, "b": rows * rows % 1_999_993})


def write_parquet(path, chunks):
    first = next(chunks)
    with pq.ParquetWriter(path, first.schema, compression="none", use_dictionary=False) as writer:
        for chunk in (first, *chunks):
            writer.write(chunk)


def test_a_store_four_times_the_cap_builds_and_samples(tmp_path):
    def node_chunk(ids):
        x = pa.FixedSizeListArray.from_arrays(np.repeat(ids.astype(np.float32), WIDTH), WIDTH)
        return pa.table({"id": ids, "x": x})

    write_parquet(tmp_path / "nodes.parquet", map(node_chunk, np.split(np.arange(NODES)[::-1], 4)))
    write_parquet(tmp_path / "edges.parquet", edge_chunks(EDGES))
    pyarrow.csv.write_csv(pa.concat_tables(edge_chunks(5_000_000)), tmp_path / "edges.csv")
    try:
        assert int(run_python("-c", UNDER_THE_CAP, cwd=tmp_path, timeout=900)) > 4 * CAP
    finally:
        shutil.rmtree(tmp_path)


READ_UNDER_THE_CAP = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import numpy as np, graphfeed as gf
task, size, examples = getattr(gf, "read_" + sys.argv[1])("r@4"), 0, []
for batch in gf.Loader(task, 32, shuffle=True, threads=2):
    assert np.array_equal(batch.node["x"][batch.seed["node"], 7], batch.seed.example)
    size, examples = size + batch.node["x"].nbytes, [*examples, *batch.seed.example]
assert sorted(examples) == list(range(len(task))) != examples
print(size)
"""


@pytest.mark.parametrize(
    ("kind", "options"), [("tfgnn", {}), ("tfgnn", {"compression": "gzip"}), ("agl", {})]
)
def test_records_twice_the_cap_are_shuffled_and_read(tmp_path, kind, options):
    ends = np.random.default_rng(0).integers(0, 4000, (2, 200_000))
    x = np.arange(4000, dtype=np.float32)[:, None].repeat(1024, 1)
    task = gf.NodeTask(gf.Graph.from_edges(*ends, node_data={"x": x}), None, gf.Neighbors([10, 10]))
    try:
        getattr(gf, f"write_{kind}")(task, tmp_path / "r@4", **options)
        assert int(run_python("-c", READ_UNDER_THE_CAP, kind, cwd=tmp_path)) > 2 * CAP
    finally:
        shutil.rmtree(tmp_path)


def test_a_killed_build_leaves_the_old_store_whole(tmp_path):
    write_parquet(tmp_path / "edges.parquet", edge_chunks(2_000_000))
    command = [
        sys.executable,
        *["-m", "graphfeed", "build", "edges.parquet", "--src", "a", "--dst", "b", "-o", "g.gf"],
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)  # and compile
    began = time.perf_counter()
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    seconds, old, interrupted = time.perf_counter() - began, random_graph(), 0
    for share in np.linspace(0.1, 1, 10):
        old.save(tmp_path / "g.gf")
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as build:
            time.sleep(share * seconds)
            build.send_signal(signal.SIGKILL)
        graph = gf.open(tmp_path / "g.gf", verify=True)
        if graph.edge.size == old.edge.size:
            assert contents(graph) == contents(old)
            interrupted += 1
        else:
            assert graph.node.keys[graph.edge.src[-1]] == 1_999_999 * 7 % NODES
    old.save(tmp_path / "g.gf")
    assert interrupted and sorted(f.name for f in tmp_path.iterdir()) == ["edges.parquet", "g.gf"]
