"""Sample a task's examples, encode them on threads, and put the files in place."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.graph.checks import as_int
from graphfeed.graph.grouping import regroup
from graphfeed.loading.prefetch import Prefetcher, usable_cores
from graphfeed.loading.task import Keys, Task
from graphfeed.store.publish import staging_beside

CHUNK_BYTES, MOST_EXAMPLES_A_CHUNK = 1 << 22, 2048


class Job:
    """The examples of a task, each a component of its own, with its seeds first."""

    def __init__(self, task: Task, seed: int, progress: bool | None) -> None:
        if not isinstance(task, Task):
            raise TypeError(f"task is a {type(task).__name__}; give one such as gf.NodeTask(...)")
        self._task, self._progress = task.apart(), progress
        self.keys = Keys.of(as_int(seed, "seed", least=None), 0)
        self.sample = self.build(np.arange(0, len(task), max(len(task) // 16, 1)))
        size = sum(
            16 * rows.size + sum(c.nbytes for c in rows.columns.values())
            for rows in self.sample.sets.values()
        )
        self._chunk = min(
            CHUNK_BYTES * self.sample.num_components // max(size, 1) + 1, MOST_EXAMPLES_A_CHUNK
        )

    def build(self, examples: np.ndarray) -> Batch:
        """The batch of some examples, with contiguous components."""
        return regroup(self._task.build(examples, self.keys))

    def write(
        self, paths: list[Path], encode: Callable[[Batch], Any], opened: Callable[[IO[bytes]], Any]
    ) -> None:
        """Write consecutive examples to each path.

        `opened` wraps a file, and yields its `write`.
        """
        from graphfeed.tables.progress import progress_bar

        bounds = [len(self._task) * at // len(paths) for at in range(len(paths) + 1)]
        shards = [
            [np.arange(a, min(a + self._chunk, stop)) for a in range(start, stop, self._chunk)]
            for start, stop in pairwise(bounds)
        ]
        chunks = [chunk for shard in shards for chunk in shard]
        encoded = Prefetcher(usable_cores()).map(lambda chunk: encode(self.build(chunk)), chunks)
        with closing(encoded), progress_bar(self._progress) as bar:
            counter = bar.add_task("Writing records", total=len(self._task))
            for path, shard in zip(paths, shards, strict=True):
                with path.open("wb") as file, opened(file) as write:
                    for chunk in shard:
                        write(next(encoded))
                        bar.advance(counter, len(chunk))


@contextmanager
def publishing(paths: list[Path]) -> Iterator[list[Path]]:
    """Yield a place to write each file, and put them all in place afterwards.

    The shards of any earlier job of that name go first, so a kill leaves that job, or this one, or
    missing shards: never a mix.
    """
    folder, name = paths[0].parent, re.sub(r"-\d{5}-of-\d{5}$", "", paths[0].name)
    with staging_beside(folder / name) as staged:
        yield [staged / path.name for path in paths]
        for old in folder.iterdir() if name != paths[0].name else ():
            if re.fullmatch(re.escape(name) + r"-\d{5}-of-\d{5}", old.name):
                old.unlink()
        for path in reversed(paths):
            os.replace(staged / path.name, path)
