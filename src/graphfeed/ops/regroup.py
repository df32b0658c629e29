"""Make a batch's components contiguous."""

from typing import TypeVar

import numpy as np

from graphfeed.arrays.dense import INT32, take
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import AnyGraph
from graphfeed.graph.refs import renumber_refs
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array

Table = TypeVar("Table", bound=Rows)


def regroup(graph: AnyGraph) -> AnyGraph:
    """The graph or batch with each set's rows sorted by component, stably, so seeds stay first."""
    if not any(rows.interleaved for rows in graph.sets.values()):
        return graph
    orders: dict[str, Array] = {}  # the old row of each new one
    new_rows: dict[str, Array] = {}  # and the new row of each old one
    for name, rows in graph.sets.items():
        order = group_by(rows.component, rows.component, graph.num_components).ids
        assert order is not None
        orders[name] = order
        new_rows[name] = np.empty(rows.size, INT32)
        new_rows[name][order] = np.arange(rows.size, dtype=INT32)

    def reordered(name: str, rows: Table) -> Table:
        table = rows.take(orders[name], interleaved=False)
        table = table.replace(sizes=rows.sizes, hop_sizes=(sum(rows.hop_sizes),))
        return renumber_refs(table, new_rows)

    nodes = {name: reordered(name, rows) for name, rows in graph.nodes.items()}
    edges = {}
    for name, rows in graph.edges.items():
        table = reordered(name, rows)
        edges[name] = table.replace(
            src=take(new_rows[rows.src_set], table.src),
            dst=take(new_rows[rows.dst_set], table.dst),
            reverse=rows.reverse,
            reverse_of=rows.reverse_of,
            undirected=rows.undirected,
            shape=rows.shape,
        )
    if isinstance(graph, Batch):
        seeds = {name: renumber_refs(rows, new_rows) for name, rows in graph.seeds.items()}
        return graph.replace(nodes=nodes, edges=edges, seeds=seeds, blocks=())
    return graph.replace(nodes=nodes, edges=edges, backend=None)
