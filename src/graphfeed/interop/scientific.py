"""Graphs from NetworkX and SciPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.parsing import as_keys
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet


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
    keys, node_rows, pairs, edge_rows, sizes = list[Any](), list[Any](), [], [], []
    for graph in graphs:
        rows = {node: len(keys) + at for at, node in enumerate(graph)}
        keys += rows
        node_rows += graph.nodes.values()
        for src, dst, attributes in graph.edges(data=True):
            pairs.append((rows[src], rows[dst]))
            edge_rows.append(attributes)
        sizes.append(len(rows))
    whole = all(isinstance(key, int | np.integer) for key in keys)
    nodes = NodeSet(len(keys), _columns(node_rows), sizes=sizes)
    nodes = nodes.replace(keys=as_keys(keys if whole else list(map(str, keys)), "the nodes"))
    ends = np.array(pairs, INT64).reshape(-1, 2).T
    edges = EdgeSet(
        "node",
        ends[0],
        "node",
        ends[1],
        _columns(edge_rows),
        undirected=not graphs[0].is_directed(),
    )
    return Graph({"node": nodes}, {"edge": edges}, _columns([graph.graph for graph in graphs]))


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
    shapes, counts = (
        np.array([each.shape for each in entries], INT64).T,
        [each.nnz for each in entries],
    )
    names = ("node", "node") if np.array_equal(*shapes) else ("row", "column")
    if node_data and names[0] != "node":
        raise ValueError("the matrix is not square; add columns afterwards, by graph.with_columns")
    nodes = {
        n: NodeSet(int(sizes.sum()), node_data, sizes=sizes)
        for n, sizes in zip(names, shapes, strict=True)
    }
    src, dst = (
        np.concatenate([getattr(each, end) for each in entries])
        + offsets_of(sizes)[:-1].repeat(counts)
        for end, sizes in zip(("row", "col"), shapes, strict=True)
    )
    weights = {"weight": np.concatenate([each.data for each in entries])}
    return Graph(
        nodes, {"edge": EdgeSet(names[0], src, names[1], dst, weights, sizes=counts)}, context
    )
