"""Graphs from NetworkX and SciPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.dense import INT64
from graphfeed.arrays.parsing import Keys, as_keys
from graphfeed.graph.graph import Graph
from graphfeed.ops.concat import GraphJoiner, Indices


def from_networkx(graphs: Any) -> Graph:
    """A NetworkX graph, or a component for each in a list.

    Nodes become keys (as their `str`, unless all are integers). Attributes become columns, with a
    gap where a node or edge lacks one. An undirected graph's edges are usable both ways.
    """
    graphs = [graphs] if hasattr(graphs, "is_directed") else list(graphs)
    if not graphs or not all(hasattr(graph, "is_directed") for graph in graphs):
        raise TypeError("from_networkx takes a NetworkX graph, or a list of one or more")
    if len({graph.is_directed() for graph in graphs}) > 1:
        raise ValueError("some of the graphs are directed and some are not; give one kind")
    labels: list[Any] = []
    node_attributes: list[Any] = []
    edge_attributes = []
    src: list[int] = []
    dst: list[int] = []
    edge_counts = []
    for graph in graphs:
        rows = {node: row for row, node in enumerate(graph)}
        labels += rows
        node_attributes += graph.nodes.values()
        first_edge = len(src)
        for source, destination, attributes in graph.edges(data=True):
            src.append(rows[source])
            dst.append(rows[destination])
            edge_attributes.append(attributes)
        edge_counts.append(len(src) - first_edge)
    joiner = GraphJoiner()
    node_counts = [len(graph) for graph in graphs]
    joiner.add_nodes("node", node_counts, _columns(node_attributes), keys=_keys(labels))
    joiner.add_edges(
        "edge",
        edge_counts,
        "node",
        Indices(np.array(src, INT64), "src"),
        "node",
        Indices(np.array(dst, INT64), "dst"),
        _columns(edge_attributes),
        undirected=not graphs[0].is_directed(),
    )
    return joiner.graph(_columns([graph.graph for graph in graphs]))


def _keys(labels: list[Any]) -> Keys:
    are_integers = all(isinstance(label, int | np.integer) for label in labels)
    return as_keys(labels if are_integers else list(map(str, labels)), "the nodes")


def _columns(rows: list[Mapping[Any, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {str(name): [row.get(name) for row in rows] for name in names}


def from_scipy(
    matrices: Any,
    *,
    node_data: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> Graph:
    """A sparse matrix, or a component for each in a list. Each stored entry `(i, j)` is an edge
    from `i` to `j`, with its value as `"weight"`.

    One matrix that is not square gives the node sets `"row"` and `"column"`, and takes no
    `node_data`.
    """
    matrices = [matrices] if hasattr(matrices, "tocoo") else list(matrices)
    if not matrices or not all(hasattr(matrix, "tocoo") for matrix in matrices):
        raise TypeError("from_scipy takes a sparse matrix, or a list of one or more")
    entries = [matrix.tocoo() for matrix in matrices]
    heights = [each.shape[0] for each in entries]
    widths = [each.shape[1] for each in entries]
    joiner = GraphJoiner()
    if heights == widths:
        src_set = dst_set = "node"
        joiner.add_nodes("node", heights, node_data)
    elif node_data:
        raise ValueError("the matrix is not square; add columns afterwards, by graph.with_columns")
    else:
        src_set = "row"
        dst_set = "column"
        joiner.add_nodes(src_set, heights)
        joiner.add_nodes(dst_set, widths)
    joiner.add_edges(
        "edge",
        [each.nnz for each in entries],
        src_set,
        Indices(np.concatenate([each.row for each in entries]), "row"),
        dst_set,
        Indices(np.concatenate([each.col for each in entries]), "col"),
        {"weight": np.concatenate([each.data for each in entries])},
    )
    return joiner.graph(context)
