"""Each component of a batch as one of AGL's `GraphFeature` messages."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.records import wire
from graphfeed.records.agl.message import (
    VALUE_FIELDS,
    CsrField,
    EdgesField,
    FeatureField,
    GraphField,
    IdsField,
    ManyRootsField,
    NodesField,
    RootField,
    Roots,
    type_name,
)
from graphfeed.records.agl.spec import Layout

# Throughout, `row_offsets` say where each record's rows of a set start in the batch.


def encode(batch: Batch, roots: Mapping[str, Roots]) -> tuple[Array, Array]:
    """A message for each component, end to end, and their offsets."""
    _check_sets(batch)
    parts = []
    for name, nodes in batch.nodes.items():
        fields = _encode_nodes(nodes)
        parts.append(wire.entry(GraphField.NODES, type_name(name, "node"), *fields))
    for name, edges in batch.edges.items():
        fields = _encode_edges(edges, batch)
        parts.append(wire.entry(GraphField.EDGES, type_name(name, "edge"), *fields))
    parts.append(wire.message(GraphField.ROOT, _encode_roots(roots, batch)))
    return wire.encode(parts)


def _check_sets(batch: Batch) -> None:
    if any(rows.refs for rows in batch.sets.values()):
        raise TypeError("AGL has no place for refs; leave those columns out")
    for kind, sets in (("node", batch.nodes), ("edge", batch.edges)):
        if kind in sets and "default" in sets:
            raise ValueError(
                f"the {kind} sets {kind!r} and 'default' would both be AGL's type 'default'; "
                "rename one"
            )


def _encode_nodes(nodes: NodeSet) -> list[wire.Part]:
    ids = nodes.ids if nodes.keys is None else nodes.keys
    field = IdsField.STRINGS if isinstance(ids, Ragged) else IdsField.INTEGERS
    listed = wire.message(field, wire.repeated(ids, nodes.offsets))
    return [
        wire.message(NodesField.IDS, listed, wire.scalar(IdsField.COUNT, nodes.sizes)),
        *_encode_features(NodesField.FEATURES, nodes.columns, nodes.offsets),
    ]


def _encode_edges(edges: EdgeSet, batch: Batch) -> list[wire.Part]:
    """AGL lists edges by destination."""
    sources = batch.nodes[edges.src_set]
    destinations = batch.nodes[edges.dst_set]
    indptr, src, order = group_by(edges.dst, edges.src, destinations.size)
    assert order is not None
    neighbors = src - sources.offsets[:-1].repeat(edges.sizes)
    csr = [
        _encode_row_ends(CsrField.INDPTR, indptr, destinations.offsets),
        wire.message(CsrField.NEIGHBORS, wire.repeated(neighbors, edges.offsets)),
    ]
    columns = {name: column.take(order) for name, column in edges.columns.items()}
    return [
        wire.message(EdgesField.IDS, wire.scalar(IdsField.COUNT, edges.sizes)),
        wire.message(EdgesField.CSR, *csr),
        wire.text(EdgesField.N1_NAME, type_name(edges.dst_set, "node"), batch.num_components),
        wire.text(EdgesField.N2_NAME, type_name(edges.src_set, "node"), batch.num_components),
        *_encode_features(EdgesField.FEATURES, columns, edges.offsets),
    ]


def _encode_roots(roots: Mapping[str, Roots], batch: Batch) -> wire.Part:
    parts = [wire.scalar(ManyRootsField.ARE_NODES, np.ones(batch.num_components, INT64))]
    for name, (rows, offsets) in roots.items():
        first_rows = batch.nodes[name].offsets[:-1]
        indices = wire.repeated(rows - first_rows.repeat(np.diff(offsets)), offsets)
        parts.append(wire.entry(ManyRootsField.INDICES, type_name(name, "node"), indices))
    return wire.message(RootField.MANY, *parts)


def _encode_row_ends(number: int, indptr: Array, row_offsets: Array) -> wire.Part:
    """Where each row's values end, counted within its record."""
    record_starts = indptr[row_offsets[:-1]].repeat(np.diff(row_offsets))
    return wire.message(number, wire.repeated(indptr[1:] - record_starts, row_offsets))


def _encode_features(
    number: int, columns: Mapping[str, Column], row_offsets: Array
) -> list[wire.Part]:
    """The field that holds the columns, unless there are none. Gaps add `name.valid`."""
    features: dict[str, Any] = {}
    for name, column in columns.items():
        _check_storable(name, column)
        features[name] = column.values
    for name, column in columns.items():
        if column.valid is None:
            continue
        mask_name = f"{name}.valid"
        if mask_name in features:
            raise ValueError(
                f"the gaps of {name!r} need the name of the column {mask_name!r}; rename it"
            )
        features[mask_name] = column.valid
    parts = [_encode_feature(name, values, row_offsets) for name, values in features.items()]
    return [wire.message(number, *parts)] if parts else []


def _check_storable(name: str, column: Column) -> None:
    values = column.values
    if isinstance(values, Ragged) and values.kind == "list":
        items = values.values
        if isinstance(items, Ragged):
            fits = items.kind != "list"
        else:
            fits = items.ndim == 1 and items.dtype.kind in "biu"
        if not fits:
            raise TypeError(
                f"AGL holds lists only of integers or text, and {name!r} is {column.describe()}"
            )
    elif values.dtype.kind == "c":
        raise TypeError(f"AGL has no type for the complex column {name!r}; leave it out")


def _encode_feature(name: str, values: Any, row_offsets: Array) -> wire.Part:
    if isinstance(values, Sparse):
        layout = Layout.SPARSE_KV
        offsets = values.indptr[row_offsets]
        parts = [
            _encode_row_ends(FeatureField.ROW_ENDS, values.indptr, row_offsets),
            wire.message(FeatureField.KEYS, wire.repeated(values.indices, offsets)),
            _encode_values(layout, values.data, offsets),
        ]
    elif isinstance(values, Ragged) and values.kind == "list":
        layout = Layout.SPARSE_K
        parts = [
            _encode_row_ends(FeatureField.ROW_ENDS, values.offsets, row_offsets),
            _encode_values(layout, values.values, values.offsets[row_offsets]),
        ]
    else:
        layout = Layout.DENSE
        dim = 1 if isinstance(values, Ragged) else math.prod(values.shape[1:])
        parts = [
            wire.scalar(FeatureField.DIM, np.full(len(row_offsets) - 1, dim)),
            _encode_values(layout, values, row_offsets * dim),
        ]
    return wire.entry(layout, name, *parts)


def _encode_values(layout: Layout, values: Array | Ragged, offsets: Array) -> wire.Part:
    kind: wire.ValueKind = bytes
    if isinstance(values, np.ndarray):
        if values.dtype == np.uint64:
            refuse(values, values >= 2**63, "a feature", "AGL holds only int64; cast the column")
        kind = _kind_for(values.dtype)
        values = values.reshape(-1).astype(kind, copy=False)
    return wire.message(VALUE_FIELDS[layout][kind], wire.repeated(values, offsets))


def _kind_for(dtype: np.dtype[Any]) -> wire.ValueKind:
    if dtype == np.float64:
        return np.float64
    return np.float32 if dtype.kind in "fV" else np.int64
