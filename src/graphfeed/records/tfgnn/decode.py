"""Many `tf.Example`s as the sets of one batch."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, offsets_of, owners_of
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import ABSENT, innermost, spread, with_shifted_refs
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.records.tfgnn.features import as_columns, decode_feature, read_list
from graphfeed.records.tfgnn.schema import Schema, TableSchema
from graphfeed.records.wire import MOST_RECORD_ROWS, Messages

Table = TypeVar("Table", bound=Rows)


class Tables(NamedTuple):
    """The tables of a batch in the making. Its seeds are taken out of them."""

    nodes: dict[str, NodeSet]
    edges: dict[str, EdgeSet]
    context: dict[str, Column]


class Decoder:
    """Decodes the features `found` in `count` records. A record has one or more components."""

    def __init__(self, schema: Schema, found: Mapping[str, Messages], count: int) -> None:
        self._schema = schema
        self._found = found
        self._count = count
        lists = {
            name: read_list(found[table.prefix + "#size"], np.int64)
            for name, table in schema.sets.items()
        }
        components = np.ones(count, INT64)  # of each record
        for _, offsets in lists.values():
            components = np.maximum(components, offsets[1:] - offsets[:-1])
        self.first_components = offsets_of(components)
        self.num_components = int(self.first_components[-1])
        # For each set: its rows in each component, and where each component's and record's start.
        self._sizes: dict[str, Array] = {}
        self._offsets: dict[str, Array] = {}
        self._record_offsets: dict[str, Array] = {}
        for name, (sizes, offsets) in lists.items():
            self._add_sizes(name, sizes, offsets, components)

    def _add_sizes(self, name: str, given: Array, given_offsets: Array, components: Array) -> None:
        messages = self._found[self._schema.sets[name].prefix + "#size"]
        sizes = messages.checked_sizes(given, given_offsets)
        if len(given) != self.num_components:  # a set that a record leaves out is empty there
            counts = np.diff(given_offsets)
            messages.require(
                (counts == components) | (counts == 0), "the sets differ in components"
            )
            sizes = np.zeros(self.num_components, INT64)
            sizes[(counts > 0).repeat(components)] = given
        offsets = offsets_of(sizes)
        record_offsets = offsets[self.first_components]
        if offsets[-1] > MOST_RECORD_ROWS:
            messages.checked_sizes(np.diff(record_offsets))
            messages.require(record_offsets[1:] < 2**31, "the batch has over 2**31 rows")
        self._sizes[name] = sizes
        self._offsets[name] = offsets
        self._record_offsets[name] = record_offsets

    def tables(self, ids_as_keys: bool) -> Tables:
        """The context and every set."""
        context = self._columns(self._schema.context, self.first_components)
        nodes = {name: self._nodes(name, ids_as_keys) for name in self._schema.nodes}
        edges = {name: self._edges(name) for name in self._schema.edges}
        return Tables(nodes, edges, context)

    def _columns(self, table: TableSchema, record_offsets: Array) -> dict[str, Column]:
        if not table.features:
            return {}
        values = {
            name: decode_feature(self._found, table.prefix + name, feature, record_offsets)
            for name, feature in table.features.items()
        }
        return as_columns(table.features, values)

    def _nodes(self, name: str, ids_as_keys: bool) -> NodeSet:
        table = self._schema.nodes[name]
        columns = self._columns(table, self._record_offsets[name])
        keys = columns.pop("#id").as_keys() if ids_as_keys and "#id" in columns else None
        nodes = NodeSet.of(
            int(self._offsets[name][-1]),
            columns,
            keys=keys.as_kind("text") if isinstance(keys, Ragged) else keys,
            refs=table.refs,
            num_components=self.num_components,
            sizes=self._sizes[name],
            offsets=self._offsets[name],
        )
        return self._with_batch_refs(name, nodes) if table.refs else nodes

    def _edges(self, name: str) -> EdgeSet:
        table = self._schema.edges[name]
        ends = self._schema.ends[name]
        edges = EdgeSet.of(
            int(self._offsets[name][-1]),
            self._columns(table, self._record_offsets[name]),
            src_set=ends.source,
            src=self._end(name, table.prefix + "#source", ends.source),
            dst_set=ends.target,
            dst=self._end(name, table.prefix + "#target", ends.target),
            refs=table.refs,
            num_components=self.num_components,
            sizes=self._sizes[name],
            offsets=self._offsets[name],
        )
        return self._with_batch_refs(name, edges) if table.refs else edges

    def _end(self, edge_set: str, key: str, node_set: str) -> Array:
        """One end of each edge, as a row of the batch."""
        messages = self._found[key]
        indices, offsets = read_list(messages, np.int64)
        messages.require_counts(offsets, self._record_offsets[edge_set])
        rows = messages.batch_rows(indices, offsets, self._record_offsets[node_set])
        if self.num_components > self._count:  # to be within the record is then not enough
            components = self._offsets[node_set].searchsorted(rows, "right") - 1
            inside = components == owners_of(self._offsets[edge_set])
            messages.require(inside, "an edge leaves its component", offsets)
        return rows

    def _with_batch_refs(self, name: str, rows: Table) -> Table:
        """The set with its refs, which count within each record, checked and as batch rows."""
        record_offsets = self._record_offsets[name]
        counts = np.diff(record_offsets)
        for key, target in rows.refs.items():
            column = rows.column(key)
            refs, _ = innermost(column)
            target_counts = np.diff(named(self._record_offsets, target, "set"))
            wrong = (refs < ABSENT) | (refs >= spread(target_counts.repeat(counts), column))
            if wrong.any():
                record = spread(owners_of(record_offsets), column)[wrong][0]
                messages = self._found[self._schema.sets[name].prefix + key]
                raise messages.damaged(record, "an index is out of range")
        starts = {target: offsets[:-1] for target, offsets in self._record_offsets.items()}
        return with_shifted_refs(rows, starts, counts)
