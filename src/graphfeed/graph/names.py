"""Edge sets as the `(src_type, relation, dst_type)` triples of PyG and DGL."""

from collections import Counter
from collections.abc import Iterable

from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import EdgeSet

Triple = tuple[str, str, str]


def is_homogeneous(graph: Graph) -> bool:
    """Whether the graph has just the sets that `Graph.from_edges` makes."""
    return list(graph.nodes) == ["node"] and list(graph.edges) == ["edge"]


def triple_of(name: str, edges: EdgeSet) -> Triple:
    """The triple that an edge set's name stands for."""
    head, tail = f"{edges.src_set}:", f":{edges.dst_set}"
    if name.startswith(head) and name[len(head) :].endswith(tail):
        name = name[len(head) : -len(tail)]
    return edges.src_set, name, edges.dst_set


def names_of(triples: Iterable[Triple], node_types: Iterable[str]) -> dict[Triple, str]:
    """A set name for each triple: its relation, or `"src:relation:dst"` where that is taken."""
    triples = list(triples)
    uses = Counter([*node_types, *(relation for _, relation, _ in triples)])
    return {each: each[1] if uses[each[1]] == 1 else ":".join(each) for each in triples}
