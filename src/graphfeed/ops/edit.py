"""A graph with other edge rows, and its refs moved along."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import frozen, id_dtype, take
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.refs import ABSENT, rewrite_refs
from graphfeed.kernels.jit import Array


def keeping_edges(graph: Graph, kept: Mapping[str, Array]) -> Graph:
    """The graph with only these rising rows of some edge sets, which become the sets' `ids`.

    Refs to the other rows become -1.
    """
    edges = dict(graph.edges)
    for name, rows in kept.items():
        old = edges[name]
        edges[name] = EdgeSet(
            old.src_set,
            take(old.src, rows),
            old.dst_set,
            take(old.dst, rows),
            {key: column.take(rows).map(frozen) for key, column in old.columns.items()},
            time=old.time,
            reverse=old.reverse,
            undirected=old.undirected,
            refs=old.refs,
        ).replace(ids=frozen(rows.astype(id_dtype(old.size))))

    def rewrite(target: str, refs: Array, _: Column) -> Array:
        rows = kept.get(getattr(graph.edges.get(target), "reverse_of", None) or target)
        if rows is None:
            return refs
        return np.where(np.isin(refs, rows), rows.searchsorted(refs), ABSENT)

    def each(sets: Mapping[str, Any]) -> dict[str, Any]:
        return {name: rewrite_refs(rows, rewrite) for name, rows in sets.items()}

    return Graph(each(graph.nodes), each(edges), graph.context)
