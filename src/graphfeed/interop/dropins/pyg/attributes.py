"""How the neighbor loaders carry a `Data`'s attributes into their batches."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import torch
from torch_geometric.sampler.base import DataType, NumNeighbors

from graphfeed.arrays.checks import is_tensor, listed, one_of
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import Triple
from graphfeed.graph.rows import Rows
from graphfeed.interop.adapters.pyg.ingest import Stores
from graphfeed.interop.dropins.pyg.matrices import matrix_of
from graphfeed.interop.dropins.pyg.slicing import entries_at, fill, is_plain_tensor
from graphfeed.interop.dropins.pyg.subgraph_types import (
    BatchEdges,
    SubgraphType,
    as_subgraph_type,
    both_ways,
)
from graphfeed.sampling.plan import Neighbors


class SamplingOptions(Protocol):
    """PyG's options for sampling, which its neighbor loaders and its sampler all have."""

    num_neighbors: Any
    subgraph_type: Any
    replace: Any
    disjoint: Any
    temporal_strategy: Any
    weight_attr: Any


class _Attribute(NamedTuple):
    """An attribute with an entry for each node or edge."""

    value: Any
    dim: Any  # the axis of those entries
    is_newer: bool = False  # than the graph's column of that name

    @property
    def is_plain(self) -> bool:
        """Whether gathering from its memory is what indexing it would give, now and later."""
        value = self.value
        return is_plain_tensor(value) and value.is_contiguous() and self.dim % value.dim() == 0

    def select(self, ids: Any) -> Any:
        """Its entries for a tensor of ids, as PyG picks them."""
        return entries_at(self.value, ids, self.dim)


class Attributes:
    """A `Data` or `HeteroData` as a graph, and the way back from a batch.

    Plain tensors become columns, which the threads gather. Anything else is indexed as PyG does.
    `target_type` is an edge type that the graph must have, even if the data does not.
    """

    def __init__(
        self,
        data: Any,
        time_attr: str | None,
        weight_attr: str | None,
        target_type: Triple | None = None,
    ) -> None:
        _check_is_graph(data)
        self._data = copy.copy(data)  # as it is now
        as_pairs = copy.copy(data)  # with an `edge_index` for each matrix
        matrices = {store._key: matrix_of(store) for store in as_pairs.edge_stores}
        for store in as_pairs.edge_stores:
            if matrix := matrices[store._key]:
                store.edge_index = matrix.edge_index
        is_added = target_type is not None and target_type not in data.edge_types
        if is_added:
            as_pairs[target_type].edge_index = torch.empty(2, 0, dtype=torch.long)
        self._stores = Stores(as_pairs)
        self.typed = self._stores.typed
        self.edge_types = self._stores.triples
        self.store = self._stores.store_in
        # The edge sets that the data itself has, each with its matrix or None.
        self._matrices = {
            name: matrices[store._key]
            for name, store in self._stores.edges.items()
            if store._key in matrices
        }
        self._edge_indexes = {
            name: self.store(self._data, name).get("edge_index") for name in self._matrices
        }
        given = [index for index in self._edge_indexes.values() if is_tensor(index)]
        self._id_dtype = given[0].dtype if given else torch.long  # `n_id` follows the edges
        self._attributes: dict[str, dict[str, _Attribute]] = {}
        self.columns: dict[str, list[str]] = {}
        self.read_in_place: list[Any] = []  # no index is made from these, and no copy
        self._sampled_by = (time_attr, weight_attr)
        in_graph = {}
        for name, store in self._stores.sets.items():
            owned = self._stores.owned[name]
            attributes = self._attributes[name] = {
                key: _Attribute(value, data.__cat_dim__(key, value, store))
                for key, value in owned.items()
            }
            self.columns[name] = [key for key in attributes if attributes[key].is_plain]
            self.read_in_place += [owned[key] for key in owned if key not in self._sampled_by]
            needed = (*self.columns[name], time_attr, weight_attr)
            in_graph[name] = {key: value for key, value in owned.items() if key in needed}
        self.graph = self._stores.graph(in_graph, time_attr, time_attr)
        self._timed = any(rows.time for rows in self.graph.sets.values())
        if time_attr is not None and not self._timed:
            raise ValueError(
                f"The time attribute {time_attr!r} is neither a node-level or edge-level "
                "attribute; give time_attr the name of one"
            )

    def take_over_replaced(self, data: Any) -> list[tuple[Any, Any]]:
        """Follow each feature that a tensor of its shape has replaced. Gives old and new."""
        stores = {store._key: store for store in data.stores}
        replaced = []
        for name, attributes in self._attributes.items():
            store = stores.get(self._stores.sets[name]._key, {})
            for key, old in list(attributes.items()):
                new = store.get(key)
                if new is old.value or key in self._sampled_by:
                    continue
                if is_tensor(new) and is_tensor(old.value) and new.shape == old.value.shape:
                    attributes[key] = _Attribute(new, old.dim, is_newer=True)
                    replaced.append((old.value, new))
        return replaced

    def columns_for(self, subgraph_type: SubgraphType) -> dict[str, list[str]]:
        """The columns to gather while sampling. Bidirectional edges are only known after that."""
        if subgraph_type != "bidirectional":
            return self.columns
        return self.columns | {name: [] for name in self.edge_types}

    def untimed_sets(self) -> list[str]:
        """The sets without `time_attr`, whose rows PyG takes to hold at all times."""
        return [name for name, rows in self.graph.sets.items() if not rows.time]

    def edge_set(self, edge_type: Any) -> str:
        """The name of an edge type, given in any of PyG's ways."""
        if not self.typed:
            return "edge"
        wanted = as_triple(self._data, edge_type)
        for name, triple in self.edge_types.items():
            if triple == wanted:
                return name
        raise ValueError(
            f"there is no edge type {edge_type!r}; choose from: {listed(self.edge_types.values())}"
        )

    def sampler(self, seed_sets: list[str], options: SamplingOptions) -> Neighbors:
        """The sampler for PyG's options."""
        is_induced = as_subgraph_type(options.subgraph_type) == "induced"
        strategy = one_of(options.temporal_strategy, ("uniform", "last"), "temporal_strategy")

        def neighbors(fanouts: Any) -> Neighbors:
            return Neighbors(
                fanouts,
                replace=options.replace,
                disjoint=options.disjoint or self._timed,
                weight=options.weight_attr,
                strategy="latest" if strategy == "last" and self._timed else "random",
                inclusive=True,
                edges="induced" if is_induced else "drawn",
            )

        sampler = neighbors(self._fanouts(options.num_neighbors))
        if sampler.lower(self.graph).misses(self.graph, seed_sets):
            return neighbors([0] * len(sampler.fanouts))  # PyG gives the seeds alone
        return sampler

    def _fanouts(self, num_neighbors: Any) -> Any:
        """PyG lists the hops of each edge type, and `Neighbors` the edge sets of each hop."""
        default = None
        if isinstance(num_neighbors, NumNeighbors):
            default = num_neighbors.default
            num_neighbors = num_neighbors.values
        if not isinstance(num_neighbors, Mapping):
            return num_neighbors
        by_type = {as_triple(self._data, key): hops for key, hops in num_neighbors.items()}
        # PyG's class checks these, and so its errors are PyG's.
        own_types = [self.edge_types[name] for name in self._matrices]
        checked = NumNeighbors(by_type, default).get_values(own_types)
        by_set = {name: checked[self.edge_types[name]] for name in self._matrices}
        return [dict(zip(by_set, hop, strict=True)) for hop in zip(*by_set.values(), strict=True)]

    def filled(
        self, batch: Graph, disjoint: bool, subgraph_type: SubgraphType = "directional"
    ) -> Any:
        """A copy of the data with the batch's rows, and the fields of PyG's samplers."""
        out = copy.copy(self._data)
        has_hops = subgraph_type == "directional"
        for name, nodes in batch.nodes.items():
            ids = as_long(nodes.ids)
            fields = {"n_id": ids.to(self._id_dtype)} | self._values(name, nodes, ids)
            if "num_nodes" in self._stores.nodes[name]:
                fields["num_nodes"] = nodes.size
            if disjoint or not self.typed:
                fields["batch"] = as_long(nodes.component) if disjoint else None
            fields["num_sampled_nodes"] = list(nodes.hop_sizes) if has_hops else None
            fill(self.store(out, name), **fields)
        for name, (edge_index, ids) in self._edges(batch, subgraph_type).items():
            edges = batch.edges[name]
            fields = {"e_id": ids} | self._values(name, edges, ids)
            if (like := self._edge_indexes[name]) is not None:
                fields["edge_index"] = edge_index.to(like) if is_tensor(like) else edge_index
            if matrix := self._matrices[name]:
                sizes = batch.nodes[edges.src_set].size, batch.nodes[edges.dst_set].size
                fields[matrix.key] = matrix.sampled(edge_index, ids, *sizes)
            fields["num_sampled_edges"] = list(edges.hop_sizes) if has_hops else None
            fill(self.store(out, name), **fields)
        return out

    def _edges(self, batch: Graph, subgraph_type: SubgraphType) -> dict[str, BatchEdges]:
        drawn = {}
        for name in self._matrices:
            edges = batch.edges[name]
            drawn[name] = BatchEdges(as_long(edges.src, edges.dst), as_long(edges.ids))
        if subgraph_type == "bidirectional":
            return both_ways(drawn, self.edge_types if self.typed else None)
        return drawn

    def _values(self, name: str, rows: Rows, ids: Any) -> dict[str, Any]:
        """A set's attributes for these ids: the batch's columns, where it has them."""
        attributes = self._attributes[name]
        if ids is None:
            return dict.fromkeys(attributes)
        return {
            key: attribute.select(ids)
            if attribute.is_newer or key not in rows
            else as_tensor(rows[key])
            for key, attribute in attributes.items()
        }


def as_triple(data: Any, edge_type: Any) -> Triple:
    """An edge type in full, from any of PyG's ways to give one. The data need not have it."""
    key = tuple(edge_type.split("__")) if isinstance(edge_type, str) else tuple(edge_type)
    triple: Triple = data._to_canonical(*key)
    if isinstance(triple, str):
        raise ValueError(
            f"there is no edge type {edge_type!r}; choose from: {listed(data.edge_types)}"
        )
    return triple


def _check_is_graph(data: Any) -> None:
    """PyG's own check gives the error for what is no kind of graph."""
    if DataType.from_data(data).name == "remote":
        raise TypeError("feature stores are not supported; give a PyG Data or HeteroData")
