"""A join in which no step holds all of a node set's keys.

Keys are dealt to partitions by their hash, each partition numbers its own, and those numbers become
the rows that one table would have given. The build then reads the answers in place of that table.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, pieces, some_pieces, take
from graphfeed.arrays.keys import KeyIndex, homes_of
from graphfeed.arrays.parsing import Keys
from graphfeed.arrays.spool import ColumnSpool, Space, Spool, concat_columns
from graphfeed.graph.partitions import by_partition
from graphfeed.kernels.jit import Array
from graphfeed.tables.workspace import MOST_ROWS_A_CHUNK, Workspace


class Placed(NamedTuple):
    """One partition's share of a long list: its values, and their rising places in the list."""

    places: Array
    values: Column


class Use(NamedTuple):
    """A column that names a set's nodes. If it `defines`, a key that is new gets the next row."""

    column: Any  # a `KeyColumn`, or `EarlierKeys`
    defines: bool


class Numbered(NamedTuple):
    """One partition's distinct keys, and for each column the numbers that its share has among them.

    A key is placed where it first stands in all the columns, end to end.
    """

    distinct: Placed
    numbers: list[Array]


class Found(NamedTuple):
    """The node set's rows of one partition's distinct keys, and of its share of each column."""

    of_keys: Array
    of_shares: list[Array]


def _pieces(size: int) -> list[slice]:
    return some_pieces(size, MOST_ROWS_A_CHUNK)


def _part(column: Column, piece: slice) -> Column:
    return column.take(np.arange(piece.start, piece.stop))


def _merged(shares: list[Placed], piece: slice) -> Column:
    """A stretch of the list."""
    spans = [slice(*share.places.searchsorted([piece.start, piece.stop])) for share in shares]
    pairs = list(zip(shares, spans, strict=True))
    places = np.concatenate([share.places[span] for share, span in pairs])
    order = np.empty(len(places), INT64)
    order[places - piece.start] = np.arange(len(places))
    return concat_columns((_part(share.values, span) for share, span in pairs), Space()).take(order)


def _deal(workspace: Workspace, kind: Any, count: int, use: Use) -> list[Placed]:
    """Each partition's share of a column's keys."""
    dealt = 0
    spools = [(Spool(workspace.space), ColumnSpool(workspace.space)) for _ in range(count)]
    for keys in use.column.usable_keys(kind):
        shares = by_partition(homes_of(keys, count), count)
        for (places, values), own in zip(spools, shares, strict=True):
            places.append(own.astype(INT64) + dealt)
            values.append(Column.of(keys).take(own))
        dealt += len(keys)
    return [Placed(places.finish(), values.finish()) for places, values in spools]


def _number(
    workspace: Workspace, kind: Any, uses: list[tuple[bool, int]], shares: list[Placed]
) -> Numbered:
    """Number a partition's keys, given its share of each column.

    `uses` says whether each column defines, and how many keys all columns before it have.
    """
    index = KeyIndex(kind, workspace.space.allocate)
    firsts = Spool(workspace.space)
    numbers = []
    for (defines, before), (places, keys) in zip(uses, shares, strict=True):
        own = Spool(workspace.space)
        for piece in _pieces(len(places)):
            known = index.count
            sought = _part(keys, piece).values
            rows = index.add(sought) if defines else index.find(sought)  # type: ignore[arg-type]
            new = rows > np.maximum.accumulate(np.r_[known - 1, rows])[:-1]
            firsts.append(places[piece][new] + before)
            own.append(rows)
        numbers.append(own.finish())
    return Numbered(Placed(firsts.finish(), Column.of(index.keys)), numbers)


def _as_rows(workspace: Workspace, firsts: list[Array], job: tuple[Array, list[Array]]) -> Found:
    """A partition's keys and numbers as rows: a key's row is how many keys came before it."""
    own, numbers = job
    rows = workspace.space.allocate(len(own) + 1, INT64)
    rows[0] = -1  # for a key that is unknown
    for piece in pieces(len(own)):
        rows[1:][piece] = sum(other.searchsorted(own[piece]) for other in firsts)
    answers = [Spool(workspace.space) for _ in numbers]
    for spool, each in zip(answers, numbers, strict=True):
        for piece in _pieces(len(each)):
            spool.append(take(rows, each[piece] + 1))
    return Found(rows[1:], [spool.finish() for spool in answers])


def _in_order(workspace: Workspace, shares: list[Placed]) -> Column:
    total = sum(len(share.places) for share in shares)
    return concat_columns((_merged(shares, piece) for piece in _pieces(total)), workspace.space)


class JoinedKeys:
    """A node set's keys by row, and the row of each key in each column that names them."""

    def __init__(
        self, workspace: Workspace, kind: Any, uses: Mapping[Hashable, Use], count: int
    ) -> None:
        dealt = workspace.map(partial(_deal, workspace, kind, count), uses.values())
        totals = np.cumsum([0, *(sum(len(each.places) for each in shares) for shares in dealt)])
        layout = [(use.defines, int(at)) for use, at in zip(uses.values(), totals, strict=False)]
        partitions = map(list, zip(*dealt, strict=True))
        numbered = workspace.map(partial(_number, workspace, kind, layout), partitions)
        firsts = [each.distinct.places for each in numbered]
        jobs = [(each.distinct.places, each.numbers) for each in numbered]
        found = workspace.map(partial(_as_rows, workspace, firsts), jobs)
        shares = [
            Placed(rows.of_keys, each.distinct.values)
            for rows, each in zip(found, numbered, strict=True)
        ]
        (keys,) = workspace.map(partial(_in_order, workspace), [shares])
        self.keys: Any = keys.values
        self.count = len(keys)
        self._answers = {
            label: [
                Placed(share.places, Column.of(rows.of_shares[at]))
                for share, rows in zip(dealt[at], found, strict=True)
            ]
            for at, label in enumerate(uses)
        }

    def replay(self, label: Hashable) -> Callable[[Keys], Array]:
        """A function from one column's keys, which must come in order, to their rows."""
        done = 0

        def rows_of(keys: Keys) -> Array:
            nonlocal done
            done += len(keys)
            return np.asarray(_merged(self._answers[label], slice(done - len(keys), done)).values)

        return rows_of
