"""Plain NumPy: a batch as a flat dict, and a graph from a list of dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_integers, named
from graphfeed.arrays.columns import Column, as_column
from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import with_shifted_refs
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.concat import joined_columns
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit


def flat_columns(rows: Rows, *fields: str) -> dict[str, Array]:
    """A table's columns, and some of its fields, as plain arrays by name."""
    arrays = {}
    for name, column in rows.columns.items():
        values, prefix = column.values, name
        while isinstance(values, Ragged):
            arrays[f"{prefix}.offsets"], values, prefix = (
                values.offsets,
                values.values,
                f"{prefix}.values",
            )
        if isinstance(values, Sparse):
            arrays.update(
                {f"{name}.{part}": getattr(values, part) for part in ("data", "indices", "indptr")}
            )
        else:
            timed = isinstance(values, np.ndarray) and values.dtype.kind in "mM"  # or a tensor
            arrays[prefix] = values.view(INT64) if timed else values
        if column.valid is not None:
            arrays[f"{name}.valid"] = column.valid
    for field in fields:
        name = f"#{field}" if field in arrays else field  # the user's column keeps its name
        arrays[name] = getattr(rows, field)
    return arrays


def seed_prefix(batch: Batch, name: str) -> str:
    """What the keys of a seed table start with in `to_dict`."""
    single = len(batch.seeds) == 1 and "seed" not in batch.sets
    return "seed" if single else f"seeds.{name}"


@per_device(stack)
def to_dict(batch: Graph) -> dict[str, Array]:
    """Every array of a batch, under keys such as `"node.x"`, `"edge.src"` and `"seed.label"`.

    With several seed tables those are `"seeds.NAME.label"`; blocks are `"blocks.0.edge.src"`.
    """
    batch = in_one_unit(batch)
    tables = {name: flat_columns(rows, *Rows.ARRAYS) for name, rows in batch.nodes.items()}
    tables |= {name: flat_columns(rows, *EdgeSet.ARRAYS) for name, rows in batch.edges.items()}
    tables["#context" if "context" in tables else "context"] = flat_columns(
        batch.context, "ids", "mask"
    )
    if isinstance(batch, Batch):
        for name, seeds in batch.seeds.items():
            tables[seed_prefix(batch, name)] = flat_columns(seeds, *seeds.ARRAYS)
        for at, block in enumerate(batch.blocks):
            for name, edges in block.edges.items():
                tables[f"blocks.{at}.{name}"] = flat_columns(
                    edges, "src", "dst", "indptr", "ids", "mask"
                )
    return {
        f"{table}.{name}": array
        for table, arrays in tables.items()
        for name, array in arrays.items()
    }


def entries(graphs: Sequence[Mapping[str, Any]], key: str) -> list[Any]:
    """One entry of every graph."""
    try:
        return [graph[key] for graph in graphs]
    except KeyError:
        at = next(at for at, graph in enumerate(graphs) if key not in graph)
        raise ValueError(
            f"graph {at} has no {key!r}; it has: {', '.join(map(repr, graphs[at]))}"
        ) from None


def end_to_end(parts: list[Any], what: str) -> tuple[Column, Array]:
    """A column with each graph's rows, and how many each has. `[]` stands for none."""
    try:
        sizes = np.fromiter(
            (p.shape[0] if hasattr(p, "tocsr") else len(p) for p in parts), INT64, len(parts)
        )
    except TypeError:
        raise ValueError(
            f"{what} is a single value in some graph; give an array with a row per item"
        ) from None
    filled = [part for part, size in zip(parts, sizes.tolist(), strict=True) if size] or parts[:1]
    if all(type(part) in (np.ndarray, list) for part in filled):
        try:
            values = np.concatenate(filled)
            # NumPy would turn one graph's numbers into text, to join them with another's text.
            is_text = values.dtype.kind in "US"
            if not is_text or all(np.asarray(part).dtype.kind in "US" for part in filled):
                return as_column(values, what), sizes
        except (ValueError, TypeError):
            pass  # the slow way handles ragged rows, or names the graph at fault
    return joined_columns([as_column(part, what) for part in parts], what), sizes


def check_local(values: Array, counts: Array, limits: Array, what: str, least: int = 0) -> None:
    """Refuse an index that leaves its own graph. Each graph has `counts` rows of `values`."""
    wrong = ((least > values.T) | (limits.repeat(counts) <= values.T)).T
    if wrong.any():
        at = np.unravel_index(wrong.argmax(), wrong.shape)
        graph = offsets_of(counts).searchsorted(at[0], "right") - 1
        raise ValueError(
            f"graph {graph} has {values[at]} in {what}, but only {limits[graph]} rows to point at"
        )


def from_dicts(
    graphs: Sequence[Mapping[str, Any]],
    *,
    src: str | tuple[str, int] = "src",
    dst: str | tuple[str, int] = "dst",
    nodes: Sequence[str] = (),
    edges: Sequence[str] = (),
    context: Sequence[str] = (),
    num_nodes: str | None = None,
    refs: Mapping[str, str] | None = None,
    undirected: bool = False,
) -> Graph:
    """A component for each dict of arrays. Indices count within each graph.

    Args:
        graphs: The dicts.
        src: The key of the edges' sources, or `(key, column)` in an array of shape `[edges, 2]`.
        dst: Likewise.
        nodes: The keys with a row per node.
        edges: The keys with a row per edge.
        context: The keys with one value per graph.
        num_nodes: The key of the number of nodes, if no key has a row per node.
        refs: `{key: "node" or "edge"}` for keys that hold row numbers. One that is in neither
            `nodes` nor `edges`, such as angles, has any number of rows. It becomes a node set of
            its own, `graph.nodes[key]`, with the column `key`.
        undirected: Whether each edge is usable both ways.
    """
    graphs, refs = list(graphs), dict(refs or {})
    if not graphs or not (nodes or num_nodes):
        raise ValueError("give one or more graphs, and the keys in nodes= or the key num_nodes=")
    index_keys = [key for key in refs if key not in (*nodes, *edges)]
    for key in index_keys:
        if key in context:
            raise ValueError(f"{key!r} is in both refs= and context=; leave it out of context=")
        if key in ("node", "edge"):
            raise ValueError(f"refs names {key!r}, which is the name of a set; rename the key")
    ends = [end if isinstance(end, tuple) else (end, None) for end in (src, dst)]
    keys = dict.fromkeys([*nodes, *edges, *index_keys, ends[0][0], ends[1][0]])
    joined = {key: end_to_end(entries(graphs, key), repr(key)) for key in keys}
    sizes = {"edge": joined[ends[0][0]][1]}
    sizes["node"] = (
        as_integers(entries(graphs, num_nodes), num_nodes) if num_nodes else joined[nodes[0]][1]
    )
    for name, own in (("node", nodes), ("edge", [*edges, ends[1][0]])):
        for key in own:
            if len(differing := np.flatnonzero(joined[key][1] != sizes[name])):
                at = differing[0]
                raise ValueError(
                    f"graph {at} has {sizes[name][at]} {name}s, but {joined[key][1][at]} rows of "
                    f"{key!r}"
                )
    starts, pairs = {name: offsets_of(each)[:-1] for name, each in sizes.items()}, []
    for key, column in ends:
        ids = as_integers(joined[key][0].values, repr(key), flat=column is None)
        if column is not None and len(ids):
            if ids.ndim != 2 or ids.shape[1] != 2:
                raise ValueError(
                    f"{key!r} has rows of shape {ids.shape[1:]}; give it as [edges, 2]"
                )
            ids = ids[:, column]
        check_local(ids.reshape(-1), sizes["edge"], sizes["node"], repr(key))
        pairs.append(ids.reshape(-1) + starts["node"].repeat(sizes["edge"]))

    def options(name: str, own: Sequence[str]) -> dict[str, Any]:
        data = {key: joined[key][0] for key in own}
        return {
            "data": data,
            "sizes": sizes[name],
            "refs": {k: t for k, t in refs.items() if k in own},
        }

    for key, target in refs.items():
        named(starts, target, "set")
        rows, counts = joined[key]
        if isinstance(rows.values, np.ndarray) and rows.valid is None:
            ids = as_integers(rows.values, repr(key), flat=False)
            check_local(ids, counts, sizes[target], repr(key), least=-1)
            joined[key] = Column(ids), counts  # `[]` would be floats
    index_sets = {}
    for key in index_keys:
        sizes[key] = joined[key][1]
        index_set = NodeSet(int(sizes[key].sum()), **options(key, [key]))
        index_sets[key] = with_shifted_refs(index_set, starts, sizes[key])
    node_set = NodeSet(int(sizes["node"].sum()), **options("node", nodes))
    edge_set = EdgeSet(
        "node", pairs[0], "node", pairs[1], undirected=undirected, **options("edge", edges)
    )
    return Graph(
        {"node": with_shifted_refs(node_set, starts, sizes["node"]), **index_sets},
        {"edge": with_shifted_refs(edge_set, starts, sizes["edge"])},
        {key: entries(graphs, key) for key in context},
    )
