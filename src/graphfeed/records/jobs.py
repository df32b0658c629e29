"""Sample a task's examples, encode them on threads or workers, and put the files in place."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.graph.checks import as_int
from graphfeed.graph.grouping import regroup
from graphfeed.graph.partitions import partition_bounds
from graphfeed.kernels.jit import Array
from graphfeed.loading.prefetch import map_ahead
from graphfeed.loading.task import Keys, Task
from graphfeed.store.publish import staging_beside, written_whole

CHUNK_BYTES, MOST_EXAMPLES_A_CHUNK = 1 << 22, 2048


class Format(Protocol):
    """How batches become a file's bytes."""

    def encode(self, batch: Batch) -> Any:
        """The bytes of a batch's records. Threads call this at once."""

    def framed(self, chunks: Iterable[Any]) -> Iterator[Any]:
        """The bytes of one file, from those of its batches."""


class Job:
    """The examples of a task, each a component of its own, with its seeds first."""

    def __init__(self, task: Task, seed: int) -> None:
        if not isinstance(task, Task):
            raise TypeError(f"task is a {type(task).__name__}; give one such as gf.NodeTask(...)")
        self.task, self.keys = task.apart(), Keys.of(as_int(seed, "seed", least=None), 0)
        self.sample = self.build(np.arange(0, len(task), max(len(task) // 16, 1)))
        tables = self.sample.sets.values()
        size = sum(16 * rows.size + sum(c.nbytes for c in rows.columns.values()) for rows in tables)
        fitting = CHUNK_BYTES * self.sample.num_components // max(size, 1) + 1
        self._chunk = min(fitting, MOST_EXAMPLES_A_CHUNK)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "sample": None}

    def build(self, examples: Array) -> Batch:
        """The batch of some examples, with contiguous components."""
        return regroup(self.task.build(examples, self.keys))

    def write(self, paths: list[Path], form: Format, client: Any, progress: bool | None) -> None:
        """Write consecutive examples to each path."""
        from graphfeed.tables.progress import progress_bar

        bounds = partition_bounds(len(self.task), len(paths)).tolist()
        shards = [(path, range(*bounds[at : at + 2])) for at, path in enumerate(paths)]
        with progress_bar(progress) as bar:
            advance = partial(bar.advance, bar.add_task("Writing records", total=len(self.task)))
            if client is None:
                return self._write(form, shards, None, advance)
            from graphfeed.cluster.calls import spread

            work, asking = partial(self._write_one, form), self.task.threads is not None
            for count in spread(client, work, shards, asking):
                advance(count)

    def _write_one(self, form: Format, shard: tuple[Path, range]) -> int:
        # It has one thread. Dask cannot stop it, so it ends when the job's folder is gone.
        self._write(form, [shard], 0, lambda _: shard[0].parent.stat())
        return len(shard[1])

    def _write(
        self,
        form: Format,
        shards: list[tuple[Path, range]],
        threads: int | None,
        advance: Callable[[int], Any],
    ) -> None:
        def encode(examples: range) -> Any:
            data = form.encode(self.build(np.arange(examples.start, examples.stop)))
            advance(len(examples))
            return data

        size = self._chunk
        chunks = [[own[at : at + size] for at in range(0, len(own), size)] for _, own in shards]
        with closing(map_ahead(encode, chain(*chunks), self.task.threads or threads)) as encoded:
            for (path, _), own in zip(shards, chunks, strict=True):
                with written_whole(path, path.parent) as file:
                    file.writelines(form.framed(islice(encoded, len(own))))


def job_name(path: Path) -> str:
    """A file's name, less the numbers of a shard."""
    return re.sub(r"-\d{5}-of-\d{5}$", "", path.name)


@contextmanager
def publishing(paths: list[Path]) -> Iterator[list[Path]]:
    """Yield a place to write each file, and put them all in place afterwards.

    The shards of any earlier job of that name go first, so a kill leaves that job, or this one, or
    missing shards: never a mix.
    """
    folder, name = paths[0].parent.absolute(), job_name(paths[0])
    with staging_beside(folder / name) as staged:
        yield [staged / path.name for path in paths]
        for old in folder.iterdir() if name != paths[0].name else ():
            if old.name != name == job_name(old):
                old.unlink()
        for path in reversed(paths):
            os.replace(staged / path.name, path)
