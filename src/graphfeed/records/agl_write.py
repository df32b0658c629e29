"""Write a task as an AGL sample table."""

import binascii
import csv
import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import IO, Any

import numpy as np

from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.checks import one_of
from graphfeed.graph.grouping import regroup, seed_components
from graphfeed.loading.link_task import LinkTask
from graphfeed.loading.task import Keys, Task
from graphfeed.records.agl_message import encode
from graphfeed.records.jobs import Job, publishing
from graphfeed.records.tfrecord import shard_paths


def _cells(batch: Batch, ends: list[str]) -> list[str]:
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
        zlib.compress(data[start:stop].data, 1, 31) for start, stop in pairwise(offsets.tolist())
    )
    return [binascii.b2a_base64(each, newline=False).decode() for each in packed]


def _as_text(values: Any) -> list[str]:
    """A cell a row: a vector's values have blanks between them, and a missing one is empty."""
    rows = values.toarray().tolist() if hasattr(values, "toarray") else values.tolist()
    return [
        ""
        if row is None
        else " ".join(map(str, np.ravel(row).tolist()))
        if isinstance(row, list)
        else str(row)
        for row in rows
    ]


def _table(batch: Batch) -> dict[str, list[str]]:
    """The columns beside the graphs, with a row per component."""
    table: dict[str, list[str]] = {}
    for seeds in batch.seeds.values():
        own = {"seed": _as_text(seeds.example)}
        if "node" in seeds:
            own["node_id"] = _as_text(seeds.keys)
        elif "src" in seeds and not batch.whole:
            own["node1_id"], own["node2_id"] = map(_as_text, seeds.keys)
        own |= {name: _as_text(seeds[name]) for name in ("label", "time") if name in seeds}
        listed = batch.whole and "graph" not in seeds  # a label on each node
        for name, cells in own.items():
            column = table.setdefault(
                f"{name}_list" if listed and name != "seed" else name, [""] * batch.num_components
            )
            for home, cell in zip(seed_components(batch, seeds).tolist(), cells, strict=True):
                column[home] = (
                    f"{column[home]}\t{cell}"
                    if listed and name != "seed" and column[home]
                    else cell
                )
    return table | {
        name: _as_text(batch.context[name]) for name in batch.context if name not in table
    }


def write_agl(
    task: Task,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    link: str = "merged",
    progress: bool | None = None,
) -> None:
    """Write a CSV table with a row for each example, as AGL's sampler does.

    Args:
        task: Any task. Each negative of a link task gets a row of its own.
        path: A file, or `name@N` for N shards.
        seed: The key to every random choice.
        link: `"merged"` for one graph round both ends, or `"two_graphs"` for one round each.
        progress: Whether to show it. By default it shows on a terminal or in a notebook.
    """
    two = one_of(link, ("merged", "two_graphs"), "link") == "two_graphs"
    if isinstance(task, LinkTask):
        task = task.with_negatives_as_examples(Keys.of(seed, 0))
    elif two:
        raise ValueError("link='two_graphs' needs a LinkTask")
    job = Job(task, seed, progress)
    halves = (
        [task.around(end) for end in ("src", "dst")] if two and isinstance(task, LinkTask) else []
    )

    def columns(batch: Batch) -> dict[str, list[str]]:
        table, examples = (
            _table(batch),
            np.sort(np.concatenate([s.example for s in batch.seeds.values()])),
        )
        if not halves:
            return {"graph_feature": _cells(batch, ["node", "src", "dst"]), **table}
        first, second = (
            _cells(regroup(half.build(examples, job.keys)), ["src"]) for half in halves
        )
        return {"graph_feature": first, "graph_feature_2": second, **table}

    def lines(rows: Any) -> bytes:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()

    def encoded(batch: Batch) -> bytes:
        table = columns(batch)
        graphs = zip(
            *[table.pop(name) for name in list(table) if name.startswith("graph_feature")],
            strict=True,
        )
        # The graphs' cells need no quoting, and the csv module would be slow to see that.
        rest = (lines([row]) for row in zip(*table.values(), strict=True))
        return b"".join(
            ",".join(cells).encode() + b"," + others
            for cells, others in zip(graphs, rest, strict=True)
        )

    header = lines([columns(job.sample)])

    @contextmanager
    def opened(file: IO[bytes]) -> Iterator[Callable[[Any], Any]]:
        file.write(header)
        yield file.write

    with publishing(shard_paths(path)) as staged:
        job.write(staged, encoded, opened)
