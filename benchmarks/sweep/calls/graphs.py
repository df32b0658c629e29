"""Making, storing and editing graphs and batches."""

import numpy as np

import graphfeed as gf
from benchmarks.sweep.jobs import Job, bytes_of, call, ids, ids_of, on_batch, searched, touch
from benchmarks.sweep.shapes import GRAPHS, PLAIN, STRUCTURES, TIMED, TYPED, WHOLE, random

MOST_PARTS = 64


def copy_of(edges):
    """The set without its columns or its index."""
    return gf.EdgeSet(edges.src_set, edges.src, edges.dst_set, edges.dst)


def unindexed(graph):
    return gf.Graph(graph.nodes, {name: copy_of(rows) for name, rows in graph.edges.items()})


@call("Graph, indexed", PLAIN + TYPED, also="NodeSet EdgeSet")
def indexed(inputs):
    def run():
        return [edges.adjacency() for edges in unindexed(inputs.graph).edges.values()]

    return Job(run, ids_of(inputs.graph))


@call("Graph.from_edges", PLAIN)
def from_edges(inputs):
    src = inputs.edges.src.astype(np.int64)
    dst = inputs.edges.dst.astype(np.int64)
    return Job(lambda: gf.Graph.from_edges(src, dst, inputs.nodes.size), ids(2 * len(src)))


@call("Graph.from_csc", PLAIN)
def from_csc(inputs):
    indptr = np.r_[0, inputs.graph.degrees().cumsum()]
    indices = inputs.edges.src[np.argsort(inputs.edges.dst)]
    return Job(lambda: gf.Graph.from_csc(indptr, indices), ids(len(indptr) + len(indices)))


@call("Graph.save", GRAPHS + WHOLE)
def save(inputs):
    path = inputs.new_path(".gf")
    return Job(lambda: inputs.graph.save(path), bytes_of(inputs.graph))


@call("open, verified", GRAPHS + WHOLE)
def open_store(inputs):
    store = inputs.store
    return Job(lambda: touch(gf.open(store, verify=True)), bytes_of(inputs.graph))


@call("Graph.degrees", PLAIN + TYPED)
def degrees(inputs):
    def run(graph):
        return [graph.degrees(name) for name in graph.edges]

    return Job(run, ids_of(inputs.graph), fresh=lambda: unindexed(inputs.graph))


@call("Graph.subgraph", GRAPHS)
def subgraph(inputs):
    graph = inputs.graph
    rows = {name: np.arange(0, nodes.size, 8) for name, nodes in graph.nodes.items()}
    part = graph.subgraph(rows)
    return Job(lambda: touch(graph.subgraph(rows)), bytes_of(part) + searched(graph, part))


@call("Graph.filter_edges", PLAIN + TYPED + WHOLE)
def filter_edges(inputs):
    graph = inputs.graph
    masks = {name: random().random(edges.size) < 0.5 for name, edges in graph.edges.items()}
    size = ids(2 * sum(map(len, masks.values())))
    return Job(lambda: touch(graph.filter_edges(masks)), size)


@call("Graph.with_columns", STRUCTURES + WHOLE)
def with_columns(inputs):
    columns = {name: {"new": np.ones(rows.size, "f4")} for name, rows in inputs.graph.nodes.items()}
    size = ids(sum(rows.size for rows in inputs.graph.nodes.values()))
    return Job(lambda: inputs.graph.with_columns(columns), size)


@call("Graph.with_edges", PLAIN + TYPED)
def with_edges(inputs):
    def run():
        return inputs.graph.with_edges({"new": copy_of(inputs.edges)})

    return Job(run, ids(2 * inputs.edges.size))


@call("Graph.unbatch", WHOLE)
def unbatch_graph(inputs):
    return Job(inputs.graph.unbatch, bytes_of(inputs.graph))


@call("Batch.unbatch", GRAPHS + WHOLE)
def unbatch(inputs):
    return on_batch(inputs, gf.Batch.unbatch, inputs.task.apart())


@call("Graph.concat", GRAPHS + WHOLE)
def concat(inputs):
    batch = inputs.task.apart().take(np.arange(min(inputs.batch_size, MOST_PARTS)))
    parts = batch.unbatch()
    return Job(lambda: touch(gf.Graph.concat(parts)), bytes_of(batch))


@call("Batch.blocks", PLAIN + TYPED + TIMED, also="Block")
def blocks(inputs):
    def run(batch):
        return [(rows.src, rows.dst) for block in batch.blocks for rows in block.edges.values()]

    return Job(run, ids_of(inputs.batch()), fresh=inputs.batch)


@call("Batch.map", GRAPHS + WHOLE)
def map_arrays(inputs):
    return on_batch(inputs, lambda batch: batch.map(np.copy))


@call("Batch.to", GRAPHS + WHOLE)
def to_device(inputs):
    return on_batch(inputs, lambda batch: batch.to("cpu"))


@call("Batch.with_seeds", PLAIN + TYPED, also="Seeds")
def with_seeds(inputs):
    rows = np.arange(inputs.batch().nodes[inputs.node_set].size)

    def run(batch):
        return batch.with_seeds(gf.Seeds.for_nodes(rows, rows, node_set=inputs.node_set))

    return Job(run, ids(2 * len(rows)), fresh=inputs.batch)


@call("Ragged, from and to lists", ("10x", "hub", "road"))
def ragged(inputs):
    """A row for each node, which lists its neighbors."""
    offsets = np.r_[0, inputs.graph.degrees().cumsum()][: inputs.nodes.size // 8]
    rows = gf.Ragged(inputs.edges.src[: offsets[-1]], offsets).tolist()
    return Job(lambda: gf.Ragged.from_rows(rows).tolist(), ids(len(offsets) + offsets[-1]))


@call("Sparse, to SciPy", ("10x", "hub", "road"))
def sparse(inputs):
    indptr = np.r_[0, inputs.graph.degrees().cumsum()]
    values = np.ones(inputs.edges.size, np.float32)

    def run():
        return gf.Sparse(values, inputs.edges.src, indptr, inputs.nodes.size).to_scipy()

    return Job(run, ids_of(inputs.graph))
