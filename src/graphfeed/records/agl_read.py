"""Read an AGL sample table as a task."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.graph.arrays import BYTE, INT32, INT64, frozen, offsets_of, pieces
from graphfeed.graph.batch import Batch, Seeds
from graphfeed.graph.binding import context_of
from graphfeed.graph.columns import Column
from graphfeed.graph.ragged import Ragged, Sparse
from graphfeed.graph.spool import Space, Spool
from graphfeed.kernels.jit import Array
from graphfeed.loading.prefetch import Prefetcher, usable_cores
from graphfeed.records import protos, wire
from graphfeed.records.agl_message import (
    DENSE,
    SPARSE_K,
    SPARSE_KV,
    UNBOUNDED,
    AglFeature,
    AglSpec,
    decode,
    unpacked,
)
from graphfeed.records.agl_tables import parse_spec
from graphfeed.records.task import RecordTask
from graphfeed.records.tfrecord import table_source
from graphfeed.tables.specs import Field, Table

UNPACKED_BYTES = 1 << 21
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
        self._data, self._offsets, self._where, self._linked = data, offsets, where, linked
        self._label, self._root_labels = table.pop("label", None), table.pop("label_list", None)
        self._table, self.record_bytes = table, len(data) / max(len(self), 1)
        self.spec = spec or self._infer_spec()
        if spec is None:
            self._find_widths()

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
            batch = self.decode(np.arange(piece.start, piece.stop))[0]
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

    def decode(self, examples: Array) -> tuple[Batch, Array]:
        """The batch of these rows of the table, with a component each."""
        messages, places = self._messages(examples), np.arange(len(examples), dtype=INT32)
        nodes, edges, roots = decode(messages, self.spec, len(examples))
        seeds = {}
        if self._linked and edges:
            name, first = next(iter(edges.items()))
            counts = np.sum([np.diff(offsets) for _, offsets in roots.values()], axis=0)
            messages.require(counts == 2, "a link needs two roots")
            refs = {"src": first.src_set, "dst": first.dst_set}
            ends = (
                roots[first.src_set][0].reshape(-1, 2).T
                if first.src_set == first.dst_set
                else [roots[of][0] for of in refs.values()]
            )
            columns = {
                end: Column.of(np.ascontiguousarray(rows))
                for end, rows in zip(refs, ends, strict=True)
            }
            seeds[name] = self._seeds(
                nodes, refs, columns | {"positive": Column.of(places >= 0)}, examples, places
            )
        for name, (rows, offsets) in roots.items() if not seeds else ():
            seeds[name] = self._seeds(
                nodes,
                {"node": name},
                {"node": Column.of(rows)},
                examples,
                places.repeat(np.diff(offsets)),
            )
            if self._root_labels is not None and len(roots) == 1:
                labels = self._root_labels.take(examples).values
                assert isinstance(labels, Ragged)
                messages.require_counts(labels.offsets, offsets)
                seeds[name]._columns["label"] = Column.of(labels.values)
        context = context_of(
            {name: column.take(examples) for name, column in self._table.items()},
            len(examples),
            ids=examples,
        )
        batch = Batch.assemble(
            {}, nodes=nodes, edges=edges, context=context, seeds=seeds, disjoint=True, blocks=()
        )
        return batch, np.arange(len(examples) + 1)

    def _seeds(
        self,
        nodes: Any,
        refs: dict[str, str],
        columns: dict[str, Column],
        examples: Array,
        owners: Array,
    ) -> Seeds:
        if self._label is not None:
            columns["label"] = self._label.take(examples[owners])
        keys = tuple(nodes[of].keys_of(columns[end].read()) for end, of in refs.items())
        fields = {
            "example": examples[owners],
            "keys": keys if len(keys) > 1 else keys[0],
            "labelled": "label" in columns,
        }
        return Seeds.assemble({}, size=len(owners), refs=refs, _columns=columns, **fields)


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
    from graphfeed.tables.fields import make_column
    from graphfeed.tables.problems import Problems
    from graphfeed.tables.progress import progress_bar
    from graphfeed.tables.sources import Source
    from graphfeed.tables.workspace import Workspace, as_memory

    columns = list(columns) if isinstance(columns, tuple) else columns
    described = Table(table_source(path), columns=columns)
    with Space(Path(tempfile.gettempdir())) as space:
        source = Source(
            described,
            [graph_column],
            "the samples",
            Workspace(space, as_memory("2GB"), progress_bar(False)),
        )
        names, data, lengths = (
            {name.lower() for name in source.parts[0].names or ()},
            Spool(space),
            list[int](),
        )
        data.append(np.empty(0, BYTE))
        for messages in _messages(source, graph_column):
            data.append(np.frombuffer(b"".join(messages), BYTE))
            lengths += map(len, messages)
        fields = {
            "label": Field("label", kind="vector"),
            "label_list": Field("label_list", kind="number", sep="\t"),
        }
        fields = {name: each for name, each in fields.items() if name in names} | described.columns
        table = {name: make_column(name, each, Problems(source)) for name, each in fields.items()}
        if "label" in table and table["label"].values.shape[1:] == (1,):
            table["label"] = table["label"].map(lambda array: array.reshape(-1))
        linked, offsets = (
            "node1_id" in names and "graph_feature_2" not in names,
            offsets_of(np.array(lengths, INT64)),
        )
        return AglRecords(
            frozen(data.finish()), offsets, source.where, spec and parse_spec(spec), table, linked
        )


def _messages(source: Any, name: str) -> Iterator[list[bytes]]:
    """A column's cells, unpacked on threads a few megabytes at a time."""

    def unpack(job: tuple[Any, int]) -> list[bytes]:
        cells, first = job
        rows = enumerate(cells.cast("binary").to_pylist(), first)
        return [unpacked(cell or b"", partial(source.where, row)) for row, cell in rows]

    prefetcher, done = Prefetcher(usable_cores()), 0
    for chunk in source.chunks([name]):
        cells = chunk.cells[0]
        parts = pieces(len(cells), len(cells) * UNPACKED_BYTES // max(cells.nbytes, 1) + 1)
        yield from prefetcher.map(unpack, [(cells[part], done + part.start) for part in parts])
        done += len(cells)
