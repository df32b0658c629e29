"""Node sets, edge sets and the table type under them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from graphfeed.arrays.checks import (
    as_flag,
    as_int,
    as_integers,
    as_offsets,
    as_sizes,
    named,
    one_of,
)
from graphfeed.arrays.columns import Column, as_columns, as_keys, take_values
from graphfeed.arrays.dense import (
    INT32,
    INT64,
    Allocate,
    frozen,
    id_dtype,
    offsets_of,
    owners_of,
    take,
)
from graphfeed.arrays.frozen import Deferring, deferred
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.ragged import Ragged
from graphfeed.arrays.times import check_times
from graphfeed.graph.adjacency import Adjacency, group_by, without_listed_mirrors
from graphfeed.kernels.jit import Array

MOST_NODES = 2**40  # in one set; their index alone would take 8 TB
_KEPT_WHEN_DIRECTED = [
    "src_set",
    "dst_set",
    "shape",
    "time",
    "refs",
    "num_components",
    "interleaved",
]


class Rows(Deferring):
    """A table of named columns, whose rows belong to the components of a graph."""

    ARRAYS: ClassVar[tuple[str, ...]] = ("ids", "mask", "component", "sizes")

    size: int
    time: str | None = None
    refs: Mapping[str, str] = {}
    num_components: int = 1
    interleaved: bool = False  # whether a component's rows may lie apart, as in a sampled batch
    _columns: dict[str, Column]
    _verify: Callable[[Any], Any] | None = None  # a store checks a column when it is first read

    def _fill(self, size: int, data: Any, time: Any, sizes: Any, refs: Any, kind: str) -> None:
        self.size = size
        self._columns = as_columns(data, size, f"the {kind}")
        if time is not None:
            if not isinstance(time, str):
                raise TypeError("time must name a column; put the times among the data")
            check_times(named(self._columns, time, "column"), f"time column {time!r}")
            self.time = time
        if sizes is not None:
            self.__dict__["sizes"] = as_sizes(sizes, size, f"the {kind}'s sizes")
            self.num_components = len(self.sizes)
        if refs is not None:
            if not isinstance(refs, Mapping):
                raise TypeError(f"refs is {refs!r}; give {{column: set}}")
            for name in refs:
                named(self._columns, name, "column")
            self.refs = dict(refs)

    def column(self, name: str) -> Column:
        """A column with its validity mask and vocabulary."""
        column = named(self._columns, name, "column")
        if self._verify is not None:
            column.map(self._verify)
            if column.vocabulary is not None:
                Column.of(column.vocabulary).map(self._verify)
        return column

    @property
    def columns(self) -> dict[str, Column]:
        """Every column, by name."""
        if self._verify is None:
            return dict(self._columns)
        return {name: self.column(name) for name in self._columns}

    def unread_columns(self) -> Mapping[str, Column]:
        """The columns for a look at their kinds: a store does not read and check them for this."""
        return self._columns

    def describe(self) -> dict[str, str]:
        """The dtype and row shape of each column, without reading any."""
        return {name: column.describe() for name, column in self._columns.items()}

    def __getitem__(self, name: str) -> Any:
        """A column's values: an array (masked, if it has gaps), a `Ragged` or a `Sparse`."""
        if self._verify is None and type(name) is str and name in self._columns:
            return self._columns[name].read()
        return self.column(name).read()

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    @deferred
    def ids(self) -> Array:
        """Each row's number in the source graph; -1 on padding."""
        return np.arange(self.size, dtype=id_dtype(self.size))

    @deferred
    def mask(self) -> Array:
        """False on padding."""
        return np.ones(self.size, bool)

    @deferred
    def hop_sizes(self) -> tuple[int, ...]:
        """Real rows per hop. Nodes start with the seeds, edges with the first hop."""
        return (self.size,)

    @deferred
    def sizes(self) -> Array:
        """Rows per component."""
        if self.num_components == 1 or not self.size:
            return np.full(self.num_components, self.size, INT64)
        return np.bincount(self.component, minlength=self.num_components)

    @deferred
    def component(self) -> Array:
        """Each row's component."""
        return np.zeros(self.size, INT32) if self.num_components == 1 else owners_of(self.offsets)

    @deferred
    def offsets(self) -> Array:
        """Where each component starts, if components are contiguous; and the total."""
        return as_offsets(offsets_of(self.sizes), self.size, "the running sum of sizes", "the set")

    def component_of(self, rows: Array) -> Array:
        """The component of some rows, without working out that of all."""
        if self.interleaved or "component" in self.__dict__:
            return take(self.component, rows)
        homes = self.offsets.searchsorted(rows, "right") - 1
        return homes.astype(id_dtype(self.num_components))

    def map(self, function: Callable[[Array], Any]) -> Self:
        """The table with `function` applied to each column now, and to other arrays when read."""
        bare = self.replace(_columns={})  # or the makers would keep the old columns alive
        makers = {name: partial(_apply, function, bare, name) for name in self.ARRAYS}
        columns = {name: column.map(function) for name, column in self.columns.items()}
        mapped = self.replace(makers, _columns=columns, _verify=None)
        for name in self.ARRAYS:
            if name in self.__dict__ or not hasattr(type(self), name):
                mapped.__dict__[name] = makers[name]()
        return mapped

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_columns": self.columns, "_verify": None}

    def __repr__(self) -> str:
        columns = "".join(f", {name}: {kind}" for name, kind in self.describe().items())
        return f"{type(self).__name__}({self.size:,} rows{columns})"


def _apply(function: Callable[[Array], Any], rows: Rows, name: str) -> Any:
    return function(getattr(rows, name))


class Context(Rows):
    """The table with a row per component."""

    @deferred
    def component(self) -> Array:
        """Each row is its own."""
        return np.arange(self.size, dtype=INT32)


class NodeSet(Rows):
    """Nodes of one type.

    Args:
        size: The number of nodes.
        data: Columns by name, each with a row per node.
        time: The integer or datetime64 column that says when each node came to be.
        keys: Your own ids, integers or strings, one per node.
        sizes: Nodes per component, for a graph that is many small graphs.
        refs: `{column: set}` for each column that holds row numbers of a set.
    """

    def __init__(
        self,
        size: int,
        data: Mapping[str, Any] | None = None,
        *,
        time: str | None = None,
        keys: Any = None,
        sizes: Any = None,
        refs: Mapping[str, str] | None = None,
    ) -> None:
        size = as_int(size, "the node set's size", most=MOST_NODES)
        self._fill(size, data, time, sizes, refs, "node set")
        if keys is not None:
            keys = self.__dict__["keys"] = as_keys(keys, "keys")
            if len(keys) != self.size:
                raise ValueError(f"there are {len(keys):,} keys for {size:,} nodes; give one each")
            self.__dict__["_key_index"] = KeyIndex.of(keys)

    @deferred
    def keys(self) -> Array | Ragged | None:
        """Your own id of each node, or None."""
        return None

    @deferred
    def _key_index(self) -> KeyIndex:
        if self.keys is None:
            raise ValueError("this node set has no keys; give keys= when you make it")
        return KeyIndex.of(self.keys)

    def keys_of(self, rows: Array) -> Any:
        """The keys of some rows, or None."""
        return None if self.keys is None else take_values(self.keys, rows)

    def lookup(self, keys: Any) -> Any:
        """The row of a key, or an array with the row of each. An unknown key is an error."""
        return self._key_index.lookup(keys)


class EdgeSet(Rows):
    """Edges of one type. Messages go from `src` to `dst`.

    Args:
        src_set: The node set of the sources.
        src: Each edge's source, as a row of the whole node set.
        dst_set: The node set of the destinations.
        dst: Each edge's destination.
        data: Columns by name, each with a row per edge.
        time: The integer or datetime64 column that says when each edge came to be.
        reverse: A name for the mirrored edge set, which shares these ids and columns.
        undirected: Whether each row is usable both ways.
        sizes: Edges per component. Left out, they follow from the nodes' sizes.
        refs: `{column: set}` for each column that holds row numbers of a set.
    """

    ARRAYS: ClassVar[tuple[str, ...]] = (*Rows.ARRAYS, "src", "dst")

    src_set: str
    dst_set: str
    reverse: str | None = None
    reverse_of: str | None = None  # on the set that `reverse` derives
    undirected: bool = False
    shape: tuple[int, int] | None = None  # the two node sets' sizes, once a graph has checked it

    def __init__(
        self,
        src_set: str,
        src: Any,
        dst_set: str,
        dst: Any,
        data: Mapping[str, Any] | None = None,
        *,
        time: str | None = None,
        reverse: str | None = None,
        undirected: bool = False,
        sizes: Any = None,
        refs: Mapping[str, str] | None = None,
    ) -> None:
        for what, name in (("src_set", src_set), ("dst_set", dst_set), ("reverse", reverse or "")):
            if not isinstance(name, str):
                raise TypeError(f"{what} is a {type(name).__name__}; give the name of a set")
        src, dst = as_integers(src, "src"), as_integers(dst, "dst")
        if len(src) != len(dst):
            raise ValueError(
                f"src has {len(src):,} ids and dst {len(dst):,}; give one each an edge"
            )
        if as_flag(undirected, "undirected") and src_set != dst_set:
            raise ValueError(
                f"edges from {src_set!r} to {dst_set!r} cannot be undirected; "
                "give reverse='a_name' to use them both ways"
            )
        self.src_set, self.dst_set = src_set, dst_set
        self.reverse, self.undirected = reverse, bool(undirected)
        self.__dict__.update(src=frozen(src), dst=frozen(dst))
        self._fill(len(src), data, time, sizes, refs, "edge set")

    @deferred
    def src(self) -> Array:
        """Each edge's source, as a row of `src_set`."""
        return self._in.neighbors  # a set made from an index lists its rows in that order

    @deferred
    def dst(self) -> Array:
        """Each edge's destination, as a row of `dst_set`."""
        return frozen(owners_of(as_offsets(self._in.indptr, self.size, "indptr", "the edge set")))

    def adjacency(self, direction: str = "in") -> Adjacency:
        """The index of each node's incoming or outgoing edges, built on first use."""
        return self._in if one_of(direction, ("in", "out"), "direction") == "in" else self._out

    def ends(self, direction: str) -> tuple[Array, Array, int]:
        """The ends that own an index's entries, the other ends, and the number of owners."""
        if self.shape is None:
            raise ValueError("this edge set is in no graph yet; use graph.edges[name]")
        if direction == "in":
            return self.dst, self.src, self.shape[1]
        return self.src, self.dst, self.shape[0]

    def build_adjacency(self, direction: str, allocate: Allocate = np.empty) -> Adjacency:
        """A new index, in arrays from `allocate`."""
        index = group_by(*self.ends(direction), both_ways=self.undirected, allocate=allocate)
        if self.undirected:
            index = without_listed_mirrors(index, self[self.time] if self.time else None, allocate)
        return index.map(frozen)

    def has_adjacency(self, direction: str) -> bool:
        """Whether that index is built or stored."""
        return f"_{direction}" in self.__dict__ or f"_{direction}" in self._makers

    def set_adjacency(self, direction: str, index: Adjacency) -> None:
        """Adopt an index that was built elsewhere."""
        self.__dict__[f"_{direction}"] = index

    @deferred
    def _in(self) -> Adjacency:
        return self.build_adjacency("in")

    @deferred
    def _out(self) -> Adjacency:
        return self.build_adjacency("out")

    @deferred
    def _views(self) -> dict[Any, Any]:
        """What samplers derive from the index, kept so that tasks share it."""
        return {}

    def directed(self, *, with_columns: bool = True) -> "EdgeSet":
        """The set with a row for each usable direction. Its ids are rows of this set, rising."""
        if not self.undirected:
            return self
        index = self._in
        assert index.ids is not None
        dst = owners_of(as_offsets(index.indptr, len(index.ids), "indptr", "the index"))
        doubled = np.zeros(self.size, bool)
        doubled[index.ids[take(self.dst, index.ids) != dst]] = True
        ids = owners_of(offsets_of(1 + doubled))
        mirror = np.diff(ids, prepend=-1) == 0
        src, dst = take(self.src, ids), take(self.dst, ids)
        makers: dict[str, Any] = {"component": partial(self.component_of, ids)}
        if not self.interleaved:
            makers["sizes"] = lambda: np.diff(ids.searchsorted(self.offsets.astype(ids.dtype)))
        columns = self.columns if with_columns else {}
        return EdgeSet.assemble(
            makers,
            size=len(ids),
            ids=ids,
            src=np.where(mirror, dst, src),
            dst=np.where(mirror, src, dst),
            _columns={name: column.take(ids) for name, column in columns.items()},
            **{name: getattr(self, name) for name in _KEPT_WHEN_DIRECTED},
        )

    def mirrored(self, own_name: str) -> "EdgeSet":
        """The set that `reverse` names. It reads this set's arrays and indexes."""
        assert self.shape is not None
        swaps = {"src": "dst", "dst": "src", "_in": "_out", "_out": "_in"}
        makers = {name: partial(getattr, self, other) for name, other in swaps.items()}
        return self.replace(
            {**makers, "_views": dict},
            src_set=self.dst_set,
            dst_set=self.src_set,
            shape=self.shape[::-1],
            reverse=None,
            reverse_of=own_name,
        )

    def __getstate__(self) -> dict[str, Any]:
        ends = {"src": self.src, "dst": self.dst}
        makers = {name: maker for name, maker in self._makers.items() if name[0] != "_"}
        fields = {**self.__dict__, **ends, "_views": {}}
        plain = self.assemble(makers, **fields)  # an unbuilt index stays so
        return Rows.__getstate__(plain)
