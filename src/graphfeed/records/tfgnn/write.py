"""Write a task as TF-GNN records, with their schema."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import deflate
import numpy as np

from graphfeed.arrays.checks import one_of
from graphfeed.arrays.columns import Column
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import rewrite_refs, spread
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.records import protos, wire
from graphfeed.records.jobs import Job, Piece
from graphfeed.records.shards import Output, job_name
from graphfeed.records.tfgnn.features import NOTE, as_features, encoded
from graphfeed.records.tfgnn.readout import READOUT, with_readout
from graphfeed.records.tfgnn.tfrecord import HEAD, TAIL, WINDOW_BITS, frame, frame_checksums
from graphfeed.store.publish import locked, staging_beside, written_whole
from graphfeed.tasks.task import Task

SCHEMA_FILE = "graph_schema.pbtxt"


def tables_of(graph: Graph) -> Iterator[tuple[str, str, Rows]]:
    """Each table's part of the schema, its name, and the table."""
    yield "context", "", graph.context
    yield from (("nodes", name, rows) for name, rows in graph.nodes.items())
    yield from (("edges", name, rows) for name, rows in graph.edges.items())


def prefix_of(part: str, name: str) -> str:
    """What the keys of a table's features start with."""
    return "context/" if part == "context" else f"{part}/{name}."


def stored_columns(graph: Graph, name: str, rows: Rows) -> dict[str, Column]:
    """A table's columns; refs count within each record, and a node's `#id` is its key or its
    row."""
    columns = rows.columns
    if taken := {"#size", "#source", "#target", "#id"} & columns.keys():
        raise ValueError(f"TF-GNN reserves the name of {name!r}'s column {min(taken)!r}; rename it")
    if isinstance(rows, NodeSet) and name != READOUT:
        columns["#id"] = Column.of(rows.ids.astype(np.int64) if rows.keys is None else rows.keys)
    if rows.refs:
        local = rewrite_refs(
            rows,
            lambda to, refs, column: refs - spread(graph.sets[to].offsets[rows.component], column),
        )
        columns |= {key: local.column(key) for key in rows.refs}
    return columns


def schema_of(batch: Batch) -> Any:
    """The `GraphSchema` of batches like this one."""
    schema, graph = protos.new("GraphSchema"), with_readout(batch)
    for part, name, rows in tables_of(graph):
        entry = schema.context if part == "context" else getattr(schema, f"{part[:-1]}_sets")[name]
        for key, feature, _ in as_features(stored_columns(graph, name, rows)):
            feature._replace(
                note={**feature.note, **({"refs": rows.refs[key]} if key in rows.refs else {})}
            ).describe(entry.features[key])
        if isinstance(rows, EdgeSet):
            entry.source, entry.target = rows.src_set, rows.dst_set
    schema.info.graph_type = protos.ENUMS["GraphType"]["FULL" if batch.whole else "SUBGRAPH"]
    in_readout = {name: seeds for name, seeds in batch.seeds.items() if seeds.refs}
    for name, seeds in in_readout.items() if len(in_readout) == 1 else ():
        if "src" in seeds:
            schema.node_sets[READOUT].description = NOTE + json.dumps({"link": name})
        elif "node" in seeds and not batch.whole:
            schema.info.root_set.append(name)
    return schema


def _encode(batch: Batch) -> tuple[Array, Array]:
    """A frame for each component, end to end, and their offsets."""
    graph, parts = with_readout(batch), list[wire.Part]()
    singles = np.arange(graph.num_components + 1)
    for part, name, rows in tables_of(graph):
        prefix, offsets = prefix_of(part, name), singles if part == "context" else rows.offsets
        if part != "context":
            parts += encoded(f"{prefix}#size", rows.sizes, singles)
        if isinstance(rows, EdgeSet):
            for key, ids, of in (
                ("#source", rows.src, rows.src_set),
                ("#target", rows.dst, rows.dst_set),
            ):
                parts += encoded(
                    prefix + key, ids - graph.nodes[of].offsets[:-1].repeat(rows.sizes), offsets
                )
        for key, _, values in as_features(stored_columns(graph, name, rows)):
            parts += encoded(prefix + key, values, offsets)
    data, frames = wire.encode([wire.message(1, *parts)], HEAD, TAIL)
    return frame(data, frames), frames


class _TfRecords(NamedTuple):
    codec: str | None

    def encode(self, batch: Batch) -> Piece:
        frames, offsets = _encode(batch)
        # Gzip members are made on the threads, and read as one stream.
        data = deflate.gzip_compress(frames.data, 1) if self.codec == "gzip" else frames.data
        return Piece(data, len(offsets) - 1, frame_checksums(frames, offsets))

    def framed(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        if self.codec == "zlib":
            deflater = zlib.compressobj(1)
            yield from (piece._replace(data=deflater.compress(piece.data)) for piece in pieces)
            yield Piece(deflater.flush())
            return
        pieces = iter(pieces)
        yield next(pieces, Piece(deflate.gzip_compress(b"", 1) if self.codec else b""))
        yield from pieces


def _check_schema(output: Output, schema: bytes) -> None:
    """Refuse to replace a schema that other records in the folder may need."""
    path = output.folder / SCHEMA_FILE
    if path in output.files:
        raise ValueError(f"{path} is the schema's place; give the records another name")
    if path.exists() and path.read_bytes() != schema:
        names = {job_name(file) for file in output.folder.iterdir() if file.name[0] != "."}
        if names - {output.name, SCHEMA_FILE}:
            raise FileExistsError(
                f"{path} differs, and other files there may need it; write to another folder"
            )


def write_tfgnn(
    task: Task,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    compression: str | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> None:
    """Write a record for each example, and `graph_schema.pbtxt` beside them.

    Args:
        task: Any task. Each example is sampled alone, as `task.take([i], seed)` would be.
        path: A file, or `name@N` for N shards.
        seed: The key to every random choice.
        compression: `"gzip"` or `"zlib"`.
        client: A `dask.distributed.Client`, whose workers then write a shard at a time.
        progress: Whether to show it. By default it shows on a terminal or in a notebook.
    """
    from google.protobuf import text_format

    codec = (
        None
        if not compression
        else one_of(str(compression).lower(), tuple(WINDOW_BITS), "compression")
    )
    output = Output(path)
    job = Job(task, seed)
    schema = text_format.MessageToBytes(schema_of(job.sample))
    _check_schema(output, schema)
    with staging_beside(output.folder / output.name) as staged:
        written = job.write(output, staged, _TfRecords(codec), client, progress)
        with written_whole(staged / SCHEMA_FILE, staged) as file:
            file.write(schema)
        with locked(output.folder):
            _check_schema(output, schema)  # another job may have finished meanwhile
            output.publish(staged, written, SCHEMA_FILE)
