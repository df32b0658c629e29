"""A batch's shape: the length of each of its axes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.rows import Rows
from graphfeed.graph.triplet_set import edge_set_with_triplets
from graphfeed.ops.pad_triplets import PATH_NODES


class Axis(NamedTuple):
    """What has a length: a table's rows, or the values of one of its ragged columns."""

    part: Literal["context", "set", "seeds"] | int  # a number is that of a block
    table: str
    column: str | None = None
    level: int = 0  # of nesting, from the outside in

    def values(self, column: str, level: int) -> "Axis":
        """The axis of a column's values in this table."""
        return Axis(self.part, self.table, column, level)

    def holder(self) -> "Axis":
        """The axis whose entries hold the values of this one."""
        return self._replace(level=self.level - 1) if self.level else Axis(self.part, self.table)

    def title(self) -> str:
        """What it counts, for messages."""
        if self.column is not None:
            return f"values in column {self.column!r}"
        return "components" if self == CONTEXT else f"rows of {self.table!r}"


Shape: TypeAlias = dict[Axis, int]
CONTEXT = Axis("context", "")


@lru_cache(4096)
def set_axis(name: str) -> Axis:
    """The rows of a node set or an edge set."""
    return Axis("set", name)


def tables_of(batch: Batch) -> Iterator[tuple[Axis, Rows]]:
    """Every table of a batch."""
    yield from _own_tables(batch)
    for number, block in enumerate(batch.blocks):
        for name, edges in block.edges.items():
            yield Axis(number, name), edges


def _own_tables(batch: Batch) -> Iterator[tuple[Axis, Rows]]:
    yield CONTEXT, batch.context
    for name, rows in batch.sets.items():
        yield set_axis(name), rows
    for name, seeds in batch.seeds.items():
        yield Axis("seeds", name), seeds


def shape_of(batch: Batch) -> Shape:
    """The length of every axis."""
    shape = {}
    blocks = batch.unmade_blocks()  # most models never read them
    for axis, rows in tables_of(batch) if blocks is None else _own_tables(batch):
        shape[axis] = rows.size
        for name, column in rows.columns.items():
            for level, offsets in enumerate(column.levels()):
                shape[axis.values(name, level)] = int(offsets[-1])
    for number, sizes in enumerate(() if blocks is None else blocks.sizes()):
        for name, size in sizes.items():
            shape[Axis(number, name)] = size
    return shape


def reserved(batch: Batch) -> Shape:
    """The padding that each axis always needs, for other padding to belong to or point at."""
    least = dict.fromkeys(shape_of(batch), 0)
    for axis in least:
        if axis.column is not None:  # values of padding go in one row of padding
            least[axis.holder()] = 1
    least[CONTEXT] = 1
    for name in batch.nodes:
        least[set_axis(name)] = 1
    for rows in batch.sets.values():
        # The two ends of a padding edge differ, and so do neighboring refs.
        for target in rows.refs.values():
            least[set_axis(target)] = 2
        if isinstance(rows, EdgeSet) and rows.src_set == rows.dst_set:
            least[set_axis(rows.src_set)] = 2
    if (with_triplets := edge_set_with_triplets(batch.nodes, batch.edges)) is not None:
        least[set_axis(batch.edges[with_triplets].src_set)] = PATH_NODES
    return least
