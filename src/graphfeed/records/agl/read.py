"""Read an AGL sample table as a task."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import pieces
from graphfeed.arrays.ragged import Sparse
from graphfeed.arrays.spool import Space
from graphfeed.graph.batch import Batch
from graphfeed.graph.rows import Context
from graphfeed.kernels.jit import Array
from graphfeed.records import protos, wire
from graphfeed.records.agl.message import (
    DENSE,
    SPARSE_K,
    SPARSE_KV,
    UNBOUNDED,
    AglFeature,
    AglSpec,
    decode,
)
from graphfeed.records.agl.seeds import FIELDS, SeedReader
from graphfeed.records.agl.tables import parse_spec
from graphfeed.records.shards import table_source
from graphfeed.records.task import RecordTask
from graphfeed.tables.specs import Table

KINDS = {"f32s": np.float32, "f64s": np.float64, "i64s": np.int64, "raws": bytes}


class AglRecords(RecordTask):
    """See `read_agl`."""

    def __init__(
        self,
        data: Array,
        offsets: Array,
        where: Any,
        spec: AglSpec | None,
        table: dict[str, Column],
        linked: bool,
    ) -> None:
        self._data, self._offsets, self._where = data, offsets, where
        self._seeds = SeedReader(
            {name: table.pop(name) for name in FIELDS if name in table}, linked
        )
        self._table, self.example_bytes = table, len(data) / max(len(self), 1)
        self.spec = spec or self._infer_spec()
        if spec is None:
            self._find_widths()
        if "label_list" in self._seeds.columns:  # the first rows show how long a root's label is
            self.fetch(np.arange(min(len(self), 64)))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def _infer_spec(self) -> AglSpec:
        """From the first records, until each type has had a row, and so has shown its features."""
        spec, seen = AglSpec(), set()
        for record in range(len(self)):
            try:
                message = protos.load(
                    "GraphFeature",
                    self._data[self._offsets[record] : self._offsets[record + 1]].tobytes(),
                )
            except ValueError as error:
                raise self._messages(np.array([record])).damaged(0, str(error)) from None
            for known, types in ((spec.nodes, message.nodes), (spec.edges, message.edges)):
                for name in sorted(types):
                    features, own = types[name].features, known.setdefault(name, {})
                    for layout, entries in (
                        (DENSE, features.dfs),
                        (SPARSE_KV, features.sp_kvs),
                        (SPARSE_K, features.sp_ks),
                    ):
                        for key in sorted(entries):
                            for kind in (
                                KINDS[f.name]
                                for f, _ in entries[key].ListFields()
                                if f.name in KINDS
                            ):
                                dim = entries[key].dim if layout == DENSE else UNBOUNDED
                                own.setdefault(
                                    key,
                                    AglFeature(
                                        layout, kind, min(max(dim, 0), wire.MOST_RECORD_ROWS)
                                    ),
                                )
            for name, edges in message.edges.items():
                spec.ends[name] = edges.n1_name or "default", edges.n2_name or "default"
                for end in spec.ends[name]:
                    spec.nodes.setdefault(end, {})
                seen |= {name} if edges.csr.nbrs_indices.value else set()
            if seen == spec.edges.keys() and record >= 16:
                break
        return spec

    def _find_widths(self) -> None:
        """A sparse feature's width is in no record, so a pass finds its largest key."""
        tables = [*self.spec.nodes.values(), *self.spec.edges.values()]
        if not any(each.layout == SPARSE_KV for features in tables for each in features.values()):
            return
        widths: list[dict[str, int]] = [{} for _ in tables]
        for piece in pieces(len(self), 256):
            batch = self.fetch(np.arange(piece.start, piece.stop))[0]
            for found, rows in zip(widths, batch.sets.values(), strict=True):
                for name, column in rows.columns.items():
                    if isinstance(column.values, Sparse):
                        found[name] = max(
                            found.get(name, 0), int(column.values.indices.max(initial=-1)) + 1
                        )
        for features, found in zip(tables, widths, strict=True):
            features.update(
                {name: features[name]._replace(dim=width) for name, width in found.items()}
            )

    def _messages(self, examples: Array) -> wire.Messages:
        spans = np.stack([self._offsets[examples], self._offsets[examples + 1]])
        return wire.Messages(self._data, spans, lambda at: self._where(int(examples[at])))

    def fetch(self, examples: Array) -> tuple[Batch, None]:
        """The batch of these rows of the table, with a component each."""
        messages = self._messages(examples)
        nodes, edges, roots = decode(messages, self.spec, len(examples))
        seeds = self._seeds.read(examples, messages, nodes, edges, roots)
        seeds = {name: each.located(nodes, len(examples)) for name, each in seeds.items()}
        columns = {name: column.take(examples) for name, column in self._table.items()}
        context = Context.of(len(examples), columns, ids=examples)
        return Batch.of(nodes, edges, context, seeds, disjoint=True, whole=self._seeds.whole), None


def read_agl(
    path: str | os.PathLike[str],
    graph_column: str = "graph_feature",
    *,
    columns: Any = (),
    spec: Any = None,
) -> AglRecords:
    """An AGL sample table as a task. Its cells are unpacked once, into a scratch file.

    Roots become seeds, with the table's `label` or `label_list`. If it has `node1_id` and one graph
    column, each row is a link.

    Args:
        path: A CSV or TSV file, a folder or glob of them, or `name@N`.
        graph_column: The column of graphs.
        columns: Other columns to take as context, given as for `Table`.
        spec: AGL's `subgraph_spec`. The default is what the first records show; a sparse feature's
            width is then its largest key plus one, which takes a pass over the table.
    """
    from graphfeed.records.agl.samples import Samples, verified_files
    from graphfeed.tables.fields import make_column
    from graphfeed.tables.problems import Problems

    columns = list(columns) if isinstance(columns, tuple) else columns
    described = Table(table_source(path), columns=columns)
    with verified_files(described.source) as checksums, Space(Path(tempfile.gettempdir())) as space:
        source = Samples(described, graph_column, space)
        names = {name.lower() for name in source.parts[0].names or ()}
        fields = {name: each for name, each in FIELDS.items() if name in names} | described.columns
        table = {name: make_column(name, each, Problems(source)) for name, each in fields.items()}
        linked = "node1_id" in names and "graph_feature_2" not in names
        task = AglRecords(
            *source.messages(), source.where, spec and parse_spec(spec), table, linked
        )
    recipe = partial(
        read_agl, Path(path).expanduser().absolute(), graph_column, columns=columns, spec=spec
    )
    return task.read_by(recipe, checksums)
