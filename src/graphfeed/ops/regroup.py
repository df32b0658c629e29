"""Make a batch's components contiguous."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, take
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch, Seeds
from graphfeed.graph.graph import Graph
from graphfeed.graph.refs import rewrite_refs
from graphfeed.graph.sets import EdgeSet, NodeSet, Rows
from graphfeed.kernels.jit import Array


def regroup(graph: Any) -> Any:
    """The graph or batch with each set's rows sorted by component, stably, so seeds stay first."""
    sets = graph.sets
    if not any(rows.interleaved for rows in sets.values()):
        return graph
    orders, places = {}, {}
    for name, rows in sets.items():
        orders[name] = group_by(rows.component, rows.component, graph.num_components).ids
        places[name] = np.empty(rows.size, INT32)
        places[name][orders[name]] = np.arange(rows.size, dtype=INT32)

    def moved(target: str, refs: Array, _: Column) -> Array:
        return places[target][refs] if len(places[target]) else refs

    def each(tables: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: rewrite_refs(_reordered(rows, orders[name], places), moved)
            for name, rows in tables.items()
        }

    fields: dict[str, Any] = {"nodes": each(graph.nodes), "edges": each(graph.edges)}
    if isinstance(graph, Batch):
        fields.update(seeds={n: rewrite_refs(s, moved) for n, s in graph.seeds.items()}, blocks=())
    return (
        graph if isinstance(graph, Batch) else Graph.assemble({}, context=graph.context)
    ).replace(**fields)


def _reordered(rows: Rows, order: Any, places: dict[str, Array]) -> Rows:
    makers: dict[str, Any] = {
        name: partial(_taken, rows, name, order) for name in ("ids", "mask", "component")
    }
    fields: dict[str, Any] = {
        "hop_sizes": (sum(rows.hop_sizes),),
        "sizes": rows.sizes,
        "interleaved": False,
    }
    if isinstance(rows, EdgeSet):
        fields["src"] = take(places[rows.src_set], take(rows.src, order))
        fields["dst"] = take(places[rows.dst_set], take(rows.dst, order))
        fields.update(src_set=rows.src_set, dst_set=rows.dst_set, undirected=rows.undirected)
    elif isinstance(rows, NodeSet):
        makers["keys"] = partial(rows.keys_of, order)
    columns = {name: column.take(order) for name, column in rows.columns.items()}
    kept = {name: getattr(rows, name) for name in ("size", "time", "refs", "num_components")}
    return type(rows).assemble(makers, _columns=columns, **kept, **fields)


def _taken(rows: Rows, name: str, order: Array) -> Array:
    return take(getattr(rows, name), order)


def seed_components(batch: Batch, seeds: Seeds) -> Array:
    """The component of each seed row."""
    if not seeds.refs:
        return np.asarray(seeds["graph"])
    column, node_set = next(iter(seeds.refs.items()))
    return take(batch.sets[node_set].component, seeds[column])
