"""The seed table of AGL's sampler, as a task."""

import os
from typing import Any, Literal

from graphfeed.arrays.checks import one_of, refuse
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.remote.url import PathOrUrl, StorageOptions, as_location
from graphfeed.sampling.sampler import Sampler
from graphfeed.tables.arrow_import import import_arrow
from graphfeed.tables.build import from_tables
from graphfeed.tables.downloads import Downloads
from graphfeed.tables.specs import NodeTable
from graphfeed.tasks.examples import KnownRows
from graphfeed.tasks.groups import GroupTask
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.nodes import NodeTask
from graphfeed.tasks.task import Task


def agl_task(
    graph: Graph,
    seeds: PathOrUrl,
    sampler: Sampler,
    *,
    level: Literal["label_on_graph", "label_on_node"] | None = None,
    time: str | None = None,
    storage_options: StorageOptions = None,
    **options: Any,
) -> Task:
    """The task of AGL's seed table: `node_id`, or `node1_id` and `node2_id`, and a `label`.

    Args:
        graph: The graph to sample from.
        seeds: The seed table.
        sampler: Such as `gf.Neighbors([10, 10])`.
        level: For graph-level samples: `"label_on_graph"`, where a row lists a group's nodes with
            blanks between them, or `"label_on_node"`, where rows of one `seed` are a group.
        time: The table's column of times.
        storage_options: For fsspec, if the table is at a URL.
        options: Those of the task.
    """
    if level:
        one_of(level, ("label_on_graph", "label_on_node"), "level")
    with Downloads(storage_options) as downloads:
        table = _read_seed_table(downloads.table(seeds), level, time)
    times = table[time] if time else None
    labels = table["label"] if "label" in table else None  # noqa: SIM401 (a table has no `get`)
    if labels is not None and labels.shape[1:] == (1,):
        labels = labels[:, 0]

    if level == "label_on_node":
        index = KeyIndex("text")
        groups = index.add(table["seed"])
        offsets, members, rows = group_by(groups, graph.node.lookup(table["node_id"]), index.count)
        assert rows is not None
        if times is not None:
            first_times = times[rows[offsets[:-1]]]
            what = f"{as_location(seeds)}: {time}"
            refuse(times, times != first_times[groups], what, "give a group one time")
            times = first_times
        options.setdefault("member_labels", None if labels is None else labels[rows])
        return GroupTask(graph, Ragged(members, offsets), sampler, time=times, **options)

    options = {"labels": labels, "time": times, **options}
    if level == "label_on_graph":
        keys = Ragged.from_rows(cell.split() for cell in table["node_id"])
        members_by_group = Ragged(graph.node.lookup(keys.values), keys.offsets)
        return GroupTask(graph, members_by_group, sampler, **options)
    if "node1_id" in table:
        pairs = graph.node.lookup(table["node1_id"]), graph.node.lookup(table["node2_id"])
        return LinkTask(graph, pairs, sampler, **options)
    return NodeTask(graph, KnownRows(graph.node.lookup(table["node_id"])), sampler, **options)


def _read_seed_table(path: str | os.PathLike[str], level: str | None, time: str | None) -> NodeSet:
    """The columns that a task of this level needs. Keys stay text."""
    import_arrow()
    from graphfeed.tables.sources import header_of

    header = header_of(path, ["node1_id", "node2_id"], ["node_id"])
    if "node1_id" in header and not level:
        kinds = {"node1_id": "text", "node2_id": "text"}
    else:
        kinds = {"node_id": "text"}
    if level == "label_on_node":
        kinds["seed"] = "text"
    if "label" in header:
        kinds["label"] = "vector"
    return from_tables({"seeds": NodeTable(path, columns=kinds, time=time, null=[])}).node
