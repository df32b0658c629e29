"""Seeds as the columns of an AGL sample table, beside its column of graphs."""

from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import listed
from graphfeed.arrays.ragged import Ragged
from graphfeed.arrays.times import as_ticks
from graphfeed.graph.batch import Batch
from graphfeed.graph.seeds import RELATION, Seeds

# Columns of ours, for what AGL's own tables never need.
SEED_TABLES = "graphfeed_targets"  # the names of a row's seed tables
POSITIVE = "graphfeed_positive"  # whether a link is no negative
LINK_RELATION = "graphfeed_relation"  # a link's relation, where the task names a column of them


class LabelTitles(NamedTuple):
    """The titles of the columns that may hold the label, or one of the targets."""

    one: str  # where a row has one value or vector
    listed: str  # where it has one for each root
    valid: str  # which of those listed are there

    @classmethod
    def of_target(cls, name: str) -> "LabelTitles":
        """For the target of this name."""
        return cls(
            f"graphfeed_target:{name}",
            f"graphfeed_target_list:{name}",
            f"graphfeed_valid_list:{name}",
        )


LABEL_TITLES = LabelTitles("label", "label_list", "graphfeed_valid_list")


class _Cells(NamedTuple):
    """One column's text for each seed."""

    texts: list[str]
    is_list: bool = False  # whether a row lists those of all its seeds; else it has the first one's


def as_table(batch: Batch) -> dict[str, list[str]]:
    """The columns beside the graphs, with a row per component."""
    _check_storable(batch)
    count = batch.num_components
    table: dict[str, list[str]] = {}
    seed_tables: list[list[str]] = [[] for _ in range(count)]
    for name, seeds in batch.seeds.items():
        components = seeds.component.tolist()
        for title, cells in _cells_of(seeds, batch.whole).items():
            # A row's seeds may be of any one table, so each table fills in its own rows.
            earlier = table.get(title, [""] * count)
            own = _by_row(cells, components, count)
            table[title] = [new or old for new, old in zip(own, earlier, strict=True)]
        for row in range(count) if batch.whole else set(components):
            seed_tables[row].append(name)
    if batch.whole or len(batch.sets) > 2:
        table[SEED_TABLES] = ["\t".join(names) for names in seed_tables]
    context = {name: _as_text(batch.context[name]) for name in batch.context if name not in table}
    return table | context


def _check_storable(batch: Batch) -> None:
    if not batch.seeds:
        raise ValueError(
            "each row of AGL's table is of a seed, and the task's batches have none; "
            "give them some with batch.with_seeds, or use write_tfgnn"
        )
    if batch.whole:
        _check_whole_graphs(batch)
        return
    tables = batch.seeds.values()
    components = np.concatenate(
        [np.unique(s.component) if s.by_member else s.component for s in tables]
    )
    if len(np.unique(components)) < len(components):
        raise ValueError(
            "an example has several seeds, and a row of AGL's table one; use write_tfgnn, or "
            "write a gf.GroupTask, whose rows list their members"
        )


def _check_whole_graphs(batch: Batch) -> None:
    """All nodes of a whole graph are its roots, and the lists in its row are of one set's."""
    of_rows = {name: seeds for name, seeds in batch.seeds.items() if seeds.kind != "graph"}
    for seeds in of_rows.values():
        if seeds.kind != "node":
            raise TypeError("AGL has no place for labels on a whole graph's edges; use write_tfgnn")
        if not np.array_equal(seeds["node"], np.arange(batch.nodes[seeds.refs["node"]].size)):
            raise ValueError(
                "AGL's table lists every node of a whole graph as a seed, in order, and these "
                "seeds are others; use write_tfgnn"
            )
    if len(of_rows) > 1:
        raise ValueError(
            f"AGL's table holds the labels of one node set, and these are of "
            f"{listed(of_rows)}; write a table for each, or use write_tfgnn"
        )


def _cells_of(seeds: Seeds, whole: bool) -> dict[str, _Cells]:
    """By title, the columns of one seed table."""
    lists_nodes = seeds.kind == "node" and (whole or "node" in seeds.by_member)
    cells = {"seed": _Cells(_as_text(seeds.example))}
    if seeds.kind == "node":
        title = "node_id_list" if lists_nodes else "node_id"
        cells[title] = _Cells(_as_text(seeds.keys), is_list=lists_nodes)
    elif seeds.kind == "link":
        sources, destinations = seeds.keys
        cells["node1_id"] = _Cells(_as_text(sources))
        cells["node2_id"] = _Cells(_as_text(destinations))
        cells[POSITIVE] = _Cells(_as_text(seeds["positive"]))
        if RELATION in seeds:
            cells[LINK_RELATION] = _Cells(_as_text(seeds[RELATION].astype(np.int64)))

    for name, label in seeds.label_columns().items():
        if isinstance(label.values, Ragged) or label.values.dtype.kind in "cmM":
            raise TypeError(f"AGL's labels are numbers or vectors, not {label.describe()}")
        titles = LabelTitles.of_target(name) if name in seeds.targets else LABEL_TITLES
        if lists_nodes and (whole or name in seeds.by_member):
            # A list has no empty cell to leave for a missing label, so another list marks those.
            cells[titles.listed] = _Cells(_as_text(label.values), is_list=True)
            if label.valid is not None:
                cells[titles.valid] = _Cells(_as_text(label.valid), is_list=True)
        else:
            cells[titles.one] = _Cells(_as_text(label.read()))
    if "time" in seeds:
        cells["time"] = _Cells(_as_text(as_ticks(seeds["time"])))  # as the graph's times are
    return cells


def _by_row(cells: _Cells, components: list[int], count: int) -> list[str]:
    rows: list[list[str]] = [[] for _ in range(count)]
    for component, text in zip(components, cells.texts, strict=True):
        rows[component].append(text)
    return ["\t".join(row if cells.is_list else row[:1]) for row in rows]


def _as_text(values: Any) -> list[str]:
    """A cell a row: a vector's values have blanks between them, and a missing one is empty."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    if values.dtype == bool:
        values = values.astype(np.int8)
    rows = values.tolist()
    return [_as_cell(np.ravel(row).tolist() if isinstance(row, list) else [row]) for row in rows]


def _as_cell(row: list[Any]) -> str:
    if None not in row:
        return " ".join(map(str, row))
    if all(value is None for value in row):
        return ""
    return " ".join("nan" if value is None else str(value) for value in row)  # each keeps its place
