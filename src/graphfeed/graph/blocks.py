"""Blocks: the edges that each layer of a model reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from graphfeed.arrays.checks import only
from graphfeed.arrays.frozen import FrozenDict, Lazy, lazy, new_object, set_field
from graphfeed.graph.edges import EdgeSet
from graphfeed.kernels.jit import Array


class BlockEdges(EdgeSet):
    """The edges of one layer, sorted by destination: node `v` has `indptr[v]:indptr[v + 1]`."""

    ARRAYS: ClassVar[tuple[str, ...]] = (*EdgeSet.ARRAYS, "indptr")
    MAIN_ARRAYS: ClassVar[tuple[str, ...]] = ("src",)

    @classmethod
    def sorted_as(cls, edges: EdgeSet, indptr: Lazy[Array], edge_rows: Lazy[Array]) -> Self:
        """From edges that are known to be sorted by destination."""
        block = new_object(cls)
        set_field(
            block, "__dict__", {**edges._fields(), "_indptr": indptr, "_edge_rows": edge_rows}
        )
        return block

    @lazy
    def indptr(self) -> Array:
        """Where each destination's edges start, and their total."""
        raise NotImplementedError("every constructor gives this")

    @lazy
    def edge_rows(self) -> Array:
        """Each edge's row in the batch's edge set; -1 on padding."""
        raise NotImplementedError("every constructor gives this")

    def field_at(self, rows: Array, name: str) -> Array | None:
        """As for any edge set."""
        if name in ("dst", "edge_rows"):
            return getattr(self, name)[rows]
        return super().field_at(rows, name)


@dataclass(frozen=True)
class Block:
    """What one layer of a model reads. Destinations are a prefix of sources, and sources a prefix
    of the batch's nodes."""

    edges: Mapping[str, BlockEdges]
    num_src: Mapping[str, int]
    num_dst: Mapping[str, int]

    def __post_init__(self) -> None:
        self.__dict__.update({name: FrozenDict(each) for name, each in self.__dict__.items()})

    @property
    def edge(self) -> BlockEdges:
        """The only edge set."""
        return only(self.edges, "edge set", "pick one with .edges[name]")


class NestedBlocks:
    """Blocks that are not made yet, but whose sizes are known. Call it for the blocks.

    The first has all hops of the `edges`, and each next one has one hop fewer. No column is ragged.
    """

    __slots__ = ("_edges", "_make", "_num_hops")

    def __init__(
        self,
        make: Callable[[], tuple[Block, ...]],
        edges: Callable[[], Mapping[str, EdgeSet]],
        num_hops: int,
    ) -> None:
        self._make = make
        self._edges = edges
        self._num_hops = num_hops

    def __call__(self) -> tuple[Block, ...]:
        return self._make()

    def sizes(self) -> list[dict[str, int]]:
        """For each block, its edges by set."""
        return [
            {name: sum(edges.hop_sizes[:hops]) for name, edges in self._edges().items()}
            for hops in range(self._num_hops, 0, -1)
        ]
