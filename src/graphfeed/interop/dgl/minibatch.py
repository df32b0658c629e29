"""GraphBolt's `MiniBatch`. It needs only torch, but for `blocks`."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from graphfeed.arrays.checks import as_int
from graphfeed.arrays.extras import require
from graphfeed.device.tensors import as_long, dense_tensors, moved_to
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import Block, BlockEdges
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.names import is_homogeneous, triple_of
from graphfeed.graph.seeds import Seeds
from graphfeed.interop.dgl.convert import ID, UNTYPED, make_block
from graphfeed.ops.stack import per_device
from graphfeed.ops.time_units import in_one_unit


class _Movable:
    def to(self, device: Any) -> Self:
        """Move every tensor, in place."""
        for field in fields(self):  # type: ignore[arg-type]
            setattr(self, field.name, moved_to(getattr(self, field.name), device))
        return self


@dataclass
class CSCFormat(_Movable):
    """Destination `v` has the sources `indices[indptr[v]:indptr[v + 1]]`."""

    indptr: Any = None
    indices: Any = None


@dataclass
class SampledSubgraph(_Movable):
    """One layer. Rows are its sources, and columns its destinations."""

    sampled_csc: Any = None
    original_column_node_ids: Any = None
    original_row_node_ids: Any = None
    original_edge_ids: Any = None


def _each(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply to bare values, or type by type."""
    if not isinstance(first, dict):
        return function(first, *others)
    return {
        key: function(value, *(None if o is None else o.get(key) for o in others))
        for key, value in first.items()
    }


def _negative_pairs(pairs: Any, srcs: Any, dsts: Any) -> tuple[Any, Any]:
    if srcs is None and dsts is None:  # a type without negatives, among others with
        srcs = pairs[0].new_empty((len(pairs[0]), 0))
    shape = (dsts if srcs is None else srcs).shape
    src, dst = (
        own[:, None].expand(shape).contiguous() if drawn is None else drawn
        for own, drawn in zip(pairs, (srcs, dsts), strict=True)
    )
    return src, dst


@dataclass
class MiniBatch(_Movable):
    """GraphBolt's fields, as torch tensors. Values are bare for a graph without types; else dicts
    by node type or `"src:relation:dst"`, and features by `(type, name)`."""

    seed_nodes: Any = None
    node_pairs: Any = None
    labels: Any = None
    negative_srcs: Any = None
    negative_dsts: Any = None
    sampled_subgraphs: Any = None
    input_nodes: Any = None
    node_features: Any = None
    edge_features: Any = None
    compacted_node_pairs: Any = None
    compacted_negative_srcs: Any = None
    compacted_negative_dsts: Any = None
    seeds: Any = None
    compacted_seeds: Any = None
    indexes: Any = None
    examples: Any = None  # not GraphBolt's: the task's number of each seed or positive
    labels_valid: Any = None  # not GraphBolt's: for labels with gaps, False at each gap

    def node_ids(self) -> Any:
        """The nodes whose features the first layer reads."""
        return self.input_nodes

    def num_layers(self) -> int:
        """How many layers were sampled."""
        return len(self.sampled_subgraphs or ())

    def edge_ids(self, layer_id: int) -> Any:
        """A layer's original edge ids."""
        return self.sampled_subgraphs[layer_id].original_edge_ids

    def set_node_features(self, node_features: Any) -> None:
        """Replace the node features."""
        self.node_features = node_features

    def set_edge_features(self, edge_features: Any) -> None:
        """Replace the edge features, a list with an entry per layer."""
        self.edge_features = edge_features

    @property
    def blocks(self) -> list[Any] | None:
        """DGL blocks, with `dgl.NID` on the first one's sources and `dgl.EID` on each."""
        if not self.sampled_subgraphs:
            return None
        blocks: list[Any] = []
        for subgraph in self.sampled_subgraphs:
            parts = [subgraph.sampled_csc, subgraph.original_edge_ids]
            ids = [subgraph.original_row_node_ids, subgraph.original_column_node_ids]
            if not isinstance(subgraph.sampled_csc, dict):
                parts, ids = (
                    [{":".join(UNTYPED): part} for part in parts],
                    [{"_N": each} for each in ids],
                )
            layer: Any = {
                tuple(key.split(":")): (csc.indptr, csc.indices) for key, csc in parts[0].items()
            }
            block = make_block(
                layer, *({name: len(rows) for name, rows in side.items()} for side in ids)
            )
            for key, edge_ids in (parts[1] or {}).items():
                if edge_ids is not None:
                    block.edges[tuple(key.split(":"))].data[ID] = edge_ids
            for name, rows in ids[0].items() if not blocks else ():
                block.srcnodes[name].data[ID] = rows
            blocks.append(block)
        return blocks

    @property
    def positive_node_pairs(self) -> Any:
        """The positives, as batch rows."""
        return self.compacted_node_pairs

    @property
    def negative_node_pairs(self) -> Any:
        """The negatives, as batch rows of shape `[positives, k]`; None without any."""
        srcs, dsts = self.compacted_negative_srcs, self.compacted_negative_dsts
        if srcs is None and dsts is None:
            return None
        return _each(_negative_pairs, self.compacted_node_pairs, srcs, dsts)

    @property
    def node_pairs_with_labels(self) -> Any:
        """Positives then negatives, with float 1 and 0; or the pairs and their given labels."""
        positives, negatives = self.compacted_node_pairs, self.negative_node_pairs
        if positives is None or (negatives is None and self.labels is None):
            return None
        if negatives is None:
            return positives, self.labels
        torch = require("torch", "torch")

        def joined(pairs: Any, others: Any) -> tuple[Any, ...]:
            return tuple(
                torch.cat([own, other.reshape(-1)])
                for own, other in zip(pairs, others, strict=True)
            )

        def labels(pairs: Any, others: Any, given: Any) -> Any:
            first = (
                torch.ones_like(pairs[0], dtype=torch.float)
                if given is None
                else given[: len(pairs[0])]
            )
            return torch.cat([first, first.new_zeros((others[0].numel(), *first.shape[1:]))])

        return _each(joined, positives, negatives), _each(labels, positives, negatives, self.labels)

    def __repr__(self) -> str:
        lines = (f"{field.name}={getattr(self, field.name)!r}" for field in fields(self))
        return (
            "MiniBatch("
            + ",\n          ".join(line.replace("\n", "\n          ") for line in lines)
            + ")"
        )


def _blocks(batch: Batch, layers: int | None) -> tuple[Block, ...]:
    """The batch's own; or, where it has no hops, all of it for each layer."""
    if batch.blocks:
        if layers not in (None, len(batch.blocks)):
            raise ValueError(f"layers is {layers!r}, but {len(batch.blocks)} hops were sampled")
        return batch.blocks
    if layers is None:
        if any(rows.size for rows in batch.edges.values()):
            raise ValueError(
                "records and whole graphs have no hops; say how many layers the model has, as in "
                "to_minibatch(batch, layers=2)"
            )
        return ()
    counts = {name: rows.size for name, rows in batch.nodes.items()}

    def by_destination(rows: EdgeSet) -> BlockEdges:
        indptr, _, order = group_by(rows.dst, rows.src, counts[rows.dst_set])
        assert order is not None
        return BlockEdges.sorted_as(rows.take(order), indptr, order)

    edges = {name: by_destination(rows) for name, rows in batch.edges.items()}
    return (Block(edges, counts, counts),) * as_int(layers, "layers", least=1)


@per_device(list)
def to_minibatch(batch: Batch, *, layers: int | None = None) -> MiniBatch:
    """A batch as GraphBolt's `MiniBatch`.

    That has no masks, so masked seeds are left out, as is a positive with a masked negative.

    Args:
        batch: One whose seeds are nodes or links.
        layers: The model's, for records and whole graphs. Each layer then has every node and edge,
            so pick the seeds' outputs with `compacted_seeds`.
    """
    if not isinstance(batch, Batch):
        raise TypeError(f"to_minibatch takes a batch, not a {type(batch).__name__}")
    if any("graph" in seeds for seeds in batch.seeds.values()):
        raise ValueError("a MiniBatch's seeds are nodes or links; for graphs, use gf.to_dgl")
    batch = in_one_unit(batch)
    untyped, blocks = is_homogeneous(batch), _blocks(batch, layers)
    ids = {name: as_long(nodes.ids) for name, nodes in batch.nodes.items()}

    def typed(values: dict[str, Any]) -> Any:
        return next(iter(values.values())) if untyped else values

    def features(sets: dict[str, Any]) -> dict[Any, Any]:
        return {
            column if untyped else (name, column): tensor
            for name, rows in sets.items()
            for column, tensor in dense_tensors(rows.columns, "a MiniBatch").items()
        }

    def relations(block: Block) -> dict[str, Any]:
        return {
            ":".join(triple_of(name, rows.src_set, rows.dst_set)): rows
            for name, rows in block.edges.items()
        }

    def subgraph(block: Block) -> SampledSubgraph:
        edges = relations(block)
        return SampledSubgraph(
            typed(
                {
                    key: CSCFormat(as_long(rows.indptr), as_long(rows.src))
                    for key, rows in edges.items()
                }
            ),
            typed({name: ids[name][:count] for name, count in block.num_dst.items()}),
            typed({name: ids[name][:count] for name, count in block.num_src.items()}),
            typed({key: as_long(rows.ids) for key, rows in edges.items()}),
        )

    targets: dict[str, dict[str, Any]] = {}
    for name, seeds in batch.seeds.items():
        if "node" in seeds:
            found = _node_fields(seeds, ids[name])
        else:
            found = _link_fields(seeds, [ids[node_set] for node_set in seeds.refs.values()])
            name = ":".join(triple_of(name, *seeds.refs.values()))
        for field, value in found.items():
            targets.setdefault(field, {})[name] = value
    if len(batch.seeds) == 1:  # labels on both nodes and edges stay dicts, even without types
        targets = {field: typed(values) for field, values in targets.items()}
    return MiniBatch(
        sampled_subgraphs=[subgraph(block) for block in blocks],
        input_nodes=typed(ids),
        node_features=features(dict(batch.nodes)),
        edge_features=[features(relations(block)) for block in blocks],
        **targets,
    )


def _labels(seeds: Seeds, rows: Any) -> dict[str, Any]:
    if "label" not in seeds:
        return {}
    return dense_tensors({"labels": seeds.column("label").take(rows)}, "a MiniBatch")


def _node_fields(seeds: Seeds, ids: Any) -> dict[str, Any]:
    kept = np.flatnonzero(seeds.mask)
    rows = as_long(seeds["node"][kept])
    found = {"seed_nodes": ids[rows], "seeds": ids[rows], "compacted_seeds": rows}
    return {**found, "examples": as_long(seeds.example[kept]), **_labels(seeds, kept)}


def _link_fields(seeds: Seeds, ids: list[Any]) -> dict[str, Any]:
    torch = require("torch", "torch")
    if seeds.corrupted:
        positives, negatives = seeds.whole_examples()
    else:  # labelled pairs, as a record's negatives are too
        positives = np.flatnonzero(seeds.mask)
        negatives = positives[:0]
    every = np.concatenate([positives, negatives.ravel()])
    rows = [as_long(seeds[end][every]) for end in ("src", "dst")]
    count, found = len(positives), {"examples": as_long(seeds.example[positives])}
    for prefix, ends in (
        ("compacted_", rows),
        ("", [i[r] for i, r in zip(ids, rows, strict=True)]),
    ):
        found[f"{prefix}node_pairs"] = tuple(end[:count] for end in ends)
        found[f"{prefix}seeds"] = torch.stack(ends, 1)
        for name, end in zip(("src", "dst"), ends, strict=True):
            if name in seeds.corrupted:
                found[f"{prefix}negative_{name}s"] = end[count:].reshape(negatives.shape)
    if seeds.corrupted:
        found["indexes"] = as_long(
            np.r_[np.arange(count), np.arange(count).repeat(negatives.shape[1])]
        )
    # Pairs without labels or negatives have the label 1 throughout, which GraphBolt leaves out.
    only_positives = "positive" in seeds and not seeds.labelled and not seeds.corrupted
    return found if only_positives else {**found, **_labels(seeds, every)}
