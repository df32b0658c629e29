"""Join batches of different tasks into one that has the components of each.

The result keeps what a model may rely on: rows in hop order with the seeds first, and blocks whose
nodes are a prefix of the batch's.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT32, offsets_of, take
from graphfeed.arrays.parsing import as_validity
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import Block, BlockEdges
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.refs import renumber_refs
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import GRAPH, Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.concat import joined_columns
from graphfeed.ops.shapes import CONTEXT

Table = TypeVar("Table", bound=Rows)


class Part(NamedTuple):
    """One task's share of a batch. Its seeds' `example` are places in the joined batch."""

    batch: Batch
    places: Array  # of its examples


class Form(NamedTuple):
    """What every joined batch has, whichever parts it holds."""

    hops: dict[str, int]  # the length of each set's `hop_sizes`
    has_blocks: bool
    disjoint: bool
    empty_seeds: dict[str, Seeds]
    with_gaps: set[tuple[str, str]]  # the tables' columns that have a validity mask in any part
    time_unit: np.dtype[Any] | None


def join(parts: Sequence[Part], examples: Array, form: Form) -> Batch:
    """The batch of `examples`, from parts with the same sets and columns."""
    return _Joiner(parts, form).batch(examples)


class _Joiner:
    """Lays each table's rows end to end, part after part, and then takes them in a new order."""

    def __init__(self, parts: Sequence[Part], form: Form) -> None:
        self._batches = [part.batch for part in parts]
        self._sets = [batch.sets for batch in self._batches]
        self._form = form
        counts = [batch.num_components for batch in self._batches]
        self._count = sum(counts)
        # For each part, the new number of each of its components. Where a component is an example,
        # they follow the examples.
        if form.disjoint and counts == [len(part.places) for part in parts]:
            self._components = [part.places for part in parts]
        elif form.disjoint and all(map(_has_a_component_a_pair, self._batches)):
            self._components = np.split(_ranks_of_pairs(self._batches), np.cumsum(counts)[:-1])
        else:
            self._components = np.split(np.arange(self._count), np.cumsum(counts)[:-1])
        self._interleaved = max(form.hops.values(), default=1) > 1 and self._count > 1
        self._orders = {name: self._order_of(name) for name in form.hops}
        # For each part and set, the new row of each of its rows.
        self._new_rows: list[dict[str, Array]] = [{} for _ in parts]
        for name, order in self._orders.items():
            bounds = np.cumsum([rows.size for rows in self._tables(name)])[:-1]
            for part, new_rows in enumerate(np.split(order.argsort().astype(INT32), bounds)):
                self._new_rows[part][name] = new_rows

    def _tables(self, name: str) -> list[Any]:
        return [sets[name] for sets in self._sets]

    def _component_of(self, tables: Sequence[Rows]) -> Array:
        pairs = zip(self._components, tables, strict=True)
        return np.concatenate([new[rows.component] for new, rows in pairs]).astype(INT32)

    def _order_of(self, name: str) -> Array:
        tables = self._tables(name)
        component = self._component_of(tables)
        if not self._interleaved:
            return np.lexsort((component, self._hop_of(tables)))
        return np.lexsort((component, self._first_example_of(name), self._hop_of(tables)))

    def _hop_of(self, tables: Sequence[Rows]) -> Array:
        return np.concatenate([np.arange(len(r.hop_sizes)).repeat(r.hop_sizes) for r in tables])

    def _first_example_of(self, name: str) -> Array:
        """For each row that is a seed, the first example that it is one of; else a late one."""
        found = []
        for batch, rows in zip(self._batches, self._tables(name), strict=True):
            first = np.full(rows.size, np.iinfo(np.int64).max)
            for seeds in batch.seeds.values():
                for column in (column for column, to in seeds.refs.items() if to == name):
                    np.minimum.at(first, seeds[column], seeds.example)
            found.append(first)
        return np.concatenate(found)

    def batch(self, examples: Array) -> Batch:
        like, form = self._batches[0], self._form
        nodes = {name: self._set(name) for name in like.nodes}
        edges = {name: self._set(name) for name in like.edges}
        seeds = {name: self._seeds(name, examples) for name in form.empty_seeds}
        contexts = [batch.context for batch in self._batches]
        context = self._joined(CONTEXT.table, contexts, np.concatenate(self._components).argsort())
        return Batch.of(
            nodes,
            edges,
            context,
            {name: rows.located(nodes, self._count) for name, rows in seeds.items()},
            blocks=self._blocks if form.has_blocks else (),
            disjoint=form.disjoint,
            whole=like.whole,
            time_unit=form.time_unit,
        )

    def _joined(self, name: str, tables: Sequence[Table], order: Array) -> Table:
        """A table for each part as one, in a new order, with its refs at the new rows."""
        tables = list(map(renumber_refs, tables, self._new_rows))
        derive = partial(_joined_field, [rows.without_columns() for rows in tables], order)
        columns = {key: self._column(name, key, tables).take(order) for key in tables[0]}
        return tables[0].derived(len(order), columns, self._count, derive)

    def _column(self, table: str, name: str, tables: Sequence[Rows]) -> Column:
        column = joined_columns([rows.column(name) for rows in tables], f"column {name!r}")
        if column.valid is None and (table, name) in self._form.with_gaps:
            return column.replace(valid=as_validity(np.ones(len(column), bool), column.values))
        return column

    def _set(self, name: str) -> Any:
        tables, order = self._tables(name), self._orders[name]
        hop_sizes = np.bincount(self._hop_of(tables), minlength=self._form.hops[name])
        rows = self._placed(name, tables, order).replace(hop_sizes=tuple(hop_sizes.tolist()))
        if isinstance(rows, EdgeSet):
            src, dst = self._ends(tables)
            return rows.replace(src=take(src, order), dst=take(dst, order))
        return rows

    def _placed(self, name: str, tables: Sequence[Table], order: Array) -> Table:
        component = take(self._component_of(tables), order)
        rows = self._joined(name, tables, order)
        return rows.replace(component=component, interleaved=self._interleaved)

    def _ends(self, tables: Sequence[EdgeSet]) -> tuple[Array, Array]:
        src = [self._new_rows[at][edges.src_set][edges.src] for at, edges in enumerate(tables)]
        dst = [self._new_rows[at][edges.dst_set][edges.dst] for at, edges in enumerate(tables)]
        return np.concatenate(src), np.concatenate(dst)

    def _blocks(self) -> tuple[Block, ...]:
        layers = zip(*(batch.blocks for batch in self._batches), strict=True)
        return tuple(map(self._block, layers))

    def _block(self, blocks: Sequence[Block]) -> Block:
        like = blocks[0]
        num_src = {name: sum(block.num_src[name] for block in blocks) for name in like.num_src}
        num_dst = {name: sum(block.num_dst[name] for block in blocks) for name in like.num_dst}
        edges = {}
        for name in like.edges:
            tables = [block.edges[name] for block in blocks]
            src, dst = self._ends(tables)
            order = dst.argsort(kind="stable")
            rows = self._placed(name, tables, order)
            rows = rows.replace(src=take(src, order), dst=take(dst, order))
            indptr = offsets_of(np.bincount(dst, minlength=num_dst[rows.dst_set]))
            edge_rows = [self._new_rows[at][name][own.edge_rows] for at, own in enumerate(tables)]
            edges[name] = BlockEdges.sorted_as(rows, indptr, np.concatenate(edge_rows)[order])
        return Block(edges, num_src, num_dst)

    def _seeds(self, name: str, examples: Array) -> Seeds:
        """In the order of their examples; a link's negatives after all the positives."""
        empty = self._form.empty_seeds[name]
        tables = [batch.seeds.get(name, empty) for batch in self._batches]
        places = np.concatenate([seeds.example for seeds in tables])
        is_negative = np.zeros(len(places), bool)
        if empty.kind == "link":
            is_negative = ~np.concatenate([seeds["positive"] for seeds in tables])
        order = np.lexsort((places, is_negative))
        seeds = self._joined(name, tables, order)
        columns = seeds.columns
        if empty.kind == "graph":
            columns[GRAPH] = Column.of(take(self._component_of(tables), order))
        corrupted = {end for own in tables for end in own.corrupted}
        return Seeds.of(
            empty.kind,
            examples[places[order]],
            columns,
            refs=empty.refs,
            keys=partial(getattr, seeds, "keys"),
            mask=seeds.mask,
            targets=empty.targets,
            labelled=empty.labelled,
            corrupted=tuple(end for end in ("src", "dst") if end in corrupted),
        ).replace(by_member=empty.by_member)


def _has_a_component_a_pair(batch: Batch) -> bool:
    """Whether seed `i` is a pair in component `i`, as in SEAL."""
    if len(batch.seeds) != 1 or batch.seed.kind != "link":
        return False
    return np.array_equal(batch.seed.component, np.arange(batch.num_components))


def _ranks_of_pairs(batches: Sequence[Batch]) -> Array:
    """Each pair's row among the joined seeds: by example, and the negatives last."""
    places = np.concatenate([batch.seed.example for batch in batches])
    is_negative = ~np.concatenate([batch.seed["positive"] for batch in batches])
    return np.lexsort((places, is_negative)).argsort()


def _joined_field(tables: Sequence[Rows], order: Array, name: str) -> Any:
    if name in ("ids", "mask"):
        return take(np.concatenate([getattr(rows, name) for rows in tables]), order)
    if name == "keys":
        filled = [rows for rows in tables if rows.size] or tables[:1]
        return _joined_keys([getattr(rows, name) for rows in filled], order)
    return None


def _joined_keys(keys: list[Any], order: Array) -> Any:
    """None, unless every part has keys, and all are integers or all are strings."""
    if all(isinstance(own, tuple) for own in keys):  # the two ends of pairs
        return tuple(_joined_keys(list(ends), order) for ends in zip(*keys, strict=True))
    if all(isinstance(own, np.ndarray) for own in keys):
        return take(np.concatenate(keys), order)
    if any(own is None or isinstance(own, np.ndarray) for own in keys):
        return None
    return joined_columns([Column.of(own) for own in keys], "the keys").take(order).values
