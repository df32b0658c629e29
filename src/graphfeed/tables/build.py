"""`from_tables`."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from graphfeed.graph.graph import Graph
from graphfeed.graph.spool import Space
from graphfeed.store.publish import staging
from graphfeed.store.read import open_store
from graphfeed.store.write import write_and_publish
from graphfeed.tables.specs import EdgeTable, NodeTable, Table


def from_tables(
    nodes: Mapping[str, NodeTable] | None = None,
    edges: Mapping[str, EdgeTable] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    context: Table | None = None,
    memory: str | int = "1GB",
    progress: bool | None = None,
) -> Graph:
    """A graph from tables. Keys stay as written, and rows keep their order.

    Args:
        nodes: A table for each node set. A set without one is made of the keys that edges name.
        edges: A table for each edge set.
        out: Stream into a store at this path, and return it opened.
        context: A table with a row per component.
        memory: With `out`, the most memory that the process needs, whatever the graph's size.
        progress: Whether to show it. By default it shows with `out`, on a terminal or in a
            notebook.
    """
    from graphfeed.tables.builder import Builder
    from graphfeed.tables.progress import progress_bar
    from graphfeed.tables.workspace import Workspace, as_memory

    nodes, edges = _checked(nodes, NodeTable, "nodes"), _checked(edges, EdgeTable, "edges")
    if not nodes and not edges:
        raise ValueError("there are no tables; give nodes=, edges= or both")
    limit = as_memory(memory)
    with ExitStack() as stack:
        target, folder = (None, None) if out is None else stack.enter_context(staging(out))
        bar = stack.enter_context(progress_bar(False if progress is None and not out else progress))
        workspace = Workspace(stack.enter_context(Space(folder)), limit, bar)
        graph = Builder(nodes, edges, workspace).graph(context)
        if target is None or folder is None:
            return graph
        for name, edge_set in graph.edges.items():
            if edge_set.reverse_of is None:
                with workspace.step(f"Indexing {name}"):
                    edge_set.index_in(workspace.space.allocate)
        with workspace.step(f"Writing {target.name}"):
            write_and_publish(graph, folder, target)
    return open_store(target)


def _checked(tables: Any, kind: type, what: str) -> dict[str, Any]:
    if tables is None:
        return {}
    if not isinstance(tables, Mapping) or not all(isinstance(t, kind) for t in tables.values()):
        raise TypeError(f"give {what} as {{set name: gf.{kind.__name__}(...)}}")
    return dict(tables)
