"""Dense batches, with an axis of graphs and an axis of nodes, as graph transformers take them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int, named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, INT64, padded
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import ABSENT, Table, rewrite_refs
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import GRAPH, Seeds
from graphfeed.interop.adapters.flat import (
    Arrays,
    add_field,
    column_arrays,
    context_table,
    flat_columns,
    seed_prefix,
    with_dotted_keys,
)
from graphfeed.interop.adapters.labels import filled_up, table_in_step
from graphfeed.kernels.jit import Array
from graphfeed.ops.regroup import regroup
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit

MOST_ENTRIES = 2**29  # of one adjacency array, which then takes 2 GiB


class _Grid(NamedTuple):
    """Where the rows of a node set go among `[graphs, nodes]`."""

    sizes: Array  # each graph's real nodes
    width: int
    graphs: Array  # each row's graph
    places: Array  # and its place there; 0 for padding
    slots: Array  # both as one number, for the real rows, which come first

    def dense(self, rows: Array, fill: int = 0) -> Array:
        """An array with an entry for each row, in that shape."""
        shape = len(self.sizes), self.width, *rows.shape[1:]
        flat = np.full((shape[0] * shape[1], *shape[2:]), fill, rows.dtype)
        flat[self.slots] = rows[: len(self.slots)]
        return flat.reshape(shape)

    def each_slots_graph(self) -> Array:
        """The number of its graph in each place, empty ones too."""
        return np.arange(len(self.sizes), dtype=INT32)[:, None].repeat(self.width, 1)


@per_device(stack)
def to_dense(batch: Graph, max_nodes: int | Mapping[str, int] | None = None) -> Arrays:
    """The arrays of `gf.to_dict`, with those of nodes in the shape `[graphs, nodes, ...]`.

    `"node.mask"` marks the real nodes, and `"edge.adjacency"` counts each edge set's edges as
    `[graphs, sources, destinations]`. Edges keep a row each, and `"edge.src"` and `"edge.dst"`
    count within the graph `"edge.component"`, as every row number of a node does.

    Args:
        batch: A batch or a graph. Each component is one of the graphs.
        max_nodes: The length of the nodes' axis, or `{set: length}`. A larger graph is an error.
            The default is the largest graph's; or for a padded batch, whose shape must not change,
            all that its budget has room for.
    """
    graph = regroup(in_one_unit(batch))
    grids = _grids(graph, max_nodes)
    tables: dict[str, Arrays] = {}
    for name, nodes in graph.nodes.items():
        if name in grids:
            tables[name] = _node_arrays(_with_places(nodes, grids), grids[name])
        else:  # triplets and other indices, of which a graph may have very many
            tables[name] = flat_columns(_with_places(nodes, grids), *nodes.ARRAYS)
    for name, edges in graph.edges.items():
        tables[name] = _edge_arrays(name, edges, grids)
    tables |= context_table(graph)
    if isinstance(graph, Batch):
        for name in graph.seeds:
            tables[seed_prefix(graph, name)] = _seed_arrays(graph, name, grids)
    return with_dotted_keys(tables)


def _grids(graph: Graph, max_nodes: int | Mapping[str, int] | None) -> dict[str, _Grid]:
    sets = graph.main_node_sets()
    if isinstance(max_nodes, Mapping):
        for name in max_nodes:
            named(sets, name, "node set")
        return {name: _grid(graph, name, max_nodes.get(name)) for name in sets}
    return {name: _grid(graph, name, max_nodes) for name in sets}


def _grid(graph: Graph, name: str, max_nodes: int | None) -> _Grid:
    nodes = graph.nodes[name]
    sizes = np.where(graph.context.mask, nodes.sizes, 0)
    largest = int(sizes.max(initial=0))
    if max_nodes is not None:
        width = as_int(max_nodes, "max_nodes", least=0)
    elif isinstance(graph, Batch) and graph.padded:
        width = nodes.size - 1  # one at least is padding
    else:
        width = largest
    if largest > width:
        raise ValueError(
            f"graph {sizes.argmax()} of the batch has {largest:,} rows of {name!r}, but max_nodes "
            f"is {width:,}; give that of the largest graph, as in graph.node.sizes.max()"
        )
    real = int(sizes.sum())
    places = (np.arange(nodes.size) - nodes.offsets[nodes.component]).astype(INT32)
    places[real:] = 0
    slots = nodes.component[:real].astype(INT64) * width + places[:real]
    return _Grid(sizes, width, nodes.component, places, slots)


def _with_places(rows: Table, grids: Mapping[str, _Grid]) -> Table:
    """The table with its refs to nodes counting within each graph."""

    def places(target: str, refs: Array, _: Column) -> Array:
        own = grids[target].places
        return own.take(refs, mode="clip") if len(own) else refs  # a gap may hold any number

    return rewrite_refs(rows, places, targets=grids)


def _with_fields(arrays: Arrays, fields: Arrays) -> Arrays:
    for name, values in fields.items():
        add_field(arrays, name, values)
    return arrays


def _dense_columns(rows: Rows, grid: _Grid) -> Arrays:
    arrays = {}
    for name, column in rows.columns.items():
        if not isinstance(column.values, np.ndarray):
            raise TypeError(
                f"{name!r} is {column.describe()}, which has no shape [graphs, nodes, ...]; "
                "leave it out with columns=, or use gf.to_dict"
            )
        is_ref = name in rows.refs and not isinstance(rows, Seeds)  # seeds are used as indices
        for key, array in column_arrays(name, column).items():
            arrays[key] = grid.dense(array, ABSENT if is_ref and key == name else 0)
    return arrays


def _node_arrays(nodes: NodeSet, grid: _Grid) -> Arrays:
    fields = {
        "ids": grid.dense(nodes.ids, -1),
        "mask": grid.dense(nodes.mask),
        "component": grid.each_slots_graph(),
        "sizes": grid.sizes,
    }
    return _with_fields(_dense_columns(nodes, grid), fields)


def _edge_arrays(name: str, edges: EdgeSet, grids: Mapping[str, _Grid]) -> Arrays:
    sources = grids[edges.src_set]
    destinations = grids[edges.dst_set]
    shape = len(sources.sizes), sources.width, destinations.width
    if shape[0] * shape[1] * shape[2] > MOST_ENTRIES:
        raise ValueError(
            f"the adjacency of {name!r} would have the shape {list(shape)}, over the limit of "
            f"{MOST_ENTRIES:,} entries; give max_nodes= the size of the largest graph, or use "
            "smaller batches"
        )
    src = sources.places[edges.src]
    dst = destinations.places[edges.dst]
    real = int(edges.mask.sum())  # padding comes last
    adjacency = np.zeros(shape, INT32)
    entries = sources.slots[edges.src[:real]] * destinations.width + dst[:real]
    np.add.at(adjacency.reshape(-1), entries, INT32.type(1))
    arrays = flat_columns(_with_places(edges, grids), *Rows.ARRAYS)
    return _with_fields(arrays, {"src": src, "dst": dst, "adjacency": adjacency})


def _seed_arrays(batch: Batch, name: str, grids: Mapping[str, _Grid]) -> Arrays:
    """The labels of whole graphs and of their nodes line up with a dense model's result."""
    seeds = batch.seeds[name]
    if seeds.kind == GRAPH:
        return _graph_seed_arrays(seeds, batch.num_components)
    placed = _with_places(seeds, grids)
    if name in grids and table_in_step(batch, name) is not None:
        grid = grids[name]
        fields = {
            "example": grid.dense(seeds.example, -1),
            "mask": grid.dense(seeds.mask),
            "component": grid.each_slots_graph(),
        }
        return _with_fields(_dense_columns(placed, grid), fields)
    arrays = flat_columns(placed, *seeds.ARRAYS, "component")
    if "dst" in seeds.refs:  # a pair's ends may be in two graphs
        for end in ("src", "dst"):
            arrays[f"{end}.component"] = grids[seeds.refs[end]].graphs[seeds[end]]
    return arrays


def _graph_seed_arrays(seeds: Seeds, graphs: int) -> Arrays:
    """A padded batch has more graphs than seeds, so masked rows are added."""
    size = max(graphs, seeds.size)
    arrays: Arrays = {}
    for name, column in seeds.columns.items():
        arrays |= column_arrays(name, filled_up(column, size))
    arrays[GRAPH] = padded(seeds[GRAPH], size, graphs - 1)
    fields = {
        "example": padded(seeds.example, size, -1),
        "mask": padded(seeds.mask, size),
        "component": arrays[GRAPH],
    }
    return _with_fields(arrays, fields)
