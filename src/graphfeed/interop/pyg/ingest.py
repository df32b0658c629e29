"""A graph from PyG's `Data` or `HeteroData`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.graph.checks import as_numpy, is_tensor
from graphfeed.graph.extras import require
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import Triple, check_times_found, names_of
from graphfeed.graph.sets import EdgeSet, NodeSet
from graphfeed.interop.pyg.datasets import from_dataset

STRUCTURE = ("edge_index", "adj", "adj_t", "num_nodes")
Fields = dict[str, Any]


class Stores:
    """The stores of a `Data` or `HeteroData` by set name, and the attributes that belong to
    each."""

    def __init__(self, data: Any) -> None:
        pyg = require("torch_geometric.data", "pyg")
        self.typed = isinstance(data, pyg.HeteroData)
        self.triples: dict[str, Triple] = {"edge": ("node", "edge", "node")}
        if self.typed:
            self.triples = {n: t for t, n in names_of(data.edge_types, data.node_types).items()}
            self.nodes = dict(data.node_items())
            self.edges = {name: data[triple] for name, triple in self.triples.items()}
        elif isinstance(data, pyg.Data):
            self.nodes, self.edges = {"node": data.stores[0]}, {"edge": data.stores[0]}
        else:
            raise TypeError(f"give a PyG Data or HeteroData, not a {type(data).__name__}")
        left = {id(s): {k: v for k, v in s.items() if k not in STRUCTURE} for s in data.stores}
        self.owned: dict[str, Fields] = {}
        for name, store in {**self.nodes, **self.edges}.items():
            belongs, rest = (
                store.is_node_attr if name in self.nodes else store.is_edge_attr,
                left[id(store)],
            )
            self.owned[name] = {key: rest.pop(key) for key in list(rest) if belongs(key)}
        self.others = left[id(data.stores[0])]
        for name, store in {**self.nodes, **self.edges}.items() if self.typed else ():
            self.others.update({f"{name}.{key}": value for key, value in left[id(store)].items()})

    def graph(
        self,
        columns: Mapping[str, Fields],
        node_time: str | None,
        edge_time: str | None,
        context: Fields | None = None,
    ) -> Graph:
        """The graph with these columns. A set has times if it has the column so named."""
        nodes, edges = {}, {}
        for name, store in self.nodes.items():
            time = node_time if node_time in columns[name] else None
            nodes[name] = NodeSet(store.num_nodes or 0, columns[name], time=time)
        for name, (src_set, _, dst_set) in self.triples.items():
            (src, dst), time = (
                _ends(self.edges[name]),
                edge_time if edge_time in columns[name] else None,
            )
            edges[name] = EdgeSet(src_set, src, dst_set, dst, columns[name], time=time)
        return Graph(nodes, edges, context)


def from_pyg(data: Any, *, node_time: str | None = None, edge_time: str | None = None) -> Graph:
    """A graph with the same nodes, edges and attributes, sharing memory where it can.

    PyG's own `is_node_attr` and `is_edge_attr` place each attribute; the rest become context.
    An edge set is named by its relation, or `"src:relation:dst"` where several share one.

    Args:
        data: A `Data` or `HeteroData`; or a list, dataset or `Batch`, for a component each.
        node_time: The attribute that holds node times, in the node types that have it.
        edge_time: Likewise for edges.
    """
    pyg = require("torch_geometric.data", "pyg")
    data = data.to_data_list() if isinstance(data, pyg.Batch) else data
    if isinstance(data, list | tuple | pyg.Dataset):
        if len(data) and isinstance(data[0], pyg.Data):
            return from_dataset(data, node_time, edge_time)
        return Graph.concat(
            from_pyg(each, node_time=node_time, edge_time=edge_time) for each in data
        )
    stores = Stores(data)
    for name, store in {**stores.nodes, **stores.edges}.items():
        for key, value in stores.owned[name].items():
            if is_tensor(value) and (dim := data.__cat_dim__(key, value, store)):
                stores.owned[name][key] = value.movedim(dim, 0)
    context = {name: _one_row(value) for name, value in stores.others.items()}
    return check_times_found(
        stores.graph(stores.owned, node_time, edge_time, context), node_time, edge_time
    )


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
