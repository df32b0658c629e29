"""The inputs of AGL's sampler: its spec, and its node, edge and seed tables."""

import ast
import json
import os
from contextlib import suppress
from typing import Any

import numpy as np

from graphfeed.arrays.checks import named, one_of, refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import offsets_of
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.literals import parsing_literal
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.records.agl.message import DENSE, SPARSE_K, SPARSE_KV, AglFeature, AglSpec
from graphfeed.sampling.plan import Sampler
from graphfeed.tables.build import from_tables
from graphfeed.tables.specs import EdgeTable, Field, NodeTable
from graphfeed.tasks.groups import GroupTask
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.nodes import NodeTask
from graphfeed.tasks.task import Task

PathLike = str | os.PathLike[str]
LAYOUTS = {"dense": DENSE, "sparse_kv": SPARSE_KV, "kv": SPARSE_KV, "sparse_k": SPARSE_K}
KINDS = {
    "float": np.float32, "float32": np.float32, "double": np.float64, "float64": np.float64,
    "int64": np.int64, "long": np.int64, "string": bytes, "str": bytes,
}  # fmt: skip


def parse_spec(given: Any) -> AglSpec:
    """AGL's `subgraph_spec`: a dict, or JSON, in which single quotes are allowed."""
    spec = AglSpec()
    try:
        if isinstance(given, str):
            with suppress(ValueError):
                given = json.loads(given)
        if isinstance(given, str):
            with parsing_literal():
                given = ast.literal_eval(given)
        for part, known in (("node", spec.nodes), ("edge", spec.edges)):
            for entry in given.get(f"{part}_spec", ()):
                own = known[entry[f"{part}_name"]] = {}
                for each in entry.get("features", ()):
                    layout = named(LAYOUTS, each["type"], "feature type")
                    kind = named(
                        KINDS,
                        each.get("key", "int64") if layout == SPARSE_K else each["value"],
                        "dtype",
                    )
                    own[each["name"]] = AglFeature(layout, kind, int(each["dim"]))
                if part == "edge":
                    spec.ends[entry["edge_name"]] = entry["n1_name"], entry["n2_name"]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"the subgraph spec is not valid: {error!r}") from None
    return spec


def _features(cells: Column, features: dict[str, AglFeature], what: str) -> dict[str, Column]:
    """Cells hold each feature in turn, between tabs; values have blanks or commas between them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from graphfeed.tables.cells import as_arrow, as_ragged, empty_as_null

    text = as_arrow(cells.values)  # type: ignore[arg-type]
    padded = pc.binary_join_element_wise(
        text, *(pa.scalar(each, text.type) for each in ("\t" * len(features), ""))
    )
    parts, columns = pc.split_pattern(padded, "\t"), {}
    for at, (name, (layout, kind, dim)) in enumerate(features.items()):
        words = pc.utf8_trim_whitespace(pc.replace_substring(pc.list_element(parts, at), ",", " "))
        lists = pc.utf8_split_whitespace(empty_as_null(words))
        lengths, flat = pc.fill_null(pc.list_value_length(lists), 0).to_numpy(), lists.flatten()
        if layout == DENSE and (lengths != dim).any():
            row = int((lengths != dim).argmax())
            raise ValueError(
                f"{what}, row {row + 1}: {name!r} has {lengths[row]} values, not {dim}"
            )
        try:
            pairs = pc.split_pattern(flat, ":") if layout == SPARSE_KV else None
            flat = flat if pairs is None else pc.list_element(pairs, 1)
            values = (
                as_ragged(flat)
                if kind is bytes
                else flat.cast(pa.from_numpy_dtype(kind)).to_numpy()
            )
            if pairs is not None:
                columns[name] = Column(
                    Sparse(
                        values, pc.list_element(pairs, 0).cast(pa.int64()), offsets_of(lengths), dim
                    )
                )
            elif layout == DENSE and kind is not bytes:
                columns[name] = Column(values.reshape(-1, dim))  # type: ignore[union-attr]
            else:
                columns[name] = Column(
                    values if layout == DENSE and dim == 1 else Ragged(values, offsets_of(lengths))
                )
        except (pa.ArrowInvalid, ValueError) as error:
            raise ValueError(f"{what}: {name!r} does not parse: {error}") from None
    return columns


def read_agl_tables(
    edges: PathLike, nodes: PathLike | None = None, spec: Any = None, *, time: str | None = None
) -> Graph:
    """The graph of AGL's edge table and optional node table. Edges go from `node2_id` to
    `node1_id`.

    Args:
        edges: The edge table. Its attribute columns are kept, for `weight`, `where` and the like.
        nodes: The node table.
        spec: AGL's `subgraph_spec`, which says what the feature cells hold.
        time: The edge attribute that holds times.
    """
    parsed = parse_spec(spec or {})
    node_spec, edge_spec = (next(iter(each.values()), {}) for each in (parsed.nodes, parsed.edges))
    if node_spec and nodes is None:
        raise ValueError("the spec lists node features; give the node table as nodes=")
    table = EdgeTable(edges, "node2_id", "node1_id", time=time)
    cells = {"node_feature": Field("node_feature", kind="text", trim=False)} if node_spec else {}
    graph = from_tables(
        (nodes and {"node": NodeTable(nodes, "node_id", columns=cells)}) or None, {"edge": table}
    )
    node_data = (
        _features(graph.node.column("node_feature"), node_spec, str(nodes))
        if node_spec and nodes
        else {}
    )
    edge_data = {
        name: column for name, column in graph.edge.columns.items() if name != "edge_feature"
    }
    if edge_spec:
        raw = from_tables(
            {
                "rows": NodeTable(
                    edges, columns={"cell": Field("edge_feature", kind="text", trim=False)}
                )
            }
        )
        features = _features(raw.node.column("cell"), edge_spec, str(edges))
        edge_data |= {name: column for name, column in features.items() if name != time}
    edge_set = EdgeSet("node", graph.edge.src, "node", graph.edge.dst, edge_data, time=time)
    return Graph(
        {"node": NodeSet(graph.node.size, node_data, keys=graph.node.keys)}, {"edge": edge_set}
    )


def agl_task(
    graph: Graph,
    seeds: PathLike,
    sampler: Sampler,
    *,
    level: str | None = None,
    time: str | None = None,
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
        options: Those of the task.
    """
    from graphfeed.tables.sources import header_of

    level = level and one_of(level, ("label_on_graph", "label_on_node"), "level")
    names = header_of(seeds, ["node1_id", "node2_id"], ["node_id"])
    ends = ["node1_id", "node2_id"] if "node1_id" in names and not level else ["node_id"]
    fields: dict[str, Any] = dict.fromkeys(ends + ["seed"] * (level == "label_on_node"), "text")
    fields |= {"label": "vector"} if "label" in names else {}
    table = from_tables({"seeds": NodeTable(seeds, columns=fields, time=time)}).node
    labels, times = (table[name] if name and name in table else None for name in ("label", time))
    labels = labels[:, 0] if labels is not None and labels.shape[1:] == (1,) else labels
    if level == "label_on_node":
        index = KeyIndex("text")
        groups = index.add(table["seed"])
        offsets, nodes, rows = group_by(groups, graph.node.lookup(table["node_id"]), index.count)
        assert rows is not None
        if times is not None:
            firsts = times[rows[offsets[:-1]]]
            refuse(times, times != firsts[groups], f"{seeds}: {time}", "give a group one time")
            times = firsts
        options.setdefault("member_labels", None if labels is None else labels[rows])
        return GroupTask(graph, Ragged(nodes, offsets), sampler, time=times, **options)
    options = {"labels": labels, "time": times, **options}
    if level == "label_on_graph":
        lists = Ragged.from_rows(cell.split() for cell in table["node_id"])
        members = Ragged(graph.node.lookup(lists.values), lists.offsets)
        return GroupTask(graph, members, sampler, **options)
    ids = [graph.node.lookup(table[end]) for end in ends]
    if len(ids) == 2:
        return LinkTask(graph, ids, sampler, **options)
    return NodeTask(graph, ids[0], sampler, **options)
