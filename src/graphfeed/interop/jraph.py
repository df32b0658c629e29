"""jraph's `GraphsTuple`, for JAX."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_numpy
from graphfeed.arrays.dense import INT32, INT64, offsets_of, owners_of
from graphfeed.arrays.extras import require
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import Seeds
from graphfeed.interop.dicts import end_to_end, flat_columns
from graphfeed.interop.index_sets import split_index_sets
from graphfeed.interop.jax import fit_for_jax
from graphfeed.kernels.jit import Array
from graphfeed.ops.regroup import regroup
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit


@per_device(stack)
def to_jraph(batch: Graph) -> Any:
    """A `GraphsTuple` of NumPy arrays, its rows grouped by component.

    `nodes`, `edges` and `globals` are dicts of the columns, with a `"mask"`. The one that labels
    are for also has `"label"`, `"example"` and `"seed_mask"`. A sampled batch has its seeds in
    `globals`, as `"seed_node"`, `"seed_label"` and so on, of shape `[graphs, seeds]`.
    """
    jraph = require("jraph", "jraph")
    graph, index_sets = split_index_sets(regroup(in_one_unit(batch)))
    nodes, edges = graph.node, graph.edge
    tables = {"nodes": nodes, "edges": edges, "globals": graph.context}
    parts = {what: _dense(rows, "mask") for what, rows in tables.items()}
    for name, rows in index_sets.items():
        parts["globals"].update(_dense(rows))
        parts["globals"].update({f"{name}.mask": rows.mask, f"{name}.sizes": rows.sizes})
    for name, seeds in graph.seeds.items() if isinstance(graph, Batch) else ():
        if isinstance(graph, Batch) and not graph.whole:
            parts["globals"].update(_by_component(graph, seeds))
            continue
        what = "globals" if "graph" in seeds else "nodes" if name in graph.nodes else "edges"
        targets = _by_row(seeds, tables[what].size)
        if what == "globals":  # losses are taken under this mask, and no message passing is
            mask_key = "#mask" if "mask" in graph.context else "mask"
            parts[what][mask_key] = targets["seed_mask"]
        for key, array in targets.items():
            own = f"#{key}" if key in parts[what] else key
            parts[what][own] = array
    for what, arrays in parts.items():
        for key, array in arrays.items():
            arrays[key] = fit_for_jax(array, f"{what}[{key!r}]")
    counts = {"n_node": nodes.sizes.astype(INT32), "n_edge": edges.sizes.astype(INT32)}
    return jraph.GraphsTuple(senders=edges.src, receivers=edges.dst, **counts, **parts)


def _dense(rows: Rows, *fields: str) -> dict[str, Array]:
    for name, column in rows.columns.items():
        if not isinstance(column.values, np.ndarray):
            raise TypeError(
                f"jraph holds only dense arrays, and column {name!r} is {column.describe()}; "
                "leave it out with columns=, or use gf.to_dict"
            )
    return flat_columns(rows, *fields)


def _by_row(seeds: Seeds, size: int) -> dict[str, Array]:
    """The targets of whole graphs, filled up to the `size` rows of the table that they are for."""
    arrays = {key: array for key, array in _dense(seeds).items() if key.startswith("label")}
    arrays.update(example=seeds.example, seed_mask=seeds.mask)
    for key, array in arrays.items():
        shape = (size - len(array), *array.shape[1:])
        filler = np.full(shape, -1 if key == "example" else 0, array.dtype)
        arrays[key] = np.concatenate([array, filler])
    return arrays


def _by_component(batch: Batch, seeds: Seeds) -> dict[str, Array]:
    """jraph wants a row per graph in every global. The width depends only on the batch's shape."""
    count = batch.num_components
    width = seeds.size // max(count - batch.padded, 1) if batch.disjoint else seeds.size
    real = np.flatnonzero(seeds.example >= 0) if batch.padded else np.arange(seeds.size)
    homes = seeds.component[real]
    indptr, rows, _ = group_by(homes, real, count)
    owners, width = owners_of(indptr), max(width, int(np.diff(indptr).max(initial=0)))
    places, arrays = (owners, np.arange(len(rows)) - indptr[owners]), {}
    for name, array in _dense(seeds, *seeds.ARRAYS).items():
        spare = batch.node.size - 1 if name in seeds.refs else -(name == "example")
        arrays[f"seed_{name}"] = np.full((count, width, *array.shape[1:]), spare, array.dtype)
        arrays[f"seed_{name}"][places] = array[rows]
    return arrays


def from_jraph(graphs: Any) -> Graph:
    """A component for each graph in a `GraphsTuple`, or in a list of them.

    Features that are dicts keep their names; bare ones become `"x"`, `"edge_attr"` and `"globals"`.
    """
    tuples = [graphs] if hasattr(graphs, "n_node") else list(graphs)
    if not tuples or not all(hasattr(each, "n_node") for each in tuples):
        raise TypeError("from_jraph takes a GraphsTuple, or a list of one or more")

    def joined(parts: list[Any], name: str) -> Any:
        return end_to_end([as_numpy([] if part is None else part, name) for part in parts], name)

    def columns(field: str, bare: str) -> dict[str, Any]:
        flat = [_named(getattr(each, field), "", bare) for each in tuples]
        names = dict.fromkeys(name for each in flat for name in each)
        for at, (own, each) in enumerate(zip(flat, tuples, strict=True)):
            missing = [name for name in names if name not in own]
            if missing and _count_rows(each, field):
                raise ValueError(
                    f"graph {at} has no {missing[0]!r} in its {field}, but another has; "
                    "give it to every graph, or to none"
                )
        return {name: joined([each.get(name) for each in flat], name)[0] for name in names}

    (node_sizes, graph_counts), (edge_sizes, _) = (
        joined([getattr(t, f) for t in tuples], f) for f in ("n_node", "n_edge")
    )
    starts = offsets_of(node_sizes.values)[offsets_of(graph_counts)[:-1]]
    ends = [
        joined([getattr(each, end) for each in tuples], end) for end in ("senders", "receivers")
    ]
    src, dst = (ids.values.astype(INT64) + starts.repeat(counts) for ids, counts in ends)
    data: dict[str, Any] = {
        "node_data": columns("nodes", "x"),
        "edge_data": columns("edges", "edge_attr"),
    }
    sizes = {"node_sizes": node_sizes.values, "edge_sizes": edge_sizes.values}
    return Graph.from_edges(src, dst, context=columns("globals", "globals"), **data, **sizes)


def _count_rows(graphs: Any, field: str) -> int:
    """How many rows the `nodes`, `edges` or `globals` of a `GraphsTuple` have."""
    if field == "globals":
        return len(graphs.n_node)
    return int(np.sum(graphs.n_node if field == "nodes" else graphs.n_edge))


def _named(features: Any, prefix: str, bare: str) -> dict[str, Any]:
    """Nested features by dotted name."""
    if hasattr(features, "_asdict"):
        features = features._asdict()
    if isinstance(features, list | tuple):
        features, prefix = dict(enumerate(features)), prefix or f"{bare}."
    if not isinstance(features, Mapping):
        return {} if features is None else {prefix[:-1] or bare: features}
    return {
        n: v
        for key, each in features.items()
        for n, v in _named(each, f"{prefix}{key}.", bare).items()
    }
