"""A batch's seeds as TF-GNN's `_readout` sets, and back."""

from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, take
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Context
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.concat import joined_columns
from graphfeed.ops.regroup import regroup

READOUT = "_readout"
ROLES = {"node": "seed", "src": "source", "dst": "target"}


def with_readout(given: Graph, *fields: str) -> Graph:
    """The graph as TF-GNN lays it out. Some `fields` of each seed go along, as `"#name"`.

    Seeds of whole graphs are context. Others are a `_readout` node each; unpadded, masked ones are
    left out. Seeds of several sets share `_readout`, and need labels of one kind.
    """
    graph = regroup(given).directed()
    count, nodes, context = graph.num_components, dict(graph.nodes), graph.context.columns
    edges = dict(graph.edges)
    tables = dict(graph.seeds) if isinstance(graph, Batch) else {}
    if (whole := tables.pop("graph", None)) is not None:
        own = _columns(whole, fields)
        own.pop("graph")
        rows = np.full(count, whole.size - 1)  # further components of padding repeat the last seed
        rows[whole["graph"][::-1]] = np.arange(whole.size)[::-1]
        if clash := own.keys() & context.keys():
            raise ValueError(
                f"the context has a column {min(clash)!r}, which the seeds need; rename it"
            )
        context |= {name: column.take(rows) for name, column in own.items()}
        for name in set(fields) & {"mask", "example"}:
            context[f"#{name}"].read()[~graph.context.mask] = -(name == "example")
    if tables and isinstance(graph, Batch):
        _add_readout(graph, tables, fields, nodes, edges)
    return Graph.of(nodes, edges, Context.of(count, context, mask=graph.context.mask))


def _columns(seeds: Seeds, fields: tuple[str, ...]) -> dict[str, Column]:
    return {**seeds.columns, **{f"#{name}": Column.of(getattr(seeds, name)) for name in fields}}


def _add_readout(
    batch: Batch,
    tables: dict[str, Seeds],
    fields: tuple[str, ...],
    nodes: dict[str, Any],
    edges: dict[str, Any],
) -> None:
    if READOUT in nodes:
        raise ValueError(f"the graph has a set {READOUT!r}, which the seeds need; rename it")
    kept = {name: np.flatnonzero(seeds.mask | batch.padded) for name, seeds in tables.items()}
    homes = {name: seeds.component[kept[name]] for name, seeds in tables.items()}
    parts = [
        {n: c.take(kept[name]) for n, c in _columns(s, fields).items() if n not in s.refs}
        for name, s in tables.items()
    ]
    every = np.concatenate(list(homes.values()))
    order, count = every.argsort(kind="stable"), batch.num_components
    if any(part.keys() != parts[0].keys() for part in parts):
        raise ValueError("the seeds of several sets must all have labels, or none")
    columns = {
        key: joined_columns([part[key] for part in parts], f"the seeds' {key!r}").take(order)
        for key in parts[0]
    }
    sizes = np.bincount(every, minlength=count)
    nodes[READOUT] = NodeSet.of(len(order), columns, num_components=count, sizes=sizes)
    places, first = order.argsort().astype(INT32), 0
    for name, seeds in tables.items():
        own = homes[name].argsort(kind="stable")
        for column, node_set in seeds.refs.items():
            src, dst = take(seeds[column], kept[name][own]), places[first + own]
            sizes = np.bincount(homes[name], minlength=count)
            suffix = f"/{name}" if len(tables) > 1 else ""
            edges[f"{READOUT}/{ROLES[column]}{suffix}"] = EdgeSet.of(
                len(own), {}, node_set, src, READOUT, dst, num_components=count, sizes=sizes
            )
        first += len(own)


def seeds_from_readout(
    nodes: dict[str, NodeSet], edges: dict[str, EdgeSet], examples: Array, link: str | None
) -> dict[str, Seeds]:
    """Take the `_readout` sets out, and return their seeds. `examples` has one a component."""
    roles = {name: name.split("/")[1:] for name in edges if name.startswith(f"{READOUT}/")}
    if (
        READOUT not in nodes
        or not roles
        or any(role[0] not in ROLES.values() for role in roles.values())
    ):
        return {}
    readout, groups, tables = nodes.pop(READOUT), dict[Any, dict[str, EdgeSet]](), {}
    for column, role in ROLES.items():
        for name, (own, *suffix) in roles.items():
            if own == role:
                groups.setdefault((column == "node", *suffix), {})[column] = edges.pop(name)
    for (_, *suffix), ends in groups.items():
        rows = np.sort(next(iter(ends.values())).dst)
        if any(not np.array_equal(np.sort(end.dst), rows) for end in ends.values()) or len(
            ends
        ) == ("node" not in ends):
            raise ValueError(f"each {READOUT} node needs one seed, or one source and one target")
        order = np.arange(len(rows))
        if "positive" in readout:  # all positives come first
            order = np.argsort(~readout["positive"][rows], kind="stable")
        columns = {key: Column.of(end.src[end.dst.argsort()][order]) for key, end in ends.items()}
        columns |= {
            key: column.take(rows[order])
            for key, column in readout.columns.items()
            if key[:1] != "#"
        }
        refs = {key: end.src_set for key, end in ends.items()}
        if "node" not in refs:
            columns.setdefault("positive", Column.of(np.ones(len(rows), bool)))
        joining = [
            name
            for name, each in edges.items()
            if [each.src_set, each.dst_set] == list(refs.values())
        ]
        name = "/".join(suffix) or refs.get("node") or link or next(iter(joining), "link")
        keys = [nodes[of].keys_of(columns[key].read()) for key, of in refs.items()]
        tables[name] = Seeds.of(
            "node" if "node" in refs else "link",
            examples[readout.component[rows[order]]],
            columns,
            refs=refs,
            keys=keys[0] if len(keys) == 1 else tuple(keys),
            labelled="label" in columns,
        )
    return tables
