"""The set that `gf.triplets` adds: a row for each pair of edges `k -> j`, `j -> i`."""

from collections.abc import Mapping

from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows

TRIPLET = "triplet"
FIRST = "first"  # the ref to the edge k -> j
SECOND = "second"  # the ref to the edge j -> i
SHIFT = "shift"  # the edge column that says which periodic image the sender is in
CELL, PBC = "cell", "pbc"  # a crystal's context columns, as `from_ase` calls them


def holds_triplets(name: str, rows: Rows) -> bool:
    """Whether a node set is that one. The mark on its refs tells it from a user's of that name."""
    if name != TRIPLET:
        return False
    columns = rows.unread_columns()
    return all(end in rows.refs and columns[end].role == "triplet" for end in (FIRST, SECOND))


def edge_set_with_triplets(
    nodes: Mapping[str, NodeSet], edges: Mapping[str, EdgeSet]
) -> str | None:
    """The name of the set that the triplets point into, if there are any."""
    if TRIPLET not in nodes or not holds_triplets(TRIPLET, nodes[TRIPLET]):
        return None
    name = nodes[TRIPLET].refs[FIRST]
    return name if name in edges else None
