"""List an undirected edge set's usable directions as rows, as every batch and adapter does."""

from collections.abc import Mapping

from graphfeed.arrays.columns import Column
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import rewrite_refs
from graphfeed.kernels.jit import Array


def directed_sets(
    nodes: Mapping[str, NodeSet], edges: Mapping[str, EdgeSet]
) -> tuple[dict[str, NodeSet], dict[str, EdgeSet]]:
    """The sets with a row for each usable direction. A ref then means the stored direction."""
    directed = {name: rows.directed() for name, rows in edges.items() if rows.undirected}
    if not directed:
        return dict(nodes), dict(edges)

    def rewrite(target: str, refs: Array, _: Column) -> Array:
        return directed[target].ids.searchsorted(refs) if target in directed else refs

    # A set that was cut from another has ids of its own, which must still lead back there.
    traced = {
        name: rows.replace(ids=edges[name].field_at(rows.ids, "ids"))
        for name, rows in directed.items()
    }
    return (
        {name: rewrite_refs(rows, rewrite) for name, rows in nodes.items()},
        {name: rewrite_refs(rows, rewrite) for name, rows in {**edges, **traced}.items()},
    )
