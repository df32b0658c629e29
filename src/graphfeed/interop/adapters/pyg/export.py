"""A batch as PyG's `Data` or `HeteroData`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.extras import require
from graphfeed.device.tensors import as_long, as_tensor, tensors_by_suffix
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import is_homogeneous, triple_of
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import GRAPH, Seeds
from graphfeed.graph.triplet_set import FIRST, SECOND
from graphfeed.interop.adapters.clouds import is_cloud
from graphfeed.interop.adapters.index_sets import split_index_sets, split_triplets, triplet_columns
from graphfeed.interop.adapters.labels import filled_up, masked_targets, table_in_step
from graphfeed.interop.adapters.pyg.offsets import collated_columns
from graphfeed.ops.masked import without_masked_subgraphs
from graphfeed.ops.stack import per_device
from graphfeed.ops.time_units import in_one_unit

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData  # type: ignore[import, unused-ignore]

Fields = dict[str, Any]  # the attributes of one of PyG's stores
LINK_ALIASES = {"edge_label": "seed_label", "edge_label_time": "seed_time"}


@per_device(list)
def to_pyg(batch: Graph) -> "Data | HeteroData":
    """A `Data` (for the sets `"node"` and `"edge"`) or a `HeteroData`, sharing the columns' memory.

    It has the fields of PyG's own loaders, plus `seed_index` (the seeds' rows) and `seed_label`.
    Triplets are `triplet_index`, of shape `[2, triplets]`, beside their `edge_index`.
    """
    pyg = require("torch_geometric.data", "pyg")
    batch, triplets = split_triplets(in_one_unit(without_masked_subgraphs(batch)))
    batch, index_sets = split_index_sets(batch)
    homogeneous = is_homogeneous(batch) or is_cloud(batch)
    # A `Data` has one store for everything, and a `HeteroData` one more for each set.
    shared: Fields = {}
    stores: dict[str, Fields] = {name: shared if homogeneous else {} for name in batch.sets}
    for name, nodes in batch.nodes.items():
        stores[name] |= _node_fields(nodes, batch)
    for name, edges in batch.edges.items():
        stores[name] |= _edge_fields(edges, batch)
    if triplets is not None:
        stores[triplets.refs[FIRST]] |= _triplet_fields(triplets, batch)
    if _has_graphs(batch):
        shared["num_graphs"] = batch.num_components
    if isinstance(batch, Batch):
        if batch.padded:
            _add_masks(batch, stores, shared)
        for name in batch.seeds:
            _add_seeds(batch, name, stores, shared)

    columns, context = collated_columns(batch)
    for name, store in stores.items():
        _add_columns(store, columns[name], "node" if name in batch.nodes else "edge")
    for name, rows in index_sets.items():
        shared[name] = as_tensor(rows[name]).long()
        shared[f"{name}_batch"] = as_long(rows.component)
        if isinstance(batch, Batch) and batch.padded:
            shared[f"{name}_mask"] = as_tensor(rows.mask)
    _add_columns(shared, context, "graph")

    if triplets is None:
        data = pyg.Data() if homogeneous else pyg.HeteroData()
    else:
        from graphfeed.interop.adapters.pyg import triplet_data  # it imports PyG

        data = triplet_data.TripletData() if homogeneous else triplet_data.TripletHeteroData()
    _fill(data.stores[0], shared)
    if not homogeneous:
        for name in batch.nodes:
            _fill(data[name], stores[name])
        for name, edges in batch.edges.items():
            _fill(data[triple_of(name, edges.src_set, edges.dst_set)], stores[name])
    return data


def _has_graphs(graph: Graph) -> bool:
    """Whether PyG would see a batch of graphs in it, and not one graph."""
    return graph.num_components != 1 or (isinstance(graph, Batch) and graph.disjoint)


def _fill(store: Any, fields: Fields) -> None:
    for name, value in fields.items():
        store[name] = value


def _node_fields(nodes: NodeSet, graph: Graph) -> Fields:
    fields: Fields = {"num_nodes": nodes.size}
    if isinstance(graph, Batch):
        fields.update(n_id=as_long(nodes.ids), num_sampled_nodes=list(nodes.hop_sizes))
    if _has_graphs(graph):
        fields["batch"] = as_long(nodes.component)
        if not nodes.interleaved:
            fields["ptr"] = as_long(nodes.offsets)
    return fields


def _edge_fields(edges: EdgeSet, graph: Graph) -> Fields:
    fields: Fields = {"edge_index": as_long(edges.src, edges.dst)}
    if isinstance(graph, Batch):
        fields.update(e_id=as_long(edges.ids), num_sampled_edges=list(edges.hop_sizes))
    return fields


def _triplet_fields(triplets: NodeSet, graph: Graph) -> Fields:
    fields: Fields = {"triplet_index": as_long(triplets[FIRST], triplets[SECOND])}
    if _has_graphs(graph):
        fields["triplet_batch"] = as_long(triplets.component)
    if isinstance(graph, Batch) and graph.padded:
        fields["triplet_mask"] = as_tensor(triplets.mask)
    columns = {f"triplet_{name}": each for name, each in triplet_columns(triplets).items()}
    _add_columns(fields, columns, "triplet")
    return fields


def _add_masks(batch: Batch, stores: Mapping[str, Fields], shared: Fields) -> None:
    shared["graph_mask"] = as_tensor(batch.context.mask)
    for name, nodes in batch.nodes.items():
        stores[name]["node_mask"] = as_tensor(nodes.mask)
    for name, edges in batch.edges.items():
        stores[name]["edge_mask"] = as_tensor(edges.mask)


def _add_seeds(batch: Batch, name: str, stores: Mapping[str, Fields], shared: Fields) -> None:
    """Add a seed table to the store of its set; or, if it has no set, to the shared one."""
    seeds = batch.seeds[name]
    store = shared if seeds.kind == "graph" else stores.get(name, shared)
    fields = _seed_fields(seeds, batch.padded)
    if seeds.kind == "node" and (count := _leading_seeds(batch, name)) is not None:
        fields["batch_size"] = count
    if len(batch.seeds) > 1 and store is shared and seeds.kind != "graph":
        fields = {f"{name}_{field}": value for field, value in fields.items()}
    store |= fields
    if seeds.targets:
        _add_columns(store, _targets(batch, name), "target")


def _leading_seeds(batch: Batch, name: str) -> int | None:
    """PyG's `batch_size`: how many seed nodes there are, if they are the first of their set."""
    nodes = batch.nodes[name]
    graph_by_graph = batch.disjoint and not nodes.interleaved and batch.num_components != 1
    if batch.whole or graph_by_graph:
        return None
    seeds = batch.seeds[name]
    rows = seeds["node"][seeds.example >= 0]
    times_a_seed = np.bincount(rows)  # for each node up to the last seed
    return len(times_a_seed) if np.count_nonzero(times_a_seed) == len(times_a_seed) else None


def _targets(batch: Batch, name: str) -> dict[str, Column]:
    """A table's targets and their masks, with a row for each graph, node or edge."""
    seeds = batch.seeds[name]
    rows = table_in_step(batch, name)
    if rows is not None:
        return {key: filled_up(each, rows.size) for key, each in masked_targets(seeds).items()}
    # The edges have changed since, so these go with `seed_index` instead.
    return masked_targets(seeds if batch.padded else seeds.take(np.flatnonzero(seeds.mask)))


def _seed_fields(seeds: Seeds, padded: bool) -> Fields:
    if not padded and not seeds.mask.all():
        seeds = seeds.take(np.flatnonzero(seeds.mask))
    pointers = [GRAPH] if seeds.kind == "graph" else list(seeds.refs)
    fields = {
        "input_id": as_long(seeds.example),
        "seed_index": as_long(*(seeds[name] for name in pointers)),
    }
    if padded:
        fields["seed_mask"] = as_tensor(seeds.mask)
    others = {
        f"seed_{name}": column
        for name, column in seeds.columns.items()
        if name not in pointers and name not in seeds.targets
    }
    _add_columns(fields, others, "")
    if "seed_label" in others and others["seed_label"].vocabulary is not None:
        fields["seed_label"] = fields["seed_label"].long()  # torch's losses take no other classes
    if seeds.kind == "link":  # as PyG's link loaders have them
        fields["seed_example"] = fields["input_id"]
        fields["edge_label_index"] = fields["seed_index"]
        if not padded:
            fields["input_id"] = as_long(seeds.example[seeds["positive"]])
        fields |= {alias: fields[name] for alias, name in LINK_ALIASES.items() if name in fields}
    return fields


def _add_columns(fields: Fields, columns: Mapping[str, Column], prefix: str) -> None:
    """Add columns under their names; where a name is taken, behind `prefix`."""
    for name, column in columns.items():
        parts = tensors_by_suffix(column)
        for key in (name, f"{prefix}_{name}"):
            if not any(key + suffix in fields for suffix in parts):
                break
        else:
            raise ValueError(f"the {prefix} column {name!r} clashes with another field; rename it")
        for suffix, value in parts.items():
            fields[key + suffix] = value
