"""A graph from PyG's `Data`, `HeteroData` or `TemporalData`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_integers, as_numpy, is_tensor
from graphfeed.arrays.extras import require
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import Triple, check_times_found, names_of
from graphfeed.graph.nodes import NodeSet
from graphfeed.interop.adapters.pyg.datasets import check_in_all, from_dataset
from graphfeed.interop.adapters.pyg.frames import split_frames
from graphfeed.interop.adapters.pyg.offsets import offset_column, rows_first

STRUCTURE = ("edge_index", "adj", "adj_t", "num_nodes")
Fields = dict[str, Any]


class Stores:
    """The stores of a `Data` or `HeteroData` by set name, and the attributes of each set."""

    def __init__(self, data: Any) -> None:
        pyg = require("torch_geometric.data", "pyg")
        self.typed = isinstance(data, pyg.HeteroData)
        self.triples: dict[str, Triple] = {"edge": ("node", "edge", "node")}
        if self.typed:
            names = names_of(data.edge_types, data.node_types)
            self.triples = {name: triple for triple, name in names.items()}
            self.nodes = dict(data.node_items())
            self.edges = {name: data[triple] for name, triple in self.triples.items()}
        elif isinstance(data, pyg.Data):
            self.nodes = {"node": data.stores[0]}
            self.edges = {"edge": data.stores[0]}
        else:
            raise TypeError(f"give a PyG Data or HeteroData, not a {type(data).__name__}")
        self.sets = self.nodes | self.edges
        self.owned: dict[str, Fields] = {}
        for name, store in self.nodes.items():
            self.owned[name] = _attributes_where(store, store.is_node_attr)
        # The two sets of a `Data` share one store, and the nodes choose first.
        taken = () if self.typed else self.owned["node"]
        for name, store in self.edges.items():
            self.owned[name] = _attributes_where(store, store.is_edge_attr, taken)

    def store_in(self, data: Any, name: str) -> Any:
        """Where a set's attributes are in other data of the same types, such as a batch."""
        return data[self.triples.get(name, name)] if self.typed else data

    def graph(
        self,
        columns: Mapping[str, Fields],
        node_time: str | None,
        edge_time: str | None,
        context: Fields | None = None,
    ) -> Graph:
        """The graph with these columns. A set has times if it has the column so named."""
        nodes = {}
        for name, store in self.nodes.items():
            time = node_time if node_time in columns[name] else None
            nodes[name] = NodeSet(store.num_nodes or 0, columns[name], time=time)
        edges = {}
        for name, (src_set, _, dst_set) in self.triples.items():
            src, dst = _ends(self.edges[name])
            time = edge_time if edge_time in columns[name] else None
            edges[name] = EdgeSet(src_set, src, dst_set, dst, columns[name], time=time)
        return Graph(nodes, edges, context)


def _attributes_where(
    store: Any, belongs: Callable[[str], bool], taken: Collection[str] = ()
) -> Fields:
    return {
        key: value
        for key, value in store.items()
        if key not in STRUCTURE and key not in taken and belongs(key)
    }


class _Attribute(NamedTuple):
    """One attribute of several graphs."""

    key: str
    set_name: str | None  # the set that may own it
    stores: list[Any]  # its store in each graph


def from_pyg(
    data: Any,
    *,
    node_time: str | None = None,
    edge_time: str | None = None,
    undirected: bool = False,
) -> Graph:
    """A graph with the same nodes, edges and attributes, sharing memory where it can.

    PyG's own `is_node_attr` and `is_edge_attr` place each attribute; the rest become context.
    An edge set is named by its relation, or `"src:relation:dst"` where several share one.
    Index attributes come back from `to_pyg` as the data's `__inc__` and `__cat_dim__` say.

    The events of a `TemporalData` are the edges, with the time column `"t"`. An attribute with a
    row for each event is theirs, else one with a row for each node is the nodes'.

    Args:
        data: A `Data`, `HeteroData` or `TemporalData`; or a list, dataset or `Batch`, for a
            component each.
        node_time: The attribute that holds node times, in the node types that have it.
        edge_time: Likewise for edges.
        undirected: Whether each event of a `TemporalData` is usable both ways, as in TGN.
    """
    pyg = require("torch_geometric.data", "pyg")
    data = data.to_data_list() if isinstance(data, pyg.Batch) else data
    if isinstance(data, pyg.TemporalData):
        return _from_events(data, node_time, edge_time, undirected)
    is_several = isinstance(data, list | tuple | pyg.Dataset)
    if is_several and len(data) and isinstance(data[0], pyg.TemporalData):
        return Graph.concat([_from_events(own, node_time, edge_time, undirected) for own in data])
    if undirected:
        raise ValueError("undirected= is for a TemporalData; other data lists both ways itself")
    if not is_several:
        return _one_by_one([data], node_time, edge_time)[0]
    if len(data) and isinstance(data[0], pyg.Data):
        return from_dataset(data, node_time, edge_time)
    return Graph.concat(_one_by_one(list(data), node_time, edge_time))


def _from_events(
    data: Any, node_time: str | None, edge_time: str | None, undirected: bool
) -> Graph:
    """The graph of a `TemporalData`."""
    attributes = {key: value for key, value in data.to_dict().items() if value is not None}
    for key in ("src", "dst", "t"):
        if key not in attributes:
            raise ValueError(f"the TemporalData has no {key!r}; give each event src, dst and t")
    src = as_integers(attributes.pop("src"), "src")
    dst = as_integers(attributes.pop("dst"), "dst")
    last_node = max(int(ends.max()) if len(ends) else -1 for ends in (src, dst))
    num_nodes = attributes.pop("num_nodes", last_node + 1)
    attributes.pop("edge_index", None)  # it repeats src and dst
    nodes: Fields = {}
    edges: Fields = {}
    context: Fields = {}
    for key, value in attributes.items():
        is_array = is_tensor(value) or isinstance(value, np.ndarray)
        rows = value.shape[:1] if is_array else (len(value),) if isinstance(value, list) else ()
        # As in PyG's own slicing, the events choose first.
        if key == "t" or rows == (len(src),):
            edges[key] = value
        elif rows == (num_nodes,):
            nodes[key] = value
        else:
            context[key] = _one_row(value)
    events = EdgeSet("node", src, "node", dst, edges, time=edge_time or "t", undirected=undirected)
    return Graph({"node": NodeSet(num_nodes, nodes, time=node_time)}, {"edge": events}, context)


def _one_by_one(datas: Sequence[Any], node_time: str | None, edge_time: str | None) -> list[Graph]:
    """A graph for each, with each attribute in the same place in all of them."""
    stores = [Stores(data) for data in datas]
    _check_same_attributes(datas)
    contexts: list[Fields] = [{} for _ in datas]
    for attribute in _list_attributes(datas, stores):
        _place(attribute, datas, stores, contexts)
    graphs = []
    for own, context in zip(stores, contexts, strict=True):
        graph = own.graph(own.owned, node_time, edge_time, context)
        graphs.append(check_times_found(graph, node_time, edge_time))
    return graphs


def _place(
    attribute: _Attribute, datas: Sequence[Any], stores: Sequence[Stores], contexts: list[Fields]
) -> None:
    """Make an attribute a column of its set in every graph, or of the context in every graph."""
    key, set_name, own_stores = attribute
    owned = [] if set_name is None else [each.owned[set_name] for each in stores]
    # One graph may have as many triplets as nodes by chance, so all must agree on the owner.
    is_of_set = bool(owned) and all(key in columns for columns in owned)
    for columns in owned:
        columns.pop(key, None)
    name = f"{set_name}.{key}" if owned and stores[0].typed else key
    offsets = offset_column(name, key, datas, own_stores)
    values = [store[key] for store in own_stores]
    if offsets or (is_of_set and is_tensor(values[0])):
        values = [
            rows_first(data, key, store) for data, store in zip(datas, own_stores, strict=True)
        ]
    is_ragged = bool(offsets) and any(len(value) != 1 for value in values)
    for number, (value, context) in enumerate(zip(values, contexts, strict=True)):
        for column, steps in offsets.items():
            context[column] = steps[number : number + 1]
        if is_of_set:
            owned[number].update(split_frames(key, value))
        elif is_ragged:
            context[name] = Ragged(value, [0, len(value)])
        else:
            for column, part in split_frames(name, value).items():
                context[column] = _one_row(part)


def _list_attributes(datas: Sequence[Any], stores: Sequence[Stores]) -> list[_Attribute]:
    if not datas:
        return []
    first = stores[0]
    found = []
    for name, store in first.sets.items():
        own_stores = [each.sets[name] for each in stores]
        keys = store.keys() if first.typed else first.owned[name]
        found += [_Attribute(key, name, own_stores) for key in keys]
    shared = [data.stores[0] for data in datas]
    taken = set() if first.typed else {attribute.key for attribute in found}
    found += [_Attribute(key, None, shared) for key in shared[0] if key not in taken]
    return [attribute for attribute in found if attribute.key not in STRUCTURE]


def _check_same_attributes(datas: Sequence[Any]) -> None:
    names = []
    for data in datas:
        own = {f"type {store._key!r}" for store in data.stores if store._key is not None}
        for store in data.stores:
            place = "" if store._key is None else f" in {store._key!r}"
            own.update(f"{key!r}{place}" for key in store if key not in STRUCTURE)
        names.append(own)
    check_in_all(names)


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
    if isinstance(value, Ragged):
        return value if len(value) == 1 else Ragged(value, [0, len(value)])
    if is_tensor(value) or isinstance(value, np.ndarray):
        return value if value.shape[:1] == (1,) else value[None]
    return [value]
