"""Write a task as an AGL sample table."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import deflate
import numpy as np
import pybase64

from graphfeed.arrays.checks import as_int, one_of
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.records.agl.message import encode
from graphfeed.records.agl.seeds import as_table
from graphfeed.records.jobs import Job, Piece, as_records
from graphfeed.records.shards import Output
from graphfeed.store.publish import locked, staging_beside
from graphfeed.tables.specs import LONGEST_LINE
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task


def _cells(batch: Batch, ends: list[str]) -> list[bytes]:
    """A cell for each component, with these columns of the seeds as its roots."""
    found: dict[str, list[np.ndarray]] = {}
    for seeds in batch.seeds.values():
        for end in (end for end in ends if end in seeds.refs):
            found.setdefault(seeds.refs[end], []).append(seeds[end])
    if batch.whole:
        found = {
            name: [np.arange(nodes.size, dtype=np.int32)] for name, nodes in batch.nodes.items()
        }
    roots = {}
    for name, parts in found.items():
        rows = np.concatenate(parts)
        offsets, ordered, _ = group_by(
            batch.nodes[name].component[rows], rows, batch.num_components
        )
        roots[name] = ordered, offsets
    data, offsets = encode(batch, roots)
    packed = (
        deflate.gzip_compress(data[start:stop].data, 1)
        for start, stop in pairwise(offsets.tolist())
    )
    return [pybase64.b64encode(each) for each in packed]


def _line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # it quotes only the characters of its own line end
    return text.getvalue()[:-2].encode() + b"\n"


class _Csv:
    """With `halves`, the tasks round each end of a link, a row has two graphs."""

    def __init__(self, job: Job, halves: list[LinkTask]) -> None:
        self._keys, self._halves = job.keys, halves
        graphs = ["graph_feature", "graph_feature_2"][: len(halves) or 1]
        self._header = _line([*graphs, *as_table(job.sample)])

    def encode(self, batch: Batch) -> Piece:
        examples = np.sort(np.concatenate([seeds.example for seeds in batch.seeds.values()]))
        graphs = [
            _cells(as_records(half.build_batch(examples, self._keys)), ["src"])
            for half in self._halves
        ] or [_cells(batch, ["node", "src", "dst"])]
        # The graphs' cells need no quoting, and the csv module would be slow to see that.
        rest = map(_line, zip(*as_table(batch).values(), strict=True))
        rows = [b",".join(cells) for cells in zip(*graphs, rest, strict=True)]
        if (longest := max(map(len, rows), default=0)) > LONGEST_LINE:
            raise ValueError(
                f"a row would have {longest:,} bytes, over the limit of 4 MiB; use smaller fanouts"
            )
        data = b"".join(rows)
        return Piece(data, len(rows), checksummed=data)

    def framed(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        return chain([Piece(self._header, checksummed=self._header)], pieces)


def write_agl(
    task: Task,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    link: str = "merged",
    client: Any = None,
    progress: bool | None = None,
) -> None:
    """Write a CSV table with a row for each example, as AGL's sampler does.

    Args:
        task: Any task. Each negative of a link task gets a row of its own.
        path: A file, or `name@N` for N shards.
        seed: The key to every random choice.
        link: `"merged"` for one graph round both ends, or `"two_graphs"` for one round each.
        client: A `dask.distributed.Client`, whose workers then write a shard at a time.
        progress: Whether to show it. By default it shows on a terminal or in a notebook.
    """
    output = Output(path)
    seed = as_int(seed, "seed", least=None)
    two = one_of(link, ("merged", "two_graphs"), "link") == "two_graphs"
    if isinstance(task, LinkTask):
        task = task.with_negatives_as_examples(Streams.of(seed, 0))
    elif two:
        raise ValueError("link='two_graphs' needs a LinkTask")
    if os.fspath(path).lower().endswith((".gz", ".zst")):
        raise ValueError(f"{path} would not be compressed, since its cells are; name it .csv")
    job = Job(task, seed)
    halves = [task.around(end) for end in ("src", "dst") if two and isinstance(task, LinkTask)]
    with staging_beside(output.folder / output.name) as staged:
        written = job.write(output, staged, _Csv(job, halves), client, progress)
        with locked(output.folder):
            output.publish(staged, written)
