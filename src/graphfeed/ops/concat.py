"""Many graphs as the components of one.

Every source of small graphs joins each column end to end, and hands the result to `GraphJoiner`.
That works on whole arrays, so a million molecules need no object each.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays.checks import as_integers, named
from graphfeed.arrays.columns import Column, as_column
from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import ABSENT, with_shifted_refs
from graphfeed.graph.rows import NO_REFS, Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.regroup import regroup

Table = TypeVar("Table", bound=Rows)
ROLES = ("time", "refs", "src_set", "dst_set", "reverse", "undirected")


class Joined(NamedTuple):
    """One column of every graph, end to end."""

    column: Column
    counts: Array  # the rows of each graph


class Indices(NamedTuple):
    """Row numbers that count within their own graphs, such as one end of each edge."""

    values: Any
    what: str  # as the user knows them


class GraphJoiner:
    """Makes one graph from the sets of many, whose row numbers count within each of them.

    A set's `counts` are its rows in each of those graphs. Where they have several components
    themselves, `sizes` are the rows in each component. Add the nodes before their edges.
    """

    def __init__(self) -> None:
        self._counts: dict[str, Array] = {}
        self._nodes: dict[str, NodeSet] = {}
        self._edges: dict[str, EdgeSet] = {}

    def add_nodes(
        self,
        name: str,
        counts: Any,
        data: Mapping[str, Any] | None = None,
        *,
        sizes: Any = None,
        time: str | None = None,
        refs: Mapping[str, str] = NO_REFS,
        keys: Keys | None = None,
        like: NodeSet | None = None,
    ) -> None:
        """Add a node set. Keys may repeat from one graph to the next; only `lookup` minds.

        `like` is a set that says where its times came from, and what its keys' parts are.
        """
        counts = self._counts[name] = np.asarray(counts, INT64)
        sizes = counts if sizes is None else sizes
        nodes = NodeSet(int(counts.clip(0).sum()), data, time=time, sizes=sizes, refs=refs)
        if like is not None:
            nodes = nodes.replace(
                time_from=like.time_from, key_names=like.key_names, key_kinds=like.key_kinds
            )
        self._nodes[name] = nodes if keys is None else nodes.replace(keys=keys)

    def add_edges(
        self,
        name: str,
        counts: Any,
        src_set: str,
        src: Indices,
        dst_set: str,
        dst: Indices,
        data: Mapping[str, Any] | None = None,
        *,
        sizes: Any = None,
        time: str | None = None,
        refs: Mapping[str, str] = NO_REFS,
        reverse: str | None = None,
        undirected: bool = False,
    ) -> None:
        """Add an edge set."""
        counts = self._counts[name] = np.asarray(counts, INT64)
        if reverse is not None:  # refs may point at it too
            self._counts[reverse] = counts
        self._edges[name] = EdgeSet(
            src_set,
            self._shifted_ends(src, counts, src_set),
            dst_set,
            self._shifted_ends(dst, counts, dst_set),
            data,
            time=time,
            reverse=reverse,
            undirected=undirected,
            sizes=counts if sizes is None else sizes,
            refs=refs,
        )

    def graph(self, context: Mapping[str, Any] | None = None) -> Graph:
        """The graph, with these columns of a row per component."""
        nodes = {name: self._with_shifted_refs(name, rows) for name, rows in self._nodes.items()}
        edges = {name: self._with_shifted_refs(name, rows) for name, rows in self._edges.items()}
        return Graph(nodes, edges, context)

    def _starts(self, name: str) -> Array:
        """Each graph's first row in a set."""
        return offsets_of(self._counts[name])[:-1]

    def _shifted_ends(self, ends: Indices, counts: Array, node_set: str) -> Array:
        rows = as_integers(ends.values, ends.what)
        check_local(rows, counts, self._counts[node_set], ends.what)
        if len(counts) == 1:  # it may be large, and can be shared
            return rows
        return rows + self._starts(node_set).repeat(counts)

    def _with_shifted_refs(self, name: str, rows: Table) -> Table:
        if not rows.refs:
            return rows
        counts = self._counts[name]
        columns = rows.columns
        for key, target in rows.refs.items():
            limits = named(self._counts, target, "set")
            if columns[key].is_plain:  # `Graph` checks the others, by their rows in the whole set
                refs = as_integers(columns[key].values, repr(key), flat=False)
                check_local(refs, counts, limits, repr(key), least=ABSENT)
                if columns[key].values.dtype.kind not in "iu":  # NumPy takes `[]` for floats
                    columns[key] = Column.of(refs)
        starts = {target: self._starts(target) for target in rows.refs.values()}
        return with_shifted_refs(rows.replace(columns=columns), starts, counts)


def check_local(values: Array, counts: Array, limits: Array, what: str, least: int = 0) -> None:
    """Refuse an index that leaves its own graph. Each graph has `counts` rows of `values`."""
    row_limits = limits if len(limits) == 1 else limits.repeat(counts)
    # Transposed, so that a row's limit is broadcast over all of its values.
    wrong = ((least > values.T) | (row_limits <= values.T)).T
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        graph = offsets_of(counts).searchsorted(place[0], "right") - 1
        raise ValueError(
            f"graph {graph} has {values[place]} in {what}, but only {limits[graph]} rows to "
            "point at"
        )


def end_to_end(parts: Sequence[Any], what: str) -> Joined:
    """Join each graph's values, as users give them. `[]` stands for no rows of any kind."""
    lengths = (part.shape[0] if hasattr(part, "tocsr") else len(part) for part in parts)
    try:
        counts = np.fromiter(lengths, INT64, len(parts))
    except TypeError:
        raise ValueError(
            f"{what} is a single value in some graph; give an array with a row per item"
        ) from None
    filled = [part for part, count in zip(parts, counts.tolist(), strict=True) if count]
    column = _joined_by_numpy(filled or parts[:1], what)
    if column is None:  # the slow way handles ragged rows, or names the graph at fault
        column = joined_columns([as_column(part, what) for part in parts], what)
    return Joined(column, counts)


def _joined_by_numpy(parts: Sequence[Any], what: str) -> Column | None:
    """The column, if one call to NumPy can make it."""
    if not all(type(part) in (np.ndarray, list) for part in parts):
        return None
    try:
        values = np.concatenate(parts)
        # NumPy would turn one graph's numbers into text, to join them with another's text.
        is_text = values.dtype.kind in "US"
        if is_text and not all(np.asarray(part).dtype.kind in "US" for part in parts):
            return None
        return as_column(values, what)
    except (ValueError, TypeError):
        return None


def joined_columns(columns: list[Column], what: str) -> Column:
    """One column for each graph, end to end. One without rows may be of any kind."""
    filled = {graph: column for graph, column in enumerate(columns) if len(column)}
    filled = filled or {0: columns[0]}
    first, like = next(iter(filled.items()))
    for graph, column in filled.items():
        if column.layout() != like.layout():
            raise ValueError(
                f"{what} is {like.describe()} in graph {first} and {column.describe()} in graph "
                f"{graph}; give it one dtype and shape"
            )
        if not same_vocabulary(column, like):
            raise ValueError(
                f"{what} has another vocabulary in graph {graph} than in graph {first}"
            )
    return concat_columns(filled.values(), Space())


def same_vocabulary(one: Column, other: Column) -> bool:
    """Whether a code means the same in two columns, or neither has codes."""
    if one.vocabulary is other.vocabulary:
        return True
    if one.vocabulary is None or other.vocabulary is None:
        return False
    return one.vocabulary.tolist() == other.vocabulary.tolist()


def concat(given: Iterable[Graph]) -> Graph:
    """The graphs' components, in order. All must have the same sets, columns and roles."""
    graphs = list(given)
    if not graphs or not all(isinstance(graph, Graph) for graph in graphs):
        raise TypeError("Graph.concat takes one or more graphs")
    graphs = [regroup(graph) for graph in graphs]
    _check_alike([(sorted(graph.nodes), sorted(graph.edges)) for graph in graphs], "the sets")
    joiner = GraphJoiner()
    for name in graphs[0].nodes:
        _add_node_sets(joiner, name, [graph.nodes[name] for graph in graphs])
    for name in graphs[0].edges:
        _add_edge_sets(joiner, name, [graph.edges[name] for graph in graphs])
    return joiner.graph(_columns([graph.context for graph in graphs], "the context"))


def _add_node_sets(joiner: GraphJoiner, name: str, parts: list[NodeSet]) -> None:
    _check_same_roles(name, parts)
    keys = [Column.of(nodes.keys) for nodes in parts if nodes.keys is not None]
    joiner.add_nodes(
        name,
        [nodes.size for nodes in parts],
        _columns(parts, repr(name)),
        sizes=np.concatenate([nodes.sizes for nodes in parts]),
        time=parts[0].time,
        refs=parts[0].refs,
        keys=joined_columns(keys, "the keys").as_keys() if len(keys) == len(parts) else None,
        like=parts[0],
    )


def _add_edge_sets(joiner: GraphJoiner, name: str, parts: list[EdgeSet]) -> None:
    _check_same_roles(name, parts)
    like = parts[0]
    if like.reverse_of is not None:  # the graph derives it from its base
        return
    joiner.add_edges(
        name,
        [edges.size for edges in parts],
        like.src_set,
        Indices(np.concatenate([edges.src for edges in parts]), f"{name}.src"),
        like.dst_set,
        Indices(np.concatenate([edges.dst for edges in parts]), f"{name}.dst"),
        _columns(parts, repr(name)),
        sizes=np.concatenate([edges.sizes for edges in parts]),
        time=like.time,
        refs=like.refs,
        reverse=like.reverse,
        undirected=like.undirected,
    )


def _columns(parts: Sequence[Rows], what: str) -> dict[str, Column]:
    _check_alike([sorted(rows) for rows in parts], f"the columns of {what}")
    return {
        name: joined_columns([rows.column(name) for rows in parts], f"column {name!r} of {what}")
        for name in parts[0]
    }


def _check_same_roles(name: str, parts: Sequence[Rows]) -> None:
    roles = [[getattr(rows, role, None) for role in ROLES] for rows in parts]
    _check_alike(roles, f"the roles in {name!r}")


def _check_alike(values: list[Any], what: str) -> None:
    for graph, value in enumerate(values):
        if value != values[0]:
            raise ValueError(
                f"graph {graph} differs from graph 0 in {what}: {value} and {values[0]}"
            )
