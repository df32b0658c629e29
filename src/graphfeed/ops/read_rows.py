"""Read new rows from frames and dicts, as the graph says that its own tables were read."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import listed, named
from graphfeed.arrays.columns import Column
from graphfeed.arrays.conform import keys_from
from graphfeed.arrays.dense import INT32
from graphfeed.arrays.times import ALWAYS, as_ticks, finest, floor_to
from graphfeed.graph.edges import EdgeSet, EndNames
from graphfeed.graph.graph import Graph
from graphfeed.graph.new_rows import NewRows, check_can_grow, take_straddling
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.ops.frames import Frame, as_frame
from graphfeed.ops.read_columns import ColumnReader
from graphfeed.ops.read_keys import NodeFinder, key_names

DEFAULT_ENDS = (("src",), ("dst",))  # names that serve for any graph, as for one from no table


class RowReader:
    """Reads any number of requests for one graph, on any number of threads.

    `needed` has the columns to give in each set. Of those, rows may lack the `optional` ones, and
    then have zeros there.
    """

    def __init__(
        self,
        graph: Graph,
        needed: Mapping[str, Collection[str]],
        optional: Mapping[Any, Collection[str]] | None = None,
        rounds_times: bool = False,
    ) -> None:
        check_can_grow(graph)
        self.graph = graph
        self.base_sets = {name: own for name, own in graph.edges.items() if not own.reverse_of}
        self.columns = ColumnReader(needed, optional or {}, rounds_times)

    def read(self, nodes: Mapping[str, Any], edges: Mapping[str, Any]) -> NewRows:
        """The new rows of these frames, which are by set."""
        return _Reading(self, nodes, edges).new_rows()

    def read_with_pairs(
        self, nodes: Mapping[str, Any], edges: Mapping[str, Any], name: str, pairs: Frame
    ) -> tuple[NewRows, Array, Array]:
        """Likewise; and the nodes that some pairs name, as the rows of an edge set would."""
        reading = _Reading(self, nodes, edges)
        src, dst = reading.pairs(name, pairs)
        return reading.new_rows(), src, dst


def _check_is_base(graph: Graph, name: str) -> None:
    """Refuse rows for an edge set that the graph lacks, or that mirrors another."""
    base = named(graph.edges, name, "edge set").reverse_of
    if base is not None:
        raise ValueError(f"{name!r} is the reverse of {base!r}; give that set the new rows")


def _as_frames(given: Mapping[str, Any]) -> dict[str, Frame]:
    frames = {name: as_frame(rows, f"the new rows of {name!r}") for name, rows in given.items()}
    return {name: frame for name, frame in frames.items() if frame.size}


class _Ends(NamedTuple):
    """The new edges of one set, before their columns are read."""

    src: Array
    dst: Array
    frame: Frame
    rows: Array | None  # each edge's row of the frame, unless every row has one


class _Reading:
    """One call's frames: first the keys, then the edges' ends, then all columns."""

    def __init__(
        self, reader: RowReader, nodes: Mapping[str, Any], edges: Mapping[str, Any]
    ) -> None:
        self._column_reader = reader.columns
        self._graph = reader.graph
        for name in nodes:
            named(self._graph.nodes, name, "node set")
        for name in edges:
            _check_is_base(self._graph, name)
        self._node_frames = _as_frames(nodes)
        self._edge_frames = _as_frames(edges)
        self._finder = NodeFinder(self._graph.nodes, self._node_frames)
        self._ends: dict[str, _Ends] = {}
        self._columns: dict[str, dict[str, Column]] = {}  # of the node sets
        for name, own in reader.base_sets.items():
            ends = self._read_ends(name, own)
            if ends is not None and len(ends.src):
                self._ends[name] = ends

    def pairs(self, name: str, frame: Frame) -> tuple[Array, Array]:
        """The nodes, old or new, that each row names. No edge joins them for that."""
        edges = self._graph.edges[name]
        src, dst = self._both_ends(frame, edges, self._end_names(name))
        if -1 in src or -1 in dst:
            raise ValueError(f"some of {frame.what} lack an end; give both, or leave those out")
        return np.array(src, INT32), np.array(dst, INT32)

    def _both_ends(
        self, frame: Frame, edges: EdgeSet, names: EndNames, null: tuple[str, ...] = ()
    ) -> tuple[list[int], list[int]]:
        """Each row's source and destination, or -1. `names` are those of the graph's table."""
        src_names, dst_names = map(frame.either, names, DEFAULT_ENDS)
        src = self._finder.rows_named(frame, src_names, edges.src_set, null)
        dst = self._finder.rows_named(frame, dst_names, edges.dst_set, null)
        return src, dst

    def _end_names(self, name: str) -> EndNames:
        """The columns that named the two ends of a set's edges."""
        edges = self._graph.edges[name]
        if edges.reverse_of is not None:
            own_names = self._end_names(edges.reverse_of)
            return own_names if own_names == DEFAULT_ENDS else own_names[::-1]
        sources = self._graph.nodes[edges.src_set]
        link = sources.links.get(name)
        if link is not None and not link.to:
            return key_names(sources), link.columns
        return edges.end_names or DEFAULT_ENDS

    def _all_node_frames(self) -> dict[str, Frame]:
        """The given frames, with a row too for each node that only an edge names."""
        frames = dict(self._node_frames)
        for name, keys in self._finder.new_keys.items():
            if name not in frames:
                frames[name] = Frame(len(keys), {}, f"the nodes that edges add to {name!r}")
            elif len(keys) > frames[name].size:
                if self._column_reader.conformers(name, self._graph.nodes[name]):
                    raise ValueError(
                        f"edges name keys that the new rows of {name!r} lack; add them"
                    )
                frames[name] = frames[name]._replace(size=len(keys))
        return frames

    def new_rows(self) -> NewRows:
        frames = self._all_node_frames()
        for name, frame in frames.items():
            self._read_node_columns(name, frame)
        self._inherit_times(frames)
        nodes = {name: self._node_set(name, frame.size) for name, frame in frames.items()}
        return NewRows(nodes, {name: self._edge_set(name, own) for name, own in self._ends.items()})

    def _read_ends(self, name: str, edges: EdgeSet) -> _Ends | None:
        """A set's new edges: from its own frame, or from a foreign key in that of its sources."""
        sources = self._graph.nodes[edges.src_set]
        link = sources.links.get(name)
        frame = self._edge_frames.get(name)
        if link is not None and frame is not None:
            raise ValueError(
                f"{name!r} is made of {listed(link.columns)}; give new rows of {edges.src_set!r}"
            )
        if link is not None:
            frame = self._node_frames.get(edges.src_set)
        elif frame is None:
            frame = self._shared_frame(edges)
        if frame is None:
            return None
        null = edges.null if link is None else sources.null
        if link is None:
            src, dst = self._both_ends(frame, edges, edges.end_names or DEFAULT_ENDS, null)
        elif link.to:
            raise ValueError(
                f"{listed(link.columns)} names {edges.dst_set!r} by {listed(link.to)}, which is "
                "not its key; build the graph again, with like="
            )
        else:
            src = list(range(sources.size, sources.size + frame.size))
            dst = self._finder.rows_named(frame, link.columns, edges.dst_set, null)
        if -1 not in src and -1 not in dst:
            return _Ends(np.array(src), np.array(dst), frame, None)
        rows = np.flatnonzero(np.minimum(src, dst) >= 0)
        if name in self._edge_frames and not null:
            raise ValueError(f"some of {frame.what} lack an end; give both, or leave those out")
        return _Ends(np.array(src)[rows], np.array(dst)[rows], frame, rows)

    def _shared_frame(self, edges: EdgeSet) -> Frame | None:
        """The frame of a node set whose table was this edge set's too, as a payment's may be."""
        if edges.end_names is None:
            return None
        for name, columns in zip((edges.src_set, edges.dst_set), edges.end_names, strict=True):
            frame = self._node_frames.get(name)
            if frame is None or columns != key_names(self._graph.nodes[name]):
                continue
            if all(map(frame.has, edges.end_names)):
                return frame
        return None

    def _inherits(self, name: str, frame: Frame) -> bool:
        nodes = self._graph.nodes[name]
        return bool(nodes.time_from) and (bool(nodes.links) or nodes.time not in frame.columns)

    def _read_node_columns(self, name: str, frame: Frame) -> None:
        nodes = self._graph.nodes[name]
        times = None
        if nodes.time is not None and self._inherits(name, frame):
            like = nodes.column(nodes.time)
            times = like.replace(values=np.full(frame.size, ALWAYS).view(finest(like.values.dtype)))
        self._columns[name] = self._column_reader.read(name, nodes, frame, times)

    def _times_of(self, name: str, rows: Array) -> Array:
        nodes = self._graph.nodes[name]
        assert nodes.time is not None
        new = self._columns[name][nodes.time] if name in self._columns else None
        return np.asarray(take_straddling(nodes.column(nodes.time), new, rows).values)

    def _inherit_times(self, frames: dict[str, Frame]) -> None:
        """Raise each row's time to those of the rows that it points at, until none rises."""
        links = [
            (name, link)
            for name, frame in frames.items()
            if self._inherits(name, frame)
            for link in self._graph.nodes[name].time_from
            if link in self._ends
        ]
        rises = bool(links)
        while rises:
            rises = False
            for name, link in links:
                nodes = self._graph.nodes[name]
                ends = self._ends[link]
                times = np.asarray(self._columns[name][str(nodes.time)].values)
                is_new = ends.src >= nodes.size
                rows = ends.src[is_new] - nodes.size
                parents = self._times_of(self._graph.edges[link].dst_set, ends.dst[is_new])
                ticks, _ = floor_to(parents, times.dtype)
                rises |= bool((ticks > as_ticks(times)[rows]).any())
                np.maximum.at(as_ticks(times), rows, ticks)

    def _node_set(self, name: str, size: int) -> NodeSet:
        nodes = self._graph.nodes[name]
        columns = self._columns[name]
        self._column_reader.add_encoded(name, nodes, columns, size)
        keys = self._finder.new_keys.get(name)
        if keys is None:
            return NodeSet.of(size, columns, time=nodes.time)
        kind = nodes.key_index.kind
        return NodeSet.of(size, columns, time=nodes.time, keys=lambda: keys_from(list(keys), kind))

    def _edge_set(self, name: str, ends: _Ends) -> EdgeSet:
        edges = self._graph.edges[name]
        sources = self._graph.nodes[edges.src_set]
        times = None
        if name in sources.links and edges.time and sources.time:  # a key's edge has its row's
            times = self._columns[edges.src_set][sources.time]
        columns = self._column_reader.read(name, edges, ends.frame, times)
        if ends.rows is not None:
            columns = {key: column.take(ends.rows) for key, column in columns.items()}
        size = len(ends.src)
        self._column_reader.add_encoded(name, edges, columns, size)
        return EdgeSet.of(
            size, columns, edges.src_set, ends.src, edges.dst_set, ends.dst, time=edges.time
        )
