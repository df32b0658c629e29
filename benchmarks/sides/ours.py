"""graphfeed, through its public API, with its defaults and two threads."""

import importlib
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import graphfeed as gf
from benchmarks.measure import BATCH_SIZE, THREADS, forever, median_run, peak_megabytes, read
from benchmarks.peers import CACHE
from benchmarks.records import RECORDS, RECORDS_A_BATCH, folder_of
from benchmarks.workloads import (
    DATABASE,
    SPARSE_WIDTH,
    TYPED,
    edge_index,
    load,
    molecule_budget,
    relations,
    table,
)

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


def features_of(workload):
    values = load(workload, "x")
    if workload == "sparse":
        return gf.Sparse(values, load(workload, "columns"), load(workload, "offsets"), SPARSE_WIDTH)
    if workload in ("text", "ragged"):
        return gf.Ragged(
            values, load(workload, "offsets"), "text" if workload == "text" else "list"
        )
    return values


def arrays_of(column):
    found = []
    column.map(found.append)
    return found


def database():
    """Each foreign key is an edge set with a reverse, and has the time of its row."""
    nodes = {}
    edges = {}
    for name, (size, keys) in DATABASE.items():
        data = {"amount": load("database", f"{name}.amount")}
        if keys:
            data["time"] = load("database", f"{name}.time")
        nodes[name] = gf.NodeSet(size, data=data, time="time" if keys else None)
        for key in keys:
            ends = name, np.arange(size), key, load("database", f"{name}.{key}")
            edges[f"{name}_{key}"] = gf.EdgeSet(
                *ends, data={"time": data["time"]}, time="time", reverse=f"rev_{name}_{key}"
            )
    return gf.Graph(nodes, edges)


def in_memory(workload, features=True, weight=None):
    if workload == "database":
        return database()
    if workload in TYPED:
        size, triples = len(load(workload, "indptr0")) - 1, relations(*TYPED[workload])
        edges = {}
        for number, (src_set, name, dst_set) in enumerate(triples):
            src, dst = edge_index(workload, number)
            edges[name] = gf.EdgeSet(src_set, src, dst_set, dst)
        return gf.Graph({name: gf.NodeSet(size) for name, _, _ in triples}, edges)
    options = {"node_data": {"x": features_of(workload)} if features else None}
    if weight:
        options.update(edge_data={weight: load("large-extras", weight)})
    if workload.endswith("timed"):
        options.update(edge_data={"time": load(workload, "time")}, edge_time="time")
    return gf.Graph.from_csc(load(workload, "indptr"), load(workload, "indices"), **options)


def stored(workload):
    """The workload's store, written by another process so that its memory does not count."""
    path = str(CACHE / "workloads" / workload / "store.gf")
    save = f"from {__name__} import in_memory; in_memory({workload!r}).save({path!r})"
    if not os.path.exists(path):
        subprocess.run([sys.executable, "-c", save], check=True)
    return path


def graph_of(workload, source, features=False, weight=None):
    return gf.open(stored(workload)) if source == "store" else in_memory(workload, features, weight)


def task_of(workload, source, fanouts, features=False, link=False, labor=False, **options):
    graph, columns = graph_of(workload, source, features, options.get("weight")), ["x"] * features
    sampler = gf.Labor(fanouts) if labor else gf.Neighbors(fanouts, **options)
    if link:
        pairs, negatives = load("large-extras", "pairs"), gf.Negatives(1)
        return gf.LinkTask(graph, pairs, sampler, columns=columns, negatives=negatives)
    time = load(workload, "seed_time") if workload.endswith(("timed", "database")) else None
    columns = None if workload == "database" else columns
    return gf.NodeTask(graph, {next(iter(graph.nodes)): None}, sampler, columns=columns, time=time)


def bytes_held(graph, features):
    """The arrays that a loader reads. A store's features count only if they are gathered."""
    arrays = [
        array for edges in graph.edges.values() for array in edges.adjacency() if array is not None
    ]
    arrays += [edges[name] for edges in graph.edges.values() for name in edges]
    if len(graph.edges) > 1:
        arrays += [end for edges in graph.edges.values() for end in (edges.src, edges.dst)]
    return read(*arrays, *(arrays_of(graph.node.column("x")) if features else []))


def sample(
    workload,
    source,
    fanouts,
    features=False,
    adapter=None,
    batch_size=BATCH_SIZE,
    pad=False,
    **options,
):
    task = task_of(workload, source, fanouts, features, **options)
    held, transform = bytes_held(task.graph, features), gf.to_pyg if adapter else None
    if adapter:  # the framework's own memory is no part of our allowance
        before = peak_megabytes()
        importlib.import_module("torch_geometric")
        held += (peak_megabytes() - before) * 1e6
    loader = gf.Loader(
        task, batch_size, shuffle=True, pad=pad, threads=THREADS, transform=transform
    )
    count = count_data if adapter else count_blocks if options.get("layered") else count_batch
    return ({**counts, "array_bytes": held} for counts in map(count, forever(loader)))


def induced(workload, fanouts):
    return sample(workload, "memory", fanouts, edges="induced")


def shadow(workload, fanouts):
    return sample(workload, "memory", fanouts, edges="induced", disjoint=True)


def seal(workload, hops, batch_size):
    graph = in_memory(workload, features=False)
    sampler = gf.Neighbors([-1] * hops, edges="induced", disjoint=True)
    task = gf.LinkTask(graph, (graph.edge.src, graph.edge.dst), sampler, negatives=1)
    loader = gf.Loader(task.map(gf.distance_labels), batch_size, shuffle=True, threads=THREADS)
    return map(count_batch, forever(loader))


def pagerank(workload, top):
    task = gf.NodeTask(in_memory(workload, features=False), None, gf.PageRank(top))
    return map(count_batch, forever(gf.Loader(task, BATCH_SIZE, shuffle=True, threads=THREADS)))


def count_data(data):
    size = read(*(value for _, value in data if hasattr(value, "nbytes")))
    return {"nodes": len(data.n_id), "edges": data.edge_index.shape[1], "batch_bytes": size}


def count_batch(batch, layers=None):
    nodes = batch.nodes.values()
    ends = layers or [(edges.src, edges.dst) for edges in batch.edges.values()]
    columns = [a for rows in nodes for each in rows.columns.values() for a in arrays_of(each)]
    size = read(*(rows.ids for rows in nodes), *columns)
    return {
        "nodes": sum(rows.size for rows in nodes),
        "edges": sum(len(src) for src, _ in ends),
        "batch_bytes": size + read(*itertools.chain(*ends)),
    }


def count_blocks(batch):
    return count_batch(batch, [(block.edge.src, block.edge.indptr) for block in batch.blocks])


def drop_in(workload, fanouts, features=False, link=False):
    from benchmarks.sides.pyg_data import data_of, loader_of
    from graphfeed.interop import pyg

    data = data_of(workload, features, "int64")
    return map(
        count_data, forever(loader_of(pyg, data, workload, fanouts, workers=THREADS, link=link))
    )


def other_drop_in(workload, name):
    from benchmarks.sides.pyg_loaders import batches
    from graphfeed.interop import pyg

    return batches(pyg, pyg, workload, name, workers=0)


def molecule_graph(workload):
    nodes, edges = load(workload, "nodes"), load(workload, "edges")
    pairs, starts = load(workload, "pairs"), (nodes.cumsum() - nodes).astype(np.int32).repeat(edges)
    src, dst = (pairs[:, end].astype(np.int32) + starts for end in (0, 1))
    del pairs, starts
    data = {
        kind: {name: load(workload, name).astype(np.int64)}
        for kind, name in (("node_data", "x"), ("edge_data", "edge_attr"))
    }
    return gf.Graph.from_edges(
        src, dst, context={"y": load(workload, "y")}, node_sizes=nodes, edge_sizes=edges, **data
    )


def molecules(workload, batch_size, pad=None, adapter=None, lazy=False):
    if adapter == "drop-in":
        from benchmarks.sides.pyg_data import molecule_batches
        from graphfeed.interop import pyg

        return molecule_batches(pyg, workload, batch_size, lazy)
    task = gf.GraphTask(molecule_graph(workload), labels="y")
    budget = gf.Budget(*molecule_budget(workload, batch_size)) if pad == "packed" else bool(pad)
    most, transform = batch_size * (1 + (pad == "packed")), gf.to_jraph if adapter else None
    loader = gf.Loader(task, most, shuffle=True, pad=budget, threads=THREADS, transform=transform)
    # Every epoch holds the same graphs, so a batch's mean work is known without counting masks.
    sets = {"graphs": task.graph.context, "nodes": task.graph.node, "edges": task.graph.edge}
    counts = {name: rows.size / len(loader) for name, rows in sets.items()}
    if pad:
        counts.update(
            node_slots=loader.budget.nodes["node"], edge_slots=loader.budget.edges["edge"]
        )

    def count(batch):
        if adapter:
            read(batch.senders, batch.receivers, batch.n_node, batch.n_edge, batch.globals["label"])
        else:
            nodes, edges = batch.node, batch.edge
            read(
                nodes["x"],
                edges["edge_attr"],
                edges.src,
                edges.dst,
                nodes.sizes,
                batch.seed["label"],
            )
        return counts

    return map(count, forever(loader))


def walks(workload, count, length, **options):
    graph, rng = in_memory(workload, features=False), np.random.default_rng(0)
    for seed in itertools.count():
        starts = rng.integers(0, graph.node.size, count)
        paths = gf.random_walks(graph, starts, length, seed=seed, threads=THREADS or 1, **options)
        read(paths)
        yield {"visits": paths.size}


def saint(workload, count, length, walks=1, top=None):
    sampler = gf.Walks(length, walks, top=top)
    task = gf.NodeTask(in_memory(workload, features=False), None, sampler)
    return map(count_batch, forever(gf.Loader(task, count, shuffle=True, threads=THREADS)))


def pinsage(workload, count, length, walks, top):
    return saint(workload, count, length, walks, top)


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
    """To a store, the time includes syncing it, and private memory is capped at 1 GB."""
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
        # A store on disk takes other kernels than a cached one, so two runs may compile.
        for _ in range(1 if cache == "cold" else 3):
            for file in Path(path).iterdir() if cache == "cold pages" else ():
                with file.open("rb") as opened:
                    os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
            printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    importing, first, megabytes = map(float, printed.split())
    parts = {"import": f"{importing:.2f} s", "open": f"{opening * 1e3:.1f} ms"}
    return {"seconds": first, "megabytes": megabytes, **parts}


def write_tfgnn(workload, fanouts):
    seeds = np.arange(RECORDS)
    task = gf.NodeTask(in_memory(workload), seeds, gf.Neighbors(fanouts, direction="out"))

    def run():
        with tempfile.TemporaryDirectory() as folder:
            gf.write_tfgnn(task, f"{folder}/records")
            return {"records": RECORDS, "bytes": os.path.getsize(f"{folder}/records")}

    return median_run(run)


def _read_records(batch):
    read(batch.node["x"], batch.edge.src, batch.edge.dst)
    return {"nodes": batch.node.size, "edges": batch.edge.size}


def read_tfgnn(workload, size):
    loader = gf.Loader(gf.read_tfgnn(folder_of(size) / "records"), RECORDS_A_BATCH, threads=THREADS)
    return map(_read_records, forever(loader))


def read_agl(workload, size, epochs):
    def run():
        loader = gf.Loader(gf.read_agl(folder_of(size) / "agl.csv"), RECORDS_A_BATCH)
        counts = (_read_records(batch) for _ in range(epochs) for batch in loader)
        return {"nodes": sum(each["nodes"] for each in counts)}

    return median_run(run)
