"""Where masked seeds are left out, keep a model's pooled output in line with the labels."""

from typing import TypeVar

import numpy as np

from graphfeed.arrays.dense import INT32, take
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import AnyGraph
from graphfeed.graph.refs import renumber_refs
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array

Table = TypeVar("Table", bound=Rows)


def without_masked_subgraphs(batch: AnyGraph) -> AnyGraph:
    """An unpadded batch of one subgraph a seed (SEAL, ShaDow), less those of the masked seeds.

    Any other batch or graph is returned as it is.
    """
    if not isinstance(batch, Batch) or batch.padded or batch.whole or not batch.disjoint:
        return batch
    if all(seeds.mask.all() for seeds in batch.seeds.values()) or not _has_a_subgraph_a_seed(batch):
        return batch
    is_kept = np.zeros(batch.num_components, bool)
    for seeds in batch.seeds.values():
        is_kept[seeds.component] = seeds.mask
    count = int(is_kept.sum())
    new_components = _new_numbers(is_kept)
    new_rows = {name: _new_numbers(is_kept[rows.component]) for name, rows in batch.sets.items()}

    def kept_of(rows: Table) -> Table:
        kept = np.flatnonzero(is_kept[rows.component])
        hop_ends = kept.searchsorted(np.cumsum(rows.hop_sizes))
        table = rows.take(kept, interleaved=rows.interleaved).replace(
            component=new_components[rows.component[kept]],
            num_components=count,
            hop_sizes=tuple(np.diff(hop_ends, prepend=0).tolist()),
        )
        return renumber_refs(table, new_rows)

    edges = {}
    for name, rows in batch.edges.items():
        table = kept_of(rows)
        edges[name] = table.replace(
            src=take(new_rows[rows.src_set], table.src),
            dst=take(new_rows[rows.dst_set], table.dst),
        )
    context = batch.context.take(np.flatnonzero(is_kept), interleaved=False)
    return batch.replace(
        nodes={name: kept_of(rows) for name, rows in batch.nodes.items()},
        edges=edges,
        seeds={name: kept_of(rows) for name, rows in batch.seeds.items()},
        context=context.replace(num_components=count, component=np.arange(count, dtype=INT32)),
    )


def _has_a_subgraph_a_seed(batch: Batch) -> bool:
    if batch.blocks:
        return False
    for name, seeds in batch.seeds.items():
        # Records of nodes keep no hops, and are read out at their roots.
        if seeds.kind == "node" and len(batch.nodes[name].hop_sizes) == 1:
            return False
    components = np.concatenate([seeds.component for seeds in batch.seeds.values()])
    return bool((np.bincount(components, minlength=batch.num_components) == 1).all())


def _new_numbers(is_kept: Array) -> Array:
    """Each row's number among those that are kept."""
    return is_kept.cumsum(dtype=INT32) - 1
