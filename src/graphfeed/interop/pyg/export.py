"""A batch as PyG's `Data` or `HeteroData`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.extras import require
from graphfeed.device.tensors import as_long, as_tensor, tensors_by_suffix
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import is_homogeneous, triple_of
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import Seeds
from graphfeed.interop.index_sets import split_index_sets
from graphfeed.interop.pyg.offsets import collated_columns
from graphfeed.ops.stack import per_device
from graphfeed.ops.time_units import in_one_unit

Fields = dict[str, Any]


@per_device(list)
def to_pyg(batch: Graph) -> Any:
    """A `Data` (for the sets `"node"` and `"edge"`) or a `HeteroData`, sharing the columns' memory.

    It has the fields of PyG's own loaders, plus `seed_index` (the seeds' rows) and `seed_label`.
    """
    pyg = require("torch_geometric.data", "pyg")
    batch, index_sets = split_index_sets(in_one_unit(batch))
    homogeneous, sampled = is_homogeneous(batch), isinstance(batch, Batch)
    fields = {name: _node_fields(rows, batch) for name, rows in batch.nodes.items()}
    fields |= {name: _edge_fields(rows, sampled) for name, rows in batch.edges.items()}
    shared: Fields = {"num_graphs": batch.num_components} if _has_graphs(batch) else {}
    if isinstance(batch, Batch):
        _add_seeds(batch, fields, shared, homogeneous)
        if batch.padded:
            shared["graph_mask"] = as_tensor(batch.context.mask)
            for name, rows in batch.sets.items():
                field = "node_mask" if name in batch.nodes else "edge_mask"
                fields[name][field] = as_tensor(rows.mask)
    columns, context = collated_columns(batch)
    if homogeneous:
        data, shared = pyg.Data(), {**fields["node"], **fields["edge"], **shared}
        _add_columns(shared, columns["node"], "node")
        _add_columns(shared, columns["edge"], "edge")
    else:
        data = pyg.HeteroData()
        for name in batch.nodes:
            _add_columns(fields[name], columns[name], "node")
            _fill(data[name], fields[name])
        for name, edges in batch.edges.items():
            _add_columns(fields[name], columns[name], "edge")
            _fill(data[triple_of(name, edges.src_set, edges.dst_set)], fields[name])
    for name, rows in index_sets.items():
        shared[name] = as_tensor(rows[name]).long()
        shared[f"{name}_batch"] = as_long(rows.component)
        if isinstance(batch, Batch) and batch.padded:
            shared[f"{name}_mask"] = as_tensor(rows.mask)
    _add_columns(shared, context, "graph")
    _fill(data.stores[0], shared)
    return data


def _add_seeds(batch: Batch, fields: dict[str, Fields], shared: Fields, homogeneous: bool) -> None:
    """Add each seed table to its set's fields; or, if it has no set, to the shared ones."""
    for name, seeds in batch.seeds.items():
        own = _seed_fields(seeds, batch.padded)
        if name in batch.nodes and not batch.whole:
            nodes = batch.nodes[name]
            if not batch.disjoint or nodes.interleaved or batch.num_components == 1:
                is_filler = not (seeds.example >= 0).any() and not batch.padded
                own["batch_size"] = 0 if is_filler else nodes.hop_sizes[0]
        shares_a_store = len(batch.seeds) > 1 and (homogeneous or name not in fields)
        if shares_a_store and name != "graph":
            own = {f"{name}_{field}": value for field, value in own.items()}
        fields.get(name, shared).update(own)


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


def _edge_fields(edges: EdgeSet, sampled: bool) -> Fields:
    fields: Fields = {"edge_index": as_long(edges.src, edges.dst)}
    if sampled:
        fields.update(e_id=as_long(edges.ids), num_sampled_edges=list(edges.hop_sizes))
    return fields


def _seed_fields(seeds: Seeds, padded: bool) -> Fields:
    columns, examples = seeds.columns, seeds.example
    if not padded and not seeds.mask.all():
        kept = np.flatnonzero(seeds.mask)
        columns, examples = {n: each.take(kept) for n, each in columns.items()}, examples[kept]
    rows = as_long(*(columns.pop(name).read() for name in seeds.refs or ["graph"]))
    fields = {"input_id": as_long(examples), "seed_index": rows}
    if padded:
        fields["seed_mask"] = as_tensor(seeds.mask)
    _add_columns(fields, {f"seed_{name}": column for name, column in columns.items()}, "")
    if "positive" in columns:  # as PyG's link loaders have them
        positives = (
            as_long(examples[columns["positive"].read()]) if not padded else fields["input_id"]
        )
        fields.update(seed_example=fields["input_id"], input_id=positives, edge_label_index=rows)
        aliases = {"edge_label": "seed_label", "edge_label_time": "seed_time"}
        fields.update({alias: fields[name] for alias, name in aliases.items() if name in fields})
    return fields


def _add_columns(fields: Fields, columns: Mapping[str, Column], prefix: str) -> None:
    """Add columns under their names; where a name is taken, behind `prefix`."""
    for name, column in columns.items():
        parts = tensors_by_suffix(column)
        free = [n for n in (name, f"{prefix}_{name}") if not any(n + s in fields for s in parts)]
        if not free:
            raise ValueError(f"the {prefix} column {name!r} clashes with another field; rename it")
        fields.update({free[0] + suffix: value for suffix, value in parts.items()})
