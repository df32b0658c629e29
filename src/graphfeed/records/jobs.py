"""Sample a task's examples, encode them on threads or workers, and put the files in place."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import xxhash

from graphfeed.arrays.checks import as_int
from graphfeed.graph.batch import Batch
from graphfeed.graph.partitions import partition_bounds
from graphfeed.kernels.jit import Array
from graphfeed.loading.prefetch import map_ahead
from graphfeed.ops.regroup import regroup
from graphfeed.ops.time_units import in_one_unit
from graphfeed.records.labels import for_writing
from graphfeed.records.shards import Output, Written
from graphfeed.store.publish import written_whole
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

CHUNK_BYTES, MOST_EXAMPLES_A_CHUNK = 1 << 22, 2048


class Piece(NamedTuple):
    """A part of a file."""

    data: Any  # its bytes
    records: int = 0
    checksummed: bytes = b""  # what it adds to the file's checksum


class Format(Protocol):
    """How batches become a file's bytes."""

    def encode(self, batch: Batch) -> Piece:
        """A batch's records. Threads call this at once."""

    def framed(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """The pieces of one file, from those of its batches."""


class Job:
    """The examples of a task, each a component of its own, with its seeds first."""

    def __init__(self, task: Task, seed: int) -> None:
        if not isinstance(task, Task):
            raise TypeError(f"task is a {type(task).__name__}; give one such as gf.NodeTask(...)")
        self.task, self.keys = task.apart(), Streams.of(as_int(seed, "seed", least=None), 0)
        self.sample = self.build(np.arange(0, len(task), max(len(task) // 16, 1)))
        tables = self.sample.sets.values()
        size = sum(16 * rows.size + sum(c.nbytes for c in rows.columns.values()) for rows in tables)
        fitting = CHUNK_BYTES * self.sample.num_components // max(size, 1) + 1
        self._chunk = min(fitting, MOST_EXAMPLES_A_CHUNK)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "sample": None}

    def build(self, examples: Array) -> Batch:
        """The batch of some examples, as it is written."""
        return as_records(self.task.build_batch(examples, self.keys))

    def write(
        self, output: Output, staged: Path, form: Format, client: Any, progress: bool | None
    ) -> list[Written]:
        """Write consecutive examples to each of the output's files, in the folder `staged`."""
        from graphfeed.tables.progress import progress_bar

        bounds = partition_bounds(len(self.task), len(output.files)).tolist()
        shards = [
            (staged / file.name, range(*bounds[at : at + 2]))
            for at, file in enumerate(output.files)
        ]
        with progress_bar(progress) as bar:
            advance = partial(bar.advance, bar.add_task("Writing records", total=len(self.task)))
            if client is None:
                return self._write(form, shards, None, advance)
            from graphfeed.cluster.calls import spread

            work, asking = partial(self._write_one, form), self.task.threads is not None
            written = []
            for each in spread(client, work, shards, asking):
                written.append(each)
                advance(each.records)
            return written

    def _write_one(self, form: Format, shard: tuple[Path, range]) -> Written:
        # It has one thread. Dask cannot stop it, so it ends when the job's folder is gone.
        return self._write(form, [shard], 0, lambda _: shard[0].parent.stat())[0]

    def _write(
        self,
        form: Format,
        shards: list[tuple[Path, range]],
        threads: int | None,
        advance: Callable[[int], Any],
    ) -> list[Written]:
        def encode(examples: range) -> Piece:
            piece = form.encode(self.build(np.arange(examples.start, examples.stop)))
            advance(len(examples))
            return piece

        size = self._chunk
        chunks = [[own[at : at + size] for at in range(0, len(own), size)] for _, own in shards]
        with closing(map_ahead(encode, chain(*chunks), self.task.threads or threads)) as encoded:
            return [
                _write_file(path, form.framed(islice(encoded, len(own))))
                for (path, _), own in zip(shards, chunks, strict=True)
            ]


def _write_file(path: Path, pieces: Iterable[Piece]) -> Written:
    records, hasher = 0, xxhash.xxh3_64()
    with written_whole(path, path.parent) as file:
        for piece in pieces:
            file.write(piece.data)
            records += piece.records
            hasher.update(piece.checksummed)
    return Written(records, hasher.hexdigest())


def as_records(batch: Batch) -> Batch:
    """The batch as it is written: components contiguous, one time unit, missing labels marked."""
    batch = in_one_unit(regroup(batch))
    return batch.replace(seeds=for_writing(batch.seeds))
