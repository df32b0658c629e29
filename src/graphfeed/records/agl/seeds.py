"""The seeds of an AGL sample table: its graphs' roots, with the labels in the columns beside."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.seeds import GRAPH, LABEL, RELATION, SeedKind, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.records.agl.columns import (
    LABEL_TITLES,
    LINK_RELATION,
    POSITIVE,
    SEED_TABLES,
    LabelTitles,
)
from graphfeed.records.agl.decode import Decoded
from graphfeed.records.agl.message import set_name
from graphfeed.records.wire import Messages
from graphfeed.tables.field_spec import Field


def _target_titles(header: Sequence[str]) -> dict[str, LabelTitles]:
    """The targets that a table with this header has, in order."""
    targets = {}
    for title in header:
        name = title.partition(":")[2]
        if title in LabelTitles.of_target(name):
            targets[name] = LabelTitles.of_target(name)
    return targets


def seed_fields(header: Sequence[str]) -> dict[str, Field]:
    """How to read each column of such a table that describes the seeds."""
    fields = [
        Field(SEED_TABLES, kind="category"),
        Field(POSITIVE, kind="bool"),
        Field(LINK_RELATION, kind="number"),
    ]
    for titles in (LABEL_TITLES, *_target_titles(header).values()):
        fields.append(Field(titles.one, kind="vector"))
        fields.append(Field(titles.listed, kind="number", sep=" "))
        fields.append(Field(titles.valid, kind="number", sep=" "))
    present = {*header, *(title.lower() for title in header)}
    return {str(field.source): field for field in fields if field.source in present}


class _Pointers(NamedTuple):
    """What the seeds of one table are of."""

    kind: SeedKind
    records: Array  # each seed's place among the records that are read
    columns: dict[str, Column]
    refs: dict[str, str]


class SeedReader:
    """Makes the seeds of some rows, from the columns of `seed_fields`."""

    def __init__(self, columns: Mapping[str, Column], are_links: bool) -> None:
        self._columns = columns
        self._are_links = are_links
        self._rows_of_tables = _rows_of_tables(
            columns.get(SEED_TABLES), "edge" if are_links else "node"
        )
        self._row_labels: dict[str, Column] = {}
        self.listed_labels: list[str] = []
        self._label_widths: dict[str, int] = {}  # of each root's label in a list
        self._targets = _target_titles(list(columns))
        self._titles = {LABEL: LABEL_TITLES} | self._targets
        for name, titles in self._titles.items():
            if titles.one in columns:
                self._row_labels[name] = _as_labels(columns[titles.one])
            if titles.listed in columns:
                self.listed_labels.append(name)
        # Only whole graphs have targets.
        self.whole = bool(self._targets) or GRAPH in self._rows_of_tables

    def read(self, examples: Array, messages: Messages, graphs: Decoded) -> dict[str, Seeds]:
        """The seed tables of these rows."""
        names = self._table_names(graphs)
        lists_fit = len([name for name in names if name != GRAPH]) == 1  # they are of one set
        seeds = {}
        for name in names:
            pointers = self._pointers(name, examples, messages, graphs)
            owners = examples[pointers.records]
            if pointers.kind == "node" and self.listed_labels and lists_fit:
                offsets = graphs.roots[name].offsets
                labels = {
                    label: self._root_labels(label, examples, offsets, messages)
                    for label in self.listed_labels
                }
            else:
                labels = {label: column.take(owners) for label, column in self._row_labels.items()}
            keys = [
                graphs.nodes[node_set].keys_of(pointers.columns[end].read())
                for end, node_set in pointers.refs.items()
            ] or [owners]
            seeds[name] = Seeds.of(
                pointers.kind,
                owners,
                pointers.columns | labels,
                keys=tuple(keys) if pointers.kind == "link" else keys[0],
                refs=pointers.refs,
                targets=tuple(label for label in labels if label in self._targets),
                labelled=LABEL in labels,
            )
        return seeds

    def _table_names(self, graphs: Decoded) -> list[str]:
        if self._rows_of_tables:
            return list(self._rows_of_tables)
        if not self._are_links:
            return list(graphs.roots)
        if len(graphs.edges) != 1:
            raise ValueError(
                f"the samples are links, and have the edge types {listed(graphs.edges)}; name "
                f"each row's in a column {SEED_TABLES!r}"
            )
        return list(graphs.edges)

    def _pointers(
        self, name: str, examples: Array, messages: Messages, graphs: Decoded
    ) -> _Pointers:
        records = np.arange(len(examples), dtype=INT32)
        if name != GRAPH and not self._are_links:
            roots = named(graphs.roots, name, "node type")
            by_root = records.repeat(np.diff(roots.offsets))
            return _Pointers("node", by_root, {"node": Column.of(roots.rows)}, {"node": name})
        if self._rows_of_tables:
            records = records[self._rows_of_tables[name][examples]]
        if name == GRAPH:
            return _Pointers("graph", records, {GRAPH: Column.of(records)}, {})

        edges = named(graphs.edges, name, "edge type")
        refs = {"src": edges.src_set, "dst": edges.dst_set}
        # Ends of one node type are its two roots, in order. Else each type has one root.
        roots_of_a_type = 2 if edges.src_set == edges.dst_set else 1
        places = {"src": 0, "dst": roots_of_a_type - 1}
        columns = {}
        for end, node_set in refs.items():
            rows, offsets = graphs.roots[node_set]
            right = np.ones(len(examples), bool)
            right[records] = np.diff(offsets)[records] == roots_of_a_type
            messages.require(right, "a link needs two roots")
            columns[end] = Column.of(rows[offsets[records] + places[end]])
        if POSITIVE in self._columns:
            columns["positive"] = self._columns[POSITIVE].take(examples[records])
        else:
            columns["positive"] = Column.of(np.ones(len(records), bool))
        if LINK_RELATION in self._columns:
            columns[RELATION] = self._columns[LINK_RELATION].take(examples[records])
        return _Pointers("link", records, columns, refs)

    def _root_labels(
        self, name: str, examples: Array, root_offsets: Array, messages: Messages
    ) -> Column:
        """A label for each root, from each row's flat list of them."""
        titles = self._titles[name]
        lists = self._columns[titles.listed].take(examples).values
        assert isinstance(lists, Ragged)
        if name not in self._label_widths and root_offsets[-1]:
            root_counts = np.diff(root_offsets)
            first = np.flatnonzero(root_counts)[0]
            self._label_widths[name] = max(int(lists.lengths[first] // root_counts[first]), 1)
        width = self._label_widths.get(name, 1)
        messages.require_counts(lists.offsets, root_offsets * width)
        values = np.asarray(lists.values)
        if width > 1:
            values = values.reshape(-1, width)
        if titles.valid not in self._columns:
            return Column.of(values)
        valid = self._columns[titles.valid].take(examples).read()
        messages.require_counts(valid.offsets, lists.offsets)
        return Column.of(values, valid.values.astype(bool).reshape(values.shape))


def _as_labels(vectors: Column) -> Column:
    """Cells are read as vectors, of which some are better taken as numbers."""
    row_shape = vectors.values.shape[1:]
    if row_shape == (1,):
        return vectors.map(lambda array: array.reshape(-1))
    if row_shape == (0,):  # every cell is empty
        return Column(np.full(len(vectors), np.nan, np.float32))
    return vectors


def _rows_of_tables(column: Column | None, kind: str) -> dict[str, Array]:
    """For each seed table that the column names, which rows name it. `kind` is of their sets."""
    if column is None or column.vocabulary is None:
        return {}
    cells = column.vocabulary.tolist()
    lists = [[set_name(name, kind) for name in cell.split("\t")] for cell in cells]
    names = dict.fromkeys(name for own in lists for name in own)
    return {name: np.array([name in own for own in lists])[column.read()] for name in names}
