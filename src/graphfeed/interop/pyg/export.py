"""A batch as PyG's `Data` or `HeteroData`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.graph.batch import Batch, Seeds
from graphfeed.graph.columns import Column
from graphfeed.graph.extras import require
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import is_homogeneous, triple_of
from graphfeed.graph.ragged import Ragged, Sparse
from graphfeed.graph.sets import EdgeSet, NodeSet
from graphfeed.graph.stacking import per_device
from graphfeed.interop.torch import as_long, as_tensor

Fields = dict[str, Any]


@per_device(list)
def to_pyg(batch: Graph) -> Any:
    """A `Data` (for the sets `"node"` and `"edge"`) or a `HeteroData`, sharing the columns' memory.

    It has the fields of PyG's own loaders, plus `seed_index` (the seeds' rows) and `seed_label`.
    """
    pyg = require("torch_geometric.data", "pyg")
    sampled = isinstance(batch, Batch)
    nodes = {name: _node_fields(rows, batch) for name, rows in batch.nodes.items()}
    edges = {name: _edge_fields(rows, sampled) for name, rows in batch.edges.items()}
    shared: Fields = {}
    if isinstance(batch, Batch):
        for name, seeds in batch.seeds.items():
            own = nodes.get(name) or edges.get(name) or shared
            own.update(_seed_fields(seeds, batch.padded))
            if (
                name in nodes
                and not batch.whole
                and (
                    not batch.disjoint or batch.nodes[name].interleaved or batch.num_components == 1
                )
            ):
                own["batch_size"] = batch.nodes[name].hop_sizes[0] * bool(len(own["input_id"]))
        if batch.padded:
            shared["graph_mask"] = as_tensor(batch.context.mask)
            for name, rows in batch.sets.items():
                own, field = (
                    (nodes[name], "node_mask") if name in nodes else (edges[name], "edge_mask")
                )
                own[field] = as_tensor(rows.mask)
    if is_homogeneous(batch):
        data, fields = pyg.Data(), {**nodes["node"], **edges["edge"], **shared}
        _add_columns(fields, batch.node.columns, "node")
        _add_columns(fields, batch.edge.columns, "edge")
    else:
        data, fields = pyg.HeteroData(), shared
        for name, rows in batch.nodes.items():
            _add_columns(nodes[name], rows.columns, "node")
            _fill(data[name], nodes[name])
        for name, edge_rows in batch.edges.items():
            _add_columns(edges[name], edge_rows.columns, "edge")
            _fill(data[triple_of(name, edge_rows.src_set, edge_rows.dst_set)], edges[name])
    _add_columns(fields, batch.context.columns, "graph")
    _fill(data.stores[0], fields)
    return data


def _fill(store: Any, fields: Fields) -> None:
    for name, value in fields.items():
        store[name] = value


def _node_fields(nodes: NodeSet, graph: Graph) -> Fields:
    fields: Fields = {"num_nodes": nodes.size}
    if isinstance(graph, Batch):
        fields.update(n_id=as_long(nodes.ids), num_sampled_nodes=list(nodes.hop_sizes))
    if graph.num_components != 1 or (isinstance(graph, Batch) and graph.disjoint):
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
    if not padded and "mask" in vars(seeds):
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
        parts = _values(column.values)
        if column.valid is not None:
            parts["_valid"] = as_tensor(column.valid)
        free = [n for n in (name, f"{prefix}_{name}") if not any(n + s in fields for s in parts)]
        if not free:
            raise ValueError(f"the {prefix} column {name!r} clashes with another field; rename it")
        fields.update({free[0] + suffix: value for suffix, value in parts.items()})


def _values(values: Any) -> Fields:
    """A column's fields, by the suffix of their names."""
    if isinstance(values, Sparse):
        torch = require("torch", "torch")
        parts = as_long(values.indptr), as_long(values.indices), as_tensor(values.data)
        return {"": torch.sparse_csr_tensor(*parts, values.shape, check_invariants=False)}
    if not isinstance(values, Ragged):
        return {"": as_tensor(values)}
    if values.kind != "list":
        return {"": values.tolist()}
    inner = _values(values.values)
    nested = {suffix and f"_ptr{suffix}": value for suffix, value in inner.items()}
    return {**nested, "_ptr": as_long(values.offsets)}
