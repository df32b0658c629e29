"""Each call, command and PyG drop-in on other shapes; `frameworks` has the other adapters.

python -m benchmarks.calls [SHAPE ...]
"""

import contextlib
import io
import json
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import graphfeed as gf
from benchmarks import workloads
from benchmarks.sides.ours import molecule_graph
from benchmarks.sides.pyg_data import UNEVEN, data_of, molecule_batches
from benchmarks.sweep import batch_size_of, bytes_of, graph_of, once, streamed, sweep
from graphfeed.cli.main import app
from graphfeed.interop import pyg

RECORDS = 4096


def command(line):
    with contextlib.redirect_stdout(io.StringIO()):
        app(line.split(), standalone_mode=False)


def shared_calls(graph, task, batch_size, folder):
    size, store, first = bytes_of(graph), folder / "g.gf", next(iter(graph.nodes))
    yield "save", once(lambda: graph.save(store), size)
    yield "graphfeed check", once(lambda: command(f"check {store}"), size)
    yield "graphfeed info", once(lambda: command(f"info {store}"), size)
    yield (
        "graphfeed show",
        once(lambda: command(f"show {store} --set {first} --seed 0 -o {folder}/a.svg"), size),
    )
    yield "Loader", streamed(task, batch_size)
    yield "Loader, padded", streamed(task, batch_size, pad=True)
    yield "Loader, to_dict", streamed(task, batch_size, gf.to_dict)
    yield "Loader, to_pyg", streamed(task, batch_size, gf.to_pyg)
    yield "Loader, device", streamed(task, batch_size, device="cpu")
    batch = task.apart().take(np.arange(min(batch_size, 64)))
    yield "unbatch", once(batch.unbatch, bytes_of(batch))
    parts = batch.unbatch()
    yield "Graph.concat", once(lambda: gf.Graph.concat(parts), bytes_of(batch))


def record_calls(task, folder):
    size = bytes_of(task.apart().take(np.arange(len(task))))
    for name, write, read in (
        ("tfgnn", gf.write_tfgnn, gf.read_tfgnn),
        ("agl", gf.write_agl, gf.read_agl),
    ):
        path = folder / name / "records"
        yield f"write_{name}", once(lambda: write(task, path), size)  # noqa: B023
        yield f"read_{name}", once(lambda: sum(1 for _ in gf.Loader(read(path), 32)), size)  # noqa: B023


def tables_of(graph, folder):
    """The graph as Parquet files, and the YAML file that lists them."""
    nodes, edges = {}, {}
    for name, rows in graph.nodes.items():
        columns = {"id": np.arange(rows.size), **{key: cells_of(rows[key]) for key in rows}}
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
        nodes[name] = {"path": f"{name}.parquet", "key": "id"}
    for name, rows in graph.edges.items():
        pq.write_table(pa.table({"a": rows.src, "b": rows.dst}), folder / f"{name}.parquet")
        ends = {"src": [rows.src_set, "a"], "dst": [rows.dst_set, "b"]}
        edges[name] = {"path": f"{name}.parquet", **ends}
    (folder / "graph.yaml").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    return folder / "graph.yaml"


def cells_of(values):
    if isinstance(values, np.ndarray):
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    if values.kind == "list":
        return pa.LargeListArray.from_arrays(values.offsets, values.values)
    return pa.array(values.tolist())


def drop_in_calls(shape, task, links, batch_size):
    if shape in UNEVEN:  # PyG's `Data` has no such columns to sample
        return
    data = data_of(
        shape.removesuffix("-bare"), features="x" in next(iter(task.graph.nodes.values()))
    )
    store, options = data.edge_stores[0], {"batch_size": batch_size, "shuffle": True}
    seeds, pairs = None, store.edge_index[:, :: store.num_edges // 100_000 + 1]
    if shape in workloads.TYPED:
        seeds, pairs = data.edge_types[0][2], (data.edge_types[0], pairs)
    nodes = partial(pyg.NeighborLoader, data, [10, 10], seeds, **options)
    yield "NeighborLoader", streamed(task, batch_size, through=lambda _: nodes())
    edges = partial(
        pyg.LinkNeighborLoader, data, [10, 10], pairs, neg_sampling="triplet", **options
    )
    yield "LinkNeighborLoader", streamed(links, batch_size, through=lambda _: edges())


def sampled_calls(shape, folder):
    graph = graph_of(shape)
    (name, edges), sampler = next(iter(graph.edges.items())), gf.Neighbors([10, 10])
    seeds, structure = {edges.dst_set: None}, bytes_of(graph) * [1, 0]
    batch_size = batch_size_of(shape)

    def indexed():
        sets = {n: gf.EdgeSet(e.src_set, e.src, e.dst_set, e.dst) for n, e in graph.edges.items()}
        return [each.adjacency() for each in gf.Graph(graph.nodes, sets).edges.values()]

    yield "Graph, indexed", once(indexed, structure)
    yield from shared_calls(graph, gf.NodeTask(graph, seeds, sampler), batch_size, folder)
    for title, other in {
        "disjoint": gf.Neighbors([10, 10], disjoint=True),
        "layered": gf.Neighbors([10, 10], layered=True),
        "Labor": gf.Labor([10, 10]),
    }.items():
        yield f"Loader, {title}", streamed(gf.NodeTask(graph, seeds, other), batch_size)
    rows = np.random.default_rng(0).integers(0, edges.size, 100_000)
    links = gf.LinkTask(graph, {name: (edges.src[rows], edges.dst[rows])}, sampler, negatives=1)
    yield "Loader, links", streamed(links, batch_size)
    yield from drop_in_calls(shape, gf.NodeTask(graph, seeds, sampler), links, batch_size)
    yield "split_links", once(lambda: gf.split_links(graph, name), np.array([8 * edges.size, 0]))
    layer = {"node_sets": edges.dst_set, "layer": lambda batch: batch.seed["node"], "out": "h"}
    yield (
        "infer_layer",
        once(lambda: gf.infer_layer(graph, columns=[], **layer), structure / len(graph.nodes)),
    )
    count = RECORDS // 8 if shape == "4kB" else RECORDS
    task = gf.NodeTask(graph, {edges.dst_set: range(count)}, sampler)
    yield from record_calls(task, folder)
    pq.write_table(pa.table({"id": np.arange(count)}), folder / "seeds.parquet")
    line = (
        f"sample {folder}/g.gf --fanouts 10,10 --direction in --set {edges.dst_set} "
        f"--seeds {folder}/seeds.parquet -o {folder}/out/r"
    )
    yield "graphfeed sample", once(lambda: command(line), bytes_of(task.apart().take(range(count))))
    if shape != "sparse":  # tables have no such cells
        listed = tables_of(graph, folder)
        yield (
            "graphfeed build",
            once(lambda: command(f"build {listed} -o {folder}/b.gf"), bytes_of(graph)),
        )


def whole_calls(shape, folder):
    dicts, graph = workloads.molecule_dicts(shape), molecule_graph(shape)
    roles = {"nodes": ["x"], "edges": ["edge_attr"], "context": ["y"]}
    yield (
        "from_dicts",
        once(
            lambda: gf.from_dicts(dicts, src=("pairs", 0), dst=("pairs", 1), **roles),
            bytes_of(graph),
        ),
    )
    yield from shared_calls(graph, gf.GraphTask(graph, labels="y"), 32, folder)
    batches = molecule_batches(pyg, shape, 32)
    yield "DataLoader", streamed(gf.GraphTask(graph), 32, through=lambda _: batches)
    yield from record_calls(
        gf.GraphTask(graph, range(min(RECORDS, len(dicts) // 8)), labels="y"), folder
    )


if __name__ == "__main__":
    sweep(sys.argv[1:], sampled_calls, whole_calls)
