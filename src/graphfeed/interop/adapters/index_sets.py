"""Index sets: tables of row numbers with a length of their own, such as a molecule's angles.

`from_dicts` keeps each as a node set that no edge touches, whose one column has the set's name.
Frameworks without node types get them beside the graph.
"""

from typing import TypeVar

from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet

AnyGraph = TypeVar("AnyGraph", bound=Graph)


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
