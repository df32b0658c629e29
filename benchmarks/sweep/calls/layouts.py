"""The readers of published data sets, and of the input tables of TF-GNN and AGL."""

import json
from functools import partial

import numpy as np
import pyarrow as pa

import graphfeed as gf
from benchmarks.sweep.calls.tables import files_of, tables_of, write_text
from benchmarks.sweep.jobs import Bytes, Job, bytes_of, call, ids
from benchmarks.sweep.shapes import FANOUTS, PLAIN, TABLES, TYPED, WHOLE

NUMBERED = ("table-10x", "table-wide")  # these layouts have row numbers, and no keys
KEYS_ONLY = ("table-10x", "text-keys")


def write_array(array, path, sep=","):
    columns = np.reshape(array, (len(array), -1)).T
    table = pa.table({str(at): np.ascontiguousarray(each) for at, each in enumerate(columns)})
    write_text(table, path, sep, header=False)


def pairs_of(edges):
    return np.stack([edges.src, edges.dst], 1)


@call("read_snap", KEYS_ONLY)
def snap(inputs):
    edges = tables_of(inputs).edges
    path = inputs.new_path(".txt")
    write_text(edges, path, "\t", header=False)
    return Job(partial(gf.read_snap, path), Bytes(ids=edges.nbytes))


@call("read_matrix_market", PLAIN)
def matrix_market(inputs):
    path = inputs.new_path(".mtx")
    write_array(pairs_of(inputs.edges) + 1, path, " ")
    sizes = f"{inputs.nodes.size} {inputs.nodes.size} {inputs.edges.size}"
    path.write_text(
        f"%%MatrixMarket matrix coordinate pattern general\n{sizes}\n{path.read_text()}"
    )
    return Job(partial(gf.read_matrix_market, path), ids(2 * inputs.edges.size))


def write_columns(inputs, node_path, edge_path, graph_path):
    """Write the features of the nodes, and those that molecules have besides. Returns the bytes."""
    written = 0
    for rows, name, path in (
        (inputs.nodes, "x", node_path),
        (inputs.edges, "edge_attr", edge_path),
        (inputs.graph.context, "y", graph_path),
    ):
        if name in rows:
            write_array(rows[name], path)
            written += rows[name].nbytes
    return Bytes(columns=written) + ids(2 * inputs.edges.size)


@call("read_ogb", NUMBERED + WHOLE)
def ogb(inputs):
    raw = inputs.new_folder() / "raw"
    raw.mkdir()
    nodes, edges = inputs.nodes, inputs.edges
    starts = (nodes.sizes.cumsum() - nodes.sizes).repeat(edges.sizes)
    write_array(pairs_of(edges) - starts[:, None], raw / "edge.csv")
    write_array(nodes.sizes, raw / "num-node-list.csv")
    write_array(edges.sizes, raw / "num-edge-list.csv")
    paths = (raw / f"{name}.csv" for name in ("node-feat", "edge-feat", "graph-label"))
    return Job(partial(gf.read_ogb, raw.parent, undirected=False), write_columns(inputs, *paths))


@call("read_ogb_links", ("table-10x",))
def ogb_links(inputs):
    root = inputs.new_folder()
    split = root / "split" / "random"
    split.mkdir(parents=True)
    parts = np.array_split(pairs_of(inputs.edges), 3)
    for name, pairs in zip(("train", "valid", "test"), parts, strict=True):
        write_array(pairs, split / f"{name}.csv")
    return Job(partial(gf.read_ogb_links, root), ids(2 * inputs.edges.size))


@call("read_tu", WHOLE)
def tu(inputs):
    folder = inputs.new_folder()
    write_array(pairs_of(inputs.edges) + 1, folder / "M_A.txt")
    write_array(inputs.nodes.component + 1, folder / "M_graph_indicator.txt")
    paths = (folder / f"M_{owner}_attributes.txt" for owner in ("node", "edge", "graph"))
    return Job(partial(gf.read_tu, folder), write_columns(inputs, *paths))


@call("read_graphbolt", (*PLAIN, *TYPED, "4kB"))
def graphbolt(inputs):
    folder = inputs.new_folder()

    def saved(name, array):
        np.save(folder / f"{name}.npy", array)
        return {"format": "numpy", "path": f"{name}.npy"}

    nodes = []
    edges = []
    features = []
    for name, rows in inputs.graph.nodes.items():
        nodes.append({"type": name, "num": rows.size})
        if "x" in rows:
            features.append({"domain": "node", "type": name, "name": "x", **saved(name, rows["x"])})
    for name, rows in inputs.graph.edges.items():
        edge_type = f"{rows.src_set}:{name}:{rows.dst_set}"
        edges.append({"type": edge_type, **saved(name, np.stack([rows.src, rows.dst]))})
    about = {"graph": {"nodes": nodes, "edges": edges}, "feature_data": features}
    (folder / "metadata.yaml").write_text(json.dumps(about))
    return Job(partial(gf.read_graphbolt, folder), bytes_of(inputs.graph))


@call("read_unigraph", TABLES)
def unigraph(inputs):
    folder = inputs.new_folder()
    tables = tables_of(inputs)
    write_text(tables.edges.rename_columns(["source", "target"]), folder / "edges.csv")
    node_file, _ = files_of(inputs, ".csv")
    features = " ".join(
        f'features {{ key: "x{at}" value {{ dtype: DT_FLOAT }} }}' for at in range(inputs.parts)
    )
    schema = folder / "graph.pbtxt"
    schema.write_text(f"""
        node_sets {{ key: "node" value {{ {features} metadata {{ filename: "{node_file}" }} }} }}
        edge_sets {{ key: "edge" value {{
            source: "node" target: "node" metadata {{ filename: "edges.csv" }} }} }}
    """)
    return Job(partial(gf.read_unigraph, schema), tables.size)


def agl_edges(inputs):
    edges = tables_of(inputs).edges.rename_columns(["node2_id", "node1_id"])
    edges = edges.append_column("edge_id", pa.array(np.arange(len(edges))))
    path = inputs.new_path(".csv")
    write_text(edges, path)
    return path, Bytes(ids=edges.nbytes)


@call("read_agl_tables", KEYS_ONLY)
def agl_tables(inputs):
    path, size = agl_edges(inputs)
    return Job(partial(gf.read_agl_tables, path), size)


@call("agl_task", KEYS_ONLY)
def agl_task(inputs):
    graph = gf.read_agl_tables(agl_edges(inputs)[0])
    keys = tables_of(inputs).edges["dst"][: inputs.nodes.size]
    seeds = pa.table({"node_id": keys, "label": np.zeros(len(keys), np.int64)})
    path = inputs.new_path(".csv")
    write_text(seeds, path)
    return Job(partial(gf.agl_task, graph, path, gf.Neighbors(FANOUTS)), Bytes(ids=seeds.nbytes))
