"""TF-GNN's `GraphTensor`, and its function for encoding a `Subgraph`."""

import math
import sys
from typing import Any

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.dense import INT64
from graphfeed.arrays.extras import require
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.stack import per_device
from graphfeed.ops.time_units import in_one_unit
from graphfeed.records import protos
from graphfeed.records.tfgnn.features import Feature, as_features
from graphfeed.records.tfgnn.readout import READOUT, with_readout

LISTS = {bytes: "bytes_list", np.float32: "float_list", np.int64: "int64_list"}


def _tensor(values: Array | Ragged) -> Any:
    tf = require("tensorflow", "tfgnn")
    if not isinstance(values, Ragged):
        return tf.constant(values.view(INT64) if values.dtype.kind in "mM" else values)
    if values.kind != "list":
        return tf.constant(values.as_kind("bytes").tolist(), tf.string)
    return tf.RaggedTensor.from_row_splits(_tensor(values.values), values.offsets, validate=False)


def _with_readouts(batch: Graph) -> Graph:
    """The graph with one `_readout`; or, if sets have labels of different kinds, with one each."""
    seeds = batch.seeds if isinstance(batch, Batch) else {}
    of_sets = {name: rows for name, rows in seeds.items() if name != "graph"}
    kinds = {
        rows.column("label").layout() if "label" in rows else None for rows in of_sets.values()
    }
    if len(kinds) < 2 or not isinstance(batch, Batch):
        return with_readout(batch, "example", "mask")
    of_graphs = {name: rows for name, rows in seeds.items() if name == "graph"}
    graph = with_readout(batch.replace(seeds=of_graphs), "example", "mask")
    nodes, edges = dict(graph.nodes), dict(graph.edges)
    for name, rows in of_sets.items():
        alone = with_readout(batch.replace(seeds={name: rows}), "example", "mask")
        readout = f"{READOUT}:{name}"
        nodes[readout] = alone.nodes[READOUT]
        for key, links in alone.edges.items():
            if links.dst_set == READOUT:
                edges[readout + key.removeprefix(READOUT)] = links.replace(dst_set=readout)
    return graph.replace(nodes=nodes, edges=edges)


@per_device(list)
def to_tfgnn(batch: Graph) -> Any:
    """A scalar `GraphTensor`, with the batch's components and its edges as they are stored.

    Seeds are the `_readout` nodes, with `"label"`, `"#example"` and `"#mask"`; for whole graphs,
    the context has those. Sets whose labels differ in dtype or shape get a `_readout:NAME` each.
    Each set of a padded batch has a `"#mask"` too.
    """
    tfgnn = require("tensorflow_gnn", "tfgnn")
    graph = _with_readouts(in_one_unit(batch))

    def parts(name: str, rows: Rows) -> dict[str, Any]:
        features = {key: _tensor(values) for key, _, values in as_features(rows.columns)}
        if isinstance(batch, Batch) and batch.padded and not name.startswith(READOUT):
            features.setdefault("#mask", _tensor(rows.mask))
        return {"features": features, "sizes": _tensor(rows.sizes.astype(np.int32))}

    def adjacency(rows: EdgeSet) -> Any:
        return tfgnn.Adjacency.from_indices(
            (rows.src_set, _tensor(rows.src)), (rows.dst_set, _tensor(rows.dst))
        )

    return tfgnn.GraphTensor.from_pieces(
        tfgnn.Context.from_fields(**parts("", graph.context)),
        {
            name: tfgnn.NodeSet.from_fields(**parts(name, rows))
            for name, rows in graph.nodes.items()
        },
        {
            name: tfgnn.EdgeSet.from_fields(adjacency=adjacency(rows), **parts(name, rows))
            for name, rows in graph.edges.items()
        },
    )


def _values(tensor: Any) -> Any:
    if hasattr(tensor, "row_splits"):
        return Ragged(_values(tensor.values), tensor.row_splits.numpy())
    array = tensor.numpy()
    if array.dtype != object:
        return array
    values = Ragged.from_rows([*array.ravel(), b""])[:-1]
    for axis in range(array.ndim - 1, 0, -1):
        values = Ragged(values, np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis])
    return values


def from_tfgnn(tensor: Any) -> Graph:
    """A graph with the sets and components of a `GraphTensor`; a batched one is merged first."""
    tensor = tensor.merge_batch_to_components() if tensor.rank else tensor

    def parts(piece: Any) -> dict[str, Any]:
        return {
            "data": {name: _values(each) for name, each in piece.features.items()},
            "sizes": piece.sizes.numpy(),
        }

    nodes = {
        name: NodeSet(int(each.total_size), **parts(each))
        for name, each in tensor.node_sets.items()
    }
    edges = {
        name: EdgeSet(
            (ends := each.adjacency).source_name,
            ends.source.numpy(),
            ends.target_name,
            ends.target.numpy(),
            **parts(each),
        )
        for name, each in tensor.edge_sets.items()
    }
    return Graph(nodes, edges, parts(tensor.context)["data"])


def _add_features(out: Any, prefix: str, entry: Any, rows: list[tuple[str, Any]]) -> None:
    """Append each row's features, once each has the kind and the length that the schema gives."""
    for name, proto in entry.features.items():
        feature, values, lengths = Feature.of(proto, name), [], []
        fixed, ragged = (
            math.prod(size for size in feature.shape if size >= 0),
            feature.shape.count(-1),
        )
        for owner, features in rows:
            given = features.feature[name] if name in features.feature else protos.new("Values")
            kinds = [field.name for field, own in given.ListFields() if own.value]
            own = list(getattr(given, LISTS[feature.kind]).value)
            if kinds not in ([], [LISTS[feature.kind]]):
                raise ValueError(
                    f"{name!r} of {owner} is a {kinds[0]}, but the schema says {feature.dtype}"
                )
            values += own
            lengths.append(len(own))
        if not values and not ragged:
            continue  # as TF-GNN leaves out a feature that no row has
        if ragged > 1 or (ragged and feature.shape[0] != -1):
            raise ValueError(
                f"{name!r} has the shape {list(feature.shape)}, whose row lengths a Subgraph "
                "cannot give"
            )
        for (owner, _), length in zip(rows, lengths, strict=True):
            if (length % max(fixed, 1)) if ragged else length != fixed:
                raise ValueError(
                    f"{name!r} of {owner} has {length} values, which do not fit the shape "
                    f"{list(feature.shape)}"
                )
        if values:
            getattr(out[prefix + name], LISTS[feature.kind]).value.extend(values)
        if ragged and rows:
            out[f"{prefix}{name}.d1"].int64_list.value.extend(
                length // max(fixed, 1) for length in lengths
            )


def encode_subgraph_to_example(schema: Any, subgraph: Any) -> Any:
    """TF-GNN's function of this name. It takes the two messages, or their bytes.

    The result is a `tf.train.Example` if TensorFlow is imported, and else a message of that layout.
    """
    schema, subgraph, example = (
        protos.load("GraphSchema", schema),
        protos.load("Subgraph", subgraph),
        protos.new("Example"),
    )
    out = example.features.feature
    rows: dict[str, dict[bytes, int]] = {name: {} for name in schema.node_sets}
    nodes: dict[str, list[Any]] = {name: [] for name in schema.node_sets}
    edges: dict[str, list[Any]] = {name: [] for name in schema.edge_sets}
    for node in subgraph.nodes:
        own = named(rows, node.node_set_name, "node set")
        if node.id in own:
            raise ValueError(f"the node {node.id!r} of {node.node_set_name!r} is listed twice")
        own[node.id] = len(own)
        nodes[node.node_set_name].append((f"node {node.id!r}", node.features))
    for node in subgraph.nodes:
        for edge in node.outgoing_edges:
            listed, entry = (
                named(edges, edge.edge_set_name, "edge set"),
                schema.edge_sets[edge.edge_set_name],
            )
            title = f"the edge from {node.id!r} to {edge.neighbor_id!r}"
            if entry.source != node.node_set_name or edge.neighbor_id not in named(
                rows, entry.target, "node set"
            ):
                raise ValueError(
                    f"{title} does not join {entry.source!r} and {entry.target!r} nodes of the "
                    "subgraph"
                )
            listed.append(
                (
                    title,
                    edge.features,
                    rows[entry.source][node.id],
                    rows[entry.target][edge.neighbor_id],
                )
            )
    _add_features(out, "context/", schema.context, [("the subgraph", subgraph.features)])
    for part, sets, entries in (
        ("nodes", nodes, schema.node_sets),
        ("edges", edges, schema.edge_sets),
    ):
        for name, found in ((name, found) for name, found in sets.items() if found):
            out[f"{part}/{name}.#size"].int64_list.value.append(len(found))
            for at, key in enumerate(("#source", "#target") if part == "edges" else (), 2):
                out[f"edges/{name}.{key}"].int64_list.value.extend(each[at] for each in found)
            _add_features(out, f"{part}/{name}.", entries[name], [each[:2] for each in found])
    tf = sys.modules.get("tensorflow")
    return example if tf is None else tf.train.Example.FromString(example.SerializeToString())
