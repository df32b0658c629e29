"""PyG's `subgraph_type`: which edges a batch of the neighbor loaders has."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, cast, get_args

import torch
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from graphfeed.arrays.checks import one_of
from graphfeed.graph.names import Triple

SubgraphType = Literal["directional", "bidirectional", "induced"]


class BatchEdges(NamedTuple):
    """A batch's edges of one type, as tensors."""

    edge_index: Any
    ids: Any  # None where PyG gives no `e_id`, and so no edge attributes


def as_subgraph_type(given: Any, directed: bool = True) -> SubgraphType:
    """From a name, from PyG's enum, or from the older `directed=False`."""
    if not directed:
        message = "the 'directed' argument is deprecated; give subgraph_type='induced' instead"
        warnings.warn(message, stacklevel=3)
        return "induced"
    name = one_of(getattr(given, "value", given), get_args(SubgraphType), "subgraph_type")
    return cast(SubgraphType, name)


def both_ways(
    drawn: Mapping[str, BatchEdges], edge_types: Mapping[str, Triple] | None
) -> dict[str, BatchEdges]:
    """The drawn edges and their reverses, each pair once. `edge_types` are a `HeteroData`'s.

    PyG tells reverse types by their names and ends, and not by their edges as a `Graph` does, so
    this is left to PyG's own code, which needs no compiled package.
    """
    if edge_types is None:
        ((name, (edge_index, ids)),) = drawn.items()
        out = SamplerOutput(None, *edge_index, ids).to_bidirectional()
        return {name: BatchEdges(torch.stack([out.row, out.col]), out.edge)}
    triples = {name: edge_types[name] for name in drawn}
    out = HeteroSamplerOutput(
        node={},
        row={triple: drawn[name].edge_index[0] for name, triple in triples.items()},
        col={triple: drawn[name].edge_index[1] for name, triple in triples.items()},
        edge={triple: drawn[name].ids for name, triple in triples.items()},
    ).to_bidirectional()
    return {
        name: BatchEdges(torch.stack([out.row[triple], out.col[triple]]), out.edge[triple])
        for name, triple in triples.items()
    }


def reverse_types(name: str, edge_types: Mapping[str, Triple], kind: SubgraphType) -> list[str]:
    """The sets that PyG takes for the reverse of this one, and that must hide its targets too."""
    src, relation, dst = edge_types[name]
    opposite = {
        other: own[1] for other, own in edge_types.items() if (own[0], own[2]) == (dst, src)
    }
    named = [
        other
        for other, own in opposite.items()
        if own == f"rev_{relation}" or relation == f"rev_{own}"
    ]
    if not named and kind == "bidirectional" and src != dst and len(opposite) == 1:
        return list(opposite)  # `both_ways` turns its edges into this set's
    return named
