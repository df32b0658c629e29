"""Carry a batch's seeds over to a subgraph of it."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.regroup import regroup

AnyBatch = TypeVar("AnyBatch", bound=Batch)


def with_carried_seeds(
    part: AnyBatch, seeds: Mapping[str, Seeds], renumbered: Callable[[Seeds], Seeds]
) -> AnyBatch:
    """The subgraph with its batch's seeds. `renumbered` points them into it, or at -1."""
    carried = {
        name: _surviving(name, table, renumbered(table), part.whole)
        for name, table in seeds.items()
    }
    part = part.replace(seeds=carried)
    if not part.whole:
        return part.with_seeds(*carried.values())
    # Adapters expect each whole graph's rows side by side, and a node's label in the node's row.
    part = regroup(part)
    return part.replace(seeds={name: _in_node_order(table) for name, table in part.seeds.items()})


def _surviving(name: str, old: Seeds, new: Seeds, whole: bool) -> Seeds:
    """The labels of a whole graph's nodes and edges go with them. No other seed may be lost."""
    ends = {"node": ["node"], "graph": []}.get(new.kind, ["src", "dst"])
    is_kept: Array = np.ones(new.size, bool)
    for end in ends:
        is_lost = new[end] < 0
        if is_lost.any() and (not whole or new.kind == "link"):
            raise ValueError(
                f"the subgraph leaves out row {old[end][is_lost][0]} of {new.refs[end]!r}, which "
                f"is a seed; keep the rows in batch.seeds[{name!r}][{end!r}], or drop the seeds "
                "first, by batch.with_seeds()"
            )
        is_kept &= ~is_lost
    return new if is_kept.all() else new.take(np.flatnonzero(is_kept))


def _in_node_order(seeds: Seeds) -> Seeds:
    return seeds.take(seeds["node"].argsort(kind="stable")) if seeds.kind == "node" else seeds
