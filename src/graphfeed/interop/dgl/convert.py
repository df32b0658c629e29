"""Batches as DGL blocks or graphs, and graphs from DGL's."""

from collections.abc import Mapping
from typing import Any

from graphfeed.arrays.extras import require
from graphfeed.device.tensors import as_long, as_tensor, dense_tensors, moved_to, named_tensors
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import Block
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import Triple, check_times_found, is_homogeneous, names_of, triple_of
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.interop.index_sets import split_index_sets
from graphfeed.ops.stack import per_device
from graphfeed.ops.time_units import in_one_unit

ID = "_ID"  # dgl.NID and dgl.EID
UNTYPED = "_N", "_E", "_N"
Layer = Mapping[Triple, tuple[Any, Any]]  # each relation's indptr and sources


class Blocks(list[Any]):
    """DGL blocks, outermost first. `seeds` is the batch's table of seeds, as a dict of tensors."""

    seeds: dict[str, Any]

    def to(self, device: Any) -> "Blocks":
        """The blocks and seeds on a device."""
        moved = Blocks(block.to(device) for block in self)
        moved.seeds = moved_to(self.seeds, device)
        return moved


def make_block(layer: Layer, num_src: Mapping[str, int], num_dst: Mapping[str, int]) -> Any:
    """A DGL block whose edges are in the order given."""
    dgl, torch = require("dgl", "dgl"), require("torch", "torch")
    formats = {
        triple: (
            "csc",
            (indptr.to(src.dtype), src, torch.empty(0, dtype=src.dtype, device=src.device)),
        )
        for triple, (indptr, src) in layer.items()
    }
    return dgl.create_block(formats, dict(num_src), dict(num_dst), node_count_check=False)


@per_device(list)
def to_dgl(batch: Graph, *, blocks: bool = True) -> Any:
    """A sampled batch as DGL blocks; any other graph, or with `blocks=False`, as one `DGLGraph`.

    The first block's `srcdata` has `dgl.NID` and the node columns, the last one's `dstdata` has
    `dgl.NID`, and each one's `edata` has `dgl.EID` and the edge columns. The result's `seeds` is
    the table of seeds as a dict of tensors, by name if the graph has types or the batch has
    several such tables.
    """
    require("dgl", "dgl")  # before torch, whose own extra would not be enough
    batch, index_sets = split_index_sets(in_one_unit(batch))
    untyped = is_homogeneous(batch)
    types = {name: "_N" if untyped else name for name in batch.nodes}
    if isinstance(batch, Batch) and blocks and batch.blocks:
        result: Any = Blocks(_block(block, types, untyped) for block in batch.blocks)
        for name, nodes in batch.nodes.items():
            result[0] = _with_data(result[0], "srcnodes", types[name], _data(nodes))
            seeds = as_long(nodes.ids[: batch.blocks[-1].num_dst[name]])
            result[-1] = _with_data(result[-1], "dstnodes", types[name], {ID: seeds})
    else:
        result = _graph(batch, types, untyped)
        for name, rows in index_sets.items():
            result.context[name] = as_tensor(rows[name]).long()
            result.context[f"{name}_batch"] = as_long(rows.component)
            result.context[f"{name}_mask"] = as_tensor(rows.mask)
    if isinstance(batch, Batch):
        tables = {
            name: {"example": as_long(rows.example), "mask": as_tensor(rows.mask), **_columns(rows)}
            for name, rows in batch.seeds.items()
        }
        result.seeds = next(iter(tables.values())) if untyped and len(tables) == 1 else tables
    return result


def _columns(rows: Rows) -> dict[str, Any]:
    indices = {name: as_long(rows[name]) for name in rows.refs if rows[name].ndim == 1}
    return {**dense_tensors(rows.columns, "DGL"), **indices}


def _data(rows: Rows) -> dict[str, Any]:
    """Padding is where the id is -1."""
    return {**_columns(rows), ID: as_long(rows.ids)}


def _with_data(graph: Any, view: str, name: Any, data: dict[str, Any]) -> Any:
    """DGL wants a graph where its data is, and a cached column is on its device already."""
    device = next((each.device for each in data.values() if not each.is_cpu), graph.device)
    graph = graph.to(device)
    getattr(graph, view)[name].data.update(moved_to(data, device))
    return graph


def _block(block: Block, types: dict[str, str], untyped: bool) -> Any:
    edges = {
        UNTYPED if untyped else triple_of(name, rows.src_set, rows.dst_set): rows
        for name, rows in block.edges.items()
    }
    layer = {triple: (as_long(rows.indptr), as_long(rows.src)) for triple, rows in edges.items()}
    counts = (
        {types[name]: n for name, n in side.items()} for side in (block.num_src, block.num_dst)
    )
    result = make_block(layer, *counts)
    for triple, rows in edges.items():
        result = _with_data(result, "edges", triple, _data(rows))
    return result


def _graph(graph: Graph, types: dict[str, str], untyped: bool) -> Any:
    edges = {
        UNTYPED if untyped else triple_of(n, rows.src_set, rows.dst_set): rows
        for n, rows in graph.edges.items()
    }
    ends = {triple: (as_long(rows.src), as_long(rows.dst)) for triple, rows in edges.items()}
    nodes = {types[name]: rows for name, rows in graph.nodes.items()}
    result = require("dgl", "dgl").heterograph(
        ends, {name: rows.size for name, rows in nodes.items()}
    )
    for name, node_rows in nodes.items():
        result = _with_data(result, "nodes", name, _data(node_rows))
    for triple, rows in edges.items():
        result = _with_data(result, "edges", triple, _data(rows))
    if graph.num_components > 1 and not any(rows.interleaved for rows in nodes.values()):
        result.set_batch_num_nodes({name: as_long(rows.sizes) for name, rows in nodes.items()})
        result.set_batch_num_edges({triple: as_long(rows.sizes) for triple, rows in edges.items()})
    result.context = named_tensors(graph.context.columns)
    return result


def from_dgl(graph: Any, *, node_time: str | None = None, edge_time: str | None = None) -> Graph:
    """A graph with the same nodes, edges and features. A batched one gives a component each.

    Args:
        graph: A `DGLGraph`.
        node_time: The feature that holds node times, in the node types that have it.
        edge_time: Likewise for edges.
    """
    if not isinstance(graph, require("dgl", "dgl").DGLGraph) or graph.is_block:
        raise TypeError(f"from_dgl takes a DGLGraph, not a {type(graph).__name__}")
    untyped, batched = graph.canonical_etypes == [UNTYPED], graph.batch_size > 1
    types = {name: "node" if untyped else name for name in graph.ntypes}
    names = {UNTYPED: "edge"} if untyped else names_of(graph.canonical_etypes, graph.ntypes)
    nodes, edges = {}, {}
    for name in graph.ntypes:
        data, sizes = dict(graph.nodes[name].data), graph.batch_num_nodes(name) if batched else None
        time = node_time if node_time in data else None
        nodes[types[name]] = NodeSet(graph.num_nodes(name), data, time=time, sizes=sizes)
    for triple, name in names.items():
        (src, dst), data = graph.edges(etype=triple), dict(graph.edges[triple].data)
        time = edge_time if edge_time in data else None
        edges[name] = EdgeSet(types[triple[0]], src, types[triple[2]], dst, data, time=time)
    return check_times_found(Graph(nodes, edges), node_time, edge_time)
