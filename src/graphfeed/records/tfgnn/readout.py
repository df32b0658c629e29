"""A batch's seeds as TF-GNN's `_readout` sets.

A seed is a node of the auxiliary set `_readout`, which holds its label. Edges from the graph's own
nodes say what it is a seed of: `_readout/seed`, or `_readout/source` and `_readout/target`. Where
several seed tables share the set, each one's edge sets end in `/table`. A table with a set to
itself has `_readout:table`.
"""

from collections.abc import Mapping

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, take
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Context
from graphfeed.graph.seeds import GRAPH, Seeds
from graphfeed.ops.concat import joined_columns
from graphfeed.ops.regroup import regroup

READOUT = "_readout"
ROLES = {"node": "seed", "src": "source", "dst": "target"}  # TF-GNN's word for each of our columns


def readout_sets(seeds: Mapping[str, Seeds], apart: bool = False) -> dict[str, dict[str, Seeds]]:
    """The seed tables that each readout set is to hold. Seeds of whole graphs need none."""
    tables = {name: table for name, table in seeds.items() if table.kind != "graph"}
    # Targets differ in name, so they cannot be the rows of one set.
    if len(tables) > 1 and (apart or any(table.targets for table in tables.values())):
        return {f"{READOUT}:{name}": {name: table} for name, table in tables.items()}
    return {READOUT: tables} if tables else {}


def with_readout(given: Graph, *fields: str, apart: bool = False) -> Graph:
    """The graph as TF-GNN lays it out. Some `fields` of each seed go along, as `"#name"`.

    Seeds of whole graphs are context. Others are a readout node each; unpadded, masked ones are
    left out. Seeds of several sets that share `_readout` need labels of one kind; `apart` gives
    each a set of its own.
    """
    graph = regroup(given).directed()
    nodes = dict(graph.nodes)
    edges = dict(graph.edges)
    context = graph.context.columns
    if isinstance(graph, Batch):
        if GRAPH in graph.seeds:
            context |= _graph_seed_columns(graph.seeds[GRAPH], graph.context, fields)
        for name, tables in readout_sets(graph.seeds, apart).items():
            if name in nodes:
                raise ValueError(f"the graph has a set {name!r}, which the seeds need; rename it")
            nodes[name], links = _as_readout(name, tables, graph, fields)
            edges |= links
    table = Context.of(graph.num_components, context, mask=graph.context.mask)
    return Graph.of(nodes, edges, table)


def _data_columns(seeds: Seeds, fields: tuple[str, ...]) -> dict[str, Column]:
    """All but the columns that point into the batch, and those fields."""
    pointers = [GRAPH] if seeds.kind == "graph" else seeds.refs
    columns = {name: column for name, column in seeds.columns.items() if name not in pointers}
    return columns | {f"#{name}": Column.of(getattr(seeds, name)) for name in fields}


def _graph_seed_columns(
    seeds: Seeds, context: Context, fields: tuple[str, ...]
) -> dict[str, Column]:
    """The columns of seeds that are whole graphs, with a row for each component."""
    columns = _data_columns(seeds, fields)
    if clashing := columns.keys() & set(context):
        raise ValueError(
            f"the context has a column {min(clashing)!r}, which the seeds need; rename it"
        )
    # A component takes its first seed, which is assigned last. Further padding takes any seed.
    rows = np.full(context.size, seeds.size - 1)
    rows[seeds[GRAPH][::-1]] = np.arange(seeds.size)[::-1]
    columns = {name: column.take(rows) for name, column in columns.items()}
    for name, on_padding in (("#mask", False), ("#example", -1)):
        if name in columns:
            columns[name].read()[~context.mask] = on_padding
    return columns


def _as_readout(
    readout: str, tables: Mapping[str, Seeds], batch: Batch, fields: tuple[str, ...]
) -> tuple[NodeSet, dict[str, EdgeSet]]:
    """The node set called `readout`, and its edge sets."""
    count = batch.num_components
    kept = {name: np.flatnonzero(seeds.mask | batch.padded) for name, seeds in tables.items()}
    components = {name: seeds.component[kept[name]] for name, seeds in tables.items()}

    # The nodes are the tables' kept rows end to end, and then sorted by component.
    all_components = np.concatenate(list(components.values()))
    order = all_components.argsort(kind="stable")
    parts = [
        {key: column.take(kept[name]) for key, column in _data_columns(seeds, fields).items()}
        for name, seeds in tables.items()
    ]
    if any(part.keys() != parts[0].keys() for part in parts):
        raise ValueError("the seeds of several sets must all have labels, or none")
    columns = {
        key: joined_columns([part[key] for part in parts], f"the seeds' {key!r}").take(order)
        for key in parts[0]
    }
    sizes = np.bincount(all_components, minlength=count)
    nodes = NodeSet.of(len(order), columns, num_components=count, sizes=sizes)

    edges = {}
    readout_rows = order.argsort().astype(INT32)  # where each of those kept rows went
    start = 0
    for name, seeds in tables.items():
        by_component = components[name].argsort(kind="stable")
        suffix = f"/{name}" if len(tables) > 1 else ""
        for column, node_set in seeds.refs.items():
            edges[f"{readout}/{ROLES[column]}{suffix}"] = EdgeSet.of(
                len(by_component),
                {},
                src_set=node_set,
                src=take(seeds[column], kept[name][by_component]),
                dst_set=readout,
                dst=readout_rows[start + by_component],
                num_components=count,
                sizes=np.bincount(components[name], minlength=count),
            )
        start += len(by_component)
    return nodes, edges
