"""TF-GNN's `GraphTensor`."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfeed.arrays.dense import INT32
from graphfeed.arrays.extras import require
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import Seeds
from graphfeed.interop.adapters.flat import times_as_integers
from graphfeed.kernels.jit import Array
from graphfeed.ops.masked import without_masked_subgraphs
from graphfeed.ops.stack import per_device
from graphfeed.ops.time_units import in_one_unit
from graphfeed.records.tfgnn.features import as_features
from graphfeed.records.tfgnn.readout import READOUT, with_readout

if TYPE_CHECKING:
    import tensorflow_gnn  # type: ignore[import, unused-ignore]

SEED_FIELDS = ("example", "mask")


def _tensor(values: Array | Ragged) -> Any:
    tf = require("tensorflow", "tfgnn")
    if not isinstance(values, Ragged):
        return tf.constant(times_as_integers(values))
    if values.kind != "list":
        return tf.constant(values.as_kind("bytes").tolist(), tf.string)
    return tf.RaggedTensor.from_row_splits(_tensor(values.values), values.offsets, validate=False)


def _layout(seeds: Seeds) -> dict[str, Any]:
    """What seed tables must have in common to share a readout."""
    return {
        name: column.layout() for name, column in seeds.columns.items() if name not in seeds.refs
    }


def _have_unlike_labels(batch: Graph) -> bool:
    tables = batch.seeds.values() if isinstance(batch, Batch) else ()
    layouts = [_layout(seeds) for seeds in tables if seeds.kind != "graph"]
    return any(layout != layouts[0] for layout in layouts)


@per_device(list)
def to_tfgnn(batch: Graph) -> "tensorflow_gnn.GraphTensor":
    """A scalar `GraphTensor`, with the batch's components and its edges as they are stored.

    Seeds are the `_readout` nodes, with `"label"`, `"#example"` and `"#mask"`; for whole graphs,
    the context has those. Sets whose labels differ in dtype or shape get a `_readout:NAME` each.
    Each set of a padded batch has a `"#mask"` too.
    """
    tfgnn = require("tensorflow_gnn", "tfgnn")
    batch = in_one_unit(without_masked_subgraphs(batch))
    graph = with_readout(batch, *SEED_FIELDS, apart=_have_unlike_labels(batch))

    padded = isinstance(batch, Batch) and batch.padded

    def features(name: str, rows: Rows) -> dict[str, Any]:
        tensors = {key: _tensor(values) for key, _, values in as_features(rows.columns)}
        if padded and not name.startswith(READOUT):
            tensors.setdefault("#mask", _tensor(rows.mask))
        return tensors

    def sizes(rows: Rows) -> Any:
        return _tensor(rows.sizes.astype(INT32))

    node_sets = {
        name: tfgnn.NodeSet.from_fields(features=features(name, nodes), sizes=sizes(nodes))
        for name, nodes in graph.nodes.items()
    }
    edge_sets = {}
    for name, edges in graph.edges.items():
        adjacency = tfgnn.Adjacency.from_indices(
            (edges.src_set, _tensor(edges.src)), (edges.dst_set, _tensor(edges.dst))
        )
        edge_sets[name] = tfgnn.EdgeSet.from_fields(
            features=features(name, edges), sizes=sizes(edges), adjacency=adjacency
        )
    context = tfgnn.Context.from_fields(
        features=features("", graph.context), sizes=sizes(graph.context)
    )
    return tfgnn.GraphTensor.from_pieces(context, node_sets, edge_sets)


def _values(tensor: Any) -> Any:
    if hasattr(tensor, "row_splits"):
        return Ragged(_values(tensor.values), tensor.row_splits.numpy())
    array = tensor.numpy()
    if array.dtype != object:
        return array
    # Strings. One more, dropped again, makes them bytes even where there are none.
    values = Ragged.from_rows([*array.ravel(), b""])[:-1]
    for axis in range(array.ndim - 1, 0, -1):
        values = Ragged(values, np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis])
    return values


def from_tfgnn(tensor: Any) -> Graph:
    """A graph with the sets and components of a `GraphTensor`; a batched one is merged first."""
    tensor = tensor.merge_batch_to_components() if tensor.rank else tensor
    nodes = {
        name: NodeSet(int(piece.total_size), _columns(piece), sizes=piece.sizes.numpy())
        for name, piece in tensor.node_sets.items()
    }
    edges = {}
    for name, piece in tensor.edge_sets.items():
        ends = piece.adjacency
        edges[name] = EdgeSet(
            ends.source_name,
            ends.source.numpy(),
            ends.target_name,
            ends.target.numpy(),
            _columns(piece),
            sizes=piece.sizes.numpy(),
        )
    return Graph(nodes, edges, _columns(tensor.context))


def _columns(piece: Any) -> dict[str, Any]:
    return {name: _values(feature) for name, feature in piece.features.items()}
