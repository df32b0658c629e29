"""graphfeed, through its public API, with its defaults and two threads."""

import importlib
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time

import graphfeed as gf
from benchmarks.measure import BATCH_SIZE, forever, median_run, peak_megabytes, read
from benchmarks.peers import CACHE
from benchmarks.workloads import load, table

FIRST_BATCH = """
import time
began = time.perf_counter()
import graphfeed as gf
print(time.perf_counter() - began)
task = gf.NodeTask(gf.open({path!r}), None, gf.Neighbors({fanouts}))
next(iter(gf.Loader(task, 1024, shuffle=True))).node["x"]
print(time.perf_counter() - began)
from benchmarks.measure import peak_megabytes
print(peak_megabytes())
"""


def in_memory(workload, features=True):
    node_data = {"x": load(workload, "x")} if features else None
    return gf.Graph.from_csc(
        load(workload, "indptr"), load(workload, "indices"), node_data=node_data
    )


def stored(workload):
    """The workload's store, written by another process so that its memory does not count."""
    path = str(CACHE / "workloads" / workload / "store.gf")
    save = f"from {__name__} import in_memory; in_memory({workload!r}).save({path!r})"
    if not os.path.exists(path):
        subprocess.run([sys.executable, "-c", save], check=True)
    return path


def graph_of(workload, source, features=False):
    return gf.open(stored(workload)) if source == "store" else in_memory(workload, features)


def sample(workload, source, fanouts, features=False, adapter=None, **options):
    graph = graph_of(workload, source, features)
    columns = ["x"] * features
    task = gf.NodeTask(graph, None, gf.Neighbors(fanouts, **options), columns=columns)
    held = read(*graph.edge.adjacency()[:2], *(graph.node[name] for name in columns))
    transform = gf.to_pyg if adapter else None
    if adapter:  # the framework's own memory is no part of our allowance
        before = peak_megabytes()
        importlib.import_module("torch_geometric")
        held += (peak_megabytes() - before) * 1e6
    for batch in forever(gf.Loader(task, BATCH_SIZE, shuffle=True, threads=2, transform=transform)):
        if adapter:
            nodes, edges = batch.num_nodes, batch.edge_index.shape[1]
            arrays = [value for _, value in batch if hasattr(value, "nbytes")]
        else:
            nodes = batch.node.size
            arrays = [batch.node.ids, *(batch.node[name] for name in columns)]
            if options.get("layered"):
                edges = sum(block.edge.size for block in batch.blocks)
                arrays += [a for block in batch.blocks for a in (block.edge.src, block.edge.indptr)]
            else:
                edges = batch.edge.size
                arrays += [batch.edge.src, batch.edge.dst]
        yield {"nodes": nodes, "edges": edges, "array_bytes": held, "batch_bytes": read(*arrays)}
        del batch, arrays


def compact(workload, array):
    ids = load(workload, array)
    while True:
        unique, positions = gf.unique_and_compact(ids)
        yield {"ids": len(positions), "distinct": len(unique)}


def one_seed(workload, source, fanouts):
    task = gf.NodeTask(graph_of(workload, source), None, gf.Neighbors(fanouts), columns=[])
    for example in itertools.cycle(range(len(task))):
        batch = task.take([example])
        edges = batch.edge
        yield {"nodes": len(batch.node.ids), "edges": min(len(edges.src), len(edges.dst))}


def tables(workload, into, runs=3):
    """To a store, the time includes writing and syncing it, and private memory is capped at 1 GB."""
    nodes = {"node": gf.NodeTable(table(workload, "nodes"), "id")}
    edges = {"edge": gf.EdgeTable(table(workload, "edges"), "src", "dst")}
    if into == "store":
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))

    def run():
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            graph = gf.from_tables(nodes, edges, f"{folder}/g.gf" if into == "store" else None)
            if into == "memory":
                graph.edge.adjacency()
            return {"nodes": graph.node.size, "edges": graph.edge.size}

    return median_run(run, runs)


def start_up(workload, cache, fanouts):
    """From a new interpreter to the first batch with features, out of a store."""
    path = stored(workload)
    began = time.perf_counter()
    gf.open(path)
    opening = time.perf_counter() - began
    script = FIRST_BATCH.format(path=path, fanouts=list(fanouts))
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2 if cache == "warm" else 1):
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
            printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    importing, first, megabytes = map(float, printed.split())
    parts = {"import": f"{importing:.2f} s", "open": f"{opening * 1e3:.1f} ms"}
    return {"seconds": first, "megabytes": megabytes, **parts}
