"""jraph's `GraphsTuple`, for JAX."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphfeed.arrays.checks import as_integers, as_numpy
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, offsets_of, owners_of, padded
from graphfeed.arrays.extras import require
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import Seeds
from graphfeed.graph.triplet_set import TRIPLET
from graphfeed.interop.adapters.clouds import with_an_edge_set
from graphfeed.interop.adapters.flat import Arrays, add_field, column_arrays, flat_columns
from graphfeed.interop.adapters.index_sets import split_index_sets, split_triplets
from graphfeed.interop.adapters.jax import fit_for_jax
from graphfeed.interop.adapters.labels import filled_up, masked_targets, table_in_step
from graphfeed.ops.concat import GraphJoiner, Indices, Joined, end_to_end
from graphfeed.ops.regroup import regroup
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit

if TYPE_CHECKING:
    from jraph import GraphsTuple  # type: ignore[import, unused-ignore]

FIELD_OF_KIND = {"graph": "globals", "node": "nodes", "edge": "edges"}


@per_device(stack)
def to_jraph(batch: Graph) -> "GraphsTuple":
    """A `GraphsTuple` of NumPy arrays, its rows grouped by component.

    `nodes`, `edges` and `globals` are dicts of the columns, with a `"mask"`. The one that labels
    are for also has `"label"`, `"example"` and `"seed_mask"`. A sampled batch has its seeds in
    `globals`, as `"seed_node"`, `"seed_label"` and so on, of shape `[graphs, seeds]`. Triplets are
    there too, as `"triplet.first"` and so on.
    """
    jraph = require("jraph", "jraph")
    graph, triplets = split_triplets(regroup(in_one_unit(batch)))
    graph, index_sets = split_index_sets(with_an_edge_set(graph))
    features = {
        "nodes": _dense(graph.node, "mask"),
        "edges": _dense(graph.edge, "mask"),
        "globals": _dense(graph.context, "mask"),
    }
    for name, rows in index_sets.items():
        features["globals"] |= _dense(rows)
        features["globals"] |= {f"{name}.mask": rows.mask, f"{name}.sizes": rows.sizes}
    if triplets is not None:
        for key, array in _dense(triplets, "mask", "sizes").items():
            features["globals"][f"{TRIPLET}.{key}"] = array
    if isinstance(graph, Batch):
        _add_seeds(graph, features)
    for field, arrays in features.items():
        for key, array in arrays.items():
            arrays[key] = fit_for_jax(array, f"{field}[{key!r}]")
    return jraph.GraphsTuple(
        senders=graph.edge.src,
        receivers=graph.edge.dst,
        n_node=graph.node.sizes.astype(INT32),
        n_edge=graph.edge.sizes.astype(INT32),
        **features,
    )


def _dense(rows: Rows, *fields: str) -> Arrays:
    _check_dense(rows.unread_columns(), "leave it out with columns=")
    return flat_columns(rows, *fields)


def _check_dense(columns: Mapping[str, Column], mend: str) -> None:
    for name, column in columns.items():
        if not isinstance(column.values, np.ndarray):
            raise TypeError(
                f"jraph holds only dense arrays, and column {name!r} is {column.describe()}; "
                f"{mend}, or use gf.to_dict"
            )


def _add_seeds(batch: Batch, features: dict[str, Arrays]) -> None:
    for name, seeds in batch.seeds.items():
        _check_dense(seeds.unread_columns(), "give labels of one shape")
        rows = table_in_step(batch, name)
        if rows is None:
            prefix = "seed_" if len(batch.seeds) == 1 else f"{name}_seed_"
            for key, array in _by_component(batch, seeds).items():
                features["globals"][prefix + key] = array
            continue
        arrays = features[FIELD_OF_KIND[seeds.kind]]
        labels = _by_row(seeds, rows.size)
        if seeds.kind == "graph":  # losses are taken under this mask, and no message passing is
            arrays["#mask" if "mask" in batch.context else "mask"] = labels["seed_mask"]
        for key, array in labels.items():
            add_field(arrays, key, array)


def _by_row(seeds: Seeds, size: int) -> Arrays:
    """The labels of whole graphs, filled up to the `size` rows of the table that they are for."""
    columns = seeds.label_columns() | masked_targets(seeds)
    arrays: Arrays = {}
    for name, column in columns.items():
        arrays |= column_arrays(name, filled_up(column, size))
    arrays["example"] = padded(seeds.example, size, -1)
    arrays["seed_mask"] = padded(seeds.mask, size)
    return arrays


def _by_component(batch: Batch, seeds: Seeds) -> Arrays:
    """The seeds as arrays of shape `[graphs, seeds]`: jraph wants a row per graph in a global."""
    count = batch.num_components
    real = np.flatnonzero(seeds.example >= 0) if batch.padded else np.arange(seeds.size)
    indptr, rows, _ = group_by(seeds.component[real], real, count)
    components = owners_of(indptr)
    slots = np.arange(len(rows)) - indptr[components]
    width = max(_usual_width(batch, seeds), int(np.diff(indptr).max(initial=0)))
    # An empty slot points at the last node, which is padding if there is any.
    fillers = dict.fromkeys(seeds.refs, batch.node.size - 1) | {"example": -1}
    arrays = {}
    for name, array in flat_columns(seeds, *seeds.ARRAYS).items():
        arrays[name] = np.full((count, width, *array.shape[1:]), fillers.get(name, 0), array.dtype)
        arrays[name][components, slots] = array[rows]
    return arrays


def _usual_width(batch: Batch, seeds: Seeds) -> int:
    """The seeds of a component, judged by the batch's shape alone, so that it stays the same."""
    if not batch.disjoint or batch.whole:
        return seeds.size
    examples = batch.num_components - 1 if batch.padded else batch.num_components
    return seeds.size // max(examples, 1)


def from_jraph(graphs: Any) -> Graph:
    """A component for each graph in a `GraphsTuple`, or in a list of them.

    Features that are dicts keep their names; bare ones become `"x"`, `"edge_attr"` and `"globals"`.
    """
    tuples = [graphs] if hasattr(graphs, "n_node") else list(graphs)
    if not tuples or not all(hasattr(each, "n_node") for each in tuples):
        raise TypeError("from_jraph takes a GraphsTuple, or a list of one or more")
    node_sizes = _joined([each.n_node for each in tuples], "n_node")
    edge_sizes = _joined([each.n_edge for each in tuples], "n_edge")
    senders = _joined([each.senders for each in tuples], "senders")
    receivers = _joined([each.receivers for each in tuples], "receivers")
    if not np.array_equal(senders.counts, receivers.counts):
        number = (senders.counts != receivers.counts).argmax()
        raise ValueError(f"graph {number} has not as many senders as receivers; give one each")
    # A tuple may hold several graphs, and its edges count through all of its nodes.
    node_offsets = offsets_of(as_integers(node_sizes.column.values, "n_node"))
    nodes_per_tuple = np.diff(node_offsets[offsets_of(node_sizes.counts)])
    joiner = GraphJoiner()
    joiner.add_nodes(
        "node", nodes_per_tuple, _columns(tuples, "nodes", "x"), sizes=node_sizes.column.values
    )
    joiner.add_edges(
        "edge",
        senders.counts,
        "node",
        Indices(senders.column.values, "senders"),
        "node",
        Indices(receivers.column.values, "receivers"),
        _columns(tuples, "edges", "edge_attr"),
        sizes=edge_sizes.column.values,
    )
    return joiner.graph(_columns(tuples, "globals", "globals"))


def _joined(parts: Sequence[Any], name: str) -> Joined:
    return end_to_end([as_numpy([] if part is None else part, name) for part in parts], name)


def _columns(tuples: Sequence[Any], field: str, bare_name: str) -> dict[str, Column]:
    """The `nodes`, `edges` or `globals` of every tuple. One without rows may lack any."""
    features = [_flattened(getattr(each, field), "", bare_name) for each in tuples]
    names = dict.fromkeys(name for own in features for name in own)
    for number, own in enumerate(features):
        missing = [name for name in names if name not in own]
        if missing and _count_rows(tuples[number], field):
            raise ValueError(
                f"graph {number} has no {missing[0]!r} in its {field}, but another has; "
                "give it to every graph, or to none"
            )
    return {name: _joined([own.get(name) for own in features], name).column for name in names}


def _count_rows(graphs: Any, field: str) -> int:
    """How many rows the `nodes`, `edges` or `globals` of a `GraphsTuple` have."""
    if field == "globals":
        return len(graphs.n_node)
    return int(np.sum(graphs.n_node if field == "nodes" else graphs.n_edge))


def _flattened(features: Any, prefix: str, bare_name: str) -> dict[str, Any]:
    """Nested features by dotted name."""
    if features is None:
        return {}
    if hasattr(features, "_asdict"):
        features = features._asdict()
    if isinstance(features, list | tuple):
        features = dict(enumerate(features))
        prefix = prefix or f"{bare_name}."
    if not isinstance(features, Mapping):
        return {prefix.removesuffix(".") or bare_name: features}
    flat: dict[str, Any] = {}
    for key, inner in features.items():
        flat |= _flattened(inner, f"{prefix}{key}.", bare_name)
    return flat
