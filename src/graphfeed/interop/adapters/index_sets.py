"""Index sets: tables of row numbers with a length of their own, such as a molecule's angles.

`from_dicts` keeps each as a node set that no edge touches, whose one column has the set's name.
`gf.triplets` makes another such set. Frameworks without node types get them beside the graph.
"""

from graphfeed.arrays.columns import Column
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import AnyGraph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.triplet_set import FIRST, SECOND, TRIPLET, holds_triplets


def split_triplets(graph: AnyGraph) -> tuple[AnyGraph, NodeSet | None]:
    """The graph without its triplets; and those, if it has any."""
    triplets = graph.nodes.get(TRIPLET)
    if triplets is None or not holds_triplets(TRIPLET, triplets):
        return graph, None
    if any(TRIPLET in (edges.src_set, edges.dst_set) for edges in graph.edges.values()):
        return graph, None  # with edges of its own, it is a node set like any other
    nodes = {name: rows for name, rows in graph.nodes.items() if name != TRIPLET}
    if isinstance(graph, Batch) and TRIPLET in graph.seeds:
        raise ValueError(
            "this adapter has no place for labels on triplets; use gf.to_dict or gf.to_jax, or "
            "leave the column among the inputs"
        )
    return graph.replace(nodes=nodes), triplets


def triplet_columns(triplets: NodeSet) -> dict[str, Column]:
    """The columns that the user has added to the triplets, such as their angles."""
    return {name: each for name, each in triplets.columns.items() if name not in (FIRST, SECOND)}


def split_index_sets(graph: AnyGraph) -> tuple[AnyGraph, dict[str, NodeSet]]:
    """The graph without its index sets, and those sets. A graph with types stays as it is."""
    if len(graph.nodes) < 2 or "node" not in graph.nodes or list(graph.edges) != ["edge"]:
        return graph, {}
    others = {name: rows for name, rows in graph.nodes.items() if name != "node"}
    used = {graph.edge.src_set, graph.edge.dst_set}
    if isinstance(graph, Batch):
        used.update(graph.seeds)
        if graph.blocks:  # they count the nodes of every set
            return graph, {}
    for name, rows in others.items():
        if name in used or any(column != name or column not in rows.refs for column in rows):
            return graph, {}
    # `columns=` may have left a set's column out.
    chosen = {name: rows for name, rows in others.items() if name in rows}
    return graph.replace(nodes={"node": graph.nodes["node"]}), chosen
