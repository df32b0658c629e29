"""Plain NumPy: a batch as a flat dict, and a graph from a list of dicts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from graphfeed.arrays.checks import as_integers
from graphfeed.arrays.columns import Column
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.interop.adapters.flat import (
    context_table,
    flat_columns,
    seed_prefix,
    with_dotted_keys,
)
from graphfeed.kernels.jit import Array
from graphfeed.ops.concat import GraphJoiner, Indices, Joined, end_to_end
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit

BLOCK_FIELDS = ("src", "dst", "indptr", "ids", "mask")


@per_device(stack)
def to_dict(batch: Graph) -> dict[str, Array]:
    """Every array of a batch, under keys such as `"node.x"`, `"edge.src"` and `"seed.label"`.

    With several seed tables those are `"seeds.NAME.label"`; blocks are `"blocks.0.edge.src"`.
    """
    batch = in_one_unit(batch)
    tables = {name: flat_columns(rows, *Rows.ARRAYS) for name, rows in batch.nodes.items()}
    tables |= {name: flat_columns(rows, *EdgeSet.ARRAYS) for name, rows in batch.edges.items()}
    tables |= context_table(batch)
    if isinstance(batch, Batch):
        for name, seeds in batch.seeds.items():
            tables[seed_prefix(batch, name)] = flat_columns(seeds, *seeds.ARRAYS)
        for layer, block in enumerate(batch.blocks):
            for name, edges in block.edges.items():
                tables[f"blocks.{layer}.{name}"] = flat_columns(edges, *BLOCK_FIELDS)
    return with_dotted_keys(tables)


def entries(graphs: Sequence[Mapping[str, Any]], key: str) -> list[Any]:
    """One entry of every graph."""
    try:
        return [graph[key] for graph in graphs]
    except KeyError:
        number = next(number for number, graph in enumerate(graphs) if key not in graph)
        raise ValueError(
            f"graph {number} has no {key!r}; it has: {', '.join(map(repr, graphs[number]))}"
        ) from None


class _End(NamedTuple):
    """Where the dicts have one end of their edges."""

    key: str
    column: int | None = None  # in an array of pairs

    @staticmethod
    def of(given: str | tuple[str, int]) -> "_End":
        return _End(*given) if isinstance(given, tuple) else _End(given)

    def indices(self, joined: Mapping[str, Joined]) -> Indices:
        what = repr(self.key)
        rows = as_integers(joined[self.key].column.values, what, flat=self.column is None)
        if self.column is not None and len(rows):
            if rows.ndim != 2 or rows.shape[1] != 2:
                raise ValueError(
                    f"{what} has rows of shape {rows.shape[1:]}; give it as [edges, 2]"
                )
            rows = rows[:, self.column]
        return Indices(rows.reshape(-1), what)


def from_dicts(
    graphs: Sequence[Mapping[str, Any]],
    *,
    src: str | tuple[str, int] = "src",
    dst: str | tuple[str, int] = "dst",
    nodes: Sequence[str] = (),
    edges: Sequence[str] = (),
    context: Sequence[str] = (),
    num_nodes: str | None = None,
    refs: Mapping[str, str] | None = None,
    undirected: bool = False,
) -> Graph:
    """A component for each dict of arrays. Indices count within each graph.

    Args:
        graphs: The dicts.
        src: The key of the edges' sources, or `(key, column)` in an array of shape `[edges, 2]`.
            With the default keys, dicts that have neither give a graph without an edge set.
        dst: Likewise.
        nodes: The keys with a row per node.
        edges: The keys with a row per edge.
        context: The keys with one value per graph.
        num_nodes: The key of the number of nodes, if no key has a row per node.
        refs: `{key: "node" or "edge"}` for keys that hold row numbers. One that is in neither
            `nodes` nor `edges`, such as angles, has any number of rows. It becomes a node set of
            its own, `graph.nodes[key]`, with the column `key`.
        undirected: Whether each edge is usable both ways.
    """
    graphs = list(graphs)
    targets = dict(refs or {})
    if not graphs or not (nodes or num_nodes):
        raise ValueError("give one or more graphs, and the keys in nodes= or the key num_nodes=")
    index_keys = [key for key in targets if key not in (*nodes, *edges)]
    _check_index_keys(index_keys, context)
    source = _End.of(src)
    destination = _End.of(dst)
    wants_edges = (
        bool(edges) or undirected or "edge" in targets.values() or (src, dst) != ("src", "dst")
    )
    has_edges = wants_edges or any("src" in graph or "dst" in graph for graph in graphs)
    ends = [source.key, destination.key] if has_edges else []
    keys = dict.fromkeys([*nodes, *edges, *index_keys, *ends])
    joined = {key: end_to_end(entries(graphs, key), repr(key)) for key in keys}

    if num_nodes:
        node_counts = as_integers(entries(graphs, num_nodes), num_nodes)
    else:
        node_counts = joined[nodes[0]].counts
    _check_counts(joined, nodes, node_counts, "nodes")

    def columns(keys: Sequence[str]) -> dict[str, Column]:
        return {key: joined[key].column for key in keys}

    def refs_among(keys: Sequence[str]) -> dict[str, str]:
        return {key: target for key, target in targets.items() if key in keys}

    joiner = GraphJoiner()
    joiner.add_nodes("node", node_counts, columns(nodes), refs=refs_among(nodes))
    for key in index_keys:
        joiner.add_nodes(key, joined[key].counts, columns([key]), refs=refs_among([key]))
    if has_edges:
        edge_counts = joined[source.key].counts
        _check_counts(joined, [*edges, destination.key], edge_counts, "edges")
        joiner.add_edges(
            "edge",
            edge_counts,
            "node",
            source.indices(joined),
            "node",
            destination.indices(joined),
            columns(edges),
            refs=refs_among(edges),
            undirected=undirected,
        )
    return joiner.graph({key: entries(graphs, key) for key in context})


def _check_index_keys(keys: Sequence[str], context: Sequence[str]) -> None:
    for key in keys:
        if key in context:
            raise ValueError(f"{key!r} is in both refs= and context=; leave it out of context=")
        if key in ("node", "edge"):
            raise ValueError(f"refs names {key!r}, which is the name of a set; rename the key")


def _check_counts(
    joined: Mapping[str, Joined], keys: Sequence[str], expected: Array, items: str
) -> None:
    """Refuse a key that lacks a row for each of a graph's nodes or edges."""
    for key in keys:
        counts = joined[key].counts
        differs = counts != expected
        if differs.any():
            graph = differs.argmax()
            raise ValueError(
                f"graph {graph} has {expected[graph]} {items}, but {counts[graph]} rows of {key!r}"
            )
