"""Each component of a batch as a `tf.Example`, and the schema of those."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import rewrite_refs, spread
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import GRAPH
from graphfeed.kernels.jit import Array
from graphfeed.records import protos, wire
from graphfeed.records.tfgnn.features import (
    FEATURES_FIELD,
    as_description,
    as_features,
    encode_feature,
)
from graphfeed.records.tfgnn.readout import READOUT, readout_sets, with_readout
from graphfeed.records.tfgnn.schema import SUBGRAPHS, WHOLE_GRAPHS, TableName, tables_of
from graphfeed.records.tfgnn.tfrecord import HEAD, TAIL, frame

RESERVED_NAMES = {"#size", "#source", "#target", "#id"}


def encode(batch: Batch) -> tuple[Array, Array]:
    """A TFRecord frame for each component, end to end, and their offsets."""
    graph = with_readout(batch)
    parts = [
        part
        for table, rows in tables_of(graph)
        for part in _encode_table(batch, graph, table, rows)
    ]
    data, offsets = wire.encode([wire.message(FEATURES_FIELD, *parts)], before=HEAD, after=TAIL)
    return frame(data, offsets), offsets


def _encode_table(batch: Batch, graph: Graph, table: TableName, rows: Rows) -> Iterator[wire.Part]:
    one_each = np.arange(graph.num_components + 1)
    offsets = one_each
    if table.part != "context":
        offsets = rows.offsets
        yield from encode_feature(f"{table.prefix}#size", rows.sizes, one_each)
    if isinstance(rows, EdgeSet):
        ends = ("#source", rows.src, rows.src_set), ("#target", rows.dst, rows.dst_set)
        for key, batch_rows, node_set in ends:
            record_starts = graph.nodes[node_set].offsets[:-1].repeat(rows.sizes)
            yield from encode_feature(table.prefix + key, batch_rows - record_starts, offsets)
    for name, _, values in as_features(_stored_columns(batch, table.name, rows)):
        yield from encode_feature(table.prefix + name, values, offsets)


def _stored_columns(batch: Batch, name: str, rows: Rows) -> dict[str, Column]:
    """A table's columns. Refs count within each record, and a node's `#id` is its key or row."""
    columns = rows.columns
    if taken := RESERVED_NAMES & columns.keys():
        raise ValueError(f"TF-GNN reserves the name of {name!r}'s column {min(taken)!r}; rename it")
    if isinstance(rows, NodeSet) and name != READOUT and name in batch.nodes:
        columns["#id"] = Column.of(rows.ids.astype(np.int64) if rows.keys is None else rows.keys)

    def within_record(target: str, refs: Array, column: Column) -> Array:
        return refs - spread(batch.sets[target].offsets[rows.component], column)

    if rows.refs:
        rewritten = rewrite_refs(rows, within_record)
        columns |= {key: rewritten.column(key) for key in rows.refs}
    return columns


def schema_of(batch: Batch, seeds_come_first: bool) -> Any:
    """The `GraphSchema` of batches like this one, whose components are contiguous."""
    schema = protos.new("GraphSchema")
    schema.info.graph_type = WHOLE_GRAPHS if batch.whole else SUBGRAPHS
    targets = {"": batch.seeds[GRAPH].targets} if GRAPH in batch.seeds else {}  # by table
    for readout, tables in readout_sets(batch.seeds).items():
        if len(tables) > 1:  # the names of its edge sets say it all
            continue
        ((name, seeds),) = tables.items()
        targets[readout] = seeds.targets
        if readout != READOUT:
            schema.node_sets[readout].description = as_description({"seeds": name})
        elif seeds.kind != "node":
            schema.node_sets[readout].description = as_description({"link": name})
        elif seeds_come_first and not batch.whole:
            schema.info.root_set.append(name)

    keys = Counter[str]()
    for table, rows in tables_of(with_readout(batch)):
        entry = table.entry(schema)
        own_targets = targets.get(table.name, ())
        for name, feature, _ in as_features(_stored_columns(batch, table.name, rows)):
            if name in rows.refs:
                feature = feature.noted(refs=rows.refs[name])
            if name in own_targets:
                feature = feature.noted(target=own_targets.index(name))
            feature.describe(entry.features[name])
            keys.update(feature.keys(table.prefix + name))
        if isinstance(rows, EdgeSet):
            entry.source = rows.src_set
            entry.target = rows.dst_set
    if shared := [key for key, count in keys.items() if count > 1]:
        raise ValueError(
            f"two features would have the key {shared[0]!r}, as keys join the names of sets, "
            "columns and their parts by dots; rename the column or set that has the dot"
        )
    return schema
