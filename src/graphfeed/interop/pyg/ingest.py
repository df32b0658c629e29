"""A graph from PyG's `Data` or `HeteroData`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.graph.checks import as_numpy, is_tensor, named
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import names_of
from graphfeed.graph.sets import EdgeSet, NodeSet
from graphfeed.interop.extras import require

STRUCTURE = ("edge_index", "adj", "adj_t", "num_nodes")


def from_pyg(data: Any, *, node_time: str | None = None, edge_time: str | None = None) -> Graph:
    """A graph with the same nodes, edges and attributes, sharing memory where it can.

    PyG's own `is_node_attr` and `is_edge_attr` place each attribute; the rest become context.
    An edge set is named by its relation, or `"src:relation:dst"` where several share one.

    Args:
        data: A `Data` or `HeteroData`.
        node_time: The attribute that holds node times, in the node types that have it.
        edge_time: Likewise for edges.
    """
    pyg = require("torch_geometric.data", "pyg")
    if isinstance(data, pyg.HeteroData):
        node_stores = dict(data.node_items())
        names = names_of(data.edge_types, data.node_types)
        edge_stores = {names[triple]: (triple, store) for triple, store in data.edge_items()}
    elif isinstance(data, pyg.Data):
        node_stores = {"node": data.stores[0]}
        edge_stores = {"edge": (("node", "edge", "node"), data.stores[0])}
    else:
        raise TypeError(f"from_pyg takes a Data or a HeteroData, not a {type(data).__name__}")
    context: dict[str, Any] = {}
    placed = set()

    def columns(store: Any, belongs: Any) -> dict[str, Any]:
        keys = [key for key in store.keys() if key not in STRUCTURE]  # noqa: SIM118
        keys = [key for key in keys if (id(store), key) not in placed and belongs(key)]
        placed.update((id(store), key) for key in keys)
        return {key: store[key] for key in keys}

    nodes, edges = {}, {}
    for name, store in node_stores.items():
        own = columns(store, store.is_node_attr)
        nodes[name] = NodeSet(store.num_nodes or 0, own, time=_if_in(node_time, own))
    for name, ((src_set, _, dst_set), store) in edge_stores.items():
        (src, dst), own = _ends(store), columns(store, store.is_edge_attr)
        edges[name] = EdgeSet(src_set, src, dst_set, dst, own, time=_if_in(edge_time, own))
    for time, sets in ((node_time, nodes), (edge_time, edges)):
        if time is not None:
            named(dict.fromkeys(n for rows in sets.values() for n in rows), time, "attribute")
    owners = {id(store): f"{name}." for name, store in node_stores.items()}
    owners.update({id(store): f"{name}." for name, (_, store) in edge_stores.items()})
    for at, store in enumerate(data.stores):
        for key, value in columns(store, lambda _: True).items():
            context[owners[id(store)] + key if at else key] = _one_row(value)
    return Graph(nodes, edges, context)


def _if_in(name: str | None, columns: Mapping[str, Any]) -> str | None:
    return name if name in columns else None


def _ends(store: Any) -> tuple[Any, Any]:
    if "edge_index" in store:
        index = as_numpy(store.edge_index, "edge_index")
        if index.ndim != 2 or len(index) != 2:
            raise ValueError(f"edge_index has shape {index.shape}; it must be [2, edges]")
        return index[0], index[1]
    if "adj" in store or "adj_t" in store:
        raise ValueError("the edges are a sparse matrix; give the data before ToSparseTensor")
    return [], []


def _one_row(value: Any) -> Any:
    """A graph-level value as a column of one row. PyG gives such tensors a leading 1, or none."""
    if is_tensor(value) or isinstance(value, np.ndarray):
        return value if value.shape[:1] == (1,) else value[None]
    return [value]
