"""Write a task as an AGL sample table."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from graphfeed.arrays.checks import as_int, one_of
from graphfeed.arrays.dense import INT32
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.records.agl.columns import as_table
from graphfeed.records.agl.encode import encode
from graphfeed.records.agl.message import Roots, packed
from graphfeed.records.at_url import output_at
from graphfeed.records.examples import ExampleBuilder
from graphfeed.records.jobs import Job, Piece
from graphfeed.remote.url import PathOrUrl, StorageOptions
from graphfeed.tables.specs import LONGEST_LINE
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task


def _roots(batch: Batch, ends: Iterable[str]) -> dict[str, Roots]:
    """The nodes in these columns of the seeds; or all the nodes of whole graphs."""
    parts: dict[str, list[Array]] = {}
    if batch.whole:
        parts = {name: [np.arange(nodes.size, dtype=INT32)] for name, nodes in batch.nodes.items()}
    else:
        for seeds in batch.seeds.values():
            for end in ends:
                if end in seeds.refs:
                    parts.setdefault(seeds.refs[end], []).append(seeds[end])
    roots = {}
    for name, own in parts.items():
        rows = np.concatenate(own)
        components = batch.nodes[name].component[rows]
        offsets, by_component, _ = group_by(components, rows, batch.num_components)
        roots[name] = Roots(by_component, offsets)
    return roots


def _graph_cells(batch: Batch, ends: Iterable[str] = ("node", "src", "dst")) -> list[bytes]:
    """A cell for each component, with these columns of the seeds as its roots."""
    data, offsets = encode(batch, _roots(batch, ends))
    return [packed(data[start:stop].data) for start, stop in pairwise(offsets.tolist())]


def _line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # it quotes only the characters of its own line end
    return text.getvalue().removesuffix("\r\n").encode() + b"\n"


def _is_of_links(batch: Batch) -> bool:
    return {seeds.kind for seeds in batch.seeds.values()} == {"link"}


def _with_one_link_each(batch: Batch) -> list[Batch]:
    """The batch with only each component's first link as a seed, then its second, and so on."""
    tables = batch.seeds
    kept = {name: np.flatnonzero(seeds.mask) for name, seeds in tables.items()}
    components = np.concatenate([tables[name].component[rows] for name, rows in kept.items()])
    # A link's turn is its place among those of its component.
    order = components.argsort(kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - components[order].searchsorted(components[order])
    by_table = np.split(turns, np.cumsum([len(rows) for rows in kept.values()])[:-1])
    return [
        batch.replace(
            seeds={
                name: tables[name].take(rows[own_turns == turn])
                for (name, rows), own_turns in zip(kept.items(), by_table, strict=True)
            }
        )
        for turn in range(turns.max(initial=0) + 1)
    ]


class _Csv:
    """With `halves`, the tasks round each end of a link, a row has two graphs."""

    def __init__(self, job: Job, halves: list[LinkTask]) -> None:
        self._halves = [ExampleBuilder(half, job.streams, job.sampled) for half in halves]
        graph_titles = ["graph_feature", "graph_feature_2"] if halves else ["graph_feature"]
        sample = _with_one_link_each(job.sample)[0] if _is_of_links(job.sample) else job.sample
        self._header = _line([*graph_titles, *as_table(sample)])

    def encode(self, batch: Batch) -> Piece:
        lines = self._link_rows(batch) if _is_of_links(batch) else self._rows(batch)
        if (longest := max(map(len, lines), default=0)) > LONGEST_LINE:
            raise ValueError(
                f"a row would have {longest:,} bytes, over the limit of 4 MiB; use smaller fanouts"
            )
        data = b"".join(lines)
        return Piece(data, len(lines), checksummed=data)

    def _link_rows(self, batch: Batch) -> list[bytes]:
        """A row holds one link, so an example with several has its graph in a row for each."""
        by_component: list[list[bytes]] = [[] for _ in range(batch.num_components)]
        for turn in _with_one_link_each(batch):
            rows = self._rows(turn)
            for seeds in turn.seeds.values():
                for component in seeds.component.tolist():
                    by_component[component].append(rows[component])
        return [row for own in by_component for row in own]

    def _rows(self, batch: Batch) -> list[bytes]:
        """A line for each component."""
        others = map(_line, zip(*as_table(batch).values(), strict=True))
        if self._halves:
            examples = np.sort(np.concatenate([seeds.example for seeds in batch.seeds.values()]))
            graphs = [_graph_cells(half.build(examples), ["src"]) for half in self._halves]
        else:
            graphs = [_graph_cells(batch)]
        # The graphs' cells need no quoting, and the csv module would be slow to see that.
        return [b",".join(cells) for cells in zip(*graphs, others, strict=True)]

    def framed(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        yield Piece(self._header, checksummed=self._header)
        yield from pieces


def write_agl(
    task: Task,
    path: PathOrUrl,
    *,
    seed: int = 0,
    link: Literal["merged", "two_graphs"] = "merged",
    client: Any = None,
    progress: bool | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write a CSV table with a row for each example, as AGL's sampler does.

    Args:
        task: Any task. Each negative of a link task gets a row of its own.
        path: A file, or `name@N` for N shards.
        seed: The key to every random choice.
        link: `"merged"` for one graph round both ends, or `"two_graphs"` for one round each.
        client: A `dask.distributed.Client`, whose workers then write a shard at a time.
        progress: Whether to show it. By default it shows on a terminal or in a notebook.
        storage_options: For fsspec, if the path is a URL.
    """
    output = output_at(path, storage_options)
    seed = as_int(seed, "seed", least=None)
    two_graphs = one_of(link, ("merged", "two_graphs"), "link") == "two_graphs"
    if not output.sharded and output.name.lower().endswith((".gz", ".zst")):
        raise ValueError(
            f"{output.files[0]} would not be compressed, since its cells are; name it .csv"
        )
    halves = []
    if isinstance(task, LinkTask) and not task.runs_users_code:
        task = task.with_negatives_as_examples(Streams.of(seed, 0))
        if two_graphs:
            halves = [task.around("src"), task.around("dst")]
    elif two_graphs:
        raise ValueError(
            "link='two_graphs' samples each end apart, so it needs a LinkTask itself, not a task "
            "that is made from one; give a LinkTask of these pairs, or use link='merged'"
        )
    job = Job(task, seed)
    with output.staging() as staged:
        written = job.write(output, staged, _Csv(job, halves), client, progress)
        with output.locked():
            output.publish(staged, written, {})
