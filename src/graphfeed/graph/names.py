"""Edge sets as the `(src_type, relation, dst_type)` triples of PyG and DGL."""

from collections import Counter
from collections.abc import Iterable

from graphfeed.arrays.checks import named
from graphfeed.graph.graph import Graph

Triple = tuple[str, str, str]


def is_homogeneous(graph: Graph) -> bool:
    """Whether the graph has just the sets that `Graph.from_edges` makes."""
    return list(graph.nodes) == ["node"] and list(graph.edges) == ["edge"]


def triple_of(name: str, src_set: str, dst_set: str) -> Triple:
    """The triple that an edge set's name stands for."""
    head = f"{src_set}:"
    tail = f":{dst_set}"
    if name.startswith(head) and name[len(head) :].endswith(tail):
        name = name[len(head) : -len(tail)]
    return src_set, name, dst_set


def names_of(triples: Iterable[Triple], node_types: Iterable[str]) -> dict[Triple, str]:
    """A set name for each triple: its relation, or `"src:relation:dst"` where that is taken."""
    triples = list(triples)
    uses = Counter([*node_types, *(relation for _, relation, _ in triples)])
    names = {}
    for triple in triples:
        _, relation, _ = triple
        names[triple] = relation if uses[relation] == 1 else ":".join(triple)
    return names


def check_times_found(graph: Graph, node_time: str | None, edge_time: str | None) -> Graph:
    """The graph, unless a column that was named as times is in none of its sets."""
    for time, sets in ((node_time, graph.nodes), (edge_time, graph.edges)):
        if time is not None:
            named(dict.fromkeys(name for rows in sets.values() for name in rows), time, "attribute")
    return graph
