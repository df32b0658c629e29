"""Seeds as the columns of an AGL sample table, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32
from graphfeed.arrays.ragged import Ragged
from graphfeed.arrays.times import as_ticks
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array
from graphfeed.records.wire import Messages
from graphfeed.tables.specs import Field

# Ours, for what AGL's own tables never need: a row's seed tables, and which links are negatives.
TARGETS, POSITIVE = "graphfeed_targets", "graphfeed_positive"
VALID = "graphfeed_valid_list"  # which values of `label_list` are there
FIELDS = {
    "label": Field("label", kind="vector"),
    "label_list": Field("label_list", kind="number", sep=" "),
    VALID: Field(VALID, kind="number", sep=" "),
    TARGETS: Field(TARGETS, kind="category"),
    POSITIVE: Field(POSITIVE, kind="bool"),
}
Roots = Mapping[str, tuple[Array, Array]]  # by node set: their rows, and each record's offsets


def _as_text(values: Any) -> list[str]:
    """A cell a row: a vector's values have blanks between them, and a missing one is empty."""
    values = values.toarray() if hasattr(values, "toarray") else values
    rows = (values.astype(np.int8) if values.dtype == bool else values).tolist()
    return [_as_cell(np.ravel(row).tolist() if isinstance(row, list) else [row]) for row in rows]


def _as_cell(row: list[Any]) -> str:
    if None not in row:
        return " ".join(map(str, row))
    if all(each is None for each in row):
        return ""
    return " ".join("nan" if each is None else str(each) for each in row)  # each keeps its place


def _columns_of(seeds: Seeds, whole: bool) -> dict[str, list[str]]:
    own, by_member = {"seed": _as_text(seeds.example)}, seeds.by_member
    if "node" in seeds:
        by_member = ("node", "label") if whole else by_member
        own["node_id" + "_list" * ("node" in by_member)] = _as_text(seeds.keys)
    elif "src" in seeds:
        if whole:
            raise TypeError("AGL has no place for labels on a whole graph's edges")
        own["node1_id"], own["node2_id"] = map(_as_text, seeds.keys)
        own[POSITIVE] = _as_text(seeds["positive"])
    if "label" in seeds:
        if isinstance(seeds["label"], Ragged) or seeds["label"].dtype.kind in "cmM":
            raise TypeError(f"AGL's labels are numbers or vectors, not {seeds.describe()['label']}")
        label = seeds.column("label")
        if "label" not in by_member:
            own["label"] = _as_text(label.read())
        else:  # a list has no empty cell to leave for a missing label
            own["label_list"] = _as_text(label.values)
            if label.valid is not None:
                own[VALID] = _as_text(label.valid)
    if "time" in seeds:
        own["time"] = _as_text(as_ticks(seeds["time"]))  # as the graph's time features are
    return own


def as_table(batch: Batch) -> dict[str, list[str]]:
    """The columns beside the graphs, with a row per component."""
    table: dict[str, list[str]] = {}
    count, targets = batch.num_components, [dict[str, None]() for _ in range(batch.num_components)]
    for name, seeds in batch.seeds.items():
        homes = seeds.component.tolist()
        if not (batch.whole or seeds.by_member) and len(set(homes)) < len(homes):
            raise ValueError(
                "a record has several seeds, and a row of AGL's table one; write the task that "
                "the records were made from"
            )
        columns = _columns_of(seeds, batch.whole)
        if "label_list" in columns and "label_list" in table:
            raise ValueError(
                f"AGL's table holds the labels of one node set, and these are of "
                f"{listed(batch.seeds)}; write a table for each, or use write_tfgnn"
            )
        for title, cells in columns.items():
            rows: list[list[str]] = [[] for _ in range(count)]
            for home, cell in zip(homes, cells, strict=True):
                rows[home].append(cell)
            joined = ("\t".join(row if title.endswith("_list") else row[:1]) for row in rows)
            before = table.get(title, [""] * count)
            table[title] = [new or old for new, old in zip(joined, before, strict=True)]
        for home in range(count) if batch.whole else homes:
            targets[home][name] = None
    if batch.whole or len(batch.sets) > 2:
        table[TARGETS] = list(map("\t".join, targets))
    context = {name: _as_text(batch.context[name]) for name in batch.context if name not in table}
    return table | context


class SeedReader:
    """Makes the seeds of some rows. `linked` says whether each row is a link."""

    def __init__(self, columns: dict[str, Column], linked: bool) -> None:
        self.columns, self._linked, self._targets = columns, linked, dict[str, Array]()
        if "label" in columns and columns["label"].values.shape[1:] == (1,):
            columns["label"] = columns["label"].map(lambda array: array.reshape(-1))
        elif "label" in columns and columns["label"].values.shape[1:] == (0,):  # all are empty
            columns["label"] = Column(np.full(len(columns["label"]), np.nan, np.float32))
        if (targets := columns.get(TARGETS)) is not None and targets.vocabulary is not None:
            kinds = [each.split("\t") for each in targets.vocabulary.tolist()]
            for name in dict.fromkeys(name for kind in kinds for name in kind):
                self._targets[name] = np.array([name in kind for kind in kinds])[targets.read()]
        self.whole = "graph" in self._targets
        self._label_width: int | None = None

    def read(
        self,
        examples: Array,
        messages: Messages,
        nodes: dict[str, NodeSet],
        edges: dict[str, EdgeSet],
        roots: Roots,
    ) -> dict[str, Seeds]:
        """The seed tables of these rows."""
        if self._linked and not self._targets and len(edges) != 1:
            raise ValueError(
                f"the samples are links, and have the edge types {listed(edges)}; name each row's "
                f"in a column {TARGETS!r}"
            )
        seeds, places = {}, np.arange(len(examples), dtype=INT32)
        for name in self._targets or (edges if self._linked else roots):
            owners = places[self._targets[name][examples]] if self._targets else places
            refs = {"node": name}
            if name == "graph":
                refs, columns = {}, {"graph": Column.of(owners)}
            elif self._linked:
                target = named(edges, name, "edge type")
                refs = {"src": target.src_set, "dst": target.dst_set}
                columns = self._link_columns(refs, examples, owners, messages, roots)
            else:
                rows, offsets = named(roots, name, "node type")
                columns, owners = {"node": Column.of(rows)}, places.repeat(np.diff(offsets))
            if (
                "label_list" in self.columns
                and "node" in refs
                and len(self._targets or roots) == 1 + self.whole
            ):
                columns["label"] = self._root_labels(examples, offsets, messages)
            elif "label" in self.columns:
                columns["label"] = self.columns["label"].take(examples[owners])
            keys = [nodes[of].keys_of(columns[end].read()) for end, of in refs.items()]
            seeds[name] = Seeds.of(
                "graph" if not refs else "node" if "node" in refs else "link",
                examples[owners],
                columns,
                keys=tuple(keys) if len(keys) > 1 else keys[0] if keys else examples[owners],
                refs=refs,
                labelled="label" in columns,
            )
        return seeds

    def _link_columns(
        self, refs: dict[str, str], examples: Array, owners: Array, messages: Messages, roots: Roots
    ) -> dict[str, Column]:
        same, columns = refs["src"] == refs["dst"], {}
        for end, of in refs.items():
            rows, offsets = roots[of]
            right = np.ones(len(examples), bool)
            right[owners] = np.diff(offsets)[owners] == 1 + same
            messages.require(right, "a link needs two roots")
            columns[end] = Column.of(rows[offsets[owners] + (same and end == "dst")])
        if POSITIVE in self.columns:
            return columns | {"positive": self.columns[POSITIVE].take(examples[owners])}
        return columns | {"positive": Column.of(owners >= 0)}

    def _root_labels(self, examples: Array, offsets: Array, messages: Messages) -> Column:
        labels = self.columns["label_list"].take(examples).values
        assert isinstance(labels, Ragged)
        if self._label_width is None and offsets[-1]:
            first = np.flatnonzero(np.diff(offsets))[0]
            self._label_width = max(int(labels.lengths[first] // np.diff(offsets)[first]), 1)
        width = self._label_width or 1
        messages.require_counts(labels.offsets, offsets * width)
        values = np.asarray(labels.values).reshape(-1, *[width] * (width > 1))
        if VALID not in self.columns:
            return Column.of(values)
        valid = self.columns[VALID].take(examples).read()
        messages.require_counts(valid.offsets, labels.offsets)
        return Column.of(values, valid.values.astype(bool).reshape(values.shape))
